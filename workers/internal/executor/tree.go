package executor

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reckon-dev/reckon/internal/kube"
)

func numberAt(value any, keys ...string) (int64, bool) {
	switch number := kube.ValueAt(value, keys...).(type) {
	case int64:
		return number, true
	case float64:
		return int64(number), true
	}
	return 0, false
}

func ensureMap(parent map[string]any, key string) map[string]any {
	fields := kube.MapAt(parent, key)
	if fields == nil {
		fields = map[string]any{}
		parent[key] = fields
	}
	return fields
}

func keysOfEither(a, b map[string]any) []string {
	return sets.List(sets.KeySet(a).Union(sets.KeySet(b)))
}

func unsetOr[T any](value any) bool {
	_, ok := value.(T)
	return ok || value == nil
}

// counterparts finds the live item for each item of a manifest's list, or nil. Items are
// matched by name if they all have one, and otherwise by position.
func counterparts(wanted, live []any) (matched []any, byName bool) {
	matched = make([]any, len(wanted))
	byName = len(wanted) > 0
	for _, item := range wanted {
		byName = byName && kube.TextAt(item, "name") != ""
	}
	if !byName {
		copy(matched, live)
		return matched, false
	}
	// Names may repeat, as when one volume is mounted twice.
	named := make(map[string][]any, len(live))
	for _, item := range live {
		name := kube.TextAt(item, "name")
		named[name] = append(named[name], item)
	}
	for i, item := range wanted {
		if name := kube.TextAt(item, "name"); len(named[name]) > 0 {
			matched[i], named[name] = named[name][0], named[name][1:]
		}
	}
	return matched, true
}
