package expr

import (
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common/types"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// CheckLets checks the let values, and works out their types for [Compiler.Check].
func (c *Compiler) CheckLets(variable func(name string) *schema.Schema) {
	for _, value := range c.lets.ordered {
		c.checkTerm(value.root, Types{Variable: variable}, nil)
		value.typed = typed{schema: value.root.schema()}
		if e := value.root.expression; e != nil && e.resultType != nil {
			value.optional = e.resultType.TypeName() == types.OptionalType.TypeName()
			if !isJSON(e.resultType) {
				value.schema = nil
			}
		}
	}
}

// isJSON is false of the types that a schema would describe by what they become in a field, as it does bytes by a string.
func isJSON(of *types.Type) bool {
	switch of.Kind() {
	case types.BytesKind, types.TimestampKind, types.DurationKind, types.UintKind:
		return false
	case types.MapKind:
		key := of.Parameters()[0].Kind()
		return key == types.StringKind || key == types.DynKind
	default:
		return !slices.ContainsFunc(of.Parameters(), func(parameter *types.Type) bool { return !isJSON(parameter) })
	}
}

// schema describes a term that has been checked, as far as is known.
func (t *term) schema() *schema.Schema {
	switch {
	case t.kind == expressionTerm:
		return t.expression.result
	case t.kind == listTerm:
		return schema.ListOf(itemSchema(t.children))
	case t.hasLiteralKeys():
		fields := schema.Fields{}
		for i, key := range t.keys {
			fields[key.Text()] = t.children[i].schema()
		}
		return schema.ObjectOf(fields)
	case t.Present():
		return schema.OfType(document.TypeOf(t.Value))
	}
	return nil
}

// itemSchema gives the type that all of a list's items have, or nil. Of objects it knows only which fields they may have.
func itemSchema(items []*term) *schema.Schema {
	if len(items) == 0 {
		return nil
	}
	if !slices.ContainsFunc(items, func(item *term) bool { return !item.hasLiteralKeys() }) {
		fields := schema.Fields{}
		for _, item := range items {
			for _, key := range item.keys {
				fields[key.Text()] = nil
			}
		}
		return schema.ObjectOf(fields)
	}
	var common string
	for i, item := range items {
		own := item.schema()
		if own == nil || own.IntOrString || i > 0 && own.Type != common {
			return nil
		}
		common = own.Type
	}
	return schema.OfType(common)
}

// letCheck is a part of a let value, and a field that it fills.
type letCheck struct {
	part      *term
	want      *schema.Schema
	isPartial bool
}

// checkInPlace checks an object or a list of a let value against the field that an expression puts it in, as strictly
// as if it were written there. It reports whether the expression is such a one.
func (c *Compiler) checkInPlace(e *expression, at Types, want *schema.Schema) bool {
	part := e.sameAs
	if part == nil || want == nil || part.kind != objectTerm && part.kind != listTerm || !want.Accepts(document.TypeOf(part.Value)) {
		return false
	}
	if check := (letCheck{part, want, at.IsPartial}); !c.lets.checked[check] {
		c.lets.checked[check] = true
		c.checkTerm(part, at, want)
	}
	return true
}

func (t *typeChecker) variable(name string) typed {
	if value := t.lets.byName[name]; value != nil {
		return value.typed
	}
	return typed{schema: t.at.Variable(name)}
}

// mayStartFunctionName is true of any id, and of a let value if some function's name starts with it.
func (t *typeChecker) mayStartFunctionName(name string) bool {
	if t.isLet(name) {
		return functionPrefixes()[name]
	}
	return slices.Contains(t.ids, name)
}

var functionPrefixes = sync.OnceValue(func() map[string]bool {
	prefixes := map[string]bool{}
	for name := range baseEnvironment().Functions() {
		if prefix, _, found := strings.Cut(name, "."); found {
			prefixes[prefix] = true
		}
	}
	return prefixes
})
