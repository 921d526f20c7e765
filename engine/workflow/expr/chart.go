package expr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
)

// A chart pastes its values into YAML as text, and many evaluate them as templates. So
// a value that is not the author's own must not be able to pass for either.

// chartValues is the field of a chart that holds its values.
const chartValues = "values"

// Chart evaluates a resource's chart. Its values have null in place of each that the executor must resolve.
// Unless confinement is empty, it says why an instance may choose only single values, and what to do about that.
func (t *Template) Chart(scope Scope, confinement string) (map[string]any, []events.SecretValue, error) {
	ev := chartEvaluation{evaluation: evaluation{Template: t, scope: scope}, confinement: confinement}
	fields := map[string]any{}
	for i, child := range t.root.children {
		var value any
		var err error
		name := t.root.keys[i].Text()
		if name == chartValues {
			value, err = ev.vetted(child, nil)
		} else {
			value, err = ev.value(child)
		}
		if err != nil {
			return nil, nil, err
		}
		if value != omitted && value != nil {
			fields[name] = value
		}
	}
	return fields, ev.references, t.refuseHashes(fields)
}

type chartEvaluation struct {
	evaluation
	confinement string
	references  []events.SecretValue
}

// vetted is [evaluation.value] for the value at a path.
func (ev *chartEvaluation) vetted(t *term, path []string) (any, error) {
	switch t.kind {
	case objectTerm:
		return ev.vettedObject(t, path)
	case listTerm:
		return listOf(t, func(child *term, index int) (any, error) {
			return ev.vetted(child, append(slices.Clip(path), strconv.Itoa(index)))
		})
	case expressionTerm:
		value, err := ev.piece(t)
		if reference, isSecret := value.(secretReference); isSecret {
			ev.references = append(ev.references, events.SecretValue{Path: path, Parts: []events.SecretPart{reference.part}})
			return nil, nil
		}
		return value, err
	case textTerm:
		return ev.vettedText(t, path)
	default:
		return t.Value, nil
	}
}

func (ev *chartEvaluation) vettedObject(t *term, path []string) (any, error) {
	object := make(map[string]any, len(t.keys))
	for i, child := range t.children {
		key, err := ev.key(t.keys[i])
		if err == nil && !t.keys[i].isAuthors() {
			err = cmp.Or(ev.needsTrust("this key"), refuseTemplateSyntax(key))
			err = inField(child, err)
		}
		if err != nil {
			return nil, err
		}
		value, err := ev.vetted(child, append(slices.Clip(path), key))
		_, twice := object[key]
		switch {
		case err != nil:
			return nil, err
		case twice && value != omitted:
			return nil, fmt.Errorf("%s: the key %q is given twice", t.Field, key)
		case value != omitted:
			object[key] = value
		}
	}
	return object, nil
}

func (ev *chartEvaluation) vettedText(t *term, path []string) (any, error) {
	var parts []events.SecretPart
	// whole has a letter in place of each secret.
	var whole, sinceSecret strings.Builder
	for _, child := range t.children {
		value, err := ev.piece(child)
		if err != nil {
			return nil, err
		}
		reference, isSecret := value.(secretReference)
		text := "x"
		if !isSecret {
			if text, err = pieceText(value); err != nil {
				return nil, inField(t, err)
			}
		}
		if !child.isAuthors() && insideAction(whole.String(), text) {
			return nil, inField(t, errInsideAction)
		}
		whole.WriteString(text)
		if isSecret {
			parts = append(withText(parts, sinceSecret.String()), reference.part)
			sinceSecret.Reset()
		} else {
			sinceSecret.WriteString(text)
		}
	}
	if parts == nil {
		return whole.String(), nil
	}
	ev.references = append(ev.references, events.SecretValue{Path: path, Parts: withText(parts, sinceSecret.String())})
	return nil, nil
}

func withText(parts []events.SecretPart, text string) []events.SecretPart {
	if text == "" {
		return parts
	}
	return append(parts, events.SecretPart{Text: text})
}

// insideAction reports whether some text would become part of an action that the text before it opens.
func insideAction(before, text string) bool {
	return strings.LastIndex(before, "{{") > strings.LastIndex(before, "}}") || strings.HasSuffix(before, "{") && strings.HasPrefix(text, "{")
}

