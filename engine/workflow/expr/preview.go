package expr

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// Unknown starts the text that Preview puts in place of a value known only at run time.
const Unknown = "(at run time: "

// Preview is like Eval, but leaves a mark in place of each expression that reads something which is not known yet,
// or that gives a secret.
func (t *Template) Preview(scope Scope, known func(variable string, path document.Path) bool) (any, error) {
	ev := evaluation{scope: scope, known: known}
	value, err := ev.value(t.root)
	if value == omitted {
		value = nil
	}
	return value, err
}

// mark gives the text that stands for an expression in a preview, or false if it can be evaluated.
func (ev *evaluation) mark(e *expression) (string, bool) {
	if ev.known == nil || !e.callsSecret && !slices.ContainsFunc(e.reads, func(r read) bool { return !ev.known(r.Variable, r.Path) }) {
		return "", false
	}
	return Unknown + strings.Join(strings.Fields(e.source), " ") + ")", true
}
