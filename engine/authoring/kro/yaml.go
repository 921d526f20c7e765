package kro

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// resolveAliases copies a node with its aliases and merges resolved, since one anchor may need converting in two ways.
// document.Parse has already refused a file that would grow too much.
func resolveAliases(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return resolveAliases(n.Alias)
	}
	out := *n
	out.Anchor, out.Content = "", nil
	if n.Kind != yaml.MappingNode {
		for _, child := range n.Content {
			out.Content = append(out.Content, resolveAliases(child))
		}
		return &out
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolveAliases(pair[0]), resolveAliases(pair[1])
		if key.ShortTag() != "!!merge" {
			put(&out, key, value)
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range slices.Backward(sources) {
			for merged := range slices.Chunk(source.Content, 2) {
				put(&out, merged[0], merged[1])
			}
		}
	}
	return &out
}

func put(object, key, value *yaml.Node) {
	if i := keyIndex(object, key.Value); i >= 0 {
		object.Content[i+1] = value
	} else {
		object.Content = append(object.Content, key, value)
	}
}

func keyIndex(object *yaml.Node, key string) int {
	if object != nil && object.Kind == yaml.MappingNode {
		for i := 0; i < len(object.Content); i += 2 {
			if object.Content[i].Value == key {
				return i
			}
		}
	}
	return -1
}

// get gives nil for a field that is absent or null.
func get(n *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		i := keyIndex(n, key)
		if i < 0 || n.Content[i+1].ShortTag() == "!!null" {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

func text(n *yaml.Node) string {
	if n == nil {
		return ""
	}
	return n.Value
}

func items(n *yaml.Node) []*yaml.Node {
	if n == nil || n.Kind != yaml.SequenceNode {
		return nil
	}
	return n.Content
}

func newObject() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }
func newList() *yaml.Node   { return &yaml.Node{Kind: yaml.SequenceNode} }
func newTrue() *yaml.Node   { return &yaml.Node{Kind: yaml.ScalarNode, Value: "true"} }

func newText(value string) *yaml.Node {
	n := new(yaml.Node)
	n.SetString(value)
	if strings.Contains(value, ": ") && n.Style == 0 {
		n.Style = yaml.DoubleQuotedStyle // the library would choose single quotes, and double CEL's own
	}
	return n
}

// set adds a field, unless the value is nil or an empty list.
func set(object *yaml.Node, key string, value *yaml.Node) {
	if value != nil && (value.Kind != yaml.SequenceNode || len(value.Content) > 0) {
		put(object, newText(key), value)
	}
}

// copyField copies a field, under a new name if need be, with the comments on its key.
func copyField(to *yaml.Node, name string, from *yaml.Node, key string) {
	if value := get(from, key); value != nil {
		renamed := *from.Content[keyIndex(from, key)]
		renamed.Value = name
		put(to, &renamed, value)
	}
}

// positioned gives a new node the position of the one that it was made from. Either may be nil.
func positioned(made, from *yaml.Node) *yaml.Node {
	if made != nil && from != nil {
		made.Line, made.Column = from.Line, from.Column
	}
	return made
}

// yaml11Boolean matches the words that kubectl reads as booleans, and the library writes without quotes.
var yaml11Boolean = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off)$`)

// toBlockStyle makes a tree that was read from JSON look like YAML when it is written.
func toBlockStyle(n *yaml.Node) {
	if n.Kind != yaml.ScalarNode || !yaml11Boolean.MatchString(n.Value) {
		n.Style = 0
	}
	for _, child := range n.Content {
		toBlockStyle(child)
	}
}
