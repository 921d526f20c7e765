package kro

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"go.yaml.in/yaml/v3"

	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// renamer rewrites the variables in kro's expressions, and notes which it saw.
type renamer struct {
	*conversion
	names map[string]string
	seen  map[string]bool
}

// tree converts every string under n in place.
func (r *renamer) tree(n *yaml.Node) *yaml.Node {
	switch {
	case n == nil:
	case n.Kind == yaml.ScalarNode:
		n.Value = r.text(n)
	case n.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			pair[0].Value = strings.ReplaceAll(pair[0].Value, "${", "$${") // kro leaves keys alone
			r.tree(pair[1])
		}
	default:
		for _, item := range n.Content {
			r.tree(item)
		}
	}
	return n
}

// dollarSeparator keeps a dollar sign apart from the expression after it, because kro has no $${ escape.
const dollarSeparator = "\x00"

func (r *renamer) text(n *yaml.Node) string {
	segments, err := expr.Split(strings.ReplaceAll(n.Value, "$${", "$"+dollarSeparator+"${"))
	if err != nil {
		r.refuse(n, "%v", err)
	}
	var out strings.Builder
	for _, segment := range segments {
		if segment.IsExpression {
			out.WriteString("${" + r.expression(n, strings.ReplaceAll(segment.Text, "$"+dollarSeparator, "$")) + "}")
		} else {
			out.WriteString(strings.ReplaceAll(segment.Text, "$"+dollarSeparator, "${'$'}"))
		}
	}
	return out.String()
}

// singleExpression converts a string that must be one expression, and gives its source.
func (r *renamer) singleExpression(n *yaml.Node) string {
	segments, err := expr.Split(strings.TrimSpace(n.Value))
	if err != nil || len(segments) != 1 || !segments[0].IsExpression {
		r.refuse(n, "must be one expression in ${}")
		return "true"
	}
	return strings.TrimSpace(r.expression(n, segments[0].Text))
}

// conditions converts a list of conditions.
func (r *renamer) conditions(list *yaml.Node) []string {
	if list != nil && list.Kind != yaml.SequenceNode {
		r.refuse(list, "must be a list of expressions")
	}
	var sources []string
	for _, item := range items(list) {
		sources = append(sources, r.singleExpression(item))
	}
	return sources
}

var simpleOperand = regexp.MustCompile(`^[\w.]+$`)

func operand(source string) string {
	if simpleOperand.MatchString(source) {
		return source
	}
	return "(" + source + ")"
}

// conjunction joins conditions into one, or gives nil if there are none.
func conjunction(conditions []string) *yaml.Node {
	if len(conditions) == 0 {
		return nil
	}
	conditions = slices.Clone(conditions)
	for i, source := range conditions {
		if len(conditions) > 1 && strings.ContainsAny(source, "|?") {
			conditions[i] = operand(source)
		}
	}
	return newText("${" + strings.Join(conditions, " && ") + "}")
}

func (r *renamer) expression(n *yaml.Node, source string) string {
	parsed, err := expr.Parse(source)
	if err != nil {
		r.refuse(n, "${%s} is not valid CEL: %v", source, err)
		return source
	}
	edits := map[int][2]string{}
	freeVariables(ast.NavigateAST(parsed), nil, func(e ast.Expr, locals []string) {
		name := e.AsIdent()
		if name == "runtime" {
			r.refuse(n, "runtime.newCondition and runtime.condition cannot be converted; use readyWhen, or read status.conditions with filter")
		}
		r.seen[name] = true
		to, renamed := r.names[name]
		if !renamed {
			return
		}
		if root, _, _ := strings.Cut(to, "."); slices.Contains(locals, root) {
			to = "." + to // past the loop variable of that name
		}
		offsets, _ := parsed.SourceInfo().GetOffsetRange(e.ID())
		edits[int(offsets.Start)] = [2]string{name, to}
	})
	runes := []rune(source)
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(edits))) {
		runes = slices.Replace(runes, at, at+len(edits[at][0]), []rune(edits[at][1])...)
	}
	return string(runes)
}

// freeVariables visits each name that no loop or binding declares.
func freeVariables(e ast.NavigableExpr, locals []string, visit func(e ast.Expr, locals []string)) {
	if e.Kind() == ast.IdentKind && !slices.Contains(locals, e.AsIdent()) {
		visit(e, locals)
	}
	for _, part := range e.Children() {
		inner := locals
		if e.Kind() == ast.ComprehensionKind {
			switch loop := e.AsComprehension(); part.ID() {
			case loop.Result().ID():
				inner = slices.Concat(locals, []string{loop.AccuVar()})
			case loop.LoopStep().ID(), loop.LoopCondition().ID():
				inner = slices.Concat(locals, []string{loop.AccuVar(), loop.IterVar(), loop.IterVar2()})
			}
		}
		freeVariables(part, inner, visit)
	}
}

// forEach converts kro's named dimensions into one list, and teaches the renamer their variables. With several,
// each item is a map with a value from each.
func (r *renamer) forEach(dimensions *yaml.Node) *yaml.Node {
	if dimensions != nil && dimensions.Kind != yaml.SequenceNode {
		r.refuse(dimensions, "forEach must be a list of NAME: ${LIST}")
	}
	var names, lists, entries []string
	for _, dimension := range items(dimensions) {
		if dimension.Kind != yaml.MappingNode || len(dimension.Content) != 2 {
			r.refuse(dimension, "each entry of forEach must be one NAME: ${LIST}")
			continue
		}
		name := dimension.Content[0].Value
		names = append(names, name)
		lists = append(lists, r.singleExpression(dimension.Content[1]))
		entries = append(entries, fmt.Sprintf("'%s': %s", name, loopVariable(name)))
	}
	switch len(names) {
	case 0:
		return nil
	case 1:
		r.names[names[0]] = "item"
		return newText("${" + lists[0] + "}")
	}
	source := "{" + strings.Join(entries, ", ") + "}"
	for i, name := range slices.Backward(names) {
		source = fmt.Sprintf("%s.map(%s, %s)", operand(lists[i]), loopVariable(name), source)
		if i < len(names)-1 {
			source += ".flatten()"
		}
		r.names[name] = "item." + name
	}
	return newText("${" + source + "}")
}

// loopVariable keeps a dimension from hiding the instance from the dimensions inside it.
func loopVariable(name string) string {
	if name == "self" {
		return "selfItem"
	}
	return name
}
