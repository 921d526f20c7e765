package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// evaluation is the state of one evaluation of a template.
type evaluation struct {
	*Template
	scope   Scope
	secrets []events.SecretField
	size    sizeCounter
	// reader is set, in place of Template and scope, while a let value is evaluated for it.
	reader *activation
}

// value gives omitted for a field that is to be left out.
func (ev *evaluation) value(t *term) (any, error) {
	switch t.kind {
	case expressionTerm:
		value, err := ev.expression(t.expression)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.Field, err)
		}
		return value, nil
	case textTerm:
		return ev.text(t)
	case objectTerm:
		return ev.object(t)
	case listTerm:
		return listOf(t, func(child *term, _ int) (any, error) { return ev.value(child) })
	default:
		return t.Value, nil
	}
}

// listOf leaves out the items that are omitted. Evaluate is told the index that an item would have.
func listOf(t *term, evaluate func(child *term, index int) (any, error)) (any, error) {
	list := make([]any, 0, len(t.children))
	for _, child := range t.children {
		item, err := evaluate(child, len(list))
		if err != nil {
			return nil, err
		}
		if item != omitted {
			list = append(list, item)
		}
	}
	return list, nil
}

func (ev *evaluation) expression(e *expression) (any, error) {
	if ev.reader != nil {
		return ev.withinLet(e)
	}
	if ev.dryRun {
		return ev.asFarAsKnown(e)
	}
	return e.eval(ev.scope, &ev.size)
}

func (ev *evaluation) text(t *term) (any, error) {
	var few [8]string
	pieces := few[:0]
	for _, child := range t.children {
		value, err := ev.value(child)
		if err != nil {
			return nil, err
		}
		piece, err := pieceText(value)
		if err != nil {
			return nil, fmt.Errorf("%s: ${%s} %w", t.Field, child.expression.source, err)
		}
		pieces = append(pieces, piece)
	}
	return strings.Join(pieces, ""), nil
}

var errNoText = errors.New(`gives no value, so it cannot be part of text; give it a default, as in .orValue("")`)

func pieceText(value any) (string, error) {
	if text, ok := document.ScalarText(value); ok {
		return text, nil
	}
	if value == nil || value == omitted {
		return "", errNoText
	}
	return "", fmt.Errorf("gives %s, which cannot be part of text; use json.marshal, or make it the whole field", document.DescribeType(document.TypeOf(value)))
}

func (ev *evaluation) object(t *term) (any, error) {
	object := make(map[string]any, len(t.keys))
	for i, child := range t.children {
		key, err := ev.key(t.keys[i])
		if err != nil {
			return nil, err
		}
		var value any
		var parts []events.SecretPart
		if child.callsSecret {
			value, parts, err = ev.secretField(child)
		} else {
			value, err = ev.value(child)
		}
		_, twice := object[key]
		switch {
		case err != nil:
			return nil, err
		case value == omitted:
		case twice || parts != nil && slices.ContainsFunc(ev.secrets, func(f events.SecretField) bool { return f.Key == key }):
			return nil, fmt.Errorf("%s: the key %q is given twice", t.Field, key)
		case parts != nil:
			ev.secrets = append(ev.secrets, events.SecretField{Key: key, Parts: parts})
		default:
			object[key] = value
		}
	}
	return object, nil
}

func (ev *evaluation) key(t *term) (string, error) {
	value, err := ev.value(t)
	if err != nil {
		return "", err
	}
	key, ok := document.ScalarText(value)
	if !ok {
		return "", fmt.Errorf("%s: a key must be text, not %s", t.Field, document.DescribeType(document.TypeOf(value)))
	}
	return key, nil
}

func (ev *evaluation) available(t *term) (object map[string]any, failure error) {
	for i, child := range t.children {
		var value any
		key, err := ev.key(t.keys[i])
		switch {
		case err != nil:
		case child.kind != objectTerm:
			value, err = ev.value(child)
		default:
			var inner map[string]any
			inner, err = ev.available(child)
			if inner != nil {
				value = inner
			}
		}
		_, missing := errors.AsType[*MissingError](err)
		if failure == nil && !missing && !errors.Is(err, errNoText) {
			failure = err
		}
		if value == nil || value == omitted || err != nil && child.kind != objectTerm {
			continue
		}
		if object == nil {
			object = map[string]any{}
		}
		object[key] = value
	}
	return object, failure
}
