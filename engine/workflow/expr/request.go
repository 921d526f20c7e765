package expr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

var errSecretInRequest = errors.New("in a request, secretValue must be the whole of a ${} in the URL, a header's value or a value in the body; write any text round it outside the ${}")

// checkSecretInRequest takes the path of a value, which is nil for a key.
func (c *Compiler) checkSecretInRequest(e *expression, path document.Path) {
	switch {
	case e.callsRandom:
		c.expressionErrorf(e, 0, "randomSecret would give another value at each try; put it in a Secret, and read that with secretValue")
	case !e.givesSecret || len(path) == 0:
		c.expressionErrorf(e, 0, "%v", errSecretInRequest)
	}
}

// Request evaluates the template of an HTTP request. It is [Template.Eval], except that text
// which comes from an expression is given as [events.Parts].
func (t *Template) Request(scope Scope) (any, error) {
	ev := requestEvaluation{evaluation: evaluation{Template: t, scope: scope}}
	return ev.tree(t.root)
}

// Outline is [Template.Request] with no instance. Each expression that needs one gives a variable part with no text.
func (t *Template) Outline() (any, error) {
	ev := requestEvaluation{evaluation: evaluation{Template: t, scope: func(string) (any, bool) { return nil, false }}, isOutline: true}
	return ev.tree(t.root)
}

type requestEvaluation struct {
	evaluation
	isOutline bool
	// inlinesLets is set in the URL and in a body that is text. inlined counts the let values that have been put in their place.
	inlinesLets bool
	inlined     int
}

// maxInlinedLets bounds let values that each read another twice.
const maxInlinedLets = 100

func (ev *requestEvaluation) tree(t *term) (any, error) {
	switch t.kind {
	case expressionTerm:
		return ev.part(t)
	case textTerm:
		return ev.parts(t)
	case objectTerm:
		return ev.fields(t)
	case listTerm:
		return listOf(t, func(child *term, _ int) (any, error) { return ev.tree(child) })
	default:
		return t.Value, nil
	}
}

// isVariable is false of an expression that gives the same for every instance.
func (e *expression) isVariable() bool { return len(e.reads) > 0 }

// part gives one part for text or a Secret, and any other value as it is.
func (ev *requestEvaluation) part(t *term) (any, error) {
	isVariable := t.expression.isVariable()
	if named := t.expression.sameAs; isVariable && ev.inlinesLets && named != nil && named.isScalar() && !named.isBroken() {
		return ev.inline(t, named)
	}
	if ev.isOutline && isVariable {
		return events.Parts{{Variable: true}}, nil
	}
	value, err := ev.value(t)
	if err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case secretReference:
		return events.Parts{{Secret: value.part.Secret, Key: value.part.Key, Variable: isVariable}}, nil
	case string:
		return events.Parts{{Text: value, Variable: isVariable}}, ev.refuseHashes(value)
	}
	return value, ev.refuseHashes(value)
}

func (t *term) isScalar() bool { return t.kind != objectTerm && t.kind != listTerm }

// inline evaluates a let value as if it were written in the reader's place. Taken
// whole, its own text could not be told from the values in it, which must be escaped.
func (ev *requestEvaluation) inline(reader, named *term) (any, error) {
	ev.inlined++
	if ev.inlined > maxInlinedLets {
		return nil, fmt.Errorf("%s: a request may be made of at most %d let values", reader.Field, maxInlinedLets)
	}
	return ev.tree(named)
}

func (ev *requestEvaluation) parts(t *term) (any, error) {
	var all events.Parts
	for _, child := range t.children {
		value, err := ev.tree(child)
		if err != nil {
			return nil, err
		}
		if parts, ok := value.(events.Parts); ok {
			all = append(all, parts...)
			continue
		}
		text, err := pieceText(value)
		if err != nil {
			return nil, fmt.Errorf("%s: ${%s} %w", t.Field, child.expression.source, err)
		}
		all = append(all, events.Part{Text: text, Variable: child.kind == expressionTerm && child.expression.isVariable()})
	}
	return all, nil
}

func (ev *requestEvaluation) fields(t *term) (any, error) {
	object := map[string]any{}
	for i, child := range t.children {
		key, err := t.keys[i].Text(), error(nil)
		if !ev.isOutline {
			key, err = ev.key(t.keys[i])
		}
		if err != nil {
			return nil, err
		}
		ev.inlinesLets = t == ev.root && child.isScalar()
		value, err := ev.tree(child)
		_, twice := object[key]
		switch {
		case err != nil:
			return nil, err
		case value == omitted:
		case twice:
			return nil, fmt.Errorf("%s: the key %q is given twice", t.Field, key)
		default:
			object[key] = value
		}
	}
	return object, nil
}

// Compiled is false of a template that has an expression with an error.
func (t *Template) Compiled() bool { return !t.root.isBroken() }

func (t *term) isBroken() bool {
	return t.kind == expressionTerm && t.expression.program == nil || slices.ContainsFunc(slices.Concat(t.keys, t.children), (*term).isBroken)
}

// ChoosesSecret reports whether the Secret that some expression gives depends on a variable.
func (t *Template) ChoosesSecret() bool {
	return slices.ContainsFunc(t.expressions, func(e *expression) bool { return e.callsSecret && e.isVariable() })
}

// ReadsOf gives the parts of a variable that the template reads. A nil Template reads none.
func (t *Template) ReadsOf(variable string) (paths document.Paths) {
	if t == nil {
		return nil
	}
	for _, read := range t.reads {
		if read.Variable == variable {
			paths = append(paths, read.Path)
		}
	}
	return paths
}
