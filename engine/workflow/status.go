package workflow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// Status gives the workflow's own status fields, or nil if none has a value. The
// error is about the first that is left out for any other reason than that it has no value yet.
func (r *Revision) Status(scope expr.Scope) (map[string]any, error) {
	if r.status == nil {
		return nil, nil
	}
	fields, err := r.status.Available(scope)
	tooLarge := dropLargest(fields)
	if len(fields) == 0 {
		fields = nil
	}
	if err == nil {
		err = tooLarge
	}
	return fields, err
}

// dropLargest removes fields until the rest are within the limit, and names the first to go.
func dropLargest(fields map[string]any) error {
	sizes, total := make(map[string]int, len(fields)), 0
	for name, value := range fields {
		data, _ := document.EncodeJSON(value) // an expression gives only JSON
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
