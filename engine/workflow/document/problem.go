package document

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Problem is one error or warning about a document.
type Problem struct {
	// File, Line and Column are zero for a document that did not come from Parse.
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	// Field is like "resources[server].template.spec.replicas".
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// Warning marks a problem that does not stop the workflow from running.
	Warning bool `json:"warning,omitempty"`
}

// Error gives the problem on one line, with no control characters: where, what, and what to do.
func (p Problem) Error() string {
	var parts []string
	where := p.File
	for _, n := range []int{p.Line, p.Column} {
		if n > 0 {
			where += ":" + strconv.Itoa(n)
		}
	}
	if where != "" {
		parts = append(parts, strings.TrimPrefix(where, ":"))
	}
	if p.Warning {
		parts = append(parts, "warning")
	}
	if p.Field != "" {
		parts = append(parts, p.Field)
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.Join(append(parts, p.Message), ": "))
}

// Problems is every problem found, in the order of the file.
type Problems []Problem

// Error gives one problem on each line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Errors leaves out the warnings. It is nil if nothing else remains.
func (ps Problems) Errors() Problems {
	var errs Problems
	for _, p := range ps {
		if !p.Warning {
			errs = append(errs, p)
		}
	}
	return errs
}

const maxProblems = 200

// Report collects the problems of one document. The zero Report is empty.
type Report struct {
	problems Problems
	errors   int
}

// Errorf adds an error at a value.
func (r *Report) Errorf(n Node, format string, args ...any) {
	r.add(n, false, fmt.Sprintf(format, args...))
}

// KeyErrorf adds an error at the key that holds a value.
func (r *Report) KeyErrorf(n Node, format string, args ...any) {
	r.Errorf(n.AtKey(), format, args...)
}

// Warnf adds a warning at a value.
func (r *Report) Warnf(n Node, format string, args ...any) {
	r.add(n, true, fmt.Sprintf(format, args...))
}

func (r *Report) add(n Node, warning bool, message string) {
	at := n.place.value()
	p := Problem{Line: at.line, Column: at.column, Field: n.Field, Message: message, Warning: warning}
	if n.file != nil {
		p.File = n.file.name
	}
	if !warning {
		r.errors++
	}
	// Warnings must not crowd out the error that explains a refusal.
	full := r.Full() || warning && len(r.problems) >= maxProblems
	if !full && !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

// ErrorCount counts the errors so far, repeated ones included.
func (r *Report) ErrorCount() int { return r.errors }

// Full reports whether further problems would be dropped.
func (r *Report) Full() bool { return r.errors > maxProblems }

// Problems gives what has been collected, in the order of the file.
func (r *Report) Problems() Problems {
	problems := slices.Clone(r.problems)
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	if r.Full() {
		problems = append(problems, Problem{Message: fmt.Sprintf("stopped after %d errors", maxProblems)})
	}
	return problems
}
