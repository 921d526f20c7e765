package expr

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	yaml11 "sigs.k8s.io/yaml"
)

func yamlOf(t testing.TB, value any) (string, error) {
	return inputOf(t, "${yaml.marshal(self)}").Text(scopeOf(map[string]any{"self": value}))
}

// A change in this text would restart the pods of every workflow that hashes a configuration file.
func TestYAMLIsWrittenInOneWay(t *testing.T) {
	got, err := yamlOf(t, tree(t, `{a10: 1.5, a2: [1, {b: null}, []], B: {}, "on": "no", at: "12:30", url: "http://a:1/b", script: "one\n  two\n", ok: true}`))
	const want = `B: {}
a10: 1.5
a2:
  - 1
  - b: null
  - []
at: "12:30"
ok: true
"on": "no"
script: |
  one
    two
url: http://a:1/b
`
	if got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestYAMLIsBounded(t *testing.T) {
	var value any = strings.Repeat("a\n", 100_000)
	for range 90 {
		value = map[string]any{"a": value}
	}
	_, err := yamlOf(t, value)
	wantError(t, err, "larger than the limit")
}

// FuzzYAML reads the text back by both versions of YAML.
func FuzzYAML(f *testing.F) {
	for _, seed := range []string{"", "~", "<<", "=", "Off", "0x1F", "1_000", "1e3", "2001-01-01", "a: b", "a #b", " a\nb", "\n", "a\n\n", "a \nb", "a\n---\nb", "a\n ", "\t", "é\u2028\x00", strings.Repeat("a b", 500)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || len(text) > 100_000 {
			return
		}
		for _, value := range []any{text, map[string]any{text: []any{text, map[string]any{"a": text}}}} {
			written, err := yamlOf(t, value)
			if err != nil {
				t.Fatal(err)
			}
			var newer, older any
			errNewer, errOlder := yaml.Unmarshal([]byte(written), &newer), yaml11.Unmarshal([]byte(written), &older)
			if !reflect.DeepEqual(newer, value) || !reflect.DeepEqual(older, value) {
				t.Fatalf("%q reads as %q (%v) and %q (%v)", written, newer, errNewer, older, errOlder)
			}
		}
	})
}
