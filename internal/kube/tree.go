package kube

// ValueAt follows map keys through a JSON tree, and gives nil where they lead nowhere.
func ValueAt(tree any, keys ...string) any {
	for _, key := range keys {
		fields, _ := tree.(map[string]any)
		tree = fields[key]
	}
	return tree
}

// MapAt is [ValueAt] for a map.
func MapAt(tree any, keys ...string) map[string]any {
	fields, _ := ValueAt(tree, keys...).(map[string]any)
	return fields
}

// ListAt is [ValueAt] for a list.
func ListAt(tree any, keys ...string) []any {
	items, _ := ValueAt(tree, keys...).([]any)
	return items
}

// TextAt is [ValueAt] for a string.
func TextAt(tree any, keys ...string) string {
	text, _ := ValueAt(tree, keys...).(string)
	return text
}

// Condition finds a condition in an object's status, or gives nil.
func Condition(object map[string]any, name string) map[string]any {
	for _, condition := range ListAt(object, "status", "conditions") {
		if TextAt(condition, "type") == name {
			return MapAt(condition)
		}
	}
	return nil
}

// Holds reports whether an object has a condition that is true.
func Holds(object map[string]any, condition string) bool {
	return TextAt(Condition(object, condition), "status") == "True"
}
