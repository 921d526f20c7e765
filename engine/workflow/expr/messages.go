package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/cel"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// expressionErrorf reports an error at a character of an expression.
func (c *Compiler) expressionErrorf(e *expression, offset int, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if c.mayBeShellVariable(e) {
		message += shellHint(e)
	}
	c.report.Errorf(e.at(offset), "%s", message)
}

// at gives the position of a character of the expression.
func (e *expression) at(offset int) document.Node {
	runes := []rune(e.source)
	return e.Within("${"+e.source, len("${")+len(string(runes[:min(max(offset, 0), len(runes))])))
}

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '([^']*)'`)
	noOverload = regexp.MustCompile(`^found no matching overload for '([^']*)' applied to '(.*)'$`)
)

// celProblem puts one of CEL's messages in a workflow's terms.
func (c *Compiler) celProblem(e *expression, problem *cel.Error) {
	offset := problem.Location.Column()
	for _, line := range strings.SplitAfter(e.source, "\n")[:min(max(problem.Location.Line()-1, 0), strings.Count(e.source, "\n"))] {
		offset += utf8.RuneCountInString(line)
	}
	message := problem.Message
	if match := undeclared.FindStringSubmatch(message); match != nil {
		message = c.unknownName(match[1], string([]rune(e.source)[min(max(offset, 0), utf8.RuneCountInString(e.source)):]))
	} else if match := noOverload.FindStringSubmatch(message); match != nil {
		message = noOverloadMessage(match[1], match[2])
	} else if syntax, ok := strings.CutPrefix(message, "Syntax error: "); ok {
		message = syntaxMessage(syntax)
	}
	// What CEL says of something that is surely the shell's would only confuse.
	shell := shellExpansion.FindStringSubmatch(e.source)
	if shell != nil && (strings.HasPrefix(problem.Message, "Syntax error: ") || shell[1] == strings.ToUpper(shell[1]) && !isDigits(shell[1])) {
		c.report.Errorf(e.at(offset), "${%s} is not an expression%s", e.source, shellHint(e))
		return
	}
	c.expressionErrorf(e, offset, "%s", message)
}

func syntaxMessage(fromCEL string) string {
	message, _, _ := strings.Cut(strings.TrimPrefix(fromCEL, "Syntax error: "), " expecting {")
	return "not valid CEL: " + strings.Replace(message, "mismatched input '<EOF>'", "it ends too soon", 1)
}

func (c *Compiler) unknownName(name, rest string) string {
	if id, isPods := PodsOf(name); isPods {
		var ids []string
		for _, known := range c.ids {
			if other, isPods := PodsOf(known); isPods && other != VarSelf {
				ids = append(ids, other)
			}
		}
		return "pods takes the id of a resource, and " + id + " is none" + document.Suggest(id, ids)
	}
	if !strings.HasPrefix(rest, "(") {
		if name == "schema" {
			return "schema is not defined; the instance is self"
		}
		if name == VarFiles {
			return "files is not defined; the Workflow has no spec.files"
		}
		ids := slices.DeleteFunc(slices.Clone(c.ids), func(id string) bool { return strings.HasSuffix(id, ")") })
		return name + " is not defined" + document.Suggest(name, slices.Concat([]string{VarSelf}, ids, builtInVariables[1:]))
	}
	return unknownFunction(name)
}

// unknownFunction is given the name without its prefix, since CEL takes the json of json.marshl for a variable.
func unknownFunction(name string) string {
	meant := functionNames()[document.Nearest(name, document.SortedKeys(functionNames()))]
	switch {
	case meant == nil:
		return "no function is named " + name
	case name == podsFunction:
		return "pods takes the id of one resource, as in pods(servers)"
	case slices.Contains(meant, name): // a macro is known only with the right arguments
		return name + " is called with the wrong arguments; macros are written as in has(a.b) and list.map(x, x.name)"
	}
	return "no function is named " + name + "; did you mean " + document.OrList(meant) + "?"
}

func noOverloadMessage(function, arguments string) string {
	arguments = strings.ReplaceAll(arguments, "dyn", "any")
	switch {
	case strings.Contains(arguments, secretType.TypeName()):
		return errSecretMisplaced.Error()
	case function == "_?_:_":
		return "the test of ?: must be a boolean and its two results of one type, but they are " + arguments
	case function == "_+_" && strings.Contains(arguments, "string"):
		return "+ cannot be applied to " + arguments + "; convert with string()"
	}
	return strings.Trim(function, "_@") + " cannot be applied to " + arguments
}
