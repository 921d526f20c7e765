package schema

import (
	"maps"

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
