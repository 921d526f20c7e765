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

// Sort puts the problems of one file in the order of their positions.
func (ps Problems) Sort() {
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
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
	problems.Sort()
	if r.Full() {
		problems = append(problems, Problem{Message: fmt.Sprintf("stopped after %d errors", maxProblems)})
	}
	return problems
}

// Suggest ends a message about an unknown name with the nearest known one, or with all of them if they are few.
func Suggest(name string, known []string) string {
	if near := Nearest(name, known); near != "" {
		return "; did you mean " + near + "?"
	}
	if len(known) == 0 || len(known) > 8 {
		return ""
	}
	return "; expected " + OrList(known)
}

// Nearest gives the known name that was most likely meant, or "" if none is close.
func Nearest(name string, known []string) string {
	const longestName = 100
	if len(name) > longestName {
		return ""
	}
	best, least := "", max(1, len(name)/3)+1
	for _, candidate := range known {
		if gap := len(candidate) - len(name); gap >= least || -gap >= least {
			continue
		}
		if d := EditDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// EditDistance counts insertions, deletions, substitutions and swaps of neighbours.
func EditDistance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}

// OrList writes words as "a, b or c".
func OrList(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
