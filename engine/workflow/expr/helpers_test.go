package expr

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// permissive lets a template read anything. Of the ids, peers is a list of objects and server is a child.
func permissive(options Options) Options {
	options.Variable = func(name string) Variable {
		return Variable{IsObject: name == VarSelf || !IsReserved(name), IsList: name == "peers", IsLive: name == "server"}
	}
	options.Refuse = func(Read) string { return "" }
	options.Floats = schema.Fields{VarSelf: schema.ObjectOf(schema.Fields{
		"spec": schema.ObjectOf(schema.Fields{"ratio": schema.OfType(document.TypeNumber)}),
	})}
	return options
}

// compile compiles and checks a value as a field named input.
func compile(value any, options Options) (*Template, document.Problems) {
	var report document.Report
	compiler := NewCompiler(&report, []string{"peers", "profile", "server"})
	template := compiler.Compile(document.Node{Value: value, Field: "input"}, permissive(options))
	compiler.Check(template, Types{Variable: func(string) *schema.Schema { return nil }})
	return template, report.Problems()
}

func inputOf(t testing.TB, text string) *Template {
	t.Helper()
	template, problems := compile(text, Options{})
	if problems != nil {
		t.Fatal(problems)
	}
	return template
}

func templateOf(t testing.TB, kind, body string) *Template {
	t.Helper()
	template, problems := compile(tree(t, "{"+body+"}"), Options{IsSecret: kind == "Secret"})
	if problems != nil {
		t.Fatal(problems)
	}
	return template
}

func tree(t testing.TB, text string) map[string]any {
	t.Helper()
	documents, err := document.Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Object
}

func scopeOf(variables map[string]any) Scope {
	return func(name string) (any, bool) {
		value, ok := variables[name]
		return value, ok
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