// piece evaluates one expression, or a piece of text beside it.
func (ev *chartEvaluation) piece(t *term) (any, error) {
	value, err := ev.value(t)
	if err != nil || t.isAuthors() {
		return value, err
	}
	switch value := value.(type) {
	case map[string]any:
		err = ev.needsTrust("a whole object")
	case []any:
		err = ev.needsTrust("a whole list")
	case string:
		if charts.HasLineBreak(value) {
			err = ev.needsTrust("text with a line break")
		}
	}
	return value, inField(t, cmp.Or(err, refuseTemplateSyntax(value)))
}

func (ev *chartEvaluation) needsTrust(what string) error {
	if ev.confinement == "" {
		return nil
	}
	return errors.New(untrusted(what, ev.confinement))
}

func untrusted(what, confinement string) string {
	return "with " + what + ", an instance could have the chart make any object; " + confinement
}

func inField(t *term, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", t.Field, err)
}

var (
	errTemplateSyntax = errors.New("a chart could run this value as a template, so it may not hold {{ or end in {; only the Workflow's own text may")
	errInsideAction   = errors.New("an expression between {{ and }} could be run as a template; make it a value of its own, and read that with .Values")
)

func refuseTemplateSyntax(value any) error {
	if anyText(value, func(text string) bool { return strings.Contains(text, "{{") || strings.HasSuffix(text, "{") }) {
		return errTemplateSyntax
	}
	return nil
}

// isAuthors reports whether all that a term can give is written in the Workflow.
func (t *term) isAuthors() bool {
	if e := t.expression; e != nil {
		return !e.callsSecret && len(e.reads) == 0 || e.choosesLiteral
	}
	return !slices.ContainsFunc(t.children, func(child *term) bool { return !child.isAuthors() })
}

// choosesLiteral reports whether an expression is a literal, or a choice between some.
func choosesLiteral(e ast.Expr) bool {
	switch call := e.AsCall(); {
	case call.FunctionName() == operators.Conditional:
		return choosesLiteral(call.Args()[1]) && choosesLiteral(call.Args()[2])
	case e.Kind() == ast.ListKind:
		return !slices.ContainsFunc(e.AsList().Elements(), func(item ast.Expr) bool { return !choosesLiteral(item) })
	case e.Kind() == ast.MapKind:
		return !slices.ContainsFunc(e.AsMap().Entries(), func(entry ast.EntryExpr) bool {
			return !choosesLiteral(entry.AsMapEntry().Key()) || !choosesLiteral(entry.AsMapEntry().Value())
		})
	}
	return e.Kind() == ast.LiteralKind
}

// checkSecretInChart is checkSecretPlacement for a chart.
func (c *Compiler) checkSecretInChart(e *expression, path document.Path) {
	switch {
	case e.callsRandom:
		c.expressionErrorf(e, 0, "randomSecret works only in a Secret; make that a resource of its own, list it under after, and read it here with secretValue")
	case len(path) < 2 || path[0] != chartValues || !e.givesSecret:
		c.expressionErrorf(e, 0, "in a chart, secretValue works only as the whole of a ${} in one of its values")
	}
}

// CheckChart reports what [Template.Chart] is sure to refuse. It follows [Compiler.Check], which finds the types.
func (c *Compiler) CheckChart(t *Template, confinement string) {
	for i, child := range t.root.children {
		if t.root.keys[i].Text() == chartValues {
			c.checkChartValue(child, confinement)
		}
	}
}

func (c *Compiler) checkChartValue(t *term, confinement string) {
	if e := t.expression; e != nil && confinement != "" && !t.isAuthors() {
		if what := e.collection(); what != "" {
			c.report.Errorf(t.Node, "%s", untrusted("a whole "+what, confinement))
		}
	}
	var before strings.Builder
	for i, child := range t.children {
		switch {
		case t.kind == objectTerm && confinement != "" && !t.keys[i].isAuthors():
			c.report.KeyErrorf(child.Node, "%s", untrusted("this key", confinement))
		case t.kind != textTerm:
			c.checkChartValue(child, confinement)
		case child.kind == literalTerm:
			before.WriteString(child.Text())
		case !child.isAuthors() && insideAction(before.String(), ""):
			c.report.Errorf(t.Node, "%v", errInsideAction)
		}
	}
}

// collection gives "object" or "list" if checking has shown that the expression gives one.
func (e *expression) collection() string {
	result := e.resultType
	if result != nil && result.TypeName() == cel.OptionalType(cel.DynType).TypeName() {
		result = result.Parameters()[0]
	}
	switch {
	case e.result != nil && e.result.Type == document.TypeObject, result != nil && result.Kind() == cel.MapKind:
		return "object"
	case e.result != nil && e.result.Type == document.TypeArray, result != nil && result.Kind() == cel.ListKind:
		return "list"
	}
	return ""
}
