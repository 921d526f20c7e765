package workflow

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

const database = header + `  defines:
    group: test.reckon.dev
    version: v1
    kind: Database
    spec: {image: string, profile: string, nightly: string}
    status:
      ready: ${server.status.readyReplicas}
      endpoint: {host: "${server.metadata.name}", ip: "${server.status.ip}"}
      empty: {none: "${null}"}
  serviceAccount: {name: runner, namespace: ops}
  uses:
    - {id: limits, ref: {apiVersion: v1, kind: ConfigMap, name: "${profile.data.limits}"}, optional: true}
    - {id: profile, ref: {apiVersion: v1, kind: ConfigMap, name: "${self.spec.profile}"}, hold: true, readyWhen: "${has(profile.data.ok)}"}
  resources:
    - id: server
      after: [extra]
      timeout: 20m
      ignore: [spec.replicas, 'spec.containers[*].env', 'metadata.annotations["a.b/c"]']
      readyWhen: |
        ${each.status.readyReplicas > 0}
      template: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: "${config.metadata.name}"}}
    - {id: config, deletion: Retain, adopt: Retained, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}}
    - {id: extra, manual: true, targets: {selector: {matchLabels: {tier: edge}}}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${target.name}"}}}
  plans:
    - name: upgrade
      onChange: [spec.image, profile.data, revision]
      interruptible: false
      onFailure: [rollback]
      steps:
        - {name: last, after: [roll, nap], wait: "${true}"}
        - {name: confirm, after: [], approve: {}}
        - {name: roll, apply: [server, extra, config], batch: {size: 2, pause: 1m}}
        - {name: nap, after: [], sleep: "${duration('90s')}"}
    - name: restore
      schedule: ${self.spec.?nightly}
      args: {file: string | default=latest pattern="^\w+$", count: integer | minimum=1, rate: float | default=2, hosts: "[]string"}
      steps: [{name: load, call: {handler: db.load, input: "${run.args.rate / 4.0}"}}]
`

func describeSteps(plan *Plan) []string {
	var lines []string
	for _, step := range plan.Steps {
		lines = append(lines, fmt.Sprint(step.Name, " ", step.Verb, step.Resources, " after", step.After, " ", step.Timeout))
	}
	return lines
}

