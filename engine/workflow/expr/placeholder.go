package expr

import (
	"maps"
	"slices"
	"strings"
)

// placeholderPrefix starts the text that stands, in a dry run, for a value that only a cluster could give.
const placeholderPrefix = "(at run time: "

// UnknownItem is the one item that a forEach gives in a dry run if its list is not known.
const UnknownItem = placeholderPrefix + "item)"

// Known reports whether a dry run's scope has what a real run would read.
type Known func(Scope, Read) bool

// DryRun makes the template give a placeholder for each expression that reads what is not known, or gives a secret.
// A condition that is not known is then true, and a list that is not known has one [UnknownItem].
// It must be called before the template is shared.
func (t *Template) DryRun(known Known) { t.known = known }

// IsUnknown reports whether the template as a whole comes to a placeholder. A nil Template does not.
func (t *Template) IsUnknown(scope Scope) bool {
	if t == nil {
		return false
	}
	value, _ := t.Eval(scope)
	return t.isPlaceholder(value)
}

func (t *Template) isPlaceholder(value any) bool {
	text, _ := value.(string)
	return t.known != nil && HasPlaceholder(text)
}

// HasPlaceholder reports whether there is a placeholder anywhere in a value.
func HasPlaceholder(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, placeholderPrefix)
	case []any:
		return slices.ContainsFunc(value, HasPlaceholder)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), HasPlaceholder)
	}
	return false
}

// placeholder gives the text that stands for an expression, or false if the expression is to be evaluated.
func (ev *evaluation) placeholder(e *expression) (string, bool) {
	unknown := func(r read) bool { return !ev.known(ev.scope, r.Read) }
	if ev.known == nil || !e.callsSecret && !slices.ContainsFunc(e.reads, unknown) {
		return "", false
	}
	return placeholderPrefix + strings.Join(strings.Fields(e.source), " ") + ")", true
}
