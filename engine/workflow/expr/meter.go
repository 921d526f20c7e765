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
// quadratic in a loop's length. So each expression is instrumented instead: its values pass through calls of @charge,
// which charge a meter before the work is done. The call on a loop's range also sorts a map's keys.

// An expression cannot write these names.
const (
	chargeFunction = "@charge"
	meterVariable  = "@meter"
	itemsVariable  = "@items"
)

// charger charges for a value, and returns the value that the expression goes on with.
type charger func(m *meter, value ref.Val) ref.Val

// meter counts the cost of one evaluation.
type meter struct {
	opaque
	chargers []charger
	spent    int
	// limit is 0 until the cost is high enough to need it. It depends on the number of items in scope.
	limit int
	scope Scope
	// arguments holds, by call, the arguments evaluated so far, for the calls whose cost depends on several.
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
		// An error value could be absorbed by || or &&, so panic. CEL recovers, and returns this as the error.
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
	}
}

func chargeDeclaration() cel.EnvOption {
	return function(chargeFunction, cel.DynType, func(args ...ref.Val) ref.Val {
		m := args[0].(*meter) // only instrument writes this call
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
	chargers []charger
}

// instrument inserts calls of @charge into a checked expression. Each names its charger by index in the result.
func instrument(tree *ast.AST) []charger {
	p := instrumenter{wrapper: newWrapper(tree)}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch {
		case e.Kind() == ast.ComprehensionKind:
			p.loop(e.AsComprehension())
		case e.Kind() == ast.CallKind:
			p.call(e)
		case slices.ContainsFunc(operands(e), isComputed):
			p.insert(e, bySize) // or a literal could repeat one large value at no cost
		}
	}))
	return p.chargers
}

func (p *instrumenter) insert(e ast.Expr, t charger) {
	factory := ast.NewExprFactory()
	p.wrap(e, chargeFunction, factory.NewIdent(p.newID(), meterVariable), factory.NewLiteral(p.newID(), types.Int(len(p.chargers))))
	p.chargers = append(p.chargers, t)
}

func (p *instrumenter) loop(loop ast.ComprehensionExpr) {
	perTurn := operations(loop.LoopStep())
	p.insert(loop.IterRange(), func(m *meter, over ref.Val) ref.Val {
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
		p.insert(args[0], argumentChecks[name])
		return
	case callCosts[name] != nil:
		p.costlyCall(e.ID(), args, callCosts[name])
		return
	}
	for i, arg := range args {
		kind := p.tree.GetType(arg.ID()).Kind()
		isResultSoFar := arg.AsIdent() == "@result"
		switch {
		case !isComputed(arg), isResultSoFar, kind == types.IntKind, kind == types.BoolKind, arg.AsCall().FunctionName() == chargeFunction:
		case name == "size":
			p.insert(arg, bySizeIf(types.StringType))
		case name == operators.In && i == 1:
			p.insert(arg, bySizeIf(types.ListType))
		default:
			p.insert(arg, bySize)
		}
	}
}

// costlyCall collects a call's arguments, and charges for its work as the last one passes.
func (p *instrumenter) costlyCall(id int64, args []ast.Expr, estimate func([]ref.Val) int) {
	literals, last := make([]ref.Val, len(args)), 0
	for i, arg := range args {
		literals[i] = arg.AsLiteral()
		if isComputed(arg) {
			last = i
		}
	}
	for i, arg := range args {
		if !isComputed(arg) && i != last {
			continue // a literal stays a literal, so that CEL compiles a regular expression once
		}
		p.insert(arg, func(m *meter, value ref.Val) ref.Val {
			if m.arguments == nil {
				m.arguments = map[int64][]ref.Val{}
			}
			if m.arguments[id] == nil {
				m.arguments[id] = slices.Clone(literals)
			}
			seen := m.arguments[id]
			seen[i] = bySize(m, value)
			// An earlier argument is nil if it failed.
			if i == last && !slices.Contains(seen, nil) {
				m.charge(estimate(seen))
			}
			return value
		})
	}
}

func bySize(m *meter, value ref.Val) ref.Val {
	m.charge(sizeOf(value) / bytesPerCost)
	return value
}

func bySizeIf(only ref.Type) charger {
	return func(m *meter, value ref.Val) ref.Val {
		if value.Type() != only {
			return value
		}
		return bySize(m, value)
	}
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
