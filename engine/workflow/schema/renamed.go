package schema

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiservercel "k8s.io/apiserver/pkg/cel"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// The description of a field's former name has the present one between these. It is all that a live CRD says of the rename.
const renamedPrefix, renamedSuffix = "Renamed to ", ", which wins if both are set."

// RenamedTo reads the description of a field in a generated CRD, and gives the field's new name if it has one.
func RenamedTo(description string) (string, bool) {
	rest, hasPrefix := strings.CutPrefix(description, renamedPrefix)
	name, hasSuffix := strings.CutSuffix(rest, renamedSuffix)
	return name, hasPrefix && hasSuffix
}

// HasRenames reports whether any field in s has a former name.
func (s *Schema) HasRenames() bool {
	return s.Contains(func(s *Schema) bool { return s.Formerly != "" })
}

// Rename is a field that has a former name.
type Rename struct {
	// Parent leads to the object that has the field. It has * for the items of a list or map.
	Parent          document.Path
	Former, Present string
}

// Renames lists those in s, which is at a path.
func (s *Schema) Renames(at document.Path) (renames []Rename) {
	if s == nil {
		return nil
	}
	for _, name := range document.SortedKeys(s.Properties) {
		if former := s.Properties[name].Formerly; former != "" {
			renames = append(renames, Rename{at, former, name})
		}
		renames = append(renames, s.Properties[name].Renames(append(slices.Clip(at), name))...)
	}
	return append(renames, s.Below("*").Renames(append(slices.Clip(at), "*"))...)
}

// Below gives the schema of a field, or with * that of the items of a list or map. It is nil if there is none.
func (s *Schema) Below(name string) *Schema {
	switch {
	case s == nil:
		return nil
	case name == "*":
		return cmp.Or(s.Items, s.AdditionalProperties)
	}
	return s.Properties[name]
}

// checkFormerName refuses a rename that the API server could not enforce under both names.
func (x *Expander) checkFormerName(n document.Node, object *Schema, name string) {
	field := object.Properties[name]
	if field.Formerly == "" {
		return
	}
	isImmutable := field.Contains(func(s *Schema) bool { return slices.Contains(s.Rules, immutableRule) })
	isTaken := object.Properties[field.Formerly] != nil || slices.ContainsFunc(document.SortedKeys(object.Properties), func(other string) bool {
		return other != name && object.Properties[other].Formerly == field.Formerly
	})
	switch {
	case isTaken:
		x.report.Errorf(n, "formerly: another field has the name %s, or had it; remove that one, since the marker keeps the old name working", field.Formerly)
	case isImmutable:
		x.report.Errorf(n, "formerly: an immutable value cannot move to another field; leave out immutable until the marker is removed")
	}
}

// Served gives the schema for a CRD, in which a renamed field has both names. Neither has a
// default there, or a value under the old name could not be told from one that was filled in.
func (s *Schema) Served() *Schema {
	if !s.HasRenames() {
		return s
	}
	served := *s
	served.Items, served.AdditionalProperties, served.Properties = s.Items.Served(), s.AdditionalProperties.Served(), maps.Clone(s.Properties)
	for _, name := range document.SortedKeys(s.Properties) {
		property := s.Properties[name]
		served.Properties[name] = property.Served()
		if property.Formerly != "" {
			served.serveBothNames(name, property.Default)
		}
	}
	return &served
}

func (s *Schema) serveBothNames(name string, fallback any) {
	present := *s.Properties[name]
	present.Default = nil
	former := present
	former.Description = renamedPrefix + name + renamedSuffix
	s.Properties[name], s.Properties[present.Formerly] = &present, &former
	if filled, ok := s.Default.(map[string]any); ok && reflect.DeepEqual(filled[name], fallback) {
		filled = maps.Clone(filled)
		delete(filled, name)
		s.Default = filled
	}
	if !slices.Contains(s.Required, name) {
		return
	}
	s.Required = slices.DeleteFunc(slices.Clone(s.Required), func(other string) bool { return other == name })
	is, canName := apiservercel.Escape(name)
	was, canNameFormer := apiservercel.Escape(present.Formerly)
	if fallback == nil && canName && canNameFormer {
		s.Rules = append(slices.Clip(s.Rules), Rule{Rule: fmt.Sprintf("has(self.%s) || has(self.%s)", is, was), Message: name + " is required"})
	}
}

// Rename moves, in place, each value that is under a field's former name to the present one, unless that has a value too.
func (s *Schema) Rename(value any) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, property := range s.Properties {
			if former, isSet := value[property.Formerly]; isSet && property.Formerly != "" {
				delete(value, property.Formerly)
				if value[name] == nil {
					value[name] = former
				}
			}
		}
		for name, field := range value {
			property, _ := s.Field(name)
			property.Rename(field)
		}
	case []any:
		for _, item := range value {
			s.Items.Rename(item)
		}
	}
}

// Recall gives a value that was read under a newer schema, in place, the fields that only s has. One that
// the newer has renamed is taken from its new name. One that it has dropped keeps the value that was last known.
func (s *Schema) Recall(newer *Schema, value, lastKnown any) {
	if s == nil || newer == nil {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		known, _ := lastKnown.(map[string]any)
		for name := range s.Properties {
			later, isKept := newer.Field(name)
			for renamed, property := range newer.Properties {
				if property.Formerly != name {
					continue
				}
				later, isKept = property, true
				if value[renamed] != nil {
					value[name] = value[renamed]
				}
				if s.Properties[renamed] == nil {
					delete(value, renamed)
				}
			}
			if !isKept && value[name] == nil && known[name] != nil {
				value[name] = known[name]
			}
			s.Properties[name].Recall(later, value[name], known[name])
		}
		for name, field := range value {
			s.AdditionalProperties.Recall(newer.AdditionalProperties, field, known[name])
		}
	case []any:
		known, _ := lastKnown.([]any)
		if len(known) != len(value) { // which item was which is not known
			known = make([]any, len(value))
		}
		for i, item := range value {
			s.Items.Recall(newer.Items, item, known[i])
		}
	}
}
