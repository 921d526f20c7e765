package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// eval gives a fresh JSON tree, omitted, or a secretReference.
func (e *expression) eval(scope Scope, size *sizeCounter) (any, error) {
	if e.fieldPath != nil {
		if value, handled, err := e.evalFieldPath(scope); err != nil {
			return nil, err
		} else if handled {
			return size.export(value, 0)
		}
	}
	result, err := e.run(scope)
	if err != nil {
		return nil, e.describeError(err, scope)
	}
	if reference, ok := result.(secretReference); ok && e.callsSecret {
		return reference, nil
	}
	return size.export(result, 0)
}

// run calls the interpreter.
func (e *expression) run(scope Scope) (ref.Val, error) { return e.activate(scope).run() }

func (e *expression) activate(scope Scope) *activation {
	return &activation{scope: scope, expression: e, floats: e.floats, meter: meter{opaque: opaque{meterType}, chargers: e.chargers, scope: scope}}
}

func (a *activation) run() (ref.Val, error) {
	program, err := a.expression.program()
	if err != nil {
		return nil, ownError{err}
	}
	result, _, err := program.Eval(a)
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
		return nil, ownError{a.meter.tooCostly()}
	}
	return result, err
}

// ownError is an error that did not come from the interpreter, and needs no rewording.
type ownError struct{ error }

// evalFieldPath follows the fields. If it meets something other than a JSON object, it leaves the expression to CEL.
func (e *expression) evalFieldPath(scope Scope) (value any, handled bool, err error) {
	value, ok := scope(e.fieldPath.Variable)
	for _, key := range e.fieldPath.Path {
		if !ok {
			break
		}
		object, isObject := value.(map[string]any)
		if !isObject {
			return nil, false, nil
		}
		value, ok = object[key]
	}
	if !ok {
		return nil, true, &MissingError{Root: e.fieldPath.Variable, Path: e.fieldPath.text}
	}
	return value, true, nil
}

type activation struct {
	scope      Scope
	expression *expression
	floats     schema.Fields
	meter      meter
	// lets is nil until a let value is read.
	lets *letResults
}

func (a *activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if name == meterVariable {
		return &a.meter, true
	}
	if part := a.expression.lets[name]; part != nil {
		return a.letValue(part), true
	}
	i := slices.IndexFunc(a.expression.reads, func(r read) bool { return r.Variable == name })
	if i < 0 {
		return nil, false
	}
	value, ok := a.scope(name)
	if !ok {
		return types.WrapErr(&MissingError{Root: name, Path: a.expression.reads[i].text}), true
	}
	if object, ok := value.(map[string]any); ok && object == nil {
		return types.NullValue, true
	}
	return a.floats[name].WidenFloats(value), true
}

var absentKey = regexp.MustCompile(`(?s)^(?:no such key: (.*)|index out of bounds: (.*)|index '(.*)' out of range.*)$`)

// describeError works out which value was missing, since CEL names only the last key.
func (e *expression) describeError(err error, scope Scope) error {
	if own, ok := errors.AsType[ownError](err); ok {
		return own.error
	}
	if missing, ok := errors.AsType[*MissingError](err); ok {
		return missing
	}
	if match := absentKey.FindStringSubmatch(err.Error()); match != nil {
		if missing := e.findMissing(match[1]+match[2]+match[3], scope); missing != nil {
			return missing
		}
	}
	return fmt.Errorf("${%s}: %s", e.source, err.Error())
}
