package scrub

import (
	"encoding/base64"
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// Known takes out of text the values that it has been given, such as those sent to a server that may echo them. The zero value has none.
type Known struct {
	values values
	// folded has the longer values in lower case.
	folded []string
}

// Add makes a value known.
func (k *Known) Add(value string) {
	k.values.add(value)
	value = strings.TrimSpace(value)
	if len(value) >= shortestPart {
		k.folded = append(k.folded, strings.ToLower(value))
	}
}

// Quote cleans text that may have been cut, and is only to be shown. Parts of a value go too.
func (k *Known) Quote(text string) string { return k.unlessEncoded(k.values.hide(text, true)) }

// Whole cleans text that is complete, and that a program may read.
func (k *Known) Whole(text string) string { return k.unlessEncoded(k.values.hide(text, false)) }

// deepestEncoding is how many encodings, one inside another, are seen through.
const deepestEncoding = 3

// unlessEncoded gives up the whole text if a value is still in it, since where is then not known.
func (k *Known) unlessEncoded(text string) string {
	if len(k.values) > 0 && k.reveals(text, deepestEncoding) {
		return events.Redacted
	}
	return text
}

func (k *Known) reveals(text string, depth int) bool {
	rest := strings.ReplaceAll(text, events.Redacted, " ")
	lower := strings.ToLower(rest)
	if slices.ContainsFunc(k.folded, func(value string) bool { return strings.Contains(lower, value) }) {
		return true
	}
	for value := range k.values {
		if depth < deepestEncoding && strings.Contains(rest, value) {
			return true
		}
	}
	return depth > 0 && slices.ContainsFunc(decoders, func(decode func(string) string) bool {
		decoded := decode(rest)
		return decoded != rest && decoded != "" && k.reveals(decoded, depth-1)
	})
}

var decoders = []func(string) string{html.UnescapeString, withoutEscapes, fromBase64}

var (
	escape     = regexp.MustCompile(`%[[:xdigit:]]{2}|\\(u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|.)`)
	base64Text = regexp.MustCompile(`[-\w+/]{12,}(\r?\n[-\w+/]+)*`)
	standard   = strings.NewReplacer("-", "+", "_", "/", "\r", "", "\n", "")
)

// withoutEscapes undoes those of URLs and of quoted strings, wherever they are well formed.
func withoutEscapes(text string) string {
	return escape.ReplaceAllStringFunc(text, func(escaped string) string {
		plain, err := strconv.Unquote(`"` + strings.Replace(escaped, "%", `\x`, 1) + `"`)
		if err != nil {
			return escaped[1:]
		}
		return plain
	})
}

// fromBase64 decodes all that looks like it, and leaves out the rest.
func fromBase64(text string) string {
	var decoded []byte
	for _, run := range base64Text.FindAllString(text, -1) {
		decoded, _ = base64.RawStdEncoding.AppendDecode(decoded, []byte(standard.Replace(run))) // it keeps what precedes an error
	}
	return string(decoded)
}
