package kube

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Reading and writing objects is most of what a bridge and a worker do, and
// the successor of encoding/json does it in a third of the time.

var (
	lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

	errNotAnObject = errors.New("it is not a JSON object")
)

// Marshal gives the same JSON as encoding/json.
func Marshal(value any) ([]byte, error) { return jsonv1.Marshal(value) }

// Encode is [Marshal] for a value that JSON can always hold: a tree that came from JSON, or a struct of plain fields.
func Encode(value any) []byte {
	data, _ := Marshal(value)
	return data
}

// Unmarshal matches names with their case, as the API server does.
func Unmarshal(data []byte, value any) error { return jsonv2.Unmarshal(data, value, lenient) }

// jsonReader walks bytes in place.
type jsonReader struct {
	jsontext.Decoder
	data   []byte
	source bytes.Buffer
}

var jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}

func readJSON(data []byte) *jsonReader {
	r, _ := jsonReaders.Get().(*jsonReader)
	r.data, r.source = data, *bytes.NewBuffer(data)
	r.Reset(&r.source, lenient)
	return r
}

func (r *jsonReader) release() {
	r.data, r.source = nil, bytes.Buffer{}
	r.Reset(&r.source)
	jsonReaders.Put(r)
}

// members calls a function before each value of an object, which it must read unless it stops the walk.
func (r *jsonReader) members(each func(name []byte) (more bool, err error)) error {
	if opening, err := r.ReadToken(); err != nil {
		return err
	} else if opening.Kind() != '{' {
		return errNotAnObject
	}
	for r.PeekKind() != '}' {
		name, err := r.value()
		if err != nil {
			return err
		}
		if more, err := each(unquoted(name)); !more || err != nil {
			return err
		}
	}
	_, err := r.ReadToken()
	return err
}

// value gives the next name or value as a part of the bytes that are being read.
func (r *jsonReader) value() ([]byte, error) {
	value, err := r.ReadValue()
	end := int(r.InputOffset())
	return r.data[end-len(value) : end : end], err
}

func unquoted(text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text[1 : len(text)-1]
	}
	plain, _ := jsontext.AppendUnquote(nil, text) // Invalid UTF-8 is replaced, and nothing else gets this far.
	return plain
}

// Member gives the part of the object's bytes that is one top-level field's value, or nil.
func (o Object) Member(name string) (value []byte) {
	r := readJSON(o.Raw)
	defer r.release()
	_ = r.members(func(other []byte) (bool, error) {
		next, err := r.value()
		if err == nil && string(other) == name {
			value = next
		}
		return value == nil, err
	})
	return value
}

// Members is a JSON object whose values are not decoded.
type Members map[string][]byte

// Split gives values that are parts of the data.
func Split(data []byte) (Members, error) {
	r := readJSON(data)
	defer r.release()
	members := Members{}
	err := r.members(func(name []byte) (more bool, err error) {
		members[string(name)], err = r.value()
		return true, err
	})
	return members, err
}

// Join writes the members that have values, in the order of their names.
func (m Members) Join() []byte {
	names, size := make([]string, 0, 16), len("{}")
	for name, value := range m {
		if value != nil {
			names, size = append(names, name), size+len(name)+len(value)+len(`"":,`)
		}
	}
	slices.Sort(names)
	data := append(make([]byte, 0, size), '{')
	for i, name := range names {
		if i > 0 {
			data = append(data, ',')
		}
		data, _ = jsontext.AppendQuote(data, name) // Invalid UTF-8 is replaced.
		data = append(append(data, ':'), m[name]...)
	}
	return append(data, '}')
}

// Decode gives a JSON value as a tree. Whole numbers are int64, so none loses digits.
func Decode(data []byte) (any, error) {
	r := readJSON(data)
	defer r.release()
	tree, err := r.tree()
	if err != nil {
		return nil, err
	}
	if len(bytes.Trim(data[r.InputOffset():], " \t\r\n")) > 0 {
		return nil, errors.New("something follows the JSON value")
	}
	return tree, nil
}

func (r *jsonReader) tree() (any, error) {
	switch r.PeekKind() {
	case '{':
		fields := map[string]any{}
		err := r.members(func(name []byte) (more bool, err error) {
			fields[string(name)], err = r.tree()
			return true, err
		})
		return fields, err
	case '[':
		return r.items()
	}
	text, err := r.value()
	if err != nil {
		return nil, err
	}
	switch text[0] {
	case '"':
		return string(unquoted(text)), nil
	case 't', 'f':
		return text[0] == 't', nil
	case 'n':
		return nil, nil
	}
	if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return whole, nil
	}
	return strconv.ParseFloat(string(text), 64)
}

func (r *jsonReader) items() ([]any, error) {
	items := []any{}
	if _, err := r.ReadToken(); err != nil {
		return nil, err
	}
	for r.PeekKind() != ']' {
		item, err := r.tree()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.ReadToken()
	return items, err
}
