package address

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/reckon-dev/reckon/events"
)

// Address is where a request goes.
type Address struct {
	URL *url.URL
	// Chosen means that an instance has a say in who answers: by its values, or by what it puts in its namespace.
	Chosen bool
	// Service is nil for a host outside the cluster.
	Service *Service
}

// Parse builds a URL for an instance in a namespace, which may be none. The parts that are Secrets must have their values as text.
// No error quotes one.
func Parse(parts events.Parts, namespace string) (Address, error) {
	l, err := layOut(parts)
	if err != nil {
		return Address{}, err
	}
	built, err := l.build()
	if err != nil {
		return Address{}, err
	}
	return locate(built, l.hostIsVariable(), l.secretInHost(), namespace)
}

// Check finds what [Parse] would refuse, as far as that can be told without the Secrets' values.
func Check(parts events.Parts, namespace string) error {
	if hostSecret(parts) != "" {
		return nil
	}
	_, err := Parse(withSamples(parts, isSecret), namespace)
	return err
}

// IsChosen reports whether an instance has a say in the host, whatever the Secrets hold.
func IsChosen(parts events.Parts, namespace string) bool {
	if hostSecret(parts) != "" {
		return false
	}
	found, _ := Parse(withSamples(parts, isSecret), namespace) // one that is refused goes nowhere
	return found.Chosen
}

func isSecret(part events.Part) bool { return part.Secret != "" }

// hostSecret names a Secret that gives some of the host, or is empty.
func hostSecret(parts events.Parts) string {
	if len(parts) > 0 && parts[0].Secret != "" {
		return parts[0].Secret
	}
	l, _ := layOut(parts) // a URL with no layout has no host
	return l.secretInHost()
}

// withSamples gives some parts a value that is allowed anywhere after the scheme.
func withSamples(parts events.Parts, isUnknown func(events.Part) bool) events.Parts {
	parts = slices.Clone(parts)
	for i := range parts {
		if isUnknown(parts[i]) {
			parts[i].Text = "1"
		}
	}
	return parts
}

// mark stands for a value in a section's text.
const mark = "\x00"

// section is one component of a URL: the Workflow's text, and a value for each mark in it.
type section struct {
	text   string
	values events.Parts
}

// layout is a URL divided as the Workflow's text divides it.
type layout struct {
	// base is a value that begins the URL. It has been taken as text.
	base                            events.Part
	scheme, user, host, path, query section
}

var components = regexp.MustCompile(`(?s)^([^:/?#]+)://([^/?#]*@)?([^/?#]*)([^?#]*)(\?[^#]*)?`)

func isValue(part events.Part) bool { return part.Variable || part.Secret != "" }

func hasBase(parts events.Parts) bool {
	return len(parts) > 0 && isValue(parts[0]) && (len(parts) == 1 || isValue(parts[1]) || !strings.HasPrefix(parts[1].Text, "://"))
}

func layOut(parts events.Parts) (layout, error) {
	var l layout
	var values events.Parts
	text := ""
	for i, part := range parts {
		switch {
		case i == 0 && hasBase(parts):
			l.base, text = part, strings.TrimSpace(part.Text)
		case isValue(part):
			values, text = append(values, part), text+mark
		default:
			text += part.Text
		}
	}
	text = strings.TrimSpace(text)
	match := components.FindStringSubmatch(text)
	switch {
	case strings.Count(text, mark) != len(values) || strings.ContainsFunc(strings.ReplaceAll(text, mark, ""), unicode.IsControl):
		return l, errors.New("must not have a line break or another control character")
	case match == nil && isValue(l.base):
		return l, fmt.Errorf("starts with %s, which is no http:// or https:// URL", describe(l.base))
	case match == nil:
		return l, errScheme
	case l.base.Variable && len(parts) > 1 && strings.ContainsAny(l.base.Text, "?#"):
		return l, fmt.Errorf("starts with %s, whose ? or # would swallow the rest", describe(l.base))
	}
	for i, s := range []*section{&l.scheme, &l.user, &l.host, &l.path, &l.query} {
		count := strings.Count(match[i+1], mark)
		s.text, s.values, values = match[i+1], values[:count], values[count:]
	}
	return l, nil
}

