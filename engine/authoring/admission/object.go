package admission

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow/customresource"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Form says what the strings of an object may hold beside their own text.
type Form int

// The forms of an object.
const (
	// Literal is an object as it is sent.
	Literal Form = iota
	// Template may hold ${expressions}.
	Template
	// Rendered may hold the placeholders of a dry run.
	Rendered
)

// Checker reports only what is sure to be refused, whatever the values that are not yet known.
type Checker struct {
	*document.Report
	Form Form
	// Partial is for an object that is merged with another, and so may lack required fields.
	Partial bool
	// Custom holds the custom kinds whose CRDs are known.
	Custom Validators
}

// Object checks a whole object.
func (c Checker) Object(n document.Node, kind kube.Kind) {
	if goType := schemas.GoType(kind); goType != nil {
		c.identity(n.Get("metadata"), kind)
		c.value(n, goType)
		return
	}
	c.Metadata(n, kind)
	c.Update(n, nil, kind)
}

// Metadata checks only an object's metadata.
func (c Checker) Metadata(n document.Node, kind kube.Kind) {
	c.identity(n.Get("metadata"), kind)
	c.value(n.Get("metadata"), reflect.TypeFor[metav1.ObjectMeta]())
}

// Update checks a custom resource against its schema, and its change from old unless that is nil.
func (c Checker) Update(n document.Node, old map[string]any, kind kube.Kind) {
	validator := c.Custom[kind]
	canonical, _ := document.Canonical(n.Value)
	object, ok := canonical.(map[string]any)
	if validator == nil || !ok {
		return
	}
	delete(object, "status") // the server drops it
	defaulting.Default(object, validator.Structural)
	errs := validator.ValidateValues(object)
	if len(errs) == 0 && !c.Partial && c.knowsWhatRulesRead(object, validator) {
		errs = validator.Validate(context.Background(), object, old)
	}
	for _, err := range errs {
		at := n.At(pathOf(err))
		// A webhook may fill in what a child lacks, so compiling only warns of that.
		mayBeFilledIn := err.Type == field.ErrorTypeRequired && c.Form != Literal || c.Partial && at.IsObject()
		if c.isKnown(at.Value) && !mayBeFilledIn {
			c.Errorf(at, "%s", describe(err))
		}
	}
}

// knowsWhatRulesRead lets the metadata be unknown if no rule is on the whole object, since no other rule can read it.
func (c Checker) knowsWhatRulesRead(object map[string]any, validator *customresource.Validator) bool {
	read := maps.Clone(object)
	if validator.Structural.XValidations == nil {
		delete(read, "metadata")
	}
	return c.isKnown(read)
}

// pathOf reads the field of one of the server's errors, such as spec.ports[0].name.
func pathOf(err *field.Error) document.Path {
	if err.Field == "<nil>" {
		return nil
	}
	return strings.FieldsFunc(err.Field, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

// describe gives one of the server's errors without its field and value, which the position shows.
func describe(err *field.Error) string {
	detail := strings.TrimPrefix(err.Detail, err.Field+" in body ")
	switch {
	case detail != "":
		return withoutExample(detail)
	case err.Type == field.ErrorTypeRequired:
		return "is required"
	case err.Type == field.ErrorTypeDuplicate:
		return "is in the list twice"
	}
	return strings.ToLower(err.Type.String())
}

// withoutExample drops the examples and the regular expression that end Kubernetes' messages about names.
func withoutExample(message string) string {
	message, _, _ = strings.Cut(message, " (e.g.")
	return message
}

// isKnown reports whether a value has no expression or placeholder in it.
func (c Checker) isKnown(value any) bool {
	switch c.Form {
	case Template:
		data, _ := document.EncodeJSON(value)
		return !strings.Contains(string(data), "${")
	case Rendered:
		return !expr.HasPlaceholder(value)
	default:
		return true
	}
}

// text gives a string that is known.
func (c Checker) text(n document.Node) (string, bool) {
	text, ok := n.Value.(string)
	return text, ok && c.isKnown(text)
}

// name checks a string with one of Kubernetes' tests for names. In a template a letter stands for each expression,
// so that the text around it is checked too.
func (c Checker) name(n document.Node, test func(string) []string) {
	text, ok := c.text(n)
	if segments, err := expr.Split(text); !ok && c.Form == Template && len(segments) > 1 && err == nil {
		text, ok = "", true
		for _, segment := range segments {
			if segment.IsExpression {
				segment.Text = "a"
			}
			text += segment.Text
		}
	}
	if reasons := test(text); ok && len(reasons) > 0 {
		c.Errorf(n, "%.80q is not valid: %s", n.Text(), withoutExample(reasons[0]))
	}
}

// require reports the fields that an object lacks.
func (c Checker) require(n document.Node, names ...string) {
	if c.Partial || !n.IsObject() || !c.hasKnownKeys(n) {
		return
	}
	for _, name := range names {
		value := n.Get(name).Value
		if list, isList := value.([]any); value == nil || value == "" || isList && len(list) == 0 {
			c.Errorf(n.Get(name), "is required")
		}
	}
}

func (c Checker) hasKnownKeys(n document.Node) bool {
	return !slices.ContainsFunc(n.Keys(), func(key string) bool { return !c.isKnown(key) })
}
