package expr

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

func TestSecretValuesAreLeftToTheExecutor(t *testing.T) {
	template := templateOf(t, "Secret", `
        data: {token: "${randomSecret(8 * 4)}"},
        stringData: {
          url: "db://${self.spec.name}:${secretValue('db', 'password')}@host",
          chosen: "${has(self.spec.name) ? self.spec.name : randomSecret(8)}",
          forged: "${self.spec.free}"}`)
	object, secrets, err := template.Manifest(scopeOf(tree(t, `self: {spec: {name: me, free: "${secretValue('other', 'key')}"}}`)))
	if err != nil {
		t.Fatal(err)
	}
	want := []events.SecretField{
		{Key: "token", Parts: []events.SecretPart{{Random: 32}}},
		{Key: "url", Parts: []events.SecretPart{{Text: "db://me:"}, {Secret: "db", Key: "password"}, {Text: "@host"}}},
	}
	plain := tree(t, `{chosen: me, forged: "${secretValue('other', 'key')}"}`)
	if diff := cmp.Diff(want, secrets) + cmp.Diff(any(plain), object["stringData"]); diff != "" {
		t.Error(diff)
	}
}

func TestManifestIsTheCallersToChange(t *testing.T) {
	template := templateOf(t, "Thing", `spec: {fixed: {a: [1]}, copy: "${self.spec.free}", "${self.spec.name}-key": 1, gone: "${omit()}", list: ["${self.spec.?tags}", 2]}`)
	scope := scopeOf(tree(t, "self: {spec: {name: me, free: {a: [1]}}}"))
	for range 2 {
		object, _, err := template.Manifest(scope)
		if diff := cmp.Diff(any(tree(t, "{fixed: {a: [1]}, copy: {a: [1]}, me-key: 1, list: [2]}")), object["spec"]); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		for _, key := range []string{"fixed", "copy"} {
			list, _ := document.Path{"spec", key, "a"}.Get(object)
			list.([]any)[0] = "changed"
		}
	}
}

func TestFailuresThatWaitingCannotMend(t *testing.T) {
	scope := scopeOf(tree(t, world))
	for text, want := range map[string]string{
		`${1 / (server.spec.replicas - 2)}`: "division by zero",
		`${self.spec.replicas * 9999}`:      "integer overflow",
		`a${self.spec.free.items}`:          "gives a list, which cannot be part of text",
		`a${self.spec.free.?nothing}`:       "gives no value",
		`${1.0 / 0.0}`:                      "no infinity",
		`${{1: 2}}`:                         "a key must be text",
		`${json.unmarshal('{')}`:            "json.unmarshal:",
		`${lists.removeAtIndex([], 0)}`:     "has no position 0",
	} {
		template := inputOf(t, text)
		_, err := template.Eval(scope)
		if wantError(t, err, want); errors.As(err, new(*MissingError)) {
			t.Errorf("%s would be waited for", text)
		}
	}
	template := inputOf(t, "${lists.range(1001)}")
	_, err := template.List(scope)
	wantError(t, err, "1001 items, over the limit of 1000")
}

func TestCostlyExpressionsAreStopped(t *testing.T) {
	scope := scopeOf(map[string]any{"self": map[string]any{"spec": map[string]any{"name": strings.Repeat("a", 1<<20)}}})
	doubling := func(start, step string) string {
		return "[" + start + "]" + strings.Repeat(".map(x, "+step+")", 40) + ".size()"
	}
	for name, source := range map[string]string{
		"nested loops":   "lists.range(1000).map(a, lists.range(1000).map(b, lists.range(1000).map(c, 1))).size()",
		"one long loop":  "lists.range(300000).all(a, a >= 0 && a + 1 > a)",
		"long range":     "lists.range(9999999999).size()",
		"doubled text":   doubling("'ab'", "x + x"),
		"doubled list":   doubling("[1]", "x + x"),
		"shared parts":   doubling("1", "[x, x]"),
		"shared in maps": doubling("1", "{'a': x, 'b': x}"),
		"replace":        "self.spec.name.replace('a', self.spec.name).size()",
		"join":           "lists.range(9999).map(i, '').join(self.spec.name).size()",
		"distinct":       "lists.range(200000).distinct().size()",
		"search":         "self.spec.name.indexOf(self.spec.name.substring(500000) + 'b')",
		"match":          "self.spec.name.matches(self.spec.name.substring(500000).replace('aa', 'a?') + 'b')",
		"precision":      "'%.999999999f'.format([1.5]).size()",
	} {
		t.Run(name, func(t *testing.T) {
			template, problems := compile("${"+source+"}", Options{})
			var err error = problems
			if problems == nil {
				_, err = template.Eval(scope)
			}
			wantError(t, err, map[bool]string{true: "precision", false: "costs more than the limit"}[name == "precision"])
		})
	}
	template := inputOf(t, strings.Repeat("${self.spec.name}", 5))
	_, err := template.Eval(scope)
	wantError(t, err, "larger than the limit of 4 MiB")
}

func BenchmarkManifest(b *testing.B) {
	scope := scopeOf(tree(b, world))
	for name, body := range map[string]string{
		"fields": `data: {a: "${self.metadata.name}-0", b: "${self.spec.name}"}`,
		"CEL":    `data: {a: "${self.metadata.name + '-0'}", b: "${self.spec.tags.map(t, t.upperAscii()).join(',')}"}`,
	} {
		template := templateOf(b, "ConfigMap", body)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := template.Manifest(scope); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
