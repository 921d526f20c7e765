package document

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Path leads to a value inside an object. An empty Path is the whole object.
type Path []string

// Paths is a set of parts of an object.
type Paths []Path

// Get follows the path. A number picks an element of a list.
func (p Path) Get(root any) (any, bool) {
	for _, key := range p {
		switch parent := root.(type) {
		case map[string]any:
			child, ok := parent[key]
			if !ok {
				return nil, false
			}
			root = child
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(parent) {
				return nil, false
			}
			root = parent[i]
		default:
			return nil, false
		}
	}
	return root, true
}

// String writes the path as a workflow would, such as metadata.labels["example.com/tier"].
func (p Path) String() string {
	text := ""
	for _, key := range p {
		text = JoinField(text, key)
	}
	return text
}

var (
	plainKey    = regexp.MustCompile(`^[A-Za-z_][-\w]*$`)
	indexKey    = regexp.MustCompile(`^(\*|\d+)$`)
	pathSegment = regexp.MustCompile(`^(?:\.([^.\[\]\s"']+)|\.?\[(\*|\d+)\]|\.?\['([^']*)'\]|\.?\[("(?:[^"\\]|\\.)*")\])`)
)

// IsIndex reports whether a key in a path stands for an element of a list, or for every element.
func IsIndex(key string) bool { return indexKey.MatchString(key) }

// JoinField adds a key to a path that is written as text.
func JoinField(parent, key string) string {
	switch {
	case indexKey.MatchString(key):
		return parent + "[" + key + "]"
	case !plainKey.MatchString(key):
		return parent + "[" + strconv.Quote(key) + "]"
	case parent == "":
		return key
	}
	return parent + "." + key
}

// ParsePath reads a path as String writes it. [*] gives the key "*".
func ParsePath(text string) (Path, error) {
	var path Path
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		match := pathSegment.FindStringSubmatch(rest)
		if match == nil || strings.Contains(match[1], "${") {
			return nil, fmt.Errorf(`%q is not a path such as spec.replicas or metadata.labels["example.com/tier"]`, text)
		}
		key := match[1] + match[2] + match[3]
		if match[4] != "" {
			var err error
			if key, err = strconv.Unquote(match[4]); err != nil {
				return nil, fmt.Errorf("%s has an escape that is not valid", match[4])
			}
		}
		path = append(path, key)
		rest = rest[len(match[0]):]
	}
	return path, nil
}

// HasPrefix reports whether the path is at or below another.
func (p Path) HasPrefix(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// Overlaps reports whether one path leads through the other.
func (p Path) Overlaps(other Path) bool { return p.HasPrefix(other) || other.HasPrefix(p) }

// Child gives a new path that is one key longer.
func (p Path) Child(key string) Path { return append(slices.Clip(p), key) }

// Minimal sorts the paths and drops those that lie inside another.
func (p Paths) Minimal() Paths {
	slices.SortFunc(p, slices.Compare)
	var kept Paths
	for _, path := range p {
		if len(kept) == 0 || !path.HasPrefix(kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}

// Project keeps only these paths of an object, and their parents as far as those exist. An expression that reads
// nothing else gives the same result on both. The values at the ends of the paths are shared, not copied.
func (p Paths) Project(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}
	return p.project(object, nil)
}

func (p Paths) project(object map[string]any, at Path) map[string]any {
	if slices.ContainsFunc(p, func(path Path) bool { return slices.Equal(path, at) }) {
		return object
	}
	kept := map[string]any{}
	for _, path := range p {
		if !path.HasPrefix(at) {
			continue
		}
		key := path[len(at)]
		value, exists := object[key]
		if _, done := kept[key]; done || !exists {
			continue
		}
		if inner, ok := value.(map[string]any); ok {
			value = p.project(inner, path[:len(at)+1])
		}
		kept[key] = value
	}
	return kept
}

// Differences lists the paths, under a root, at which two values differ. A list counts as one value.
func Differences(root Path, a, b any) Paths {
	x, isObject := a.(map[string]any)
	y, alsoObject := b.(map[string]any)
	if !isObject || !alsoObject {
		if reflect.DeepEqual(a, b) {
			return nil
		}
		return Paths{root}
	}
	var paths Paths
	for _, key := range DifferingKeys(x, y) {
		paths = append(paths, Differences(root.Child(key), x[key], y[key])...)
	}
	return paths
}

// DifferingKeys lists, sorted, the fields in which two objects differ.
func DifferingKeys(a, b map[string]any) []string {
	keys := slices.Concat(SortedKeys(a), SortedKeys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return reflect.DeepEqual(a[key], b[key]) })
}
