package workflow_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func compileSpec(t *testing.T, spec string) (*workflow.Revision, document.Problems) {
	t.Helper()
	documents, err := document.Parse("w.yaml", []byte("{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: w}, spec: "+spec+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return workflow.Compile(documents[0], nil)
}

func TestCarryKeepsWhatWasReadAndAddsTheRest(t *testing.T) {
	revision := func(fields, reads string) *workflow.Revision {
		compiled, problems := compileSpec(t, `{defines: {group: example.com, version: v1, kind: App, spec: {`+fields+`}},
			uses: [{id: peers, ref: {apiVersion: v1, kind: ConfigMap, selector: {}}}],
			resources: [{id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "`+reads+`"}}}]}`)
		if compiled == nil {
			t.Fatal(problems)
		}
		return compiled
	}
	earlier := revision("size: integer, old: string", "${self.metadata.labels.a} ${self.metadata.labels.b} ${peers.map(p, p.data.x).join()}")
	later := revision(`size: integer, tier: "string | default=gold"`, "${self.metadata.labels.a} ${self.metadata.labels.c} ${peers.map(p, p.data.x + p.data.y).join()}")
	for _, c := range []struct{ id, was, now, want string }{
		{
			"self", `{"metadata":{"labels":{"a":"1","b":"1"}},"spec":{"old":"x","size":1}}`, `{"metadata":{"labels":{"a":"2","c":"2"}},"spec":{"size":2,"tier":"iron"}}`,
			`{"metadata":{"labels":{"a":"1","c":"2"}},"spec":{"size":1,"tier":"gold"}}`,
		},
		{"self", `{"metadata":{"labels":{}},"spec":{}}`, `{"metadata":{"labels":{"a":"2"}},"spec":{"size":2}}`, `{"metadata":{"labels":{}},"spec":{"tier":"gold"}}`},
		{"peers", `[{"data":{"x":"1"}}]`, `[{"data":{"x":"2","y":"2"}}]`, `[{"data":{"x":"1","y":"2"}}]`},
		{"peers", `[{"data":{"x":"1"}}]`, `[]`, `[{"data":{"x":"1"}}]`},
	} {
		var was, now any
		if json.Unmarshal([]byte(c.was), &was) != nil || json.Unmarshal([]byte(c.now), &now) != nil {
			t.Fatalf("not JSON: %v", c)
		}
		if got, _ := json.Marshal(later.Carry(earlier, c.id, was, now)); string(got) != c.want {
			t.Errorf("%s is carried as %s, want %s", c.was, got, c.want)
		}
	}
}

func TestFormerlyNamesAStepThatIsGone(t *testing.T) {
	for formerly, want := range map[string]string{
		"[init, setup/init]": "", "[seed]": "still has a step named seed", "[format]": "still has a step named format",
		"[a/b/c]": "must be the step's former name", "[1]": "must be a string", "init": "must be a list",
	} {
		revision, problems := compileSpec(t, `{defines: {group: example.com, version: v1, kind: App},
			plans: [{name: deploy, steps: [{name: format, formerly: `+formerly+`, sleep: 1s}, {name: seed, sleep: 1s}]}]}`)
		if !strings.Contains(problems.Error(), want) || (revision != nil) != (want == "") {
			t.Errorf("%s: got %v, want %q", formerly, problems, want)
		}
		if revision != nil && strings.Join(revision.Plans[0].Steps[0].Formerly, " ") != "deploy/init setup/init" {
			t.Errorf("the former names are %v", revision.Plans[0].Steps[0].Formerly)
		}
	}
}
