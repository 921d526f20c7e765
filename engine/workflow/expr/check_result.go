package expr

import (
	"cmp"
	"fmt"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// checkResult checks that what an expression gives suits its field. part is the path to e within the result.
func (t *typeChecker) checkResult(e ast.Expr, want *schema.Schema, part string) {
	if want == nil {
		return
	}
	call := e.AsCall()
	item, collects := ast.Expr(nil), false
	if e.Kind() == ast.ComprehensionKind {
		item, collects = appendedItem(e.AsComprehension())
	}
	switch {
	case call.FunctionName() == operators.Conditional:
		t.checkResult(call.Args()[1], want, part)
		t.checkResult(call.Args()[2], want, part)
	case call.FunctionName() == operators.Add && want.Type == document.TypeArray:
		t.checkResult(call.Args()[0], want, part)
		t.checkResult(call.Args()[1], want, part)
	case collects && want.Type == document.TypeArray:
		t.checkResult(item, want.Items, part+"[*]")
	case e.Kind() == ast.ListKind && want.Type == document.TypeArray:
		for _, element := range e.AsList().Elements() {
			t.checkResult(element, want.Items, part+"[*]")
		}
	case e.Kind() == ast.MapKind && want.Type == document.TypeObject:
		for _, entry := range e.AsMap().Entries() {
			t.checkEntry(entry.AsMapEntry(), want, part)
		}
	default:
		if problem := incompatibility(t.schemaAt(e), want, part, map[[2]*schema.Schema]bool{}); problem != "" {
			t.expressionErrorf(t.subject, 0, "%s", problem)
		}
	}
}

func (t *typeChecker) checkEntry(entry ast.MapEntry, want *schema.Schema, part string) {
	key, isLiteral := stringLiteral(entry.Key())
	if !isLiteral {
		t.checkResult(entry.Value(), want.AdditionalProperties, part+"[*]")
		return
	}
	property, ok := want.Field(key)
	if !ok {
		t.expressionErrorf(t.subject, t.offset(entry.Key()), "%s: %s", document.JoinField(part, key), want.UnknownField(key))
	}
	t.checkResult(entry.Value(), property, document.JoinField(part, key))
}

// incompatibility says why no value of one schema could suit another, or gives "". A field that only the first
// has is allowed, since it may never be set.
func incompatibility(have, want *schema.Schema, part string, seen map[[2]*schema.Schema]bool) string {
	if have == nil || want == nil || have == want || have.Type == "" || have.IntOrString || seen[[2]*schema.Schema{have, want}] {
		return ""
	}
	seen[[2]*schema.Schema{have, want}] = true
	if !want.Accepts(have.Type) && (have.Type != document.TypeNumber || want.Type != document.TypeInteger) {
		problem := fmt.Sprintf("must be %s, but the expression gives %s", want.Expected(), have.Expected())
		if part != "" {
			problem = part + " " + problem
		}
		switch {
		case want.Type == document.TypeString && have.Type != document.TypeArray && have.Type != document.TypeObject:
			problem += "; convert it with string()"
		case want.Type == document.TypeInteger && have.Type == document.TypeString:
			problem += "; convert it with int()"
		}
		return problem
	}
	problem := cmp.Or(incompatibility(have.Items, want.Items, part+"[*]", seen), incompatibility(have.AdditionalProperties, want.AdditionalProperties, part+"[*]", seen))
	for _, name := range document.SortedKeys(have.Properties) {
		property, _ := want.Field(name)
		problem = cmp.Or(problem, incompatibility(have.Properties[name], property, document.JoinField(part, name), seen))
	}
	return problem
}
