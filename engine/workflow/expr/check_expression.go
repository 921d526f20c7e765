package expr

import (
	"maps"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Type checking has two parts. A typeChecker follows fields through the schemas, so that it can suggest the field that
// was meant. It wraps each argument whose type it has found in a cast, and CEL then checks the calls.
// Declaring objects as CEL structs would be simpler, but would refuse much that runs: x["key"], x != null, size(x).

var castTypes = map[string]*cel.Type{
	document.TypeString: cel.StringType, document.TypeInteger: cel.IntType, document.TypeNumber: cel.DoubleType, document.TypeBoolean: cel.BoolType,
	document.TypeArray: cel.ListType(cel.DynType), document.TypeObject: cel.MapType(cel.StringType, cel.DynType),
}

func typingFunctions() []cel.EnvOption {
	var options []cel.EnvOption
	for _, name := range document.SortedKeys(castTypes) {
		options = append(options, cel.Function("@"+name, cel.Overload("reckon_cast_"+name, []*cel.Type{cel.DynType}, castTypes[name])))
	}
	return options
}

// typed is what the schemas say of a part of an expression.
type typed struct {
	schema   *schema.Schema
	text     string
	optional bool
}

type typeChecker struct {
	*Compiler
	subject *expression
	at      Types
	tree    *ast.AST
	wrapper *wrapper
	found   map[int64]*schema.Schema
}

// checkExpression gives the schema of the result, as far as it is known.
func (c *Compiler) checkExpression(e *expression, at Types, want *schema.Schema, inText bool) *schema.Schema {
	if e.program == nil || c.report.Full() {
		return nil
	}
	if e.fieldPath == nil {
		// Building the program folds constants, and so finds errors such as int("x").
		if _, err := e.program(); err != nil {
			c.expressionErrorf(e, 0, "%v", err)
			return nil
		}
	}
	parsed, _ := c.env.Parse(e.source) // it has been parsed before
	untypeKeys(parsed.NativeRep())
	t := typeChecker{Compiler: c, subject: e, at: at, tree: parsed.NativeRep(), wrapper: newWrapper(parsed.NativeRep()), found: map[int64]*schema.Schema{}}
	before := c.report.ErrorCount()
	t.walk(t.tree.Expr(), nil)
	checked, issues := c.env.Check(parsed)
	for _, problem := range issues.Errors() {
		c.celProblem(e, problem)
	}
	if c.report.ErrorCount() > before {
		return nil
	}
	t.tree = checked.NativeRep()
	result := t.schemaAt(t.tree.Expr())
	e.result, e.resultType = result, checked.OutputType()
	if inText {
		c.warnOfShellVariable(e)
	}
	if inText && result != nil && (result.Type == document.TypeArray || result.Type == document.TypeObject) {
		c.expressionErrorf(e, 0, "${%s} gives %s, which cannot be part of text; use json.marshal, or make it the whole field (with |- for a block)", e.source, result.Expected())
	}
	checkedInPlace := c.checkInPlace(e, at, want)
	if !checkedInPlace {
		t.checkResult(t.tree.Expr(), want, "")
	}
	return result
}

func (t *typeChecker) offset(e ast.Expr) int {
	offsets, _ := t.tree.SourceInfo().GetOffsetRange(e.ID())
	return int(offsets.Start)
}

func (t *typeChecker) walk(e ast.Expr, locals map[string]typed) typed {
	var result typed
	switch e.Kind() {
	case ast.IdentKind:
		var isLocal bool
		result, isLocal = locals[e.AsIdent()]
		if !isLocal {
			result = t.variable(e.AsIdent())
		}
		result.text = e.AsIdent()
	case ast.SelectKind:
		selection := e.AsSelect()
		result = t.field(t.walk(selection.Operand(), locals), selection.FieldName(), t.offset(e)+1)
		if selection.IsTestOnly() {
			result = typed{}
		}
	case ast.CallKind:
		result = t.call(e, locals)
	case ast.ComprehensionKind:
		result = t.comprehension(e.AsComprehension(), locals)
	default:
		for _, part := range operands(e) {
			t.walk(part, locals)
		}
	}
	t.found[e.ID()] = result.schema
	return result
}

func (t *typeChecker) field(of typed, name string, offset int) typed {
	result := typed{text: document.JoinField(of.text, name), optional: of.optional}
	outputs := t.at.Variable(VarOutputs)
	var ok bool
	result.schema, ok = of.schema.Field(name)
	switch {
	case of.schema != nil && of.schema.Type == document.TypeArray:
		t.expressionErrorf(t.subject, offset, "%s: %s is a list; pick an item with [0], or use map, filter or all", result.text, of.text)
	case !of.schema.Accepts(document.TypeObject):
		t.expressionErrorf(t.subject, offset, "%s: %s is %s, which has no fields", result.text, of.text, of.schema.Expected())
	case !ok && of.schema == outputs:
		t.expressionErrorf(t.subject, offset, "%s: no such plan%s", result.text, document.Suggest(name, document.SortedKeys(of.schema.Properties)))
	case !ok && slices.Contains(slices.Collect(maps.Values(outputs.Properties)), of.schema):
		t.expressionErrorf(t.subject, offset, "%s: no such step with an output%s", result.text, document.Suggest(name, document.SortedKeys(of.schema.Properties)))
	case !ok:
		t.expressionErrorf(t.subject, offset, "%s: %s", result.text, of.schema.UnknownField(name))
	}
	return result
}

// elementOrValue gives the schema of a list's items or a map's values.
func elementOrValue(s *schema.Schema) *schema.Schema {
	if s == nil || s.Type == document.TypeArray {
		return s.Element()
	}
	return s.AdditionalProperties
}

func (t *typeChecker) call(e ast.Expr, locals map[string]typed) typed {
	name, args := e.AsCall().FunctionName(), arguments(e.AsCall())
	given := make([]typed, len(args))
	for i, arg := range args {
		given[i] = t.walk(arg, locals)
	}
	switch name {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		given[0].optional = given[0].optional || name != operators.Index
		if key, ok := stringLiteral(args[1]); ok {
			return t.field(given[0], key, t.offset(args[1]))
		}
		return typed{elementOrValue(given[0].schema), given[0].text + "[...]", given[0].optional}
	case "orValue", "value":
		return typed{schema: given[0].schema, text: given[0].text}
	case operators.Conditional:
		t.cast(args[0], given[0], locals)
		return typed{}
	case operators.Equals, operators.NotEquals:
		// Anything may be null, and 1 equals 1.0.
		if isNull(args[0]) || isNull(args[1]) || slices.ContainsFunc(given, func(g typed) bool { return g.schema != nil && g.schema.Type == document.TypeNumber }) {
			return typed{}
		}
	}
	for i, arg := range args {
		t.cast(arg, given[i], locals)
	}
	keepsItems := slices.Contains([]string{"slice", "reverse", "distinct", "sort", "@sortByAssociatedKeys"}, name)
	if keepsItems && len(given) > 0 && given[0].schema.Element() != nil {
		return given[0]
	}
	return typed{}
}

func (t *typeChecker) cast(e ast.Expr, value typed, locals map[string]typed) {
	if value.schema == nil || value.optional || value.schema.IntOrString || castTypes[value.schema.Type] == nil {
		return
	}
	// An id may be the first part of a function's name, as in hash.sha256, and @result is a loop's own. Neither may be wrapped.
	if name := e.AsIdent(); name != "" {
		if t.mayStartFunctionName(name) && locals[name].schema == nil || name[0] == '@' {
			return
		}
	}
	t.wrapper.wrap(e, "@"+value.schema.Type)
}

func (t *typeChecker) comprehension(loop ast.ComprehensionExpr, outer map[string]typed) typed {
	over := t.walk(loop.IterRange(), outer)
	if !over.schema.Accepts(document.TypeArray) && !over.schema.Accepts(document.TypeObject) {
		t.expressionErrorf(t.subject, t.offset(loop.IterRange()), "%s is %s; only a list or a map can be looped over", over.text, over.schema.Expected())
	}
	locals := map[string]typed{}
	maps.Copy(locals, outer)
	locals[loop.AccuVar()] = t.walk(loop.AccuInit(), outer)
	after := maps.Clone(locals)

	var key *schema.Schema
	if over.schema != nil {
		key = map[string]*schema.Schema{document.TypeArray: schema.Integer(), document.TypeObject: schema.String()}[over.schema.Type]
	}
	switch {
	case loop.HasIterVar2():
		locals[loop.IterVar()], locals[loop.IterVar2()] = typed{schema: key}, typed{schema: elementOrValue(over.schema)}
	case key != nil && key.Type == document.TypeString:
		locals[loop.IterVar()] = typed{schema: key}
	default:
		locals[loop.IterVar()] = typed{schema: over.schema.Element()}
	}
	t.walk(loop.LoopCondition(), locals)
	t.walk(loop.LoopStep(), locals)
	result := t.walk(loop.Result(), after)
	if item, ok := appendedItem(loop); ok {
		return typed{schema: schema.ListOf(t.found[item.ID()]), text: over.text}
	}
	return result
}

// schemaAt gives the schema of a part of the checked expression: from the schemas, or else from CEL.
func (t *typeChecker) schemaAt(e ast.Expr) *schema.Schema {
	inferred := schemaOfType(t.tree.GetType(e.ID()))
	if found := t.found[e.ID()]; found != nil && (found.Type != document.TypeArray || found.Items != nil || inferred == nil) {
		return found
	}
	return inferred
}

func schemaOfType(of *types.Type) *schema.Schema {
	switch of.Kind() {
	case types.StringKind, types.BytesKind, types.TimestampKind, types.DurationKind:
		return schema.String()
	case types.IntKind, types.UintKind:
		return schema.Integer()
	case types.DoubleKind:
		return schema.OfType(document.TypeNumber)
	case types.BoolKind:
		return schema.OfType(document.TypeBoolean)
	case types.ListKind:
		return schema.ListOf(schemaOfType(of.Parameters()[0]))
	case types.MapKind:
		return schema.OfType(document.TypeObject)
	default:
		if of.TypeName() == types.OptionalType.TypeName() && len(of.Parameters()) == 1 {
			return schemaOfType(of.Parameters()[0])
		}
		return nil
	}
}
