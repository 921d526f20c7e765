package expr

import (
	"cmp"
	"fmt"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// fit checks that what an expression gives suits its field. part is the path to e within the result.
func (t *typeChecker) fit(e ast.Expr, want *schema.Schema, part string) {
	if want == nil {
		return
	}
	call := e.AsCall()
	item, collects := ast.Expr(nil), false
	if e.Kind() == ast.ComprehensionKind {
		item, collects = collected(e.AsComprehension())
	}
	switch {
	case call.FunctionName() == operators.Conditional:
		t.fit(call.Args()[1], want, part)
		t.fit(call.Args()[2], want, part)
	case call.FunctionName() == operators.Add && want.Type == document.TypeArray:
		t.fit(call.Args()[0], want, part)
		t.fit(call.Args()[1], want, part)
	case collects && want.Type == document.TypeArray:
		t.fit(item, want.Items, part+"[*]")
	case e.Kind() == ast.ListKind && want.Type == document.TypeArray:
		for _, element := range e.AsList().Elements() {
			t.fit(element, want.Items, part+"[*]")
		}
	case e.Kind() == ast.MapKind && want.Type == document.TypeObject:
		for _, entry := range e.AsMap().Entries() {
			t.fitEntry(entry.AsMapEntry(), want, part)
		}
	default:
		if fault := incompatibility(t.schemaAt(e), want, part, map[[2]*schema.Schema]bool{}); fault != "" {
			t.expressionErrorf(t.subject, 0, "%s", fault)
		}
	}
}

func (t *typeChecker) fitEntry(entry ast.MapEntry, want *schema.Schema, part string) {
	key, isLiteral := stringLiteral(entry.Key())
	if !isLiteral {
		t.fit(entry.Value(), want.AdditionalProperties, part+"[*]")
		return
	}
	property, ok := want.Field(key)
	if !ok {
		t.expressionErrorf(t.subject, t.offset(entry.Key()), "%s: %s", document.JoinField(part, key), want.UnknownField(key))
	}
	t.fit(entry.Value(), property, document.JoinField(part, key))
}

// incompatibility says why no value of one schema could suit another, or gives "". A field that only the first has is let
// pass, since it may never be set.
func incompatibility(have, want *schema.Schema, part string, seen map[[2]*schema.Schema]bool) string {
	if have == nil || want == nil || have == want || have.Type == "" || have.IntOrString || seen[[2]*schema.Schema{have, want}] {
		return ""
	}
	seen[[2]*schema.Schema{have, want}] = true
	if !want.Accepts(have.Type) && (have.Type != document.TypeNumber || want.Type != document.TypeInteger) {
		fault := fmt.Sprintf("must be %s, but the expression gives %s", want.Expected(), have.Expected())
		if part != "" {
			fault = part + " " + fault
		}
		switch {
		case want.Type == document.TypeString && have.Type != document.TypeArray && have.Type != document.TypeObject:
			fault += "; convert it with string()"
		case want.Type == document.TypeInteger && have.Type == document.TypeString:
			fault += "; convert it with int()"
		}
		return fault
	}
	fault := cmp.Or(incompatibility(have.Items, want.Items, part+"[*]", seen), incompatibility(have.AdditionalProperties, want.AdditionalProperties, part+"[*]", seen))
	for _, name := range document.SortedKeys(have.Properties) {
		property, _ := want.Field(name)
		fault = cmp.Or(fault, incompatibility(have.Properties[name], property, document.JoinField(part, name), seen))
	}
	return fault
}
