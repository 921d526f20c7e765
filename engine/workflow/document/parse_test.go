package document

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubeyaml "sigs.k8s.io/yaml"
)

func TestParseReadsWhatKubectlReads(t *testing.T) {
	const text = `
booleans: [y, n, Yes, NO, on, Off, "on", 'y', true, !!str yes]
numbers: [010, 0o10, 0x1f, 1_000, 1.0, 1e3, 1.5, 9007199254740993, 18446744073709551615, 1e30, "1"]
texts: [2001-01-01, 2001-01-01T00:00:00Z, 12:30:45, 1.2.3, ~, "~", !!binary aGk=]
on: key
80: key
base: &base {a: 1, b: 1}
other: &other {b: 2, c: 2}
above: {a: 0, <<: *base}
below: {<<: [*base, *other], a: 0}
`
	data, err := kubeyaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	want, err := DecodeJSON(data)
	if err != nil {
		t.Fatal(err)
	}
	documents, err := Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, any(documents[0].Object)); diff != "" {
		t.Error(diff)
	}
}

func TestADenseFileIsRefusedBeforeItIsBuilt(t *testing.T) {
	for _, dense := range [][3]string{{"a: [", "1,", "]"}, {"a: {", "a,", "}"}, {"a:\n", "-\n", ""}, {"", "?\n", ""}, {"a:\n", "-\u0085", ""}} {
		data := []byte(dense[0] + strings.Repeat(dense[1], 1<<20) + dense[2])
		var err error
		if allocations := testing.AllocsPerRun(1, func() { _, err = Parse("f.yaml", data) }); allocations > 1000 {
			t.Errorf("refusing %q took %.0f allocations", dense[1], allocations)
		}
		wantError(t, err, "f.yaml: more than 250000 keys")
	}
}

func TestParseRefusesBadFilesAndSaysWhere(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, test := range [][2]string{
		{"a: 1\nb: 2\na: 3\n", `f.yaml:3:1: "a" is already set on line 1`},
		{"a: 1\nb: ${x ? y : z}\n", `f.yaml:2: not valid YAML: mapping values are not allowed in this context; put quotes round a ${...}`},
		{"a: 1\nb: {name: ${x}}\n", "put quotes round a ${...}"},
		{"a:\n  b: []string\n", `put quotes round a list type`},
		{"a:\n\tb: 1\n", "f.yaml:2: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"a:\u00a0b\nc: d\n", "replace the no-break space"},
		{"- a\n", "f.yaml:1:1: a document must be an object"},
		{"a: .inf\n", "f.yaml:1:4: JSON has no infinity"},
		{"a: &a [*a]\n", "nested more than 100 levels"},
		{"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested more than 100 levels"},
		{"a: " + strings.Repeat("[", 1<<17), "exceeded max depth"},
		{bomb, "once aliases are expanded"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "once aliases are expanded"},
		{strings.Repeat("#", MaxFileBytes+1), "larger than the limit of 4 MiB"},
	} {
		_, err := Parse("f.yaml", []byte(test[0]))
		wantError(t, err, test[1])
	}
}

func FuzzPath(f *testing.F) {
	f.Add(`spec.containers[*].env[0]["a.b/c"]['d']`)
	f.Fuzz(func(t *testing.T, text string) {
		path, err := ParsePath(text)
		if err != nil {
			return
		}
		if again, err := ParsePath(path.String()); err != nil || !slices.Equal(path, again) {
			t.Fatalf("%q became %q, %v", path, again, err)
		}
	})
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
