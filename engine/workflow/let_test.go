package workflow

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

const someLets = `  let:
    host: ${self.metadata.name}.${self.metadata.namespace}.svc
    url: http://${host}:${port}
    port: 80
    twice: ${self.spec.ratio * 2.0}
    size: ${quantity("1Gi")}
    hash: ${hash.sha256(host)}
    class: ${self.spec.?name}
    me: ${self}
    about: ${me.metadata}
    status: ${server.status}
    both: {name: "${self.metadata.name}", ready: "${server.status.readyReplicas}", class: "${class}"}
    memory: ${profile.data.memory}
    escaped: $${HOME}
  files:
    start.sh: exec server --id "${HOSTNAME##*-}" $${x} ${
    other: text
`

const letWorld = `{self: {metadata: {name: a, namespace: b}, spec: {ratio: 2}}, server: {status: {}}}`

func readingLets(t *testing.T, text string) (*expr.Template, *Revision) {
	t.Helper()
	revision := compiled(t, workflowWithInput(text)+someLets)
	return revision.Plan("go").Steps[0].Body, revision
}

func TestALetValueIsAsIfWrittenInPlace(t *testing.T) {
	for text, want := range map[string]string{
		"${url}/health":                          `"http://a.b.svc:80/health"`,
		"${port + 1}":                            `81`,
		"${twice / 8.0}":                         `0.5`,
		"${size.isLessThan(quantity('2Gi'))}":    `true`,
		"${hex.encode(hash).size()}":             `64`,
		"${class.orValue('standard')}":           `"standard"`,
		"${[class]}":                             `[]`,
		"${about.name}":                          `"a"`,
		"${both.name}":                           `"a"`,
		"${has(both.class)}":                     `false`,
		"${port == 80 || memory == ''}":          `true`,
		"${[1].map(self, host + string(self))}":  `["a.b.svc1"]`,
		"${[1].map(port, port)}":                 `[1]`,
		"${escaped}":                             `"${HOME}"`,
		`${files["start.sh"]}`:                   `"exec server --id \"${HOSTNAME##*-}\" $${x} ${"`,
		"${files.map(name, name)}":               `["other","start.sh"]`,
		"${yaml.marshal({'a': [host], 'b': 1})}": `"a:\n  - a.b.svc\nb: 1\n"`,
	} {
		input, _ := readingLets(t, text)
		value, err := input.Eval(scopeOf(tree(t, letWorld)))
		if got, _ := document.EncodeJSON(value); err != nil || string(got) != want {
			t.Errorf("%s gives %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestWhatALetValueReadsIsReadByItsReader(t *testing.T) {
	for text, want := range map[string]string{
		"${url}":                      "self.metadata.name self.metadata.namespace",
		"${port}":                     "",
		`${files["start.sh"]}`:        "",
		"${about.labels.team}":        "self.metadata.labels.team",
		"${both.name}":                "self.metadata.name",
		"${both}":                     "self.metadata.name self.spec.name server.status.readyReplicas",
		"${both == null} ${memory}":   "profile.data.memory self.metadata.name self.spec.name server.status.readyReplicas",
		"${status.readyReplicas > 0}": "server.status.readyReplicas",
	} {
		_, revision := readingLets(t, text)
		var reads []string
		for _, id := range []string{"profile", "self", "server"} {
			for _, path := range revision.Reads(id) {
				reads = append(reads, id+"."+path.String())
			}
		}
		if got := strings.Join(reads, " "); got != want {
			t.Errorf("%s reads %q, want %q", text, got, want)
		}
		if needs := slices.Contains(revision.Plan("go").Steps[0].Refers, "server"); needs != strings.Contains(want, "server") {
			t.Errorf("%s needs server: %v", text, needs)
		}
	}
}

func TestAValueThatALetLacksIsBlamedOnItsSource(t *testing.T) {
	for text, root := range map[string]string{"${both.ready}": "server", "${status.readyReplicas}": "server", "${memory}": "profile", "${about.uid}": "self", "${files[host]}": "files"} {
		input, _ := readingLets(t, text)
		_, err := input.Eval(scopeOf(tree(t, letWorld)))
		if missing, ok := errors.AsType[*expr.MissingError](err); !ok || missing.Root != root {
			t.Errorf("%s gives %v, want a value of %s to be missing", text, err, root)
		}
	}
}

func TestADryRunSeesThroughALet(t *testing.T) {
	for text, want := range map[string]string{"${both.name}": "a", "${both.ready}": "(at run time: both.ready)", "${status.replicas + 1}": "(at run time: status.replicas + 1)"} {
		input, _ := readingLets(t, text)
		input.DryRun()
		world := tree(t, letWorld)
		world["server"] = map[string]any{"status": map[string]any{expr.Unknown: expr.Unknown}}
		if got, err := input.Eval(scopeOf(world)); got != want || err != nil {
			t.Errorf("%s gives %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestLetValuesThatDoubleStayWithinTheLimits(t *testing.T) {
	for form, want := range map[string]string{
		`"${v%[1]d > 0 ? v%[1]d : v%[1]d}"`: "",
		`"${v%[1]d}${v%[1]d}"`:              "limit",
		`["${v%[1]d}", "${v%[1]d}"]`:        "limit",
		`"${[v%[1]d, v%[1]d]}"`:             "limit",
	} {
		text := workflowWithInput("${v60}") + "  let:\n    v0: 1\n"
		for i := range 60 {
			text += fmt.Sprintf("    v%d: %s\n", i+1, fmt.Sprintf(form, i))
		}
		_, err := compiled(t, text).Plan("go").Steps[0].Body.Eval(scopeOf(nil))
		if want != "" {
			wantError(t, err, want)
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestAnEditOfALetOrAFileEditsWhatReadsIt(t *testing.T) {
	const text = header + definesApp + `  let: {outer: "${inner}", inner: one, names: {a: two, b: three}, unread: four, ready: "${5 > 0}"}
  files: {a.sh: six, b.sh: seven}
  resources:
    - {id: first, readyWhen: "${ready}", template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${names.a}"}, data: {a: "${files['a.sh']}"}}}
    - {id: second, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${outer}"}}}
  plans:
    - {name: go, steps: [{name: call, call: {handler: h, input: ["${files['b.sh']}", "${inner}"]}}]}
`
	earlier := compiled(t, text)
	for old, want := range map[string]string{
		"one": "[] [template] false", "two": "[template] [] true", "three": "[] [] true", "four": "[] [] true",
		"5 >": "[readyWhen] [] true", "six": "[template] [] true", "seven": "[] [] false",
	} {
		later := compiled(t, strings.Replace(text, old, "1"+old, 1))
		if got := fmt.Sprint(later.ResourceEdits(earlier, "first"), later.ResourceEdits(earlier, "second"), later.SamePlan(earlier, "go")); got != want {
			t.Errorf("editing %q gives %s, want %s", old, got, want)
		}
	}
}

func TestAttachedWorkflowsThatDifferOnlyInALetDoNotResemble(t *testing.T) {
	named := func(name, suffix string) *Revision {
		return compiled(t, strings.Replace(header, "app", name, 1)+`  attachesTo: {apiVersion: v1, kind: Service}
  let: {name: "${self.metadata.name}-`+suffix+`"}
  resources: [{id: note, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${name}"}, data: {by: `+name+`}}}]
`)
	}
	if named("one", "a").Resembles(named("two", "b")) || !named("one", "a").Resembles(named("two", "a")) {
		t.Error("whether they make the same object must go by the let value")
	}
}

func TestTheValuesInALetAreEscapedInAURLAndItsOwnTextIsNot(t *testing.T) {
	lets := `
    api: https://api.example.com/v1/${self.spec.name}
    alias: ${api}
    path: keys/${self.spec.name}
    urls: {own: "http://${self.metadata.name}.${self.metadata.namespace}.svc:${port}/${path}"}
    port: ${self.spec.port}
    twice0: ${self.spec.name}`
	for i := range 10 {
		lets += fmt.Sprintf("\n    twice%d: ${twice%d}${twice%[2]d}", i+1, i)
	}
	scope := scopeOf(tree(t, `{self: {metadata: {name: a, namespace: b}, spec: {name: "x/y?z=1", port: 80}}}`))
	for url, want := range map[string]string{
		"${api}":                      "https://api.example.com/v1/x%2Fy%3Fz%3D1",
		"${alias}/status":             "https://api.example.com/v1/x%2Fy%3Fz%3D1/status",
		"${urls.own}":                 "http://a.b.svc:80/keys/x%2Fy%3Fz%3D1",
		"https://a.example/${twice9}": "at most 100 let values",
	} {
		documents, err := document.Parse("app.yaml", []byte(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: app}
spec:
  defines: {group: example.com, version: v1, kind: App, spec: {name: string, port: integer}}
  plans: [{name: go, steps: [{name: send, http: {url: "`+url+`"}}]}]
  let:`+lets))
		if err != nil {
			t.Fatal(err)
		}
		revision, problems := Compile(documents[0], nil)
		got := fmt.Sprint(problems)
		if revision != nil {
			request, err := RenderRequest(revision.Plan("go").Steps[0].Body, scope, "b")
			parsed, _ := address.Parse(request.URL, "b")
			got = fmt.Sprint(err, " ", parsed.URL)
		}
		if !strings.HasSuffix(got, want) {
			t.Errorf("%s gives %s, want %s", url, got, want)
		}
	}
}
