package expr

import (
	"slices"

	"github.com/google/cel-go/cel"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Compiler compiles the templates of one workflow, which share the limits on expressions.
type Compiler struct {
	report *document.Report
	env    *cel.Env
	ids    []string
	// expressions and operations count what has been parsed.
	expressions, operations int
}

// NewCompiler makes a compiler whose expressions may name the built-in variables and these ids.
func NewCompiler(report *document.Report, ids []string) *Compiler {
	return &Compiler{report: report, env: environment(slices.Concat(builtInVariables, ids)), ids: ids}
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
	// MayBeEmpty lets [Template.Text] give "" when there is no value.
	MayBeEmpty bool
}

// Compile reports the problems in a template's expressions. A template that has any must not be evaluated.
func (c *Compiler) Compile(n document.Node, options Options) *Template {
	t := &Template{isSecret: options.IsSecret, mayBeEmpty: options.MayBeEmpty}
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
