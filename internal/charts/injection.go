package charts

import "strings"

// MayAddFields reports whether some text could add a field or an object to the YAML that a chart pastes it into without quotes.
func MayAddFields(text string) bool {
	lineBreak := strings.IndexAny(text, "\n\r\u0085\u2028\u2029")
	return lineBreak >= 0 && strings.Contains(text[lineBreak:], ":")
}
