package document

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlReader turns the YAML library's nodes into JSON trees, and notes where each value stood.
type yamlReader struct {
	file         *file
	values, text int
}

func (r *yamlReader) problem(at position, format string, args ...any) error {
	return Problem{File: r.file.name, Line: at.line, Column: at.column, Message: fmt.Sprintf(format, args...)}
}

func (r *yamlReader) collect(documents []Document, n Node) ([]Document, error) {
	if !n.Present() {
		return documents, nil
	}
	if _, isObject := n.Value.(map[string]any); !isObject {
		return nil, r.problem(n.place.value(), "a document must be an object with apiVersion and kind, not %s", DescribeType(TypeOf(n.Value)))
	}
	if n.Get("kind").Text() != "List" {
		return append(documents, n.Document()), nil
	}
	var err error
	for _, item := range n.Get("items").Items() {
		if documents, err = r.collect(documents, item); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func (r *yamlReader) read(n *yaml.Node, depth int) (any, *place, error) {
	here := &place{at: position{n.Line, n.Column}}
	r.values++
	r.text += len(n.Value)
	switch {
	case depth > MaxNesting:
		return nil, nil, r.problem(here.at, "%v", ErrTooDeep)
	case r.values > maxValues || r.text > 2*MaxFileBytes:
		return nil, nil, r.problem(here.at, "more than %d values or %d MiB of text once aliases are expanded", maxValues, 2*MaxFileBytes>>20)
	}
	switch n.Kind {
	case yaml.AliasNode:
		return r.read(n.Alias, depth)
	case yaml.MappingNode:
		object, err := r.mapping(n, here, depth)
		return object, here, err
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		here.items = make([]*place, len(list))
		for i, item := range n.Content {
			var err error
			if list[i], here.items[i], err = r.read(item, depth+1); err != nil {
				return nil, nil, err
			}
		}
		return list, here, nil
	default:
		value, err := scalar(n)
		if err != nil {
			return nil, nil, r.problem(here.at, "%v", err)
		}
		return value, here, nil
	}
}

func (r *yamlReader) mapping(n *yaml.Node, here *place, depth int) (map[string]any, error) {
	object := make(map[string]any, len(n.Content)/2)
	here.fields = make(map[string]*place, len(n.Content)/2)
	written := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		value, valuePlace, err := r.read(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		if pair[0].ShortTag() == "!!merge" {
			if err := r.merge(object, here, Node{Value: value, place: valuePlace}); err != nil {
				return nil, err
			}
			continue
		}
		keyValue, keyPlace, err := r.read(pair[0], depth+1)
		if err != nil {
			return nil, err
		}
		key, ok := ScalarText(keyValue)
		if !ok {
			return nil, r.problem(keyPlace.at, "a key must be text, not %s", DescribeType(TypeOf(keyValue)))
		}
		if line, twice := written[key]; twice {
			return nil, r.problem(keyPlace.at, "%q is already set on line %d", key, line)
		}
		written[key], valuePlace.keyAt = keyPlace.at.line, keyPlace.at
		if _, isText := keyValue.(string); !isText && pair[0].Kind == yaml.ScalarNode && pair[0].Value != key {
			valuePlace.writtenKey = pair[0].Value
		}
		object[key], here.fields[key] = value, valuePlace
	}
	return object, nil
}

// merge follows kubectl: a merged key replaces one written above it, and of several sources the first wins.
func (r *yamlReader) merge(object map[string]any, here *place, from Node) error {
	sources := []Node{from}
	if TypeOf(from.Value) == TypeArray {
		sources = from.Items()
	}
	for _, source := range slices.Backward(sources) {
		fields, ok := source.Value.(map[string]any)
		if !ok {
			return r.problem(source.place.value(), "<< takes an object or a list of objects")
		}
		for key, value := range fields {
			object[key], here.fields[key] = value, source.place.fields[key]
		}
	}
	return nil
}

func scalar(n *yaml.Node) (any, error) {
	if n.Style == 0 || n.ShortTag() == "!!bool" {
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	if tag := n.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return n.Value, nil
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case int:
		return int64(value), nil
	case string:
		return strings.ToValidUTF8(value, "\uFFFD"), nil
	}
	return Canonical(value)
}

// WarnOfConvertedKeys reports each key in a value that YAML reads as something else, as n becomes "false".
func WarnOfConvertedKeys(r *Report, n Node) {
	for _, key := range n.Keys() {
		field := n.Get(key)
		if field.place != nil && field.place.writtenKey != "" {
			r.Warnf(field.AtKey(), "YAML reads the key %s as %q; put it in quotes", field.place.writtenKey, key)
		}
		WarnOfConvertedKeys(r, field)
	}
	for _, item := range n.Items() {
		WarnOfConvertedKeys(r, item)
	}
}
