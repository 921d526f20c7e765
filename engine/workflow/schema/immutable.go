package schema

import (
	"slices"
	"strings"

	apiservercel "k8s.io/apiserver/pkg/cel"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

var immutableRule = Rule{Rule: "self == oldSelf", Message: "field is immutable"}

// ForbidRemovingImmutables adds a rule for each immutable field that could be removed. The API server runs a field's
// own rules only if it is in both the old object and the new, so it could be changed by removing it first.
// A whole item of a list or a map may still be removed.
func (s *Schema) ForbidRemovingImmutables() {
	if s != nil {
		s.forbidRemoving(s, nil, false)
	}
}

// forbidRemoving looks at the field at a path below s. It is optional if it or any of its parents may be absent.
func (s *Schema) forbidRemoving(field *Schema, path document.Path, optional bool) {
	if slices.Contains(field.Rules, immutableRule) && optional {
		if was, ok := presenceTest("oldSelf", path); ok {
			is, _ := presenceTest("self", path)
			s.Rules = append(s.Rules, Rule{Rule: "!(" + was + ") || " + is, Message: path.String() + " is immutable, so it cannot be removed"})
		}
	}
	field.Items.ForbidRemovingImmutables()
	field.AdditionalProperties.ForbidRemovingImmutables()
	for _, name := range document.SortedKeys(field.Properties) {
		property := field.Properties[name]
		alwaysSet := property.Default != nil || slices.Contains(field.Required, name)
		s.forbidRemoving(property, path.Child(name), optional || !alwaysSet)
	}
}

// presenceTest writes the CEL that tests for a path. It gives false if a rule cannot name one of its fields.
func presenceTest(variable string, path document.Path) (string, bool) {
	tests := make([]string, len(path))
	for i, name := range path {
		escaped, ok := apiservercel.Escape(name)
		if !ok {
			return "", false
		}
		variable += "." + escaped
		tests[i] = "has(" + variable + ")"
	}
	return strings.Join(tests, " && "), true
}
