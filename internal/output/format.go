package output

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"sigs.k8s.io/yaml"
)

// A Format is a value of the -o flag.
type Format string

// The formats. With Human, a command writes its own text.
const (
	Human     Format = ""
	JSON      Format = "json"
	YAML      Format = "yaml"
	JSONLines Format = "jsonl"
)

// Set parses a flag's value.
func (f *Format) Set(value string) error {
	switch format := Format(value); format {
	case JSON, YAML, JSONLines:
		*f = format
		return nil
	default:
		return errors.New("choose json, yaml or jsonl")
	}
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// An Encoder writes a stream of values, by their JSON field names.
type Encoder struct {
	w       io.Writer
	format  Format
	started bool
}

// NewEncoder returns an encoder. For [Human] it writes YAML.
func NewEncoder(w io.Writer, format Format) *Encoder { return &Encoder{w: w, format: format} }

// Encode writes one JSON value, YAML document or line.
func (e *Encoder) Encode(value any) error {
	text, err := marshalJSON(value, e.format == JSON)
	if err != nil {
		return err
	}
	if e.format != JSON && e.format != JSONLines {
		document, err := yaml.JSONToYAML([]byte(text))
		if err != nil {
			return err
		}
		text = string(document)
		if e.started {
			text = "---\n" + text
		}
	}
	e.started = true
	_, err = io.WriteString(e.w, text)
	return err
}

// EncodeList writes items as one array, or for [JSONLines] as a line each.
func EncodeList[T any](w io.Writer, format Format, items []T) error {
	encoder := NewEncoder(w, format)
	if format != JSONLines {
		return encoder.Encode(append([]T{}, items...)) // [] rather than null
	}
	for _, item := range items {
		if err := encoder.Encode(item); err != nil {
			return err
		}
	}
	return nil
}

func marshalJSON(value any, indent bool) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if indent {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	// encoding/json lets some control characters through. They can only be
	// inside strings, where an escape means the same.
	return escape(text.String(), func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		return fmt.Sprintf(`\u%04x`, r)
	}), nil
}
