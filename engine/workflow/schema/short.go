package schema

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

var basicTypes = map[string]string{
	"string": document.TypeString, "integer": document.TypeInteger, "float": document.TypeNumber, "number": document.TypeNumber, "boolean": document.TypeBoolean, "object": document.TypeObject,
}

const maxFields = 10_000 // with named types expanded

// Expander turns the short syntax, `name: TYPE | MARKERS`, into OpenAPI.
type Expander struct {
	report    *document.Report
	types     document.Node
	checkRule func(rule string) error
	// expanding holds the named types that are being expanded, outermost first.
	expanding []string
	fields    int
}

// NewExpander checks a workflow's named types. It calls checkRule with the CEL of each validation marker.
func NewExpander(r *document.Report, types document.Node, checkRule func(rule string) error) *Expander {
	x := &Expander{report: r, types: types, checkRule: checkRule}
	for _, name := range types.Keys() {
		if basicTypes[name] != "" {
			r.KeyErrorf(types.Get(name), "%s is a built-in type; choose another name", name)
			continue
		}
		x.expandNamed(types.Get(name), name, 0) // a type that nothing uses is checked too
	}
	return x
}

// Object gives the schema of a set of fields. It defaults to {} if that lets a default inside it take effect.
func (x *Expander) Object(n document.Node) *Schema { return x.object(n, 0) }

func (x *Expander) object(n document.Node, depth int) *Schema {
	object, hasDefault := ObjectOf(Fields{}), false
	for _, name := range n.Keys() {
		property, required := x.field(n.Get(name), depth+1)
		object.Properties[name] = property
		if required {
			object.Required = append(object.Required, name)
		}
		hasDefault = hasDefault || property.Default != nil
	}
	for _, name := range n.Keys() {
		x.checkFormerName(n.Get(name), object, name)
	}
	if hasDefault && !slices.ContainsFunc(object.Required, func(name string) bool { return object.Properties[name].Default == nil }) {
		// The API server validates a default as it stands, so the required fields must be in it.
		value := map[string]any{}
		for _, name := range object.Required {
			value[name] = object.Properties[name].Default
		}
		object.Default = value
	}
	return object
}

func (x *Expander) field(n document.Node, depth int) (schema *Schema, required bool) {
	if n.IsObject() {
		return x.object(n, depth), false
	}
	text, ok := n.Value.(string)
	if !ok {
		x.report.Errorf(n, `must be a type such as string or "[]integer | minItems=1", or nested fields, not %s`, document.DescribeType(document.TypeOf(n.Value)))
		return AnyValue(), false
	}
	name, markers, _ := strings.Cut(text, "|")
	schema, required = x.expandType(n, strings.TrimSpace(name), depth)
	if schema.Type == "" {
		return schema, required // already reported
	}
	return schema, x.applyMarkers(n, schema, markers, required)
}

func (x *Expander) expandType(n document.Node, name string, depth int) (schema *Schema, required bool) {
	x.fields++
	if x.fields > maxFields || depth > document.MaxNesting {
		if x.fields <= maxFields+1 { // report it once
			x.report.Errorf(n, "the schema has more than %d fields or %d levels once its types are expanded", maxFields, document.MaxNesting)
		}
		x.fields = maxFields + 1
		return AnyValue(), false
	}
	if element, ok := strings.CutPrefix(name, "[]"); ok {
		return ListOf(x.element(n, element, depth)), false
	}
	if element, ok := strings.CutPrefix(name, "map[string]"); ok {
		return MapOf(x.element(n, element, depth)), false
	}
	switch basic := basicTypes[name]; {
	case strings.HasPrefix(name, "map["):
		x.report.Errorf(n, "a map's keys must be strings, as in map[string]integer")
		return AnyValue(), false
	case basic == document.TypeObject:
		return AnyObject(), false
	case basic != "":
		return OfType(basic), false
	}
	return x.expandNamed(n, name, depth)
}

func (x *Expander) element(n document.Node, name string, depth int) *Schema {
	element, _ := x.expandType(n, strings.TrimSpace(name), depth+1)
	element.Default = nil
	return element
}

func (x *Expander) expandNamed(n document.Node, name string, depth int) (schema *Schema, required bool) {
	definition := x.types.Get(name)
	switch {
	case !definition.Present():
		hint := document.Suggest(name, append([]string{"string", "integer", "float", "boolean", "object"}, x.types.Keys()...))
		if meant, ok := map[string]string{"int": "integer", "bool": "boolean", "str": "string", "double": "float"}[name]; ok {
			hint = "; did you mean " + meant + "?"
		} else if strings.Contains(name, "=") {
			hint = "; put | between the type and its markers"
		}
		x.report.Errorf(n, "unknown type %q%s", name, hint)
		return AnyValue(), false
	case slices.Contains(x.expanding, name):
		x.report.Errorf(n, "a type cannot contain itself: %s -> %s", strings.Join(x.expanding[slices.Index(x.expanding, name):], " -> "), name)
		return AnyValue(), false
	}
	x.expanding = append(x.expanding, name)
	defer func() { x.expanding = x.expanding[:len(x.expanding)-1] }()
	return x.field(definition, depth+1)
}
