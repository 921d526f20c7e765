package expr

import (
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

type termKind int

const (
	literalTerm termKind = iota
	expressionTerm
	textTerm
	objectTerm
	listTerm
)

// term is one value in a template.
type term struct {
	kind termKind
	// node is the value as written; a literal's has its escapes resolved.
	document.Node
	expression *expression
	// children are the pieces of text, the values of an object or the items of a list.
	children []*term
	keys     []*term
	// holdsSecret marks a value in a Secret that the executor may have to resolve.
	holdsSecret bool
}

func (c *Compiler) term(t *Template, n document.Node, path document.Path, at Options) *term {
	switch value := n.Value.(type) {
	case map[string]any:
		object := &term{kind: objectTerm, Node: n}
		for _, key := range n.Keys() {
			field := n.Get(key)
			name := c.text(t, field.AtKey().WithValue(key), nil, at)
			object.keys, object.children = append(object.keys, name), append(object.children, c.term(t, field, path.Child(key), at))
		}
		return object
	case []any:
		list := &term{kind: listTerm, Node: n}
		for _, item := range n.Items() {
			list.children = append(list.children, c.term(t, item, path.Child("*"), at))
		}
		return list
	case string:
		if strings.Contains(value, "${") {
			return c.text(t, n, path, at)
		}
	}
	return &term{Node: n}
}

func (c *Compiler) text(t *Template, n document.Node, path document.Path, at Options) *term {
	segments, err := Split(n.Text())
	if err != nil {
		c.report.Errorf(n, "%v", err)
		return &term{kind: expressionTerm, Node: n, expression: &expression{Node: n}}
	}
	text := &term{kind: textTerm, Node: n}
	for _, segment := range segments {
		piece := &term{Node: n.WithValue(segment.Text)}
		if segment.IsExpression {
			piece = &term{kind: expressionTerm, Node: n, expression: c.expression(segment.Text, n, at)}
			t.expressions = append(t.expressions, piece.expression)
			c.placeSecret(piece.expression, at, path, len(segments) == 1)
			piece.holdsSecret = piece.expression.callsSecret
			text.holdsSecret = text.holdsSecret || piece.holdsSecret
		}
		text.children = append(text.children, piece)
	}
	switch len(segments) {
	case 0:
		return &term{Node: n}
	case 1:
		return text.children[0]
	}
	return text
}
