package expr

import (
	"errors"
	"fmt"
	"strings"
)

// Segment is a piece of a string in a template: literal text, or the source of one expression.
type Segment struct {
	Text         string
	IsExpression bool
}

var errNotClosed = errors.New("a ${ is not closed; write $${ for a literal ${")

// Split cuts a string into text and the expressions inside ${}. In the text, $${ has become ${.
// It refuses an expression that is too large to be parsed safely.
func Split(text string) ([]Segment, error) {
	var segments []Segment
	var literal strings.Builder
	flush := func() {
		if literal.Len() > 0 {
			segments = append(segments, Segment{Text: literal.String()})
			literal.Reset()
		}
	}
	for {
		before, after, found := strings.Cut(text, "${")
		literal.WriteString(before)
		if !found {
			flush()
			return segments, nil
		}
		if strings.HasSuffix(before, "$") {
			literal.WriteByte('{')
			text = after
			continue
		}
		end := expressionEnd(after)
		if end < 0 {
			return nil, errNotClosed
		}
		if err := checkSize(after[:end]); err != nil {
			return nil, err
		}
		flush()
		segments = append(segments, Segment{Text: after[:end], IsExpression: true})
		text = after[end+1:]
	}
}

// checkSize refuses what would take too long even to parse. Each optMap doubles the expression before it.
func checkSize(source string) error {
	switch {
	case len(source) > maxExpressionLength:
		return fmt.Errorf("an expression is longer than the limit of %d bytes", maxExpressionLength)
	case strings.Count(source, "optMap")+strings.Count(source, "optFlatMap") > maxOptionalMacros:
		return fmt.Errorf("an expression uses optMap and optFlatMap more than %d times; use .? to reach fields", maxOptionalMacros)
	}
	return nil
}

// expressionEnd finds the } that closes an expression, passing over CEL's maps and strings.
func expressionEnd(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
			if depth < 0 {
				return i
			}
		case '"', '\'':
			i = stringEnd(text, i) - 1
		}
	}
	return -1
}

// stringEnd gives the offset just past the CEL string whose opening quote is at start.
func stringEnd(text string, start int) int {
	quote := text[start : start+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(text[start:], triple) {
		quote = triple
	}
	raw := start > 0 && (text[start-1] == 'r' || text[start-1] == 'R')
	for i := start + len(quote); i < len(text); i++ {
		if strings.HasPrefix(text[i:], quote) {
			return i + len(quote)
		}
		if text[i] == '\\' && !raw {
			i++
		}
	}
	return len(text)
}
