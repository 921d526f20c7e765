package expr

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// arguments gives a call's arguments, with the receiver first.
func arguments(call ast.CallExpr) []ast.Expr {
	if call.IsMemberFunction() {
		return append([]ast.Expr{call.Target()}, call.Args()...)
	}
	return call.Args()
}

// operands gives the parts of a list, map or struct literal.
func operands(e ast.Expr) []ast.Expr {
	parts := e.AsList().Elements()
	for _, entry := range e.AsMap().Entries() {
		parts = append(parts, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
	}
	for _, field := range e.AsStruct().Fields() {
		parts = append(parts, field.AsStructField().Value())
	}
	return parts
}

func stringLiteral(e ast.Expr) (string, bool) {
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

func isNull(e ast.Expr) bool { return e.AsLiteral() == types.NullValue }

func isComputed(e ast.Expr) bool { return e.Kind() != ast.LiteralKind }

func operations(e ast.Expr) int {
	count := 0
	ast.PostOrderVisit(e, ast.NewExprVisitor(func(ast.Expr) { count++ }))
	return count
}

// appendedItem gives the item that map, filter or transformList adds to its result on each turn.
func appendedItem(loop ast.ComprehensionExpr) (ast.Expr, bool) {
	step := loop.LoopStep().AsCall()
	if step.FunctionName() == operators.Conditional {
		step = step.Args()[1].AsCall()
	}
	if step.FunctionName() != operators.Add || loop.Result().AsIdent() != loop.AccuVar() {
		return nil, false
	}
	if items := step.Args()[1].AsList().Elements(); len(items) == 1 {
		return items[0], true
	}
	return nil, false
}

// wrapper puts calls round parts of an expression.
type wrapper struct {
	tree   *ast.AST
	lastID int64
}

func newWrapper(tree *ast.AST) *wrapper { return &wrapper{tree: tree, lastID: ast.MaxID(tree)} }

func (w *wrapper) newID() int64 {
	w.lastID++
	return w.lastID
}

// wrap turns e into function(before..., e), and moves what is known about e along with it.
func (w *wrapper) wrap(e ast.Expr, function string, before ...ast.Expr) {
	factory := ast.NewExprFactory()
	inner := factory.NewUnspecifiedExpr(w.newID())
	if offsets, ok := w.tree.SourceInfo().GetOffsetRange(e.ID()); ok {
		w.tree.SourceInfo().SetOffsetRange(inner.ID(), offsets)
	}
	if reference, ok := w.tree.ReferenceMap()[e.ID()]; ok {
		w.tree.SetReference(inner.ID(), reference)
		delete(w.tree.ReferenceMap(), e.ID())
	}
	inner.SetKindCase(e)
	e.SetKindCase(factory.NewCall(e.ID(), function, append(before, inner)...))
}
