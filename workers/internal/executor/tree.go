package executor

// valueAt follows map keys through a JSON tree, and gives nil where they lead nowhere.
func valueAt(value any, keys ...string) any {
	for _, key := range keys {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	return value
}

func mapAt(value any, keys ...string) map[string]any {
	fields, _ := valueAt(value, keys...).(map[string]any)
	return fields
}

func listAt(value any, keys ...string) []any {
	items, _ := valueAt(value, keys...).([]any)
	return items
}

func textAt(value any, keys ...string) string {
	text, _ := valueAt(value, keys...).(string)
	return text
}

func numberAt(value any, keys ...string) (int64, bool) {
	switch number := valueAt(value, keys...).(type) {
	case int64:
		return number, true
	case float64:
		return int64(number), true
	}
	return 0, false
}

func ensureMap(parent map[string]any, key string) map[string]any {
	fields := mapAt(parent, key)
	if fields == nil {
		fields = map[string]any{}
		parent[key] = fields
	}
	return fields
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
		byName = byName && textAt(item, "name") != ""
	}
	if !byName {
		copy(matched, live)
		return matched, false
	}
	// Names may repeat, as when one volume is mounted twice.
	named := make(map[string][]any, len(live))
	for _, item := range live {
		name := textAt(item, "name")
		named[name] = append(named[name], item)
	}
	for i, item := range wanted {
		if name := textAt(item, "name"); len(named[name]) > 0 {
			matched[i], named[name] = named[name][0], named[name][1:]
		}
	}
	return matched, true
}
