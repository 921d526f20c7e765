package charts

import (
	"regexp"
	"strings"
)

// HasLineBreak reports whether a text could add a field or an object to the YAML that a chart pastes it into without
// quotes. It needs no colon for that, since a template may put one after it, as between an image and its tag.
func HasLineBreak(text string) bool { return strings.ContainsAny(text, "\n\r\u0085\u2028\u2029") }

var pemBlocks = regexp.MustCompile(`^(\s*-----BEGIN [A-Z0-9 ]+-----[A-Za-z0-9+/=\r\n]*-----END [A-Z0-9 ]+-----)+$`)

// MayAddFields is [HasLineBreak] for a Secret's value, which often comes from a file. It passes a last newline, and keys and certificates.
func MayAddFields(secret string) bool {
	secret = strings.TrimRight(secret, "\r\n")
	return HasLineBreak(secret) && !pemBlocks.MatchString(secret)
}
