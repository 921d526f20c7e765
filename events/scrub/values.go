package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/reckon-dev/reckon/events"
)

const (
	// shortestValue keeps a value such as "1" from hiding every digit.
	shortestValue = 4
	// shortestPart is the least of a value that is recognised in the middle of a text, and of its lines the shortest that counts.
	shortestPart = 8
	// longestWord is the length up to which a part that is one plain word is taken for chance.
	longestWord = 12
	// longestEncoded bounds the work. A longer value is looked for only as it is.
	longestEncoded = 16 << 10
)

// values holds every form in which a pod's Secrets may show. It is true of those whose parts are worth hiding too.
type values map[string]bool

var (
	// credentials find the password inside a value that is a URL, a configuration file or a line of .pgpass.
	credentials = []*regexp.Regexp{
		regexp.MustCompile(`://[^/:@\s]*:(\S+)@`),
		regexp.MustCompile(`(?i)(?:pass|pwd|secret|token|key|auth)[-\w]*["']?\s*[=:]\s*(?:"([^"\n]+)"|'([^'\n]+)'|([^\s;&,"']+))`),
		regexp.MustCompile(`(?m)^(?:[^:\s]+:){4}(\S+)$`),
	}
	// webToken matches a service account's token, which a pod is given by no Secret.
	webToken  = regexp.MustCompile(`eyJ[-\w]{8,}\.[-\w]{8,}(\.[-\w]*)?`)
	plainWord = regexp.MustCompile(`^[\W_]?[A-Za-z][a-z]*[\W_]?$`)
)

func (v *values) add(value string) {
	if *v == nil {
		*v = values{}
	}
	v.addEncoded(value)
	v.addEncoded(strings.TrimSpace(value))
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= shortestPart {
			(*v)[line] = isOneToken(line)
		}
	}
	for _, pattern := range credentials {
		for _, match := range pattern.FindAllStringSubmatch(value, -1) {
			password := strings.Join(match[1:], "")
			v.addEncoded(password)
			if unescaped, err := url.PathUnescape(password); err == nil {
				v.addEncoded(unescaped)
			}
		}
	}
}

func (v values) addEncoded(value string) {
	if len(value) < shortestValue {
		return
	}
	parts := isOneToken(value)
	v[value] = parts
	if len(value) > longestEncoded {
		return
	}
	inJSON, _ := json.Marshal(value)
	for _, quoted := range []string{string(inJSON), strconv.Quote(value), strconv.QuoteToASCII(value)} {
		v[quoted[1:len(quoted)-1]] = parts
	}
	inHex := hex.EncodeToString([]byte(value))
	for _, form := range []string{
		inHex, strings.ToUpper(inHex),
		url.QueryEscape(value), url.PathEscape(value), strings.ReplaceAll(url.QueryEscape(value), "+", "%20"),
		strings.ReplaceAll(value, "'", "''"), strings.ReplaceAll(value, "'", `'\''`),
	} {
		v[form] = parts
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		v[encoding.EncodeToString([]byte(value))] = true
		// Within longer data, such as "user:password", a value starts at one of three offsets,
		// and shares its first and last letters with its neighbours.
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
			v[encoded[(offset*8+5)/6:(offset+len(value))*8/6]] = true
		}
	}
}

// isOneToken is false of a URL or a sentence, which shares too much with other text, and is known by the password in it.
func isOneToken(value string) bool {
	return !strings.ContainsAny(value, " \n") && !strings.Contains(value, "://")
}

// hide replaces each value in a text and, if asked, each part of one.
func (v values) hide(text string, partsToo bool) string {
	hidden := make([]bool, len(text))
	cover := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	for _, span := range webToken.FindAllStringIndex(text, -1) {
		cover(span[0], span[1])
	}
	for value := range v {
		for from := 0; ; from++ {
			found := strings.Index(text[from:], value)
			if found < 0 {
				break
			}
			from += found
			cover(from, from+len(value))
		}
	}
	if partsToo {
		v.coverCutEnds(text, cover)
		v.coverParts(text, cover)
	}
	var clean strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			clean.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			clean.WriteString(events.Redacted)
		}
	}
	return strings.ToValidUTF8(clean.String(), "")
}

// coverCutEnds finds a value that began before the text did, or went on after it.
func (v values) coverCutEnds(text string, cover func(from, to int)) {
	// A cut through a letter leaves marks in its place.
	whole := strings.Trim(text, string(unicode.ReplacementChar))
	start := strings.Index(text, whole)
	end := start + len(whole)
	for value := range v {
		for length := shortestValue; length <= min(len(value), len(whole)); length++ {
			if strings.HasSuffix(value, whole[:length]) {
				cover(start, start+length)
			}
			if strings.HasPrefix(value, whole[len(whole)-length:]) {
				cover(end-length, end)
			}
		}
	}
}

// coverParts finds what is left of a value that a program shortened, wrapped or escaped in its own way.
func (v values) coverParts(text string, cover func(from, to int)) {
	places := map[string][]int{}
	for i := 0; i+shortestPart <= len(text); i++ {
		places[text[i:i+shortestPart]] = append(places[text[i:i+shortestPart]], i)
	}
	shared := make([]bool, len(text)+1)
	for value, inParts := range v {
		if !inParts {
			continue
		}
		for i := 0; i+shortestPart <= len(value); i++ {
			part := value[i : i+shortestPart]
			for _, at := range places[part] {
				for j := range shortestPart {
					shared[at+j] = true
				}
			}
			delete(places, part)
		}
	}
	from := 0
	for i, inPart := range shared {
		if inPart {
			continue
		}
		if part := text[from:i]; len(part) > longestWord || !plainWord.MatchString(part) {
			cover(from, i)
		}
		from = i + 1
	}
}
