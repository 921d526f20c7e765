package expr

import (
	"regexp/syntax"
	"slices"

	"github.com/google/cel-go/common/types/ref"
)

// maxPatternLength bounds the time to parse a pattern, which is spent before its cost is known.
const maxPatternLength = 10_000

// matchCost is the size of the pattern's program times the length of the text. A short pattern, such as a{1000}, may have a long program.
func matchCost(args []ref.Val) int {
	pattern, size := parsePattern(args[1])
	if pattern == nil {
		return size
	}
	return size + size*length(args[0])/bytesPerCost
}

// findAllCost is quadratic for a pattern such as a*b|a, which may read the rest of the text for each match.
func findAllCost(args []ref.Val) int {
	cost, text := matchCost(args), length(args[0])
	if pattern, _ := parsePattern(args[1]); pattern != nil && readsAhead(pattern, false) {
		cost += text * text / (4 * bytesPerCost)
	}
	return cost + text/8 // for the matches themselves
}

// parsePattern gives a pattern and the size of its program. For one that is refused it gives nil and the cost to charge.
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

// readsAhead reports whether a pattern has an unbounded repetition inside an optional part.
func readsAhead(pattern *syntax.Regexp, optional bool) bool {
	unbounded := pattern.Op == syntax.OpStar || pattern.Op == syntax.OpPlus || pattern.Op == syntax.OpRepeat && pattern.Max < 0
	if unbounded && optional {
		return true
	}
	optional = optional || pattern.Op != syntax.OpConcat && pattern.Op != syntax.OpCapture
	return slices.ContainsFunc(pattern.Sub, func(part *syntax.Regexp) bool { return readsAhead(part, optional) })
}
