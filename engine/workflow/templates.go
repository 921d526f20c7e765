package workflow

import (
	"maps"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// sitedTemplate is a template and where it stands.
type sitedTemplate struct {
	*expr.Template
	site site
}

// template gives nil for an absent field.
func (c *compiler) template(n document.Node, at site) *expr.Template {
	if !n.Present() {
		return nil
	}
	t := c.expressions.Compile(n, expr.Options{
		Variable:   func(name string) expr.Variable { return c.variable(name, at) },
		Refuse:     func(read expr.Read) string { return c.refuse(read, at) },
		Floats:     c.floatsAt(at),
		IsForEach:  at.isForEach,
		IsSecret:   at.makesSecret(),
		MayBeEmpty: at.mayBeEmpty,
	})
	c.revision.templates = append(c.revision.templates, sitedTemplate{t, at})
	return t
}

func (c *compiler) floatsAt(at site) schema.Fields {
	if at.plan == nil || !at.plan.args.HasFloats() {
		return c.floats
	}
	floats := maps.Clone(c.floats)
	floats[expr.VarRun] = schema.ObjectOf(schema.Fields{"args": at.plan.args})
	return floats
}

// optionalText compiles a field whose Text is "" when its expression gives no value.
func (c *compiler) optionalText(n document.Node, at site) *expr.Template {
	at.mayBeEmpty = true
	return c.template(n, at.wanting(schema.String()))
}

func (c *compiler) condition(n document.Node, at site) *expr.Template {
	return c.singleValue(n, at.wanting(schema.OfType(document.TypeBoolean)), "${self.spec.replicas > 1}")
}

func (c *compiler) list(n document.Node, at site) *expr.Template {
	at.isForEach = document.TypeOf(n.Value) == document.TypeString
	return c.singleValue(n, at.wanting(schema.ListOf(nil)), "${self.spec.members}")
}

// singleValue compiles a field that is one expression, or a literal of the type wanted.
func (c *compiler) singleValue(n document.Node, at site, example string) *expr.Template {
	if text, ok := n.Value.(string); ok {
		n.Value = strings.TrimSpace(text) // a block scalar ends in a newline
	}
	before := c.ErrorCount()
	t := c.template(n, at)
	if t != nil && c.ErrorCount() == before && !t.IsExpression() && document.TypeOf(n.Value) != at.want.Type {
		c.Errorf(n, "must be one expression that gives %s, such as %s", at.want.Expected(), example)
		compiled := c.revision.templates
		compiled[len(compiled)-1].site.want = nil // or the checker would report it again
	}
	return t
}
