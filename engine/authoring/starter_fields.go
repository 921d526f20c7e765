package authoring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// maxGuesses bounds the renders that are spent on the values which a chart requires, and maxTries those on each other field.
	maxGuesses = 30
	maxTries   = 8
	maxDepth   = 3
)

type fieldRole int

const (
	roleRequired fieldRole = iota
	// roleSecret is a required value that is generated, and is no field of the spec.
	roleSecret
	roleReplicas
	roleImageTag
	// roleAPIService turns off what a cluster with no containers cannot serve.
	roleAPIService
)

// starterField is a chart's value that a new workflow sets. Its exported names are for the templates.
type starterField struct {
	role fieldRole
	path document.Path
	Name string
	// Type is as in defines.spec.
	Type string
	// example is one that the chart accepts.
	example any
}

// Example is the example as YAML.
func (f starterField) Example() string { return string(kube.Encode(f.example)) }

// IsForDev is true of a field that the instance sets only for the sake of reckon dev.
func (f starterField) IsForDev() bool { return f.role == roleAPIService }

func (f starterField) expression() any {
	switch f.role {
	case roleSecret:
		return fmt.Sprintf(`${secretValue(generated.metadata.name, "%s")}`, f.Name)
	case roleImageTag:
		return "${self.spec.?" + f.Name + "}"
	}
	return "${self.spec." + f.Name + "}"
}

func (f starterField) value() any {
	if f.role == roleSecret {
		return charts.SecretText{{Text: "generated0password0of0thirty0two", Secret: true}}
	}
	return f.example
}

func treeOf(fields []starterField, leaf func(starterField) any) map[string]any {
	tree := map[string]any{}
	for _, field := range fields {
		at := tree
		for _, key := range field.path[:len(field.path)-1] {
			if kube.MapAt(at, key) == nil {
				at[key] = map[string]any{}
			}
			at = kube.MapAt(at, key)
		}
		at[field.path[len(field.path)-1]] = leaf(field)
	}
	return tree
}

// guesser chooses the fields of a new workflow, by trying values on its chart.
type guesser struct {
	helm     Helm
	contents charts.Contents
	request  charts.Request
	fields   []starterField
}

func (g *guesser) having(test func(starterField) bool) []starterField {
	return slices.DeleteFunc(slices.Clone(g.fields), func(field starterField) bool { return !test(field) })
}

// render tries the required values with some more.
func (g *guesser) render(ctx context.Context, more ...starterField) (charts.Rendering, error) {
	required := g.having(func(field starterField) bool { return field.role == roleRequired || field.role == roleSecret })
	request := g.request
	request.Values = treeOf(append(required, more...), starterField.value)
	return g.helm.Render(ctx, request)
}

// guess gives what the chart renders to once it has what it requires.
func (g *guesser) guess(ctx context.Context) (charts.Rendering, error) {
	base, err := g.render(ctx)
	for range maxGuesses {
		if err == nil || !g.mend(err) {
			break
		}
		base, err = g.render(ctx)
	}
	if err != nil {
		return base, err
	}
	differs := func(other charts.Rendering) bool { return !reflect.DeepEqual(other.Objects, base.Objects) }
	g.offer(ctx, differs, func(path document.Path, value any) *starterField {
		count, isNumber := value.(float64)
		if !isNumber || !slices.Contains([]string{"replicaCount", "replicas", "instances"}, path[len(path)-1]) {
			return nil
		}
		name := append(slices.Clone(path[:len(path)-1]), strings.Replace(path[len(path)-1], "Count", "s", 1))
		return &starterField{role: roleReplicas, Name: g.nameFor(name), Type: fmt.Sprintf("integer | default=%d minimum=0", int(count)), example: int(count) + 1}
	})
	g.offer(ctx, differs, func(path document.Path, value any) *starterField {
		if len(path) < 2 || !slices.Equal(path[len(path)-2:], []string{"image", "tag"}) {
			return nil
		}
		example := cmp.Or(kube.TextAt(value), g.contents.AppVersion, "1.0.0") + "-next"
		return &starterField{role: roleImageTag, Name: g.nameFor(path), Type: `string | pattern="^[-.A-Za-z0-9_]+$"`, example: example}
	})
	if hasAPIService(base) {
		g.offer(ctx, func(other charts.Rendering) bool { return !hasAPIService(other) }, func(path document.Path, value any) *starterField {
			if value != true || !strings.Contains(strings.ToLower(path.String()), "apiservice") {
				return nil
			}
			return &starterField{role: roleAPIService, Name: g.nameFor(path), Type: "boolean | default=true", example: false}
		})
	}
	return base, nil
}

// looksOutside reports whether the chart looks up anything beyond its release's namespace.
func (g *guesser) looksOutside(ctx context.Context, known workflow.Schemas) (outside bool) {
	g.request.Lookup = func(_ context.Context, name kube.Name) ([]byte, error) {
		isOwnNamespace := name.Kind.Kind == "Namespace" && name.Name == g.request.Namespace
		isClusterScoped := known[name.Kind] != nil && known[name.Kind].ClusterScoped
		outside = outside || !isOwnNamespace && (name.Namespace != g.request.Namespace || isClusterScoped)
		return nil, nil
	}
	_, _ = g.render(ctx) // A failure has been reported already.
	g.request.Lookup = nil
	return outside
}

