package expr

import (
	"regexp"
	"slices"
	"strings"
)

// shellExpansion matches what a shell takes inside ${}: a parameter, then perhaps a subscript and an operator.
var shellExpansion = regexp.MustCompile(`^[#!]?(\w+|[@*?#$!-])(\[[^]]*\])?($|[-:#%/^,=?+@*])`)

func shellHint(e *expression) string {
	return "; for a shell variable write $${" + e.source + "}"
}

// mayBeShellVariable reports whether an expression with an error could have been meant for a shell.
// A name that the workflow knows, such as item, counts only if it stands alone within a longer text.
func (c *Compiler) mayBeShellVariable(e *expression) bool {
	match := shellExpansion.FindStringSubmatch(e.source)
	if match == nil {
		return false
	}
	name, alone := match[1], match[1] == e.source
	switch {
	case c.isLet(name):
		return false
	case isDigits(name):
		return alone
	case slices.Contains(builtInVariables, name) || slices.Contains(c.ids, name):
		return alone && e.Text() != "${"+e.source+"}"
	}
	return name != "schema" // kro's name for self has its own hint
}

// warnOfShellVariable is for an expression within a longer text. ${1} and ${type} are valid CEL, but never meant.
func (c *Compiler) warnOfShellVariable(e *expression) {
	if isDigits(e.source) || slices.Contains(celWords, e.source) && e.source != "true" && e.source != "false" {
		c.report.Warnf(e.at(0), "${%s} is a constant here%s", e.source, shellHint(e))
	}
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
