package workflow

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/events"
)

func chartRequestOf(t *testing.T, access, fields string, spec map[string]any) (events.ChartRequest, error) {
	t.Helper()
	revision := compiled(t, header+definesApp+access+`  resources:
    - {id: db, chart: {repository: "oci://registry.example.com/charts", name: db, `+fields+`}}
`)
	scope := func(string) (any, bool) { return map[string]any{"spec": spec}, true }
	request, _, err := revision.Resource("db").ChartRequest(scope, events.Ref{Namespace: "shop", Name: "a"})
	return request, err
}

func TestAChartsSecretValuesAreLeftToTheExecutor(t *testing.T) {
	got, err := chartRequestOf(t, "", `version: "${self.spec.name}", values: {size: "${self.spec.replicas}", unset: "${self.spec.?ratio}",
        auth: {password: "${secretValue('login', 'password')}"}, urls: [a, "db://${secretValue('login', 'user')}@${self.spec.name}"]}`,
		map[string]any{"name": "1.2.3", "replicas": int64(2)})
	want := events.ChartRequest{
		Repository: "oci://registry.example.com/charts", Name: "db", Version: "1.2.3", Release: "a", Namespace: "shop",
		Values: []byte(`{"auth":{"password":null},"size":2,"urls":["a",null]}`),
		Secrets: []events.SecretValue{
			{Path: []string{"auth", "password"}, Parts: []events.SecretPart{{Secret: "login", Key: "password"}}},
			{Path: []string{"urls", "1"}, Parts: []events.SecretPart{{Text: "db://"}, {Secret: "login", Key: "user"}, {Text: "@1.2.3"}}},
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("got %v and (-want +got):\n%s", err, diff)
	}
}

func TestAnInstancesValuesCannotPassForTemplatesOrYAML(t *testing.T) {
	const account = "  serviceAccount: {name: a, namespace: b}\n"
	for _, test := range []struct {
		access, value string
		spec          map[string]any
		refusal       string
	}{
		{"", "${self.spec.name}", map[string]any{"name": "two\nlines"}, "text with a line break"},
		{"", "{{ .Release.Name }}-${self.spec.name}", map[string]any{"name": "a"}, ""},
		{"", "${self.spec.name}", map[string]any{"name": "{{ .Release.Name }}"}, "may not hold {{"},
		{account, "${self.spec.name}${self.spec.name}", map[string]any{"name": "{ a }} {"}, "or end in {"},
		{account, "{${self.spec.name}", map[string]any{"name": "{ a }}"}, "between {{ and }}"},
		{account, "${self.spec.free}", map[string]any{"free": map[string]any{"a": []any{map[string]any{"{{ a }}": "b"}}}}, "may not hold {{"},
		{"", "${self.spec.name}", map[string]any{"name": "a\n---\nkind: RoleBinding"}, "set spec.serviceAccount"},
		{account, "${self.spec.name}", map[string]any{"name": "a: b\nc: d"}, ""},
		{"", "${self.spec.free.any}", map[string]any{"free": map[string]any{"any": []any{"a"}}}, "with a whole list"},
		{account, "${self.spec.free}", map[string]any{"free": map[string]any{"a": "b"}}, ""},
	} {
		_, err := chartRequestOf(t, test.access, `version: 1.0.0, values: {a: "`+test.value+`"}`, test.spec)
		if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s with %q: got %v, want %q", test.value, test.spec, err, test.refusal)
		}
	}
}

func TestAVersionFromAnInstanceMustBeExact(t *testing.T) {
	_, err := chartRequestOf(t, "", `version: "${self.spec.name}"`, map[string]any{"name": "../other:1.0.0"})
	if err == nil || !strings.Contains(err.Error(), "resources[db].chart.version") {
		t.Errorf("got %v, want a refusal of the version", err)
	}
}
