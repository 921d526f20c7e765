package address

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
)

var marked = regexp.MustCompile(`(?s)[{<«].*?[}>»]|[^{<«]+`)

// partsOf reads {an instance's value}, <an instance's Secret> and «an administrator's Secret».
func partsOf(text string) (parts events.Parts) {
	for _, piece := range marked.FindAllString(text, -1) {
		part := events.Part{Text: strings.Trim(piece, "{}<>«»"), Variable: piece[0] == '{' || piece[0] == '<'}
		if piece[0] == '<' || strings.HasPrefix(piece, "«") {
			part.Secret, part.Key = "login", "key"
		}
		parts = append(parts, part)
	}
	return parts
}

func TestValuesStayWhereTheyStand(t *testing.T) {
	for text, want := range map[string]string{
		"https://api.example.com/a/{b/c?d=e#f}/g":         "https://api.example.com/a/b%2Fc%3Fd%3De%23f/g",
		"https://api.example.com/a b/{b/c}":               "https://api.example.com/a%20b/b%2Fc",
		"https://api.example.com/é|/{%2e%2e}":             "https://api.example.com/%C3%A9%7C/%252e%252e",
		"https://api.example.com/{a:delete;x}":            "https://api.example.com/a%3Adelete%3Bx",
		"https://api.example.com/?q={a&admin=1 +}&r=s t":  "https://api.example.com/?q=a%26admin%3D1%20%2B&r=s%20t",
		"https://api.example.com/?q={\r\nHost: b}#{c}":    "https://api.example.com/?q=%0D%0AHost%3A%20b",
		"https://{a@b.example/}:<p/w>@api.example.com/\n": "https://a%40b.example%2F:p%2Fw@api.example.com/",
		"https://api.example.com/hook/«T0/B0/x+y»":        "https://api.example.com/hook/T0/B0/x%2By",
		"https://api.example.com/hook/<T0/B0>":            "https://api.example.com/hook/T0%2FB0",
		"https://api.example.com/v{}/{1..2}":              "https://api.example.com/v/1..2",
		"«https://chat.example.com/a?b=c\n»&d={e&f}":      "https://chat.example.com/a?b=c&d=e%26f",
		"{http://db.shop.svc/v1}/{a/b}":                   "http://db.shop.svc/v1/a%2Fb",
	} {
		got, err := Parse(partsOf(text), "shop")
		if err != nil || got.URL.String() != want {
			t.Errorf("%q gives %v, %v; want %s", text, got.URL, err, want)
		}
	}
}

func TestWhereAHostLeads(t *testing.T) {
	for text, want := range map[string]string{
		"https://api.example.com":                  "fixed",
		"https://api.shop":                         "fixed",
		"https://a.b.svc.example.com":              "fixed",
		"http://localhost:1":                       "fixed",
		"http://[::1]:1":                           "fixed",
		"«https://chat.example.com/a»":             "fixed",
		"https://«chat.example.com»/a":             "fixed",
		"http://api.platform.svc":                  "fixed platform/api/",
		"http://db:8080":                           "chosen shop/db/",
		"http://{db}":                              "chosen shop/db/",
		"{https}://db.shop.svc:{8443}":             "chosen shop/db/",
		"http://{DB}.{shop}":                       "chosen shop/db/",
		"http://{db-0.db.shop.svc.cluster.local.}": "chosen shop/db/db-0",
		"http://{db.shop.svc.corp.example}":        "chosen shop/db/",
		"<http://db.shop.svc/a>":                   "chosen shop/db/",
	} {
		found, err := Parse(partsOf(text), "shop")
		got := map[bool]string{true: "chosen", false: "fixed"}[found.Chosen]
		if s := found.Service; s != nil {
			got += fmt.Sprintf(" %s/%s/%s", s.Namespace, s.Name, s.Pod)
		}
		if err != nil || got != want {
			t.Errorf("%q is %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	const foreign, otherPath = "only a Service of its own namespace", "another path"
	for text, want := range map[string]string{
		"http://{other.example}/":                    foreign,
		"http://{192.0.2.1}/":                        foreign,
		"http://{localhost}/":                        foreign,
		"http://{db.bank.svc}/":                      foreign,
		"http://{a.b.db.shop.svc}/":                  foreign,
		"http://db.{bank}.svc/":                      foreign,
		"http://api.example.com:{22}/":               foreign,
		"http://api.example.com{.other.example}/":    foreign,
		"{http}://api.example.com/":                  foreign,
		"{http://other.example}":                     foreign,
		"{http://db.shop.svc@other.example}/a":       foreign,
		"{http://[::1]}/a":                           foreign,
		"{http://db.shop.svc}.other@{other.example}": foreign,
		"«http://api.example.com»{.other.example}":   foreign,
		"<https://s3cr3t.example/s3cr3t>":            foreign,
		"https://<s3cr3t.example>/":                  foreign,
		"http://api.example.com{@other.example}/":    "in its host",
		"http://{other.example/}.shop.svc/":          "in its host",
		"http://<s3cr3t#>.shop.svc/":                 "in its host",
		"{http://db.shop.svc/drop?}/health":          "swallow",
		"{http://db.shop.svc/\x00}/{a}":              "control character",
		"{http://db.shop.svc/\r\nA: b}":              "control character",
		"https://api.example.com/a/{..}/b":           otherPath,
		"https://api.example.com/a/{.}{.}/b":         otherPath,
		"https://api.example.com/a/{../admin}":       otherPath,
		"https://api.example.com/a/{..;x}/b":         otherPath,
		"https://api.example.com/a/<s3cr3t\\..\\b>":  otherPath,
		"https://api.example.com/a/{}":               otherPath,
		"https://api.example.com/a/{/}":              otherPath,
		"{file}://db/etc":                            "must start with http",
		"<s3cr3t>":                                   "no http:// or https:// URL",
		"«https://chat.example.com/s3cr3t%»":         "not a valid URL",
		"http://{}/":                                 "no host",
		"http://db:{70000}/":                         "port from 1",
	} {
		got, err := Parse(partsOf(text), "shop")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q gives %v, %v; want an error with %q and no secret", text, got.URL, err, want)
		}
	}
}
