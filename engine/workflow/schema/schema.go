package schema

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// Schema is the part of an OpenAPI v3 schema that Reckon writes or checks. A nil Schema allows anything, and so
// does an object with neither Properties nor AdditionalProperties. Schemas may form cycles.
type Schema struct {
	Type                  string             `json:"type,omitempty"`
	Description           string             `json:"description,omitempty"`
	Properties            map[string]*Schema `json:"properties,omitempty"`
	AdditionalProperties  *Schema            `json:"additionalProperties,omitempty"`
	Items                 *Schema            `json:"items,omitempty"`
	Required              []string           `json:"required,omitempty"`
	Default               any                `json:"default,omitempty"`
	Enum                  []any              `json:"enum,omitempty"`
	Minimum               *float64           `json:"minimum,omitempty"`
	Maximum               *float64           `json:"maximum,omitempty"`
	MinLength             *int64             `json:"minLength,omitempty"`
	MaxLength             *int64             `json:"maxLength,omitempty"`
	MinItems              *int64             `json:"minItems,omitempty"`
	MaxItems              *int64             `json:"maxItems,omitempty"`
	Pattern               string             `json:"pattern,omitempty"`
	PreserveUnknownFields bool               `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
	IntOrString           bool               `json:"x-kubernetes-int-or-string,omitempty"`
	MapType               string             `json:"x-kubernetes-map-type,omitempty"`
	ListType              string             `json:"x-kubernetes-list-type,omitempty"`
	ListMapKeys           []string           `json:"x-kubernetes-list-map-keys,omitempty"`
	Rules                 []Rule             `json:"x-kubernetes-validations,omitempty"`
	// ClusterScoped is set on the schema of a whole kind whose objects have no namespace.
	ClusterScoped bool `json:"-"`
	// Formerly is the name that the field had before. See [Schema.Served].
	Formerly string `json:"-"`
}

// Rule is a CEL condition that the API server enforces.
type Rule struct {
	Rule    string `json:"rule"`
	Message string `json:"message,omitempty"`
}

// Fields holds the schemas of an object's fields.
type Fields = map[string]*Schema

// OfType allows every value of a type, such as [document.TypeNumber].
func OfType(name string) *Schema { return &Schema{Type: name} }

// String allows every string.
func String() *Schema { return OfType(document.TypeString) }

// Integer allows every integer.
func Integer() *Schema { return OfType(document.TypeInteger) }

// ObjectOf allows an object with just these fields.
func ObjectOf(properties Fields) *Schema {
	return &Schema{Type: document.TypeObject, Properties: properties}
}

// ListOf allows a list of such items.
func ListOf(items *Schema) *Schema { return &Schema{Type: document.TypeArray, Items: items} }

// MapOf allows an object with any keys and such values.
func MapOf(values *Schema) *Schema {
	return &Schema{Type: document.TypeObject, AdditionalProperties: values}
}

// AnyObject allows every object.
func AnyObject() *Schema { return &Schema{Type: document.TypeObject, PreserveUnknownFields: true} }

// AnyValue allows everything.
func AnyValue() *Schema { return &Schema{PreserveUnknownFields: true} }

// Describe sets the description, and returns s.
func (s *Schema) Describe(description string) *Schema {
	s.Description = description
	return s
}

// Require sets the required fields, and returns s.
func (s *Schema) Require(required ...string) *Schema {
	s.Required = required
	return s
}

// Field gives the schema of an object's field, and whether the object may have it.
func (s *Schema) Field(name string) (*Schema, bool) {
	if s == nil {
		return nil, true
	}
	if property, ok := s.Properties[name]; ok {
		return property, true
	}
	return s.AdditionalProperties, s.AdditionalProperties != nil || s.PreserveUnknownFields || s.Properties == nil
}

// Element gives the schema of a list's items.
func (s *Schema) Element() *Schema {
	if s == nil {
		return nil
	}
	return s.Items
}

// Accepts reports whether a value of the named type may stand here.
func (s *Schema) Accepts(name string) bool {
	switch {
	case s == nil:
		return true
	case s.IntOrString:
		// Quantities are published in this form too, and take fractions.
		return name == document.TypeString || name == document.TypeInteger || name == document.TypeNumber
	}
	return s.Type == "" || s.Type == name || s.Type == document.TypeNumber && name == document.TypeInteger
}

// Expected names the type in a sentence, as in "a list".
func (s *Schema) Expected() string {
	if s.IntOrString {
		return "a number or a string"
	}
	return document.DescribeType(s.Type)
}

// Mismatch says why a value has the wrong type.
func (s *Schema) Mismatch(value any) string {
	message := fmt.Sprintf("must be %s, not %s", s.Expected(), document.DescribeType(document.TypeOf(value)))
	if _, isScalar := document.ScalarText(value); isScalar && s.Type == document.TypeString {
		message += "; put it in quotes"
		if document.TypeOf(value) == document.TypeBoolean {
			message += " (YAML reads y, n, yes, no, on and off as booleans)"
		}
	}
	return message
}

// UnknownField says that an object has no such field, and suggests one that it has.
func (s *Schema) UnknownField(name string) string {
	return "no such field" + document.Suggest(name, document.SortedKeys(s.Properties))
}

// Contains reports whether s or any schema inside it passes the test. s must have no cycles.
func (s *Schema) Contains(test func(*Schema) bool) bool {
	if s == nil {
		return false
	}
	for _, property := range s.Properties {
		if property.Contains(test) {
			return true
		}
	}
	return test(s) || s.Items.Contains(test) || s.AdditionalProperties.Contains(test)
}

// HasFloats reports whether there is a float anywhere in s.
func (s *Schema) HasFloats() bool {
	return s.Contains(func(s *Schema) bool { return s.Type == document.TypeNumber })
}

// Equivalent reports whether two schemas differ in nothing but descriptions.
func (s *Schema) Equivalent(other *Schema) bool {
	if s == nil || other == nil {
		return s == other
	}
	own := func(schema Schema) Schema {
		schema.Description, schema.Properties, schema.Items, schema.AdditionalProperties = "", nil, nil, nil
		return schema
	}
	return reflect.DeepEqual(own(*s), own(*other)) && maps.EqualFunc(s.Properties, other.Properties, (*Schema).Equivalent) &&
		s.Items.Equivalent(other.Items) && s.AdditionalProperties.Equivalent(other.AdditionalProperties)
}
