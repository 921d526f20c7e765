package helm

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const password = `Tr0ub4"dor/&3 é`

func findsPassword(context.Context, kube.Name) ([]byte, error) {
	return []byte(`{"data": {"old": "` + base64.StdEncoding.EncodeToString([]byte(password)) + `", "user": "YWRtaW4="}}`), nil
}

const lookedUp = `(lookup "v1" "Secret" "demo" "login").data.old`

func TestSecretOutsideASecretIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ template, want string }{
		"plain":          {configMap("a", "{{ .Values.p | quote }}"), "demo/templates/a.yaml puts a value from a Secret in data.value of ConfigMap/a"},
		"in JSON":        {configMap("a", "{{ .Values | toJson | quote }}"), "data.value"},
		"in a URL":       {configMap("a", "{{ .Values.p | urlquery }}"), "data.value"},
		"in base64":      {configMap("a", `{{ printf "user:%s!" .Values.p | b64enc }}`), "data.value"},
		"in capitals":    {configMap("a", "{{ .Values.p | upper | quote }}"), "data.value"},
		"as a key":       {configMap("a", "{ {{ .Values.p | quote }}: {{ .Values.p | quote }} }"), "a key of data.value"},
		"as a name":      {configMap("{{ .Values.p | quote }}", "x"), "metadata.name of a ConfigMap"},
		"on a Secret":    {hook("Secret", "a", "note: {{ .Values.p | quote }}"), "metadata.annotations.note of Secret/a"},
		"in a hook":      {hook("Pod", "a", "helm.sh/hook: test, note: {{ .Values.p | quote }}"), "Pod/a"},
		"drawn":          {"{{ $p := randAlphaNum 16 }}" + secretWith("a", "x{{ $p }}") + "---\n" + configMap("b", "y{{ $p }}"), "a value that it generated for a Secret in data.value of ConfigMap/b"},
		"drawn, hashed":  {"{{ $p := randAlphaNum 16 | sha256sum }}" + secretWith("a", "x{{ $p }}") + "---\n" + configMap("b", "x{{ $p }}"), "generated"},
		"a key indented": {`{{ $k := genPrivateKey "ecdsa" }}` + secretWith("a", "{{ quote $k }}") + "---\n" + configMap("b", "{{ indent 2 $k | quote }}"), "generated"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := shared.Render(t.Context(), requestFor(t, files{"templates/a.yaml": c.template}, charts.Values{"p": secret(password)}))
			wantError(t, err, charts.SecretExposed, c.want)
			if strings.Contains(err.Error(), "Tr0ub") {
				t.Error(err)
			}
		})
	}
	request := requestFor(t, files{"templates/a.yaml": configMap("a", "{{ "+lookedUp+" }}")}, nil)
	request.Lookup = findsPassword
	_, err := shared.Render(t.Context(), request)
	wantError(t, err, charts.SecretExposed, "data.value")

	_, err = shared.Render(t.Context(), requestFor(t, files{"templates/a.yaml": configMap("a", "{{ .Values.p }}")}, charts.Values{"p": secret("123")}))
	wantError(t, err, charts.SecretExposed, "data.value")
}

func TestWhatIsNoSecretPasses(t *testing.T) {
	request := requestFor(t, files{"templates/a.yaml": strings.Join([]string{
		`{{ $ca := genCA "a" 1 }}{{ $suffix := randAlpha 5 }}` + secretWith("given", "{{ .Values.url | quote }}"),
		secretWith("key", "{{ print $ca.Key $ca.Cert | quote }}"),
		secretWith("hashed", "x{{ randAlpha 9 | sha256sum }}"),
		secretWith("kept", "{{ "+lookedUp+" | b64dec | quote }}"),
		secretWith("user", `{{ (lookup "v1" "Secret" "demo" "login").data.user | b64dec }}`),
		configMap("image", "postgres:17"),
		configMap("bundle", "{{ $ca.Cert | b64enc }}"),
		configMap("user", `{{ (lookup "v1" "Secret" "demo" "login").data.user | b64dec }}`),
		configMap("restart", "x{{ randAlphaNum 20 }}{{ $suffix }}"),
	}, "---\n")}, charts.Values{"user": "admin", "url": charts.SecretText{{Text: "db://a:"}, {Text: "postgres", Secret: true}, {Text: "@db"}}})
	request.Lookup = findsPassword
	rendering := mustRender(t, request)
	var generated []charts.Object
	for _, object := range rendering.Objects {
		if object.Generated {
			generated = append(generated, object)
		}
	}
	if got := valueOf(rendering.Objects[0]) + " " + namesOf(generated); got != "db://a:postgres@db Secret/key Secret/hashed Secret/kept" {
		t.Error(got)
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	for name, c := range map[string]struct {
		chart  files
		reason charts.Reason
		want   string
	}{
		"quoted":        {files{"templates/a.yaml": `{{ fail (print "bad: " .Values.p) }}`}, charts.RenderFailed, "bad: [redacted]"},
		"cut":           {files{"templates/a.yaml": `{{ fail (trunc 5 .Values.p) }}`}, charts.RenderFailed, "a.yaml:1"},
		"by tpl":        {files{"templates/a.yaml": `{{ tpl (print .Values.p "{{") . }}`}, charts.RenderFailed, "unclosed action"},
		"looked up":     {files{"templates/a.yaml": `{{ fail (` + lookedUp + ` | b64dec) }}`}, charts.RenderFailed, "[redacted]"},
		"only with it":  {files{"templates/a.yaml": secretWith("a", `"{{ .Values.p }}"`)}, charts.RenderFailed, "demo/templates/a.yaml fails on a value from a Secret"},
		"unrelated":     {files{"templates/a.yaml": `{{ required "give a size" .Values.size }}`}, charts.RenderFailed, "give a size"},
		"by the schema": {files{"values.schema.json": `{"properties": {"p": {"pattern": "^a$"}}}`}, charts.InvalidValues, "values.p: the value from a Secret is not"},
	} {
		t.Run(name, func(t *testing.T) {
			request := requestFor(t, c.chart, charts.Values{"p": secret(password)})
			request.Lookup = findsPassword
			_, err := shared.Render(t.Context(), request)
			wantError(t, err, c.reason, c.want)
			if strings.Contains(string(kube.Encode(err)), "Tr0ub") {
				t.Error(err)
			}
		})
	}
}

func TestSecretCannotBeATemplate(t *testing.T) {
	chart := files{"templates/a.yaml": secretWith("a", "{{ tpl .Values.p . }}")}
	for _, text := range []charts.SecretText{secret("{{ .Release.Name }}"), {{Text: "{"}, {Text: "{ .Release.Name }}", Secret: true}}} {
		_, err := shared.Render(t.Context(), requestFor(t, chart, charts.Values{"p": text}))
		wantError(t, err, charts.InvalidValues, "values.p: the value from a Secret has {{")
	}
	authors := charts.SecretText{{Text: "{{ .Release.Name }}-"}, {Text: "swordfish", Secret: true}}
	if got := valueOf(mustRender(t, requestFor(t, chart, charts.Values{"p": authors})).Objects[0]); got != "demo-swordfish" {
		t.Error(got)
	}
}
