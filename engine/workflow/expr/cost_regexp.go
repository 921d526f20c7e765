package expr

import (
	"regexp/syntax"
	"slices"

	"github.com/google/cel-go/common/types/ref"
)

// maxPatternLength keeps the parsing of a pattern, which comes before it can be charged for, quick.
const maxPatternLength = 10_000

// matching costs what the pattern's program does on each byte. A short pattern may have a long program, as a{1000} has.
func matching(args []ref.Val) int {
	pattern, size := parsePattern(args[1])
	if pattern == nil {
		return size
	}
	return size + size*length(args[0])/bytesPerCost
}

// matchingAll adds that a pattern such as a*b|a may read the rest of the text for each match.
func matchingAll(args []ref.Val) int {
	cost, text := matching(args), length(args[0])
	if pattern, _ := parsePattern(args[1]); pattern != nil && readsAhead(pattern, false) {
		cost += text * text / (4 * bytesPerCost)
	}
	return cost + text/8 // for the matches themselves
}

// parsePattern also gives the size of the pattern's program. With no pattern, that is the cost of refusing it.
func parsePattern(value ref.Val) (*syntax.Regexp, int) {
	text := stringOf(value)
	if len(text) > maxPatternLength {
		return nil, maxCost + 1
	}
	pattern, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, len(text)
	}
	return pattern, programSize(pattern)
}

func programSize(pattern *syntax.Regexp) int {
	size := 1
	if pattern.Op == syntax.OpLiteral {
		size = len(pattern.Rune)
	} else {
		size += len(pattern.Rune) / 16 // the ranges of a class such as \pL
	}
	for _, part := range pattern.Sub {
		size += programSize(part)
	}
	if pattern.Op == syntax.OpRepeat {
		size *= max(pattern.Min, pattern.Max, 1)
	}
	return size
}

// readsAhead reports whether a pattern has a repetition without bound in a part that a match can do without.
func readsAhead(pattern *syntax.Regexp, optional bool) bool {
	unbounded := pattern.Op == syntax.OpStar || pattern.Op == syntax.OpPlus || pattern.Op == syntax.OpRepeat && pattern.Max < 0
	if unbounded && optional {
		return true
	}
	optional = optional || pattern.Op != syntax.OpConcat && pattern.Op != syntax.OpCapture
	return slices.ContainsFunc(pattern.Sub, func(part *syntax.Regexp) bool { return readsAhead(part, optional) })
}