func TestRevisionResolvesOrderAndDefaults(t *testing.T) {
	r := compiled(t, database)
	server, upgrade := r.Resource("server"), r.Plan("upgrade")
	nap, err := upgrade.Steps[2].Body.Duration(scopeOf(nil))
	schedule, scheduleErr := r.Plan("restore").Schedule.Text(scopeOf(tree(t, "self: {spec: {}}")))
	if err != nil || scheduleErr != nil {
		t.Fatal(err, scheduleErr)
	}
	status, _ := r.Status(scopeOf(tree(t, "server: {metadata: {name: db}}")))
	for name, pair := range map[string][2]any{
		"user":      {r.User, "system:serviceaccount:ops:runner"},
		"uses":      {[]string{r.Uses[0].ID, r.Uses[1].ID}, []string{"profile", "limits"}},
		"resources": {[]string{r.Resources[0].ID, r.Resources[1].ID, r.Resources[2].ID}, []string{"config", "extra", "server"}},
		"after":     {[][]string{server.After, server.Refers}, [][]string{{"config", "extra"}, {"config"}}},
		"ignore":    {server.Ignore, document.Paths{{"spec", "replicas"}, {"spec", "containers", "*", "env"}, {"metadata", "annotations", "a.b/c"}}},
		"adopt":     {[]Adoption{server.Adopt, r.Resource("config").Adopt}, []Adoption{AdoptNever, AdoptRetained}},
		"targets":   {[]bool{server.Targets == nil, r.Resource("extra").Targets.Matches(labels.Set{"tier": "core"})}, []bool{true, false}},
		"deploy":    {describeSteps(r.Plan("deploy")), []string{"config apply[config] after[] 10m0s", "server apply[server] after[config] 20m0s"}},
		"upgrade": {describeSteps(upgrade), []string{
			"confirm approve[] after[] 0s", "roll apply[config extra server] after[confirm] 20m0s", "nap sleep[] after[] 0s", "last wait[] after[roll nap] 10m0s",
		}},
		"triggers":     {[]any{upgrade.OnChange, upgrade.OnRevision, upgrade.Interruptible}, []any{document.Paths{{"self", "spec", "image"}, {"profile", "data"}}, true, false}},
		"batch":        {*upgrade.Steps[1].Batch, Batch{Size: 2, Pause: time.Minute}},
		"sleep":        {nap, 90 * time.Second},
		"schedule off": {schedule, ""},
		"reads":        {[]document.Paths{r.Reads("server"), r.Reads("profile"), r.Reads("limits")}, []document.Paths{{{"status", "readyReplicas"}}, {{"data"}}, nil}},
		"status":       {status, tree(t, "endpoint: {host: db}")},
	} {
		if diff := cmp.Diff(pair[1], pair[0]); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestArgumentsAreTypedDefaultedAndValidated(t *testing.T) {
	plan := compiled(t, database).Plan("restore")
	args, err := plan.Args(map[string]string{"count": "3", "hosts": `["a"]`})
	if diff := cmp.Diff(tree(t, "{file: latest, count: 3, rate: 2, hosts: [a]}"), args); err != nil || diff != "" {
		t.Errorf("%v %s", err, diff)
	}
	if got, err := plan.Steps[0].Body.Eval(scopeOf(map[string]any{"run": map[string]any{"args": args}})); got != 0.5 {
		t.Errorf("a whole number given for a float came to %v, %v", got, err)
	}
	for _, test := range [][3]string{
		{"fiel", "x", "args.fiel: plan restore has no such argument; did you mean file?"},
		{"file", "a b", `args.file: must match ^\w+$`},
		{"count", "0", "args.count: must be at least 1"},
		{"count", "many", `args.count: "many" is not an integer`},
		{"hosts", "[1]", "args.hosts[0]: must be a string"},
	} {
		_, err := plan.Args(map[string]string{test[0]: test[1]})
		wantError(t, err, test[2])
	}
}

func TestNextTick(t *testing.T) {
	after := time.Date(2026, 3, 28, 12, 0, 0, 0, time.FixedZone("", 5*3600))
	for _, test := range [][3]string{
		{"0 3 * * *", "", "2026-03-29T03:00:00Z"},
		{"0 4 * * *", "Europe/Paris", "2026-03-29T02:00:00Z"}, // the first morning of summer time
		{"@every 90s", "", "2026-03-28T07:01:30Z"},
	} {
		if got, err := NextTick(test[0], test[1], after); err != nil || got.Format(time.RFC3339) != test[2] {
			t.Errorf("%s in %q: got %v, %v; want %s", test[0], test[1], got, err, test[2])
		}
	}
	for _, test := range [][3]string{{"0 0 30 2 *", "", "never comes"}, {"TZ=UTC", "", "use timeZone"}, {"* * *", "", "not a cron schedule"}, {"@daily", "Local", "not a time zone"}} {
		_, err := NextTick(test[0], test[1], after)
		wantError(t, err, test[2])
	}
}

func TestDefinitionsPastALimitAreRefused(t *testing.T) {
	types := "    types:\n      T0: {a: string}\n"
	for i := 1; i < 40; i++ {
		types += fmt.Sprintf("      T%d: {a: T%d, b: T%[2]d}\n", i, i-1)
	}
	for text, want := range map[string]string{
		header + definesApp + types: "more than 10000 fields",
		header + definesApp + "  resources: [" + strings.Repeat("{id: a, template: {}},", 501) + "]": "resources: must have at most 500 items",
		workflowWithInput(strings.Repeat("x", 1<<20)):                                                "over the limit of 1 MiB",
		workflowWithInput("${" + strings.Repeat("1+", 5000) + "1}"):                                  "longer than the limit of 10000 bytes",
		workflowWithInput("${" + strings.Repeat("(", 200) + "1" + strings.Repeat(")", 200) + "}"):    "recursion limit",
		workflowWithInput(strings.Repeat("${run}", 5001)):                                            "more than 5000 expressions",
		workflowWithInput("${[" + strings.Repeat("1,", 1000) + "]}"):                                 "more than 1000 operations",
		workflowWithInput(strings.Repeat("${["+strings.Repeat("1,", 900)+"]}", 60)):                  "50000 operations in them",
		workflowWithInput("${run.?plan" + strings.Repeat(".optMap(x, x)", 30) + "}"):                 "more than 5 times",
	} {
		revision, problems := Compile(parseOne(t, text), nil)
		if wantError(t, problems, want); revision != nil {
			t.Errorf("got a revision in spite of %q", want)
		}
	}
}

func TestTypesCannotGrowWithoutBound(t *testing.T) {
	compiled(t, workflowWithInput("${[1]"+strings.Repeat(".map(x, {x: x})", 40)+"}"))
}

func TestWholeNumbersInAListOfFloatsAreFloats(t *testing.T) {
	text := header + `  defines: {group: test.reckon.dev, version: v1, kind: App, spec: {rates: "[]float"}}
  plans: [{name: go, steps: [{name: nap, forEach: "${self.spec.rates}", sleep: 1s}]}]`
	items, err := compiled(t, text).Plans[0].Steps[0].ForEach.List(scopeOf(tree(t, "self: {spec: {rates: [2]}}")))
	if diff := cmp.Diff([]any{2.0}, items); diff != "" {
		t.Error(diff, err)
	}
}

func TestNeedsListsEachKindOnceByItsRole(t *testing.T) {
	configMap, secret := kube.Kind{Version: "v1", Kind: "ConfigMap"}, kube.Kind{Version: "v1", Kind: "Secret"}
	revision := compiled(t, header+definesApp+`  uses:
    - {id: a, ref: {apiVersion: v1, kind: ConfigMap, name: a}}
    - {id: b, ref: {apiVersion: v1, kind: ConfigMap, name: b}}
    - {id: c, ref: {apiVersion: v1, kind: Secret, name: c}, hold: true}
  resources:
    - {id: here, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: here}}}
    - {id: there, targets: {}, template: {apiVersion: v1, kind: Secret, metadata: {name: there}, data: {key: "${secretValue('c', 'key')}"}}}
  plans: [{name: backup, steps: [{name: dump, job: {template: {}}}]}]
`)
	want := Needs{
		Children: []kube.Kind{configMap, jobKind}, RemoteChildren: []kube.Kind{secret}, Used: []kube.Kind{configMap, secret}, Held: []kube.Kind{secret},
		Verbs: []Verb{VerbJob, VerbApply}, RemoteSecrets: true, Checkpoint: true,
	}
	if diff := cmp.Diff(want, revision.Needs()); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(Needs{}, compiled(t, header+definesApp).Needs()); diff != "" {
		t.Error(diff)
	}
}
