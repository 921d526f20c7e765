package workflow

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// inOrder is a stable topological sort. It reports each cycle at the declaration of one of its members, and ignores
// dependencies that are not among the items.
func inOrder[T any](r *document.Report, items []T, declared map[string]document.Node, describe func(T) (name string, after []string)) []T {
	index := map[string]int{}
	for i, item := range items {
		name, _ := describe(item)
		index[name] = i
	}
	var (
		ordered []T
		trail   []string
		done    = map[string]bool{}
		visit   func(item T)
	)
	visit = func(item T) {
		name, after := describe(item)
		if i := slices.Index(trail, name); i >= 0 {
			r.Errorf(declared[name], "is part of a cycle: %s -> %s", strings.Join(trail[i:], " -> "), name)
			return
		}
		if done[name] {
			return
		}
		trail = append(trail, name)
		for _, dependency := range slices.SortedFunc(slices.Values(after), func(a, b string) int { return index[a] - index[b] }) {
			if i, ok := index[dependency]; ok {
				visit(items[i])
			}
		}
		trail, done[name] = trail[:len(trail)-1], true
		ordered = append(ordered, item)
	}
	for _, item := range items {
		visit(item)
	}
	return ordered
}
