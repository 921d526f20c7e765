package scrub

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestValuesAreHiddenInEveryFormThatAProgramPrints(t *testing.T) {
	const password = "Zq7/x+Lm&9'vK2pW4tRb8"
	var secrets values
	for _, value := range []string{
		password + "\n", "1", "my-password-0", "postgres://app:p%40ss-Wd@db.example/orders", "user = app\napi_token: \"t0ken\"\n",
		"-----BEGIN KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC\n-----END KEY-----\n",
	} {
		secrets.add(value)
	}
	for text, want := range map[string]string{
		"PASSWORD " + password + " failed":                          "PASSWORD [redacted] failed",
		"PASSWORD 'Zq7/x+Lm&9''vK2pW4tRb8';":                        "PASSWORD '[redacted]';",
		"GET /?p=Zq7%2Fx%2BLm%269%27vK2pW4tRb8 401":                 "GET /?p=[redacted] 401",
		`{"p":"Zq7/x+Lm\u00269'vK2pW4tRb8"}`:                        `{"p":"[redacted]"}`,
		"bytes 5a71372f782b4c6d263927764b3270573474526238.":         "bytes [redacted].",
		"tRb8 was refused":                                          "[redacted] was refused",
		"the pod's share ends at Zq7/x":                             "the pod's share ends at [redacted]",
		"LINE 1: ALTER ROLE app PASSWORD 'Zq7/x+Lm&9... ^":          "LINE 1: ALTER ROLE app PASSWORD '[redacted]... ^",
		"login with p@ss-Wd or t0ken at db.example failed":          "login with [redacted] or [redacted] at db.example failed",
		"bad line hkiG9w0BAQEFAASC in the key":                      "bad line [redacted] in the key",
		"Bearer eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln was used": "Bearer [redacted] was used",
		"line 1: password authentication failed":                    "line 1: password authentication failed",
	} {
		if got := secrets.hide(text, true); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + password + "!"))
		got := secrets.hide(encoded, false)
		if left := strings.Replace(got, "[redacted]", "", 1); left == got || len(left) > len(encoded)-26 {
			t.Errorf("%s became %s", encoded, got)
		}
	}
}
