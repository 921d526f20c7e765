package document

import (
	"regexp"
	"strconv"
	"strings"
)

// Node is a value in a document, with its name and position. Asking for the wrong type gives the zero value, so
// that a reader can go on past a problem that has been reported.
type Node struct {
	Value any
	// Field is like "resources[server].template".
	Field string

	file  *file
	place *place
}

// Present is false of a field that is absent or null.
func (n Node) Present() bool { return n.Value != nil }

// Get gives a field of an object. One that is absent has the object's position.
func (n Node) Get(key string) Node {
	object, _ := n.Value.(map[string]any)
	return Node{object[key], clipped(JoinField(n.Field, key)), n.file, n.place.field(key)}
}

// At follows a path, in which a number picks an element of a list.
func (n Node) At(path Path) Node {
	for _, key := range path {
		items := n.Items()
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(items) {
			n = items[i]
		} else {
			n = n.Get(key)
		}
	}
	return n
}

// WithValue gives a node for another value in the same position.
func (n Node) WithValue(value any) Node {
	n.Value = value
	return n
}

// AtKey gives the node positioned at the key that holds it.
func (n Node) AtKey() Node {
	n.place = &place{at: n.place.key()}
	return n
}

// Within gives the node positioned at part[offset], where part is a piece of its text.
func (n Node) Within(part string, offset int) Node {
	lines := strings.Count(n.Text(), "\n") + 1
	n.place = &place{at: n.file.within(n.place.value(), lines, part, offset)}
	return n
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9]([-\w]{0,61}[A-Za-z0-9])?$`)

// IsName reports whether text is up to 63 letters, digits, - and _, with a letter or digit at each end.
func IsName(text string) bool { return namePattern.MatchString(text) }

// clipped keeps the end of a long field name. Each node's name repeats its parent's, so without a bound a long key
// above a long list would take a great deal of memory.
func clipped(field string) string {
	const longest = 250
	if len(field) <= longest {
		return field
	}
	return "..." + strings.ToValidUTF8(field[len(field)-longest:], "")
}

// Keys gives the sorted keys of an object.
func (n Node) Keys() []string {
	object, _ := n.Value.(map[string]any)
	return SortedKeys(object)
}

// Items gives the elements of a list. Each is named by its id or name, if it has one, and otherwise by its index.
func (n Node) Items() []Node {
	list, _ := n.Value.([]any)
	items := make([]Node, len(list))
	for i, value := range list {
		label := strconv.Itoa(i)
		object, _ := value.(map[string]any)
		for _, key := range []string{"name", "id"} {
			if name, ok := object[key].(string); ok && IsName(name) {
				label = name
			}
		}
		items[i] = Node{value, clipped(n.Field + "[" + label + "]"), n.file, n.place.item(i)}
	}
	return items
}

// Text gives a string.
func (n Node) Text() string {
	text, _ := n.Value.(string)
	return text
}

// Bool gives a boolean.
func (n Node) Bool() bool { return n.Value == true }

// Int gives an integer.
func (n Node) Int() int {
	number, _ := n.Value.(int64)
	return int(number)
}

// IsObject reports whether the value is an object.
func (n Node) IsObject() bool {
	_, ok := n.Value.(map[string]any)
	return ok
}
