package workflow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// DefinedCRD gives the CRD that a Workflow defines, even if the rest of it has errors, or nil.
func DefinedCRD(doc document.Document) map[string]any {
	c := newCompiler()
	if c.envelope(doc) {
		definesFormat().Validate(c.Report, c.spec.Get("defines"))
		c.kind()
	}
	if c.ErrorCount() > 0 {
		return nil
	}
	return c.revision.CRD()
}

// kind compiles defines or attachesTo.
func (c *compiler) kind() {
	defines, attaches := c.spec.Get("defines"), c.spec.Get("attachesTo")
	c.types = schema.NewExpander(c.Report, defines.Get("types"), expr.CheckSyntax)
	switch {
	case defines.Present() && attaches.Present():
		c.KeyErrorf(attaches, "a workflow has defines or attachesTo, not both")
	case defines.Present():
		c.define(defines)
	case attaches.Present():
		c.revision.Attached, c.revision.Kind = true, c.kindAt(attaches)
		c.revision.Selector = c.selector(attaches.Get("selector"))
	default:
		c.Errorf(defines, "is required, or attachesTo in its place")
	}
}

func (c *compiler) define(n document.Node) {
	kind := kube.Kind{
		Group:   c.name(n.Get("group"), isGroup),
		Version: c.name(n.Get("version"), validation.IsDNS1035Label),
		Kind:    c.name(n.Get("kind"), isKind),
	}
	d := &definition{
		kind:          kind,
		plural:        cmp.Or(c.name(n.Get("plural"), validation.IsDNS1035Label), plural(kind.Kind)),
		clusterScoped: n.Get("scope").Text() == "Cluster",
	}
	for _, name := range n.Get("shortNames").Items() {
		d.shortNames = append(d.shortNames, c.name(name, validation.IsDNS1035Label))
	}
	for _, name := range n.Get("categories").Items() {
		d.categories = append(d.categories, c.name(name, validation.IsDNS1035Label))
	}
	d.metadata, _ = n.Get("metadata").Value.(map[string]any)
	d.columns = instanceColumns(c.columns(n.Get("printerColumns")))

	spec := c.types.Object(n.Get("spec")).Describe("The desired state.")
	if spec.Default == nil && len(spec.Required) == 0 {
		spec.Default = map[string]any{} // so that has(self.spec.x) works on an instance with no spec
	}
	spec.ForbidRemovingImmutables()
	d.hasRenames = spec.HasRenames()
	d.schema = kindSchema(spec, c.statusSchema(n.Get("status"))).Describe(n.Get("description").Text())
	if spec.Default == nil {
		d.schema.Require("spec")
	}
	if spec.HasFloats() {
		c.floats[expr.VarSelf] = schema.ObjectOf(schema.Fields{"spec": spec})
		c.floats[expr.VarPrevious] = c.floats[expr.VarSelf]
	}
	c.revision.Kind, c.revision.defines = kind, d
}

func isGroup(group string) []string {
	switch {
	case !strings.Contains(group, "."):
		return []string{"a group is a domain with at least one dot, such as apps.example.com"}
	case group == apiGroup:
		return []string{"that group is Reckon's own; use a domain of yours"}
	}
	return validation.IsDNS1123Subdomain(group)
}

func isKind(kind string) []string {
	if !idPattern.MatchString(kind) || strings.Contains(kind, "_") || kind[0] > 'Z' {
		return []string{"a kind is letters and digits, starting with a capital, such as WebApp"}
	}
	return nil
}

func plural(kind string) string {
	word := strings.ToLower(kind)
	for _, ending := range []string{"s", "x", "z", "ch", "sh"} {
		if strings.HasSuffix(word, ending) {
			return word + "es"
		}
	}
	if stem, ok := strings.CutSuffix(word, "y"); ok && strings.TrimRight(stem, "aeiou") == stem {
		return stem + "ies"
	}
	return word + "s"
}

func (c *compiler) columns(list document.Node) []column {
	var columns []column
	for _, n := range list.Items() {
		path := n.Get("jsonPath")
		if text, ok := path.Value.(string); ok && !strings.HasPrefix(text, ".") {
			c.Errorf(path, "must start with a dot, as in .status.readyReplicas")
		}
		columns = append(columns, column{
			Name: n.Get("name").Text(), Type: cmp.Or(n.Get("type").Text(), document.TypeString), JSONPath: path.Text(),
			Format: n.Get("format").Text(), Description: n.Get("description").Text(), Priority: n.Get("priority").Int(),
		})
	}
	return columns
}

// statusSchema leaves the workflow's own fields untyped: their types would depend on a cluster's schemas.
func (c *compiler) statusSchema(n document.Node) *schema.Schema {
	status := schema.ObjectOf(builtInStatus()).Describe("The observed state.")
	// Reckon writes the status whole. Atomic keeps its fields out of managedFields, which every request would carry.
	status.MapType = "atomic"
	for _, name := range n.Keys() {
		if status.Properties[name] != nil {
			c.KeyErrorf(n.Get(name), "Reckon writes status.%s itself; choose another name", name)
		} else if strings.Contains(name, "${") {
			c.KeyErrorf(n.Get(name), "the name of a status field cannot hold an expression")
		}
		status.Properties[name] = schema.AnyValue().Describe(n.Get(name).Text())
	}
	return status
}

func (c *compiler) status() {
	if n := c.spec.Get("defines").Get("status"); n.IsObject() {
		c.revision.status = c.template(n, site{area: inStatus})
	}
}

// Status gives the workflow's own status fields, or nil if none has a value. The
// error is about the first that is left out for any other reason than that it has no value yet.
func (r *Revision) Status(scope expr.Scope) (map[string]any, error) {
	if r.status == nil {
		return nil, nil
	}
	fields, err := r.status.Available(scope)
	tooLarge := dropLargest(fields)
	if len(fields) == 0 {
		fields = nil
	}
	if err == nil {
		err = tooLarge
	}
	return fields, err
}

// dropLargest removes fields until the rest are within the limit, and names the first to go.
func dropLargest(fields map[string]any) error {
	sizes, total := make(map[string]int, len(fields)), 0
	for name, value := range fields {
		data, _ := document.EncodeJSON(value) // an expression gives only JSON
		sizes[name] = len(data)
		total += len(data)
	}
	if total <= maxStatusBytes {
		return nil
	}
	names := slices.Sorted(maps.Keys(sizes))
	slices.SortStableFunc(names, func(a, b string) int { return sizes[b] - sizes[a] })
	for i := 0; total > maxStatusBytes; i++ {
		total -= sizes[names[i]]
		delete(fields, names[i])
	}
	return fmt.Errorf("defines.status.%s: it takes the status fields over their limit of %d KiB; put large values in a ConfigMap", names[0], maxStatusBytes>>10)
}