func hasAPIService(rendering charts.Rendering) bool {
	return slices.ContainsFunc(rendering.Objects, func(object charts.Object) bool { return object.Kind == apiService })
}

// offer adds the first field, nearest the top of the defaults, whose example has the effect that is wanted.
func (g *guesser) offer(ctx context.Context, hasEffect func(charts.Rendering) bool, fieldAt func(document.Path, any) *starterField) {
	tries := 0
	for paths := []document.Path{nil}; len(paths) > 0 && tries < maxTries; paths = paths[1:] {
		path := paths[0]
		value, _ := path.Get(g.contents.Defaults)
		for _, key := range document.SortedKeys(kube.MapAt(value)) {
			if len(path) < maxDepth {
				paths = append(paths, path.Child(key))
			}
		}
		if len(path) == 0 || g.fieldAt(path) != nil {
			continue
		}
		field := fieldAt(path, value)
		if field == nil {
			continue
		}
		tries++
		field.path = path
		rendering, err := g.render(ctx, *field)
		if err == nil && hasEffect(rendering) {
			g.fields = append(g.fields, *field)
			return
		}
	}
}

func (g *guesser) fieldAt(path document.Path) *starterField {
	index := slices.IndexFunc(g.fields, func(field starterField) bool { return slices.Equal(field.path, path) })
	if index < 0 {
		return nil
	}
	return &g.fields[index]
}

// nameFor joins a path in camel case, into a name that no other field has.
func (g *guesser) nameFor(path document.Path) string {
	joined := KindFor(strings.Join(path, "-"))
	name := strings.ToLower(joined[:1]) + joined[1:]
	for slices.ContainsFunc(g.fields, func(field starterField) bool { return field.Name == name }) {
		name += "2"
	}
	return name
}

var (
	failedAt          = regexp.MustCompile(`execution error at \(([^:)]+):(\d+)`)
	requiredValue     = regexp.MustCompile(`required +"(?:[^"\\]|\\.)*" +\(?\$?\.Values\.([\w.]+)|\$?\.Values\.([\w.]+) *\| *required`)
	missingProperties = regexp.MustCompile(`^missing propert(?:y|ies) '(.*)'$`)
	wantedType        = regexp.MustCompile(`^got \w+, want (\w+)`)
	firstAllowed      = regexp.MustCompile(`^value must be (?:one of )?'([^']*)'`)
	secretName        = regexp.MustCompile(`(?i)(password|passwd|token|secret|secretkey|apikey)$`)
)

// mend changes the fields in answer to an error, and reports whether it could.
func (g *guesser) mend(err error) bool {
	failure, ok := errors.AsType[*charts.Error](err)
	if !ok {
		return false
	}
	mended := false
	for _, violation := range failure.Violations {
		mended = g.mendViolation(violation) || mended
	}
	place := failedAt.FindStringSubmatch(failure.Message)
	if place == nil {
		return mended
	}
	// The place is that of the outermost template, so if the call of required is not there it is in one that it includes.
	lines := strings.Split(g.contents.Templates[place[1]], "\n")
	number, _ := strconv.Atoi(place[2])
	calls := requiredValue.FindAllStringSubmatch(lines[min(max(number, 1), len(lines))-1], -1)
	_, complaint, _ := strings.Cut(failure.Message, "): ")
	for _, name := range document.SortedKeys(g.contents.Templates) {
		for _, call := range requiredValue.FindAllStringSubmatch(g.contents.Templates[name], -1) {
			if complaint != "" && strings.Contains(call[0], `"`+complaint+`"`) {
				calls = append(calls, call)
			}
		}
	}
	return slices.ContainsFunc(calls, func(call []string) bool { return g.require(strings.Split(call[1]+call[2], ".")) })
}

func (g *guesser) mendViolation(violation charts.Violation) bool {
	path := document.Path(violation.Path)
	if match := missingProperties.FindStringSubmatch(violation.Message); match != nil {
		mended := false
		for _, key := range strings.Split(match[1], "', '") {
			mended = g.require(path.Child(key)) || mended
		}
		return mended
	}
	field := g.fieldAt(path)
	if field == nil {
		return g.require(path)
	}
	before := *field
	wanted, allowed := wantedType.FindStringSubmatch(violation.Message), firstAllowed.FindStringSubmatch(violation.Message)
	switch {
	case allowed != nil:
		field.role, field.example = roleRequired, allowed[1]
	case wanted != nil && (wanted[1] == document.TypeInteger || wanted[1] == document.TypeNumber):
		field.role, field.Type, field.example = roleRequired, "integer | required=true", 1
	case wanted != nil && wanted[1] == document.TypeBoolean:
		field.role, field.Type, field.example = roleRequired, "boolean | required=true", false
	}
	return field.example != before.example
}

// require adds a field for a value, as text until the chart says otherwise, unless there is one or the value has a default.
func (g *guesser) require(path document.Path) bool {
	value, _ := path.Get(g.contents.Defaults)
	if len(path) == 0 || g.fieldAt(path) != nil || (value != nil && value != "") {
		return false
	}
	field := starterField{role: roleRequired, path: path, Name: g.nameFor(path), Type: "string | required=true", example: madeUpName}
	last := path[len(path)-1]
	if secretName.MatchString(last) && !strings.HasPrefix(strings.ToLower(last), "existing") {
		field.role = roleSecret
	}
	g.fields = append(g.fields, field)
	return true
}
