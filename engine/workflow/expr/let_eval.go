package expr

import (
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// letResults holds what one evaluation has worked out of let values, so that a value costs the same however often it is read.
type letResults struct {
	parts       map[*term]letResult
	expressions map[*expression]letResult
}

type letResult struct {
	value ref.Val
	err   error
}

// letValue evaluates a part of a let value when it is first read. An error is a value too, which || and && may absorb.
func (a *activation) letValue(part *term) ref.Val {
	if a.lets == nil {
		a.lets = &letResults{parts: map[*term]letResult{}, expressions: map[*expression]letResult{}}
	}
	result, known := a.lets.parts[part]
	if !known {
		result.value, result.err = a.evaluateLet(part)
		a.lets.parts[part] = result
		a.meter.charge(1) // which ends the reader too, if the value has used up the limit
	}
	if result.err != nil {
		return types.WrapErr(ownError{result.err})
	}
	return result.value
}

// evaluateLet leaves the result of a lone expression as CEL has it, so that a quantity or an optional value is still one.
func (a *activation) evaluateLet(part *term) (ref.Val, error) {
	if part.kind == expressionTerm {
		value, err := a.runWithin(part.expression)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", part.Field, err)
		}
		return value, nil
	}
	ev := evaluation{reader: a}
	value, err := ev.value(part)
	if err != nil {
		return nil, err
	}
	a.meter.charge(sizeOf(value) / bytesPerCost)
	return types.DefaultTypeAdapter.NativeToValue(value), nil
}

// runWithin runs an expression of a let value in the reader's scope, and at the reader's cost.
func (a *activation) runWithin(e *expression) (ref.Val, error) {
	result, known := a.lets.expressions[e]
	if known {
		return result.value, result.err
	}
	inner := e.activate(a.scope)
	inner.floats, inner.lets, inner.meter.spent = a.floats, a.lets, a.meter.spent
	result.value, result.err = inner.run()
	a.meter.spent = inner.meter.spent
	if result.err != nil {
		result.err = e.describeError(result.err, a.scope)
	}
	a.lets.expressions[e] = result
	return result.value, result.err
}

// withinLet evaluates an expression that is a field, an item or a piece of a let value.
func (ev *evaluation) withinLet(e *expression) (any, error) {
	value, err := ev.reader.runWithin(e)
	if err != nil {
		return nil, err
	}
	return ev.size.export(value, 0)
}
