package model

import (
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/internal/kube"
)

// marshal gives the same JSON as [kube.Marshal]. It is much faster for a tree, and every change to an object costs one.
func marshal(tree map[string]any) []byte {
	var buffer [4096]byte
	return slices.Clone(appendJSON(buffer[:0], tree))
}

func appendJSON(data []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return appendText(data, value)
	case int64:
		return strconv.AppendInt(data, value, 10)
	case bool:
		return strconv.AppendBool(data, value)
	case fieldSet:
		return appendObject(data, value)
	case map[string]any:
		if value != nil {
			return appendObject(data, value)
		}
	case []any:
		if len(value) > 0 {
			return appendList(data, value)
		}
	}
	text, _ := kube.Marshal(value) // It came from JSON.
	return append(data, text...)
}

func appendObject[V any](data []byte, fields map[string]V) []byte {
	names := make([]string, 0, 16)
	for name := range fields {
		names = append(names, name)
	}
	slices.Sort(names)
	data = append(data, '{')
	for i, name := range names {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(appendText(data, name), ':')
		data = appendJSON(data, fields[name])
	}
	return append(data, '}')
}

func appendList(data []byte, items []any) []byte {
	data = append(data, '[')
	for i, item := range items {
		if i > 0 {
			data = append(data, ',')
		}
		data = appendJSON(data, item)
	}
	return append(data, ']')
}

func appendText(data []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := kube.Marshal(text) // Any text has a JSON form.
			return append(data, quoted...)
		}
	}
	return append(append(append(data, '"'), text...), '"')
}
