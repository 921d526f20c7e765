package workflow

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

const header = `apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: app}
spec:
`

const definesApp = `  defines:
    group: test.reckon.dev
    version: v1
    kind: App
    spec: {name: string, replicas: integer, ratio: float, free: object, tags: "[]string", labels: "map[string]string"}
`

func parseOne(t testing.TB, text string) document.Document {
	t.Helper()
	documents, err := document.Parse("app.yaml", []byte(text))
	if err != nil || len(documents) != 1 {
		t.Fatalf("Parse gave %d documents and %v", len(documents), err)
	}
	return documents[0]
}

// compiled gives a revision as a worker has it: compiled, stored and loaded.
func compiled(t testing.TB, text string) *Revision {
	t.Helper()
	revision, problems := Compile(parseOne(t, text), nil)
	if len(problems) > 0 {
		t.Fatalf("Compile:\n%v", problems)
	}
	loaded, err := Load(revision.Bytes())
	if err != nil || loaded.Hash != revision.Hash {
		t.Fatalf("Load gave %v for revision %s", err, revision.Hash)
	}
	return loaded
}

// inputOf compiles text as the input of a call, where it can read self, the use profile, the list of uses peers and
// the resource server.
func inputOf(t testing.TB, text string) (*expr.Template, *Revision) {
	t.Helper()
	revision := compiled(t, workflowWithInput(text))
	return revision.Plan("go").Steps[0].Body, revision
}

func workflowWithInput(text string) string {
	quoted, _ := document.EncodeJSON(text)
	return header + definesApp + `  uses:
    - {id: profile, ref: {apiVersion: v1, kind: ConfigMap, name: profile}}
    - {id: peers, ref: {apiVersion: v1, kind: ConfigMap}}
  resources:
    - {id: server, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: server}}}
  plans:
    - {name: go, steps: [{name: call, call: {handler: h, input: ` + string(quoted) + `}}]}
`
}

func tree(t testing.TB, text string) map[string]any {
	t.Helper()
	return parseOne(t, text).Object
}

func scopeOf(variables map[string]any) expr.Scope {
	return func(name string) (any, bool) {
		value, ok := variables[name]
		return value, ok
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
