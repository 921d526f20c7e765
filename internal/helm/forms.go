package helm

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// shortestEncoded keeps the encoding of a short value from matching by chance.
	shortestEncoded = 4
	// A line of a longer value is looked for by itself if it is long, as those of a key are.
	shortestLine = 20
	maxLines     = 4
)

// publicPEM matches what is kept in Secrets and yet is meant to be shown, as in a caBundle.
var publicPEM = regexp.MustCompile(`-----BEGIN (CERTIFICATE|PUBLIC KEY)-----[^-]*-----END (CERTIFICATE|PUBLIC KEY)-----`)

// secretValue is a value that may be only in a Secret's data, with the ways in which a template may write it.
type secretValue struct {
	value string
	forms []string
}

// whole looks for a value as it is, quoted, escaped and encoded. A certificate has no forms.
func whole(value string) secretValue {
	text := strings.TrimSpace(publicPEM.ReplaceAllString(value, ""))
	if text == "" {
		return secretValue{value: value}
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	inJSON, _ := json.Marshal(text)
	quoted := strconv.Quote(text)
	forms := []string{
		text, string(inJSON[1 : len(inJSON)-1]), quoted[1 : len(quoted)-1], strings.ReplaceAll(text, "'", "''"),
		url.QueryEscape(text), strings.ReplaceAll(url.QueryEscape(text), "+", "%20"),
		strings.ToLower(text), strings.ToUpper(text), hex.EncodeToString([]byte(text)),
		encode(text), encode(encode(text)), encode(encode(value)),
	}
	// Within longer data a value starts at one of three offsets, and shares its first and last letters with its neighbours.
	for offset := range 3 {
		inner := encode(strings.Repeat(" ", offset) + text)[(offset*8+5)/6 : (offset+len(text))*8/6]
		if len(inner) >= shortestEncoded {
			forms = append(forms, inner)
		}
	}
	slices.Sort(forms)
	return secretValue{value: value, forms: slices.Compact(forms)}
}

// withLines also finds a value of several lines that a template has indented.
func withLines(value string) secretValue {
	secret := whole(value)
	var lines []string
	for line := range strings.Lines(publicPEM.ReplaceAllString(value, "")) {
		line = strings.TrimSpace(line)
		if len(line) >= shortestLine && !strings.HasPrefix(line, "-----") && !slices.Contains(secret.forms, line) {
			lines = append(lines, line)
		}
	}
	slices.SortStableFunc(lines, func(a, b string) int { return len(b) - len(a) })
	secret.forms = append(secret.forms, lines[:min(len(lines), maxLines)]...)
	return secret
}

// countIn is how often any form of the value is in a text.
func (s secretValue) countIn(text string) int {
	count := 0
	for _, form := range s.forms {
		count += strings.Count(text, form)
	}
	return count
}

func (s secretValue) isIn(text string) bool { return s.countIn(text) > 0 }
