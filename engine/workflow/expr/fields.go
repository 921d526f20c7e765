package expr

import "errors"

// Available evaluates an object's fields one by one, and keeps those that have a value. The error is about the first
// field that failed. A field that merely has no value yet has not failed.
func (t *Template) Available(scope Scope) (map[string]any, error) {
	ev := evaluation{scope: scope}
	return ev.available(t.root)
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
			if inner, err = ev.available(child); inner != nil {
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
