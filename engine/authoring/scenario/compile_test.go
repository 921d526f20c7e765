package scenario_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/projections"
)

const shop = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: shop}
spec:
  defines:
    group: example.com
    version: v1
    kind: Shop
    spec: {tag: string | required=true, size: integer | default=1 validation="self < 9", region: string | default="eu" immutable=true}
  resources:
    - {id: settings, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}
    - {id: login, template: {apiVersion: v1, kind: Secret, metadata: {name: a}}}
  plans:
    - name: upgrade
      onChange: [spec.tag]
      steps:
        - {name: confirm, approve: {}}
        - {name: backup, job: {template: {spec: {containers: [{name: main, image: busybox}]}}}}
        - {name: pause, sleep: 1m}
        - {name: roll, apply: [settings]}
    - {name: restore, args: {file: string | required=true, parts: integer | default=1}, steps: [{name: load, call: {handler: load}}]}
`

const sound = `apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata: {name: test}
spec:
  instance: {apiVersion: example.com/v1, kind: Shop, metadata: {name: a}, spec: {tag: "1"}}
  steps:
    - STEP
    - expect: {state: Ready}
`

func compile(t *testing.T, workflows, text string) ([]*scenario.Scenario, string) {
	t.Helper()
	documents, problems := authoring.Parse([]authoring.File{{Name: "w.yaml", Data: []byte(workflows)}, {Name: "s.yaml", Data: []byte(text)}})
	if problems != nil {
		t.Fatal(problems)
	}
	scenarios, problems := authoring.Lint(documents, schemas.Builtin()).Scenarios()
	return scenarios, problems.Error()
}

func wantProblem(t *testing.T, workflows, text, want string) {
	t.Helper()
	if scenarios, got := compile(t, workflows, text); len(scenarios) > 0 || !strings.Contains(got, want) || strings.Contains(got, "\n") {
		t.Errorf("\n%s\ngot  %s\nwant %s", text, got, want)
	}
}

func TestMistakesInAStep(t *testing.T) {
	for step, want := range map[string]string{
		`expcet: {state: Ready}`:                   "s.yaml:7:7: steps[0].expcet: no such step; did you mean expect?",
		`{fail: upgrade/backup, request: approve}`: "a step does one thing",
		`approve`:                                                      "a step is one of expect, fail",
		`expect: {}`:                                                   "checks nothing",
		`expect:`:                                                      "checks nothing",
		`expect: Ready`:                                                "as in expect: {state: Ready}",
		`expect: {stat: Ready}`:                                        "did you mean state?",
		`expect: {state: }`:                                            "must be a string",
		`expect: {state: ""}`:                                          "is not allowed",
		`expect: {state: ready}`:                                       "did you mean Ready?",
		`expect: {reason: ""}`:                                         "must match",
		`expect: {notrun: [upgrade/roll]}`:                             "did you mean notRun?",
		`expect: {notRun: []}`:                                         "is empty",
		`expect: {notRun: }`:                                           "is empty",
		`expect: {notRun: [upgrade/rol]}`:                              `s.yaml:7:25: steps[0].expect.notRun[0]: plan upgrade has no step "rol"; did you mean upgrade/roll?`,
		`expect: {notRun: [upgrabe/roll]}`:                             `has no plan "upgrabe"; did you mean upgrade?`,
		`expect: {notRun: [upgrade.roll]}`:                             `has no plan "upgrade.roll"`,
		`expect: {notRun: [upgrade/]}`:                                 `has no step ""`,
		`expect: {notRun: [roll]}`:                                     "write upgrade/roll",
		`expect: {notRun: [restore/roll]}`:                             "plan restore has no step",
		`expect: {ran: [rollback/roll]}`:                               "plan rollback has no steps",
		`expect: {that: "${setings == null}"}`:                         "did you mean settings?",
		`expect: {that: "${!has(settings.dta)}"}`:                      "did you mean data?",
		`expect: {that: "${self.spec.tga != '1'}"}`:                    "did you mean tag?",
		`expect: {that: "self.spec.tag == '1'"}`:                       "must be one expression",
		`expect: {that: "${self.spec.tag} == 1"}`:                      "must be one expression",
		`expect: {that: "${self.spec.tag}"}`:                           "boolean",
		`expect: {that: true}`:                                         "must be a string",
		`expect: {that: "${'a.b' != 'c'}"}`:                            "reads nothing",
		`expect: {that: "${run.number == 0}"}`:                         "does not exist in a scenario",
		`expect: {that: "${has(login.data.a)}"}`:                       "is a Secret",
		`expect: {that: "${!has(outputs.upgrde)}"}`:                    "no such plan",
		`fail: upgrade/bakup`:                                          "did you mean upgrade/backup?",
		`fail: backup`:                                                 "name a step as PLAN/STEP; expected upgrade/backup",
		`fail:`:                                                        "is empty",
		`fail: upgrade/confirm`:                                        "request: reject",
		`fail: upgrade/pause`:                                          "cannot be made to fail",
		`output: upgrade/backup`:                                       "as in output: {backup/dump:",
		`output: {upgrade/bakup: 1}`:                                   "did you mean upgrade/backup?",
		`output: {upgrade/roll: {}}`:                                   "has no effect",
		`patch: {}`:                                                    "give the fields",
		`patch: {tag: "2"}`:                                            "patch.tag: no such field",
		`patch: {spec: {tga: "2"}}`:                                    "s.yaml:7:22: steps[0].patch.spec.tga: no such field; did you mean tag?",
		`patch: {spec: {tga: null, size: 2}}`:                          "did you mean tag?",
		`patch: {metadata: {lables: {a: b}}}`:                          "did you mean labels?",
		`patch: {spec: {tag: 2}}`:                                      "put it in quotes",
		`patch: {spec: {tag: null}}`:                                   "is required",
		`patch: {spec: {tag: "1"}}`:                                    "changes nothing",
		`patch: {spec: {size: 1}}`:                                     "changes nothing",
		`patch: {spec: {size: 9}}`:                                     "self < 9",
		`patch: {spec: {region: us}}`:                                  "is immutable",
		`patch: {metadata: {name: b}}`:                                 "use apply for another object",
		"delete: self\n    - patch: {spec: {size: 2}}":                 "has deleted the instance",
		`request: aprove`:                                              "did you mean approve?",
		`request: {action: approve, workflow: shpo}`:                   "did you mean shop?",
		`request: {action: cancel, workflow: shop}`:                    "is not allowed",
		`request: run`:                                                 "name the plan",
		`request: {action: run, plan: restor}`:                         "did you mean restore?",
		`request: {action: run, plan: restore}`:                        "args.file: is required",
		`request: {action: run, plan: restore, args: {fiel: a}}`:       "did you mean file?",
		`request: {action: skip, step: bakup}`:                         "did you mean backup?",
		`request: {action: retry, step: backup}`:                       "has no effect on retry",
		`delete: setings`:                                              "did you mean settings?",
		`delete: {}`:                                                   "self for the instance",
		`delete: ConfgMap/a`:                                           "did you mean ConfigMap?",
		`apply: [settings]`:                                            "must be an object",
		`apply: {apiVersion: v1, kind: ConfgMap, metadata: {name: b}}`: "did you mean v1 ConfigMap?",
		`apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, dta: {}}`:                                                                           "did you mean data?",
		`apply: {apiVersion: example.com/v1, kind: Shop, metadata: {name: b}, spec: {tga: a}}`:                                                             "did you mean tag?",
		`apply: {apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: b}, spec: {}}`:                                                          "s.yaml:7:",
		`apply: {apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: shpo}, spec: {defines: {group: example.com, version: v1, kind: Shop}}}`: "give this that name",
	} {
		wantProblem(t, shop, strings.Replace(sound, "STEP", step, 1), want)
	}
}

func TestMistakesRoundTheSteps(t *testing.T) {
	text := strings.Replace(sound, "STEP", "request: suspend", 1)
	for _, test := range [][3]string{
		{"kind: Scenario", "kind: Scenaro", "did you mean Scenario?"},
		{"kind: Scenario", "kind: Test", "expected Scenario"},
		{"reckon.dev/v1alpha1", "rekon.dev/v1alpha1", "did you mean reckon.dev/v1alpha1?"},
		{"apiVersion: reckon.dev/v1alpha1\n", "", "apiVersion: is required"},
		{"{name: test}", "{}", "name: is required"},
		{"steps:", "step:", "did you mean steps?"},
		{"instance:", "instanec:", "did you mean instance?"},
		{"kind: Shop", "kind: Shpo", "did you mean example.com/v1 Shop?"},
		{`{tag: "1"}`, `{tag: "1", sise: 2}`, "did you mean size?"},
		{"  steps:", "  workflow: shpo\n  steps:", "did you mean shop?"},
		{"\n    - request: suspend\n    - expect: {state: Ready}", " []", "there is no step"},
		{"expect: {state: Ready}", "request: resume", "end the scenario with an expect"},
	} {
		wantProblem(t, shop, strings.Replace(text, test[0], test[1], 1), test[2])
	}
	wantProblem(t, "", text, "give its file too")
	if scenarios, got := compile(t, shop, text+"---\n"+text); len(scenarios) != 1 || !strings.Contains(got, "s.yaml:1 has this name too") {
		t.Errorf("two of one name: %s", got)
	}
	if scenarios, got := compile(t, strings.Replace(shop, "apply: [settings]", "apply: [setings]", 1), text); len(scenarios) > 0 || got != "" {
		t.Errorf("a broken Workflow gives %d scenarios, and: %s", len(scenarios), got)
	}
}

func TestAnAttachedWorkflowMustBeClearAndMustSelectTheInstance(t *testing.T) {
	attached := func(name string) string {
		return "---\n{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: " + name +
			"}, spec: {attachesTo: {apiVersion: example.com/v1, kind: Shop, selector: {matchLabels: {watch: me}}}}}\n"
	}
	text := strings.Replace(sound, "STEP", "patch: {metadata: {labels: {wach: me}}}", 1)
	wantProblem(t, shop+attached("audit"), text, "set spec.workflow to shop or audit")
	text = strings.Replace(text, "  steps:", "  workflow: audit\n  steps:", 1)
	wantProblem(t, shop+attached("audit"), text, "give it labels that match watch=me")
	if scenarios, got := compile(t, shop+attached("audit"), strings.Replace(text, "wach", "watch", 1)); len(scenarios) != 1 || scenarios[0].Workflow != "audit" {
		t.Errorf("got %d scenarios, and: %s", len(scenarios), got)
	}
}

func TestEveryStateMayBeExpected(t *testing.T) {
	for _, state := range []projections.State{
		projections.Ready, projections.Reconciling, projections.Stalled, projections.Degraded, projections.Suspended, projections.Deleting, projections.Ended,
	} {
		if _, problems := compile(t, shop, strings.Replace(sound, "STEP", "expect: {state: "+string(state)+"}", 1)); problems != "" {
			t.Error(problems)
		}
	}
}

func TestArgumentsBecomeText(t *testing.T) {
	scenarios, problems := compile(t, shop, strings.Replace(sound, "STEP", "request: {action: run, plan: restore, args: {file: a.sql, parts: 3}}", 1))
	if problems != "" {
		t.Fatal(problems)
	}
	if diff := cmp.Diff(map[string]string{"file": "a.sql", "parts": "3"}, scenarios[0].Steps[0].Request.Args); diff != "" {
		t.Error(diff)
	}
}

func TestAnotherProjectsScenarioIsLeftAlone(t *testing.T) {
	documents, err := document.Parse("a.yaml", []byte("{apiVersion: chaos.example.com/v1, kind: Scenario, metadata: {name: a}, spec: {steps: [a]}}"))
	if err != nil || scenario.Is(documents[0]) {
		t.Errorf("it is taken for ours; error: %v", err)
	}
}

func TestReapplyRemovesOnlyWhatTheLastManifestHad(t *testing.T) {
	type tree = map[string]any
	live := tree{"labels": tree{"mine": "a", "theirs": "b"}, "data": tree{"old": "x"}, "kept": "c"}
	scenario.Reapply(live, tree{"labels": tree{"mine": "a"}, "data": tree{"old": "x"}}, tree{"new": "y"})
	if diff := cmp.Diff(tree{"labels": tree{"theirs": "b"}, "kept": "c", "new": "y"}, live); diff != "" {
		t.Error(diff)
	}
}
