package expr

import (
	"cmp"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// CEL's own cost tracker charges for a call only after it has run, needs static types to see sizes, and takes time
// quadratic in a loop's length. So an expression is rewritten to pass values through tolls, which charge before the
// work is done. The toll at the head of a loop also puts a map's keys in order.

// An expression cannot write these names.
const (
	chargeFunction = "@toll"
	meterVariable  = "@meter"
	itemsVariable  = "@items"
)

// charger charges for a value on its way, and gives what is to go on.
type charger func(m *meter, value ref.Val) ref.Val

// meter is the account of one evaluation.
type meter struct {
	opaque
	chargers []charger
	spent    int
	// limit is worked out from the scope, once enough is spent for it to matter.
	limit int
	scope Scope
	// arguments holds those seen so far of each call whose work depends on several.
	arguments map[int64][]ref.Val
}

var meterType = cel.OpaqueType("reckon.Meter")

func (m *meter) charge(cost int) {
	m.spent += cost
	if m.spent <= maxForEachCost/maxItems {
		return
	}
	if m.limit == 0 {
		value, _ := m.scope(itemsVariable)
		items, _ := value.(int)
		m.limit = min(maxCost, maxForEachCost/max(items, 1))
	}
	if m.spent > m.limit {
		// An error value could be absorbed by || or &&. CEL recovers from this.
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
	}
}

func chargeDeclaration() cel.EnvOption {
	return function(chargeFunction, cel.DynType, func(args ...ref.Val) ref.Val {
		m := args[0].(*meter) // only placeTolls writes this call
		return m.chargers[intOf(args[1])](m, args[2])
	}, cel.DynType, cel.DynType, cel.DynType)
}

// freeFunctions take a time that does not depend on the size of their arguments.
var freeFunctions = []string{
	operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional, operators.NotStrictlyFalse,
	operators.Index, operators.OptIndex, operators.OptSelect, "or", "orValue", "value", "hasValue", "optional.of", "dyn", "type",
}

type instrumenter struct {
	*wrapper
	tolls []charger
}

// instrument rewrites a checked expression.
func instrument(tree *ast.AST) []charger {
	p := instrumenter{wrapper: newWrapper(tree)}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch {
		case e.Kind() == ast.ComprehensionKind:
			p.loop(e.AsComprehension())
		case e.Kind() == ast.CallKind:
			p.call(e)
		case slices.ContainsFunc(operands(e), isComputed):
			p.place(e, byWeight) // or a list could hold one large value many times for nothing
		}
	}))
	return p.tolls
}

func isComputed(e ast.Expr) bool { return e.Kind() != ast.LiteralKind }

func (p *instrumenter) place(e ast.Expr, t charger) {
	factory := ast.NewExprFactory()
	p.wrap(e, chargeFunction, factory.NewIdent(p.newID(), meterVariable), factory.NewLiteral(p.newID(), types.Int(len(p.tolls))))
	p.tolls = append(p.tolls, t)
}

func (p *instrumenter) loop(loop ast.ComprehensionExpr) {
	perTurn := operations(loop.LoopStep())
	p.place(loop.IterRange(), func(m *meter, over ref.Val) ref.Val {
		m.charge(length(over) * perTurn)
		if entries, ok := over.(traits.Mapper); ok {
			return orderedMap{entries}
		}
		return over
	})
}

func (p *instrumenter) call(e ast.Expr) {
	name, args := e.AsCall().FunctionName(), arguments(e.AsCall())
	isEquality := name == operators.Equals || name == operators.NotEquals
	switch {
	case slices.Contains(freeFunctions, name), isEquality && (!isComputed(args[0]) || !isComputed(args[1])):
		return
	case argumentChecks[name] != nil:
		p.place(args[0], argumentChecks[name])
		return
	case work[name] != nil:
		p.costlyCall(e.ID(), args, work[name])
		return
	}
	for i, arg := range args {
		kind := p.tree.GetType(arg.ID()).Kind()
		isResultSoFar := arg.AsIdent() == "@result"
		switch {
		case !isComputed(arg), isResultSoFar, kind == types.IntKind, kind == types.BoolKind, arg.AsCall().FunctionName() == chargeFunction:
		case name == "size":
			p.place(arg, byWeightOf(types.StringType))
		case name == operators.In && i == 1:
			p.place(arg, byWeightOf(types.ListType))
		default:
			p.place(arg, byWeight)
		}
	}
}

// costlyCall collects a call's arguments, and charges for its work as the last one passes.
func (p *instrumenter) costlyCall(id int64, args []ast.Expr, estimate func([]ref.Val) int) {
	literals, last := make([]ref.Val, len(args)), 0
	for i, arg := range args {
		if literals[i] = arg.AsLiteral(); isComputed(arg) {
			last = i
		}
	}
	for i, arg := range args {
		if !isComputed(arg) && i != last {
			continue // left bare, so that CEL compiles a regular expression once
		}
		p.place(arg, func(m *meter, value ref.Val) ref.Val {
			if m.arguments == nil {
				m.arguments = map[int64][]ref.Val{}
			}
			if m.arguments[id] == nil {
				m.arguments[id] = slices.Clone(literals)
			}
			seen := m.arguments[id]
			// An earlier argument is nil if it failed.
			if seen[i] = byWeight(m, value); i == last && !slices.Contains(seen, nil) {
				m.charge(estimate(seen))
			}
			return value
		})
	}
}

func byWeight(m *meter, value ref.Val) ref.Val {
	m.charge(weight(value) / bytesPerCost)
	return value
}

func byWeightOf(only ref.Type) charger {
	return func(m *meter, value ref.Val) ref.Val {
		if value.Type() != only {
			return value
		}
		return byWeight(m, value)
	}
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

type orderedMap struct{ traits.Mapper }

func (m orderedMap) Iterator() traits.Iterator {
	return types.NewRefValList(types.DefaultTypeAdapter, orderedKeys(m.Mapper)).Iterator()
}

func orderedKeys(m traits.Mapper) []ref.Val {
	keys := elements(m)
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if byType := cmp.Compare(a.Type().TypeName(), b.Type().TypeName()); byType != 0 {
			return byType
		}
		if ordered, ok := a.(traits.Comparer); ok {
			return int(intOf(ordered.Compare(b)))
		}
		return cmp.Compare(types.Format(a), types.Format(b))
	})
	return keys
}
