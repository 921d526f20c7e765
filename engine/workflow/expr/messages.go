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
	runes := []rune(e.source)
	offset = len("${") + len(string(runes[:min(max(offset, 0), len(runes))]))
	c.report.Errorf(e.Within("${"+e.source, offset), format, args...)
}

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '([^']*)'`)
	noOverload = regexp.MustCompile(`^found no matching overload for '([^']*)' applied to '(.*)'$`)
	shellName  = regexp.MustCompile(`^[#!]?([A-Z_][A-Z0-9_]*|\d+|[@*])($|[:#%/-])`)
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
	if shellName.MatchString(e.source) {
		message = fmt.Sprintf("${%s} is not an expression; for a shell variable write $${%[1]s}", e.source)
	}
	c.expressionErrorf(e, offset, "%s", message)
}

func syntaxMessage(fromCEL string) string {
	message, _, _ := strings.Cut(strings.TrimPrefix(fromCEL, "Syntax error: "), " expecting {")
	return "not valid CEL: " + strings.Replace(message, "mismatched input '<EOF>'", "it ends too soon", 1)
}

func (c *Compiler) unknownName(name, rest string) string {
	if !strings.HasPrefix(rest, "(") {
		if name == "schema" {
			return "schema is not defined; the instance is self"
		}
		return name + " is not defined" + document.Suggest(name, slices.Concat([]string{VarSelf}, c.ids, builtInVariables[1:]))
	}
	return "no function is named " + name + document.Suggest(name, functionNames())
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