var errScheme = errors.New("must start with http:// or https://")

func describe(value events.Part) string {
	if value.Secret != "" {
		return "the value of Secret " + value.Secret
	}
	return fmt.Sprintf("the value %.100q", value.Text)
}

func (l layout) hostValues() events.Parts {
	return slices.Concat(events.Parts{l.base}, l.scheme.values, l.host.values)
}

func (l layout) hostIsVariable() bool {
	return slices.ContainsFunc(l.hostValues(), func(value events.Part) bool { return value.Variable })
}

func (l layout) secretInHost() string {
	for _, value := range l.hostValues() {
		if value.Secret != "" {
			return value.Secret
		}
	}
	return ""
}

// fill puts the values in their places.
func (s section) fill(escape func(events.Part) string) string {
	pieces := strings.Split(s.text, mark)
	for i, value := range s.values {
		pieces[i] += escape(value)
	}
	return strings.Join(pieces, "")
}

func unescaped(value events.Part) string { return value.Text }

// escaped leaves only the characters that mean nothing anywhere in a URL.
func escaped(value events.Part) string {
	return strings.ReplaceAll(url.QueryEscape(value.Text), "+", "%20")
}

// inPath keeps the slashes in an administrator's Secret, which may be the path of a webhook.
func inPath(value events.Part) string {
	if value.Variable {
		return escaped(value)
	}
	return strings.ReplaceAll(escaped(value), "%2F", "/")
}

var notInURLs = regexp.MustCompile(`[^-\w.~!$&'()*+,;=:@/%?\[\]\x00]`)

// encoded escapes what the author's text may not have. Otherwise net/url would encode a path anew, and turn a value's %2F into a slash.
func (s section) encoded() section {
	s.text = notInURLs.ReplaceAllStringFunc(s.text, url.PathEscape)
	return s
}

var hostCharacters = regexp.MustCompile(`^[-\w.:]*$`)

func (l layout) build() (*url.URL, error) {
	scheme := strings.ToLower(l.scheme.fill(unescaped))
	if scheme != "http" && scheme != "https" {
		return nil, errScheme
	}
	for _, value := range l.host.values {
		if !hostCharacters.MatchString(value.Text) {
			return nil, fmt.Errorf("has %s in its host, where only a name or a port may stand; write any / in the Workflow", describe(value))
		}
	}
	if err := l.path.checkSegments(); err != nil {
		return nil, err
	}
	built, err := url.Parse(scheme + "://" + l.user.fill(escaped) + l.host.fill(unescaped) + l.path.encoded().fill(inPath) + l.query.encoded().fill(escaped))
	if err != nil { // it quotes the URL
		return nil, errors.New("is not a valid URL; check its host and port, and write %25 for a %")
	}
	if built.Hostname() == "" {
		return nil, errors.New("has no host")
	}
	if port := Port(built); port < 1 || port > 65535 {
		return nil, errors.New("must have a port from 1 to 65535")
	}
	return built, nil
}

// checkSegments refuses the values that escaping does not keep in their place. Some servers decode a path before they resolve it.
func (s section) checkSegments() error {
	values := s.values
	for text := range strings.SplitSeq(s.text, "/") {
		count := strings.Count(text, mark)
		segment := section{text, values[:count]}
		values = values[count:]
		if count == 0 {
			continue
		}
		steps := strings.FieldsFunc(segment.fill(unescaped), func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
		if slices.Contains(steps, "..") || !slices.ContainsFunc(steps, func(step string) bool { return step != "." }) {
			return fmt.Errorf("has %s in its path, which would make that another path", describe(segment.values[0]))
		}
	}
	return nil
}

// Port is a URL's own, or that of its scheme.
func Port(of *url.URL) int {
	switch {
	case of.Port() != "":
		port, _ := strconv.Atoi(of.Port()) // one that is too long gives the largest number
		return port
	case of.Scheme == "https":
		return 443
	}
	return 80
}
