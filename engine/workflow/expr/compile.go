package expr

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Compiler compiles the templates of one workflow, which share the limits on expressions.
type Compiler struct {
	report *document.Report
	env    *cel.Env
	ids    []string
	lets   lets
	// expressions and operations count what has been parsed.
	expressions, operations int
}

// NewCompiler makes a compiler whose expressions may name the built-in variables and these ids.
func NewCompiler(report *document.Report, ids []string) *Compiler {
	return &Compiler{report: report, env: environment(slices.Concat(builtInVariables, ids)), ids: ids, lets: newLets()}
}

// Variable is what a name stands for in one template.
type Variable struct {
	// IsObject is true of a Kubernetes object, and of a list of them. IsList is true only of the list.
	IsObject, IsList bool
	// IsLive is true of a child, whose fields may be filled in later.
	IsLive bool
}

// Options say what a template may read and give, which depends on where in a workflow it stands.
type Options struct {
	Variable func(name string) Variable
	// Refuse says why a read is not allowed, or gives "".
	Refuse func(Read) string
	// Floats holds the schemas of the variables that have float fields.
	Floats schema.Fields
	// IsForEach marks the expression that is the whole of a forEach.
	IsForEach bool
	// IsSecret marks the manifest of a Secret, where secretValue and randomSecret are allowed.
	IsSecret bool
	// IsChart marks a resource's chart, in whose values secretValue is allowed.
	IsChart bool
	// IsRequest marks an HTTP request, where secretValue is allowed.
	IsRequest bool
	// MayBeEmpty lets [Template.Text] give "" when there is no value.
	MayBeEmpty bool
}

// Compile reports the problems in a template's expressions. A template that has any must not be evaluated.
func (c *Compiler) Compile(n document.Node, options Options) *Template {
	t := &Template{isForEach: options.IsForEach, isSecret: options.IsSecret, mayBeEmpty: options.MayBeEmpty}
	t.root = c.term(t, n, nil, options)
	for _, e := range t.expressions {
		for _, read := range e.reads {
			t.reads = append(t.reads, read.Read)
			t.mentions = append(t.mentions, read.Variable)
		}
	}
	slices.Sort(t.mentions)
	t.mentions = slices.Compact(t.mentions)
	return t
}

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
	// Node is the value as written, except that in a literal $${ has become ${.
	document.Node
	expression *expression
	// children are the pieces of text, the values of an object or the items of a list.
	children []*term
	keys     []*term
	// callsSecret marks a value in a Secret that the executor may have to resolve.
	callsSecret bool
}

func (c *Compiler) term(t *Template, n document.Node, path document.Path, at Options) *term {
	switch value := n.Value.(type) {
	case map[string]any:
		object := &term{kind: objectTerm, Node: n}
		for _, key := range n.Keys() {
			field := n.Get(key)
			name := c.text(t, field.AtKey().WithValue(key), nil, at)
			object.keys = append(object.keys, name)
			object.children = append(object.children, c.term(t, field, path.Child(key), at))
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
			c.checkSecretPlacement(piece.expression, at, path, len(segments) == 1)
			piece.callsSecret = piece.expression.callsSecret
			text.callsSecret = text.callsSecret || piece.callsSecret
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
