package workflow

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const (
	fieldLet   = "let"
	fieldFiles = "files"
	maxLets    = 200
)

// letSite allows all that any reader could. Each reader is then held to what may be read where it stands.
var letSite = site{area: inStatus, isLet: true}

// declareLets gives the names that let and files add to the ids.
func (c *compiler) declareLets() []string {
	values, files := c.spec.Get(fieldLet), c.spec.Get(fieldFiles)
	c.lets = map[string]document.Node{}
	if len(values.Keys()) > maxLets {
		c.KeyErrorf(values, "has more than %d values; group some in an object", maxLets)
	}
	for _, name := range values.Keys()[:min(len(values.Keys()), maxLets)] {
		n := values.Get(name)
		switch _, isID := c.objects[name]; {
		case !idPattern.MatchString(name):
			c.KeyErrorf(n, "%q cannot be used in expressions; use up to 63 letters and digits, starting with a letter, as in myValue", name)
		case expr.IsReserved(name) || name == expr.VarFiles:
			c.KeyErrorf(n, "%s already means something in expressions; choose another name", name)
		case isID:
			c.KeyErrorf(n, "%s is the id of a use or resource; choose another name", name)
		default:
			c.lets[name] = n
		}
	}
	for _, name := range files.Keys() {
		if len(validation.IsConfigMapKey(name)) > 0 {
			c.KeyErrorf(files.Get(name), "a file's name is up to 253 letters, digits, -, _ and ., as a key of a ConfigMap is")
		}
	}
	if _, isID := c.objects[expr.VarFiles]; isID && files.Present() {
		c.KeyErrorf(files, "expressions could not read these, since files is the id of a use or resource; give that another id")
	}
	if c.hasFiles() {
		return append(document.SortedKeys(c.lets), expr.VarFiles)
	}
	return document.SortedKeys(c.lets)
}

func (c *compiler) hasFiles() bool {
	_, isID := c.objects[expr.VarFiles]
	return c.spec.Get(fieldFiles).IsObject() && !isID
}

func (c *compiler) compileLets() {
	if c.hasFiles() {
		c.expressions.DefineFiles(c.spec.Get(fieldFiles))
	}
	options := c.options(letSite)
	options.Refuse = func(read expr.Read) string {
		if slices.Contains([]string{expr.VarItem, expr.VarIndex, expr.VarEach, expr.VarTarget}, read.Variable) {
			return "a let value is the same wherever it is read, so it has no " + read.Variable + "; write that part where the value is used"
		}
		return c.refuse(read, letSite)
	}
	c.expressions.CompileLets(c.lets, options)
}

func (k *checker) checkLets() {
	k.expressions.CheckLets(func(name string) *schema.Schema { return k.variableSchema(name, letSite) })
}

// refuseReadingItself reports a resource that depends on itself through a let value, where the cycle is hard to see.
func (c *compiler) refuseReadingItself(n document.Node, r *Resource) {
	for _, t := range []*expr.Template{r.Template, r.When, r.ForEach} {
		if name := t.LetReading(r.ID); name != "" {
			c.Errorf(n, "is part of a cycle: %s -> let.%s -> %[1]s; make the value from self instead", r.ID, name)
			r.Refers = slices.DeleteFunc(r.Refers, func(id string) bool { return id == r.ID })
			return
		}
	}
}

// throughLet gives the let value that a field does no more than name, or else the field.
func (c *compiler) throughLet(n document.Node) document.Node {
	for range c.lets { // a longer chain is a cycle
		name, opens := strings.CutPrefix(n.Text(), "${")
		name, closes := strings.CutSuffix(name, "}")
		value, isLet := c.lets[strings.TrimSpace(name)]
		if !opens || !closes || !isLet {
			break
		}
		n.Value = value.Value
	}
	return n
}

// keepDefinitions adds to the source of each resource's field, and of each plan, the let values and files
// that it reads. An edit of one of those then shows as an edit of its readers.
func (c *compiler) keepDefinitions() {
	r := c.revision
	for _, t := range r.templates {
		definitions := t.Definitions()
		if definitions == nil {
			continue
		}
		if plan := t.site.plan; plan != nil {
			r.planSources[plan.Name] = withDefinitions(r.planSources[plan.Name], definitions)
		}
		for _, resource := range r.Resources {
			rest, isInside := strings.CutPrefix(t.Field(), c.objects[resource.ID].Field+".")
			if isInside {
				field, _, _ := strings.Cut(rest, ".")
				source := without(r.resourceSources[resource.ID])
				source[field] = withDefinitions(source[field], definitions)
				r.resourceSources[resource.ID] = source
			}
		}
	}
}

// withDefinitions gives a copy of a source, as an object, with a field for each definition.
func withDefinitions(source any, definitions map[string]any) map[string]any {
	fields, isObject := source.(map[string]any)
	if !isObject {
		fields = map[string]any{"": source}
	}
	fields = without(fields)
	for name, definition := range definitions {
		fields["("+name+")"] = definition
	}
	return fields
}
