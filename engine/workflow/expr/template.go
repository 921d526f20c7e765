package expr

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// MissingError says that an expression read a variable with no value yet, or a key or index that is absent.
type MissingError struct {
	// Root is the variable, such as "server".
	Root string
	// Path is like "server.status.readyReplicas".
	Path string
}

func (e *MissingError) Error() string { return e.Path + " has no value" }

// Template is a JSON tree, or one scalar, with ${expressions} in it. Errors from its methods name the field.
type Template struct {
	root        *term
	expressions []*expression
	reads       []Read
	mentions    []string

	isForEach, isSecret, mayBeEmpty, dryRun bool
}

// IsExpression reports whether the template is one ${} and nothing else.
func (t *Template) IsExpression() bool { return t.root.kind == expressionTerm }

// Reads gives all that the template's expressions depend on.
func (t *Template) Reads() []Read { return t.reads }

// ItemsFrom gives the id whose objects a forEach passes on unchanged, or "". Reading item then reads that id.
func (t *Template) ItemsFrom() string {
	if !t.IsExpression() {
		return ""
	}
	return t.root.expression.itemsFrom
}

// VariesByItem reports whether a field of the template reads item or index. An expression with an error counts as one that does.
func (t *Template) VariesByItem(field document.Node) bool {
	readsItem := func(r read) bool { return r.Variable == VarItem || r.Variable == VarIndex }
	return slices.ContainsFunc(t.expressions, func(e *expression) bool {
		return e.Field == field.Field && (e.program == nil || slices.ContainsFunc(e.reads, readsItem))
	})
}

// Mentions gives, sorted, the variables that the template reads. A nil Template reads none.
func (t *Template) Mentions() []string {
	if t == nil {
		return nil
	}
	return t.mentions
}

// ReadsAny reports whether the template reads at, above or below any of the paths, which start
// with a variable's name. A nil Template reads nothing.
func (t *Template) ReadsAny(paths document.Paths) bool {
	return t != nil && slices.ContainsFunc(t.reads, func(r Read) bool {
		return slices.ContainsFunc(paths, append(document.Path{r.Variable}, r.Path...).Overlaps)
	})
}

// Source gives the template as it was written, or as JSON if it is not a string.
func (t *Template) Source() string { return sourceOf(t.root.Value) }

func sourceOf(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	data, _ := document.EncodeJSON(value) // it was read as JSON
	return string(data)
}

// Eval gives a fresh tree. A template that is omitted as a whole gives nil.
func (t *Template) Eval(scope Scope) (any, error) {
	value, err := t.eval(scope)
	return value, cmp.Or(err, t.refuseHashes(value))
}

func (t *Template) eval(scope Scope) (any, error) {
	ev := evaluation{Template: t, scope: scope}
	value, err := ev.value(t.root)
	switch {
	case err != nil:
		return nil, err
	case len(ev.secrets) > 0:
		return nil, t.errorf("%w", errSecretMisplaced)
	case value == omitted:
		return nil, nil
	}
	return value, nil
}

// Manifest gives a fresh object, less the keys of a Secret that the executor must resolve, and those keys.
func (t *Template) Manifest(scope Scope) (map[string]any, []events.SecretField, error) {
	ev := evaluation{Template: t, scope: scope}
	value, err := ev.value(t.root)
	if err != nil {
		return nil, nil, err
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, nil, t.wrongType(value, document.TypeObject)
	}
	return object, ev.secrets, t.refuseHashes(object)
}

// refuseHashes keeps the hash of a Secret's annotation from being written anywhere as if it were the text.
func (t *Template) refuseHashes(value any) (err error) {
	switch value := value.(type) {
	case string:
		if kube.IsRedacted(value) {
			return t.errorf(`copies an annotation that someone else put on a Secret, which may quote its values; name each that you need, as in metadata.annotations["team"]. ` +
				"One that does quote a value, or is in a remote cluster, cannot be read")
		}
	case []any:
		for _, item := range value {
			err = cmp.Or(err, t.refuseHashes(item))
		}
	case map[string]any:
		for _, field := range value {
			err = cmp.Or(err, t.refuseHashes(field))
		}
	}
	return err
}

// Available evaluates an object's fields one by one, and keeps those that have a value. The error is about the first
// field that failed. A field that merely has no value yet has not failed.
func (t *Template) Available(scope Scope) (map[string]any, error) {
	ev := evaluation{Template: t, scope: scope}
	return ev.available(t.root)
}

// Bool evaluates a condition.
func (t *Template) Bool(scope Scope) (bool, error) {
	value, err := t.Eval(scope)
	if t.isPlaceholder(value) {
		return true, nil
	}
	result, ok := value.(bool)
	if err == nil && !ok {
		err = t.wrongType(value, document.TypeBoolean)
	}
	return result, err
}

// Text gives a scalar as text. A schedule, namespace or message that is null or omitted gives "".
func (t *Template) Text(scope Scope) (string, error) {
	value, err := t.Eval(scope)
	text, ok := document.ScalarText(value)
	if err == nil && !ok && (value != nil || !t.mayBeEmpty) {
		err = t.wrongType(value, document.TypeString)
	}
	return text, err
}

// List evaluates a forEach.
func (t *Template) List(scope Scope) ([]any, error) {
	value, err := t.eval(scope)
	list, ok := value.([]any)
	switch {
	case err != nil:
		return nil, err
	case t.isPlaceholder(value):
		return []any{Unknown}, nil
	case !ok:
		return nil, t.wrongType(value, document.TypeArray)
	case len(list) > maxItems:
		return nil, t.errorf("gives %d items, over the limit of %d", len(list), maxItems)
	}
	return list, nil
}

// Duration takes text such as "90s", or a CEL duration.
func (t *Template) Duration(scope Scope) (time.Duration, error) {
	text, err := t.Text(scope)
	if err != nil {
		return 0, err
	}
	d, err := ParseDuration(text)
	if err != nil {
		return 0, t.errorf("%w", err)
	}
	return d, nil
}

// OptionalDuration is [Template.Duration] for a field that has a default. None is given
// by a nil Template, by one that comes to no value or to empty text, or by a placeholder.
func (t *Template) OptionalDuration(scope Scope) (d time.Duration, given bool, err error) {
	if t == nil {
		return 0, false, nil
	}
	text, err := t.Text(scope)
	if err != nil || text == "" || t.isPlaceholder(text) {
		return 0, false, err
	}
	d, err = ParseDuration(text)
	if err != nil {
		return 0, false, t.errorf("%w", err)
	}
	return d, true, nil
}

// Field names the template in an error, as in "plans[deploy].steps[roll].timeout".
func (t *Template) Field() string { return t.root.Field }

func (t *Template) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", t.root.Field, fmt.Errorf(format, args...))
}

func (t *Template) wrongType(value any, want string) error {
	return t.errorf("must give %s, not %s", document.DescribeType(want), document.DescribeType(document.TypeOf(value)))
}

// ParseDuration reads a duration that is not negative.
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 10m or 1h30m", text)
	}
	return d, nil
}
