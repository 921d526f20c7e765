package workflow

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Status gives the workflow's own status fields, or nil if none has a value. The
// error is about the first that is left out for any other reason than that it has no value yet.
func (r *Revision) Status(scope Scope) (map[string]any, error) {
	if r.status == nil {
		return nil, nil
	}
	fields, err := (&evaluation{scope: scope}).available(r.status.root)
	tooLarge := dropLargest(fields)
	if len(fields) == 0 {
		fields = nil
	}
	if err == nil {
		err = tooLarge
	}
	return fields, err
}

// available evaluates an object's fields one by one, and keeps those that have a value.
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

// dropLargest removes fields until the rest are within the limit, and names the first to go.
func dropLargest(fields map[string]any) error {
	sizes, total := make(map[string]int, len(fields)), 0
	for name, value := range fields {
		data, _ := encodeJSON(value) // an expression gives only JSON
		sizes[name] = len(data)
		total += len(data)
	}
	if total <= maxStatusBytes {
		return nil
	}
	names := slices.Sorted(maps.Keys(sizes))
	slices.SortStableFunc(names, func(a, b string) int { return sizes[b] - sizes[a] })
	for i := 0; total > maxStatusBytes; i++ {
		total -= sizes[names[i]]
		delete(fields, names[i])
	}
	return fmt.Errorf("defines.status.%s: it takes the status fields over their limit of %d KiB; put large values in a ConfigMap", names[0], maxStatusBytes>>10)
}
