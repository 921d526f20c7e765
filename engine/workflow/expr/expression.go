package expr

import (
	"errors"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// expression is the inside of one ${}. It runs with every variable untyped, so that no schema can change its result.
type expression struct {
	// Node is the whole string that the expression is part of.
	document.Node
	source string
	analysis
	letReads
	givesSecret bool
	// choosesLiteral means that whatever it reads only picks among values that the author wrote.
	choosesLiteral bool
	// fieldPath is set if the expression is only a.b.c, which is evaluated without the interpreter.
	fieldPath *read
	// program is nil if the expression has an error.
	program  func() (cel.Program, error)
	chargers []charger
	floats   schema.Fields
	// result and resultType are what checking has found. Only the checks of a let value's readers use them.
	result     *schema.Schema
	resultType *cel.Type
}

func (c *Compiler) expression(source string, n document.Node, at Options) *expression {
	e := &expression{Node: n, source: source, floats: at.Floats}
	parsed := c.parse(e)
	if parsed == nil {
		return e
	}
	checked, issues := c.env.Check(parsed)
	if issues.Err() != nil {
		for _, problem := range issues.Errors() {
			c.celProblem(e, problem)
		}
		return e
	}
	e.analysis = c.findReads(checked.NativeRep(), c.hidingLets(at))
	c.resolveLets(e, onlyFields(checked.NativeRep().Expr()), at)
	e.givesSecret = checked.OutputType().IsExactType(secretType) || checked.OutputType().IsExactType(cel.DynType) && choosesSecret(checked.NativeRep().Expr())
	e.choosesLiteral = at.IsChart && choosesLiteral(checked.NativeRep().Expr())
	allowed := true
	for _, read := range e.reads {
		if reason := c.refusal(read, at); reason != "" {
			c.expressionErrorf(e, read.offset, "%s", reason)
			allowed = false
		}
	}
	if !allowed {
		return e
	}
	e.chargers = instrument(checked.NativeRep())
	env := c.env
	e.program = sync.OnceValues(func() (cel.Program, error) { return env.Program(checked, cel.EvalOptions(cel.OptOptimize)) })
	if onlyFields(checked.NativeRep().Expr()) && len(e.reads) == 1 && e.lets == nil && !e.mayWiden(e.reads[0]) {
		e.fieldPath = &e.reads[0]
	}
	return e
}

// parse gives nil after reporting an error.
func (c *Compiler) parse(e *expression) *cel.Ast {
	switch {
	case c.overBudget() || c.report.Full():
		return nil
	case strings.TrimSpace(e.source) == "":
		c.report.Errorf(e.Node, "${} is empty; write $${ for a literal ${")
		return nil
	}
	// Parentheses are slow to parse but make no node in the tree, so they are counted here.
	c.operations += strings.Count(e.source, "(")
	parsed, issues := c.env.Parse(e.source)
	if issues.Err() != nil {
		c.celProblem(e, issues.Errors()[0]) // later syntax errors only follow from the first
		return nil
	}
	size := operations(parsed.NativeRep().Expr())
	// CEL checks types in a time that grows with the square of the size.
	c.operations += size + min(size, maxOperations)*size/100
	c.expressions++
	switch {
	case size > maxOperations:
		c.expressionErrorf(e, 0, "the expression has more than %d operations", maxOperations)
	case c.overBudget():
		c.reportOverBudget(e)
	default:
		untypeKeys(parsed.NativeRep())
		return parsed
	}
	return nil
}

func (c *Compiler) overBudget() bool {
	return c.expressions > maxExpressions || c.operations > maxTotalOperations
}

func (c *Compiler) reportOverBudget(e *expression) {
	c.report.Errorf(e.Node, "the workflow has more than %d expressions, or %d operations in them, where long ones count extra; split it into several", maxExpressions, maxTotalOperations)
}

// untypeKeys wraps each computed map key in dyn(). Otherwise every {x: x} would double the size of a type.
func untypeKeys(tree *ast.AST) {
	w := newWrapper(tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		for _, entry := range e.AsMap().Entries() {
			if key := entry.AsMapEntry().Key(); isComputed(key) {
				w.wrap(key, "dyn")
			}
		}
	}))
}

// mayWiden reports whether a read gives a float field, or something with one in it.
func (e *expression) mayWiden(r read) bool {
	field := e.floats[r.Variable]
	for _, key := range r.Path {
		field, _ = field.Field(key)
	}
	return field.HasFloats()
}

func onlyFields(e ast.Expr) bool {
	for e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() {
		e = e.AsSelect().Operand()
	}
	return e.Kind() == ast.IdentKind
}

// Parse gives the tree of an expression that someone else will run, or CEL's first error.
func Parse(source string) (*ast.AST, error) {
	parsed, issues := baseEnvironment().Parse(source)
	if issues.Err() != nil {
		return nil, errors.New(issues.Errors()[0].Message)
	}
	return parsed.NativeRep(), nil
}

// CheckSyntax checks the size and syntax of such an expression.
func CheckSyntax(source string) error {
	if err := checkSize(source); err != nil {
		return err
	}
	if _, err := Parse(source); err != nil {
		return errors.New(syntaxMessage(err.Error()))
	}
	return nil
}
