package shell

import (
	"regexp"
	"strings"
)

// plainWord does not start with "=", which zsh would expand.
var plainWord = regexp.MustCompile(`^[-\w./:@+][-\w./:@+=]*$`)

// Quote makes text one word.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Word is [Quote] for text that needs it, and leaves the rest as it is.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return Quote(text)
}
