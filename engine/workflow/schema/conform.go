package schema

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// FillDefaults changes value in place, as the API server would.
func (s *Schema) FillDefaults(value any) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, property := range s.Properties {
			if value[name] == nil && property.Default != nil {
				value[name] = runtime.DeepCopyJSONValue(property.Default)
			}
		}
		for name, field := range value {
			property, _ := s.Field(name)
			property.FillDefaults(field)
		}
	case []any:
		for _, item := range value {
			s.Items.FillDefaults(item)
		}
	}
}

// Prune removes, in place, the fields that the schema lacks, as the API server would.
func (s *Schema) Prune(value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if property, known := s.Field(name); known {
				property.Prune(field)
			} else {
				delete(value, name)
			}
		}
	case []any:
		for _, item := range value {
			s.Element().Prune(item)
		}
	}
}

// WidenFloats gives value with its float fields as float64. JSON writes 2.0 as 2, and CEL will not multiply that by 1.5.
func (s *Schema) WidenFloats(value any) any {
	if s == nil {
		return value
	}
	switch value := value.(type) {
	case int64:
		if s.Type == document.TypeNumber {
			return float64(value)
		}
	case map[string]any:
		out := maps.Clone(value)
		for name, field := range value {
			property, _ := s.Field(name)
			out[name] = property.WidenFloats(field)
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = s.Items.WidenFloats(item)
		}
		return out
	}
	return value
}

// Validate reports every way in which a value breaks a schema, CEL rules aside.
func (s *Schema) Validate(r *document.Report, n document.Node) {
	if s == nil || r.Full() {
		return
	}
	if !s.Accepts(document.TypeOf(n.Value)) {
		r.Errorf(n, "%s", s.Mismatch(n.Value))
		return
	}
	if fault := s.outOfBounds(n.Value); fault != "" {
		r.Errorf(n, "%s", fault)
	}
	for _, item := range n.Items() {
		s.Items.Validate(r, item)
	}
	if !n.IsObject() {
		return
	}
	var meant []string
	for _, key := range n.Keys() {
		if property, ok := s.Field(key); ok {
			property.Validate(r, n.Get(key))
		} else {
			r.KeyErrorf(n.Get(key), "%s", s.UnknownField(key))
			meant = append(meant, document.Nearest(key, s.Required))
		}
	}
	for _, key := range s.Required {
		if !n.Get(key).Present() && !slices.Contains(meant, key) {
			r.Errorf(n.Get(key), "is required")
		}
	}
}

func (s *Schema) outOfBounds(value any) string {
	if len(s.Enum) > 0 && !slices.ContainsFunc(s.Enum, func(allowed any) bool { return reflect.DeepEqual(allowed, value) }) {
		allowed := make([]string, len(s.Enum))
		for i, option := range s.Enum {
			allowed[i] = fmt.Sprint(option)
		}
		return fmt.Sprintf("%q is not allowed%s", fmt.Sprint(value), document.Suggest(fmt.Sprint(value), allowed))
	}
	switch value := value.(type) {
	case int64:
		return outside(float64(value), s.Minimum, s.Maximum, "must be %s %v")
	case float64:
		return outside(value, s.Minimum, s.Maximum, "must be %s %v")
	case string:
		if s.Pattern != "" {
			if matches, err := regexp.MatchString(s.Pattern, value); err == nil && !matches {
				return "must match " + s.Pattern
			}
		}
		return outside(int64(utf8.RuneCountInString(value)), s.MinLength, s.MaxLength, "must be %s %v characters long")
	case []any:
		if s.ListType == "set" && hasRepeats(value) {
			return "must not hold a value twice"
		}
		return outside(int64(len(value)), s.MinItems, s.MaxItems, "must have %s %v items")
	}
	return ""
}

func outside[N int64 | float64](n N, least, most *N, format string) string {
	switch {
	case least != nil && n < *least:
		return fmt.Sprintf(format, "at least", *least)
	case most != nil && n > *most:
		return fmt.Sprintf(format, "at most", *most)
	}
	return ""
}

func hasRepeats(list []any) bool {
	seen := map[string]bool{}
	for _, item := range list {
		seen[fmt.Sprintf("%#v", item)] = true
	}
	return len(seen) < len(list)
}
