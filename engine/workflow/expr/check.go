package expr

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Types holds the schemas that a template is checked against. A nil schema allows anything.
type Types struct {
	Variable func(name string) *schema.Schema
	Result   *schema.Schema
	// IsPartial lets the result leave out required fields.
	IsPartial bool
}

// Check reports where a template does not suit its schemas. It changes nothing in how the template runs.
// For a template that is one expression it gives the schema of the result, as far as that is known.
func (c *Compiler) Check(t *Template, types Types) *schema.Schema {
	return c.checkTerm(t.root, types, types.Result)
}

func (c *Compiler) checkTerm(t *term, at Types, want *schema.Schema) *schema.Schema {
	switch t.kind {
	case expressionTerm:
		return c.checkExpression(t.expression, at, want, false)
	case literalTerm:
		if t.Present() {
			want.Validate(c.report, t.Node)
		}
		return nil
	default:
	}
	if !want.Accepts(document.TypeOf(t.Value)) {
		hint := ""
		if t.kind == textTerm {
			hint = "; only a field that is one ${} and nothing else keeps its type"
		}
		c.report.Errorf(t.Node, "%s%s", want.Mismatch(t.Value), hint)
		want = nil
	}
	for i, child := range t.children {
		switch t.kind {
		case listTerm:
			c.checkTerm(child, at, want.Element())
		case objectTerm:
			c.checkField(t.keys[i], child, at, want)
		default:
			if child.kind == expressionTerm {
				c.checkExpression(child.expression, at, nil, true)
			}
		}
	}
	if t.kind == objectTerm && !at.IsPartial {
		c.checkRequired(t, want)
	}
	return nil
}

func (c *Compiler) checkField(key, value *term, at Types, object *schema.Schema) {
	if key.kind != literalTerm {
		c.checkTerm(key, at, nil)
		if object != nil {
			object = object.AdditionalProperties
		}
		c.checkTerm(value, at, object)
		return
	}
	want, ok := object.Field(key.Text())
	if !ok {
		c.report.KeyErrorf(value.Node, "%s", object.UnknownField(key.Text()))
	}
	c.checkTerm(value, at, want)
}

// checkRequired only warns: admission may fill a field in, and some built-in schemas ask for more than is enforced.
func (c *Compiler) checkRequired(t *term, want *schema.Schema) {
	if want == nil || slices.ContainsFunc(t.keys, func(key *term) bool { return key.kind != literalTerm }) {
		return
	}
	for _, name := range want.Required {
		property, _ := want.Field(name)
		if !t.Get(name).Present() && (property == nil || property.Default == nil) && document.Nearest(name, t.Node.Keys()) == "" {
			c.report.Warnf(t.Get(name), "is required")
		}
	}
}
