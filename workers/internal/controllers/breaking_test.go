package controllers_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// breaks gives what applying a spec would break, one to a line.
func (r *workflowRig) breaks(spec string) string {
	r.Helper()
	text := strings.ReplaceAll("apiVersion: reckon.dev/v1alpha1\nkind: Workflow\nmetadata: {name: a.GROUP}\nspec: "+spec, "GROUP", r.group)
	documents, err := document.Parse("a.yaml", []byte(text))
	r.check(err)
	revision, problems := workflow.Compile(documents[0], nil)
	if revision == nil {
		r.Fatal(problems)
	}
	placement, err := controllers.Place(r.Context(), r.Cluster, documents[0], revision)
	r.check(err)
	breaks, err := controllers.Breaks(r.Context(), r.Cluster, placement)
	r.check(err)
	var lines []string
	for _, found := range breaks {
		lines = append(lines, found.Message)
	}
	return strings.Join(lines, "\n")
}

func (r *workflowRig) thing(name, jsonPath string) string {
	return r.cluster.Kubectl(r.T, "get", "things."+r.group, name, "-n", "default", "-o", "jsonpath="+jsonPath)
}

func TestEveryWayToLoseOrRefuseALiveValueIsFound(t *testing.T) {
	r := newWorkflowRig(t)
	const original = `{defines: {group: GROUP, version: v1, kind: Thing, types: {Port: {name: "string | required=true", number: integer}}, spec: {
		shards: "integer | default=1", disk: "string | default=10Gi", tier: string, unused: string, extra: object,
		tags: "[]string", ports: "[]Port", named: "map[string]Port", backup: {keep: integer}}}}`
	r.put("a", original)
	r.settle("a", "Ready")
	r.apply(`{apiVersion: GROUP/v1, kind: Thing, metadata: {name: plain}}`)
	r.apply(`{apiVersion: GROUP/v1, kind: Thing, metadata: {name: full}, spec: {shards: 5, tier: gold, extra: {any: 1}, tags: [a, a],
		ports: [{name: web, number: 80}, {name: web, number: 81}], named: {admin: {name: admin, number: 82}}, backup: {keep: 3}}}`)
	for _, edit := range []struct{ from, to, want string }{
		{"shards:", "shardCount:", "spec.shards is gone from the schema, so its value would be lost; keep the field until no instance sets it, or if it is renamed, give the new one the marker formerly=shards (default/full)"},
		{"keep:", "retain:", "spec.backup.keep is gone"},
		{"number:", "port:", "spec.ports[*].number is gone"},
		{"number:", "port:", "spec.named.admin.number is gone"},
		{"extra: object", "extra: {other: string}", "spec.extra.any is gone"},
		{`disk: "string | default=10Gi"`, `storage: "string | default=1Gi"`, "(default/full, default/plain)"},
		{"tier: string", "tier: integer", "spec.tier would have a value that is not valid: must be of type integer"},
		{"tier: string", `tier: 'string | enum="a,b"'`, "spec.tier would have a value that is not valid"},
		{"tier: string", `tier: 'string | pattern="^s"'`, "should match '^s'"},
		{"tier: string", `tier: 'string | validation="size(self) > 4"'`, "failed rule: size(self) > 4"},
		{"default=1\"", "default=1 maximum=3\"", "spec.shards would have a value that is not valid: should be less than or equal to 3"},
		{`"[]string"`, `"[]string | uniqueItems=true"`, "spec.tags[*] would have a value that is not valid: duplicate value"},
		{`"[]Port"`, `"[]Port | listType=map listMapKey=name"`, "spec.ports[*] would have a value that is not valid"},
		{"unused: string", `unused: "string | required=true"`, "spec.unused would be required and is not set"},
		{"number: integer", `number: integer, protocol: "string | required=true"`, "spec.ports[*].protocol would be required"},
		{"version: v1, kind: Thing, types: {Port: {name:", "version: v2, kind: Thing, types: {Port: {title:", "spec.ports[*].name is gone"},

		{"unused: string, ", "", ""},
		{`disk: "string | default=10Gi", `, "", ""},
		{"disk:", "storage:", ""},
		{"default=10Gi", "default=20Gi", ""},
		{"keep: integer", "keep: float", ""},
		{"tier: string", `tier: 'string | enum="gold,silver" immutable=true description="Which"'`, ""},
		{"unused: string", `unused: "string | required=true default=x"`, ""},
	} {
		got := r.breaks(strings.Replace(original, edit.from, edit.to, 1))
		if !strings.Contains(got, edit.want) || edit.want == "" && got != "" {
			t.Errorf("%s to %s: got %q, want %q", edit.from, edit.to, got, edit.want)
		}
	}
}

func TestABreakingRevisionLeavesTheCRDAloneUntilThatVeryOneIsAllowed(t *testing.T) {
	r := newWorkflowRig(t)
	r.put("a", thingWorkflow("v1", `shards: "integer | default=1"`))
	good := r.settle("a", "Ready").Revision
	r.apply(`{apiVersion: GROUP/v1, kind: Thing, metadata: {name: db}, spec: {shards: 5}}`)
	generation := r.crd("{.metadata.generation}")

	r.put("a", thingWorkflow("v1", `shardCount: "integer | default=1"`))
	report := r.settle("a", "Breaking")
	message := report.ready().Message
	if report.Revision != good || r.crd("{.metadata.generation}") != generation || !strings.Contains(message, "spec.shards") || !strings.Contains(message, "default/db") {
		t.Errorf("got %+v", report)
	}
	r.expectNoWrite(r.observe("a"), clustertest.Match{})
	if shards := r.thing("db", "{.spec.shards}"); shards != "5" {
		t.Errorf("shards is %q", shards)
	}

	_, command, _ := strings.Cut(message, "kubectl ")
	r.cluster.Kubectl(t, strings.Fields(command)...)
	r.put("a", thingWorkflow("v1", `count: "integer | default=1"`))
	r.settle("a", "Breaking")
	r.put("a", thingWorkflow("v1", `shardCount: "integer | default=1"`))
	if r.settle("a", "Ready").Revision == good {
		t.Error("the allowed revision is not in force")
	}
}

func TestAChangedDefaultChangesNoLiveValue(t *testing.T) {
	r := newWorkflowRig(t)
	serves := func(fields, want string) {
		r.put("a", thingWorkflow("v1", fields))
		r.settle("a", "Ready")
		clustertest.Eventually(t, "the new schema to be served", func() error {
			r.apply(`{apiVersion: GROUP/v1, kind: Thing, metadata: {name: probe}}`)
			got := r.thing("probe", "{.spec.size}")
			r.cluster.Delete(t, r.group+"/v1", "Thing", "default", "probe")
			if got != want {
				return fmt.Errorf("a new instance has size %q", got)
			}
			return nil
		})
	}
	serves("other: integer", "")
	r.apply(`{apiVersion: GROUP/v1, kind: Thing, metadata: {name: old}}`)
	serves(`size: "integer | default=1"`, "1") // the old one shows it, and has not stored it
	serves(`size: "integer | default=2"`, "2")
	if size := r.thing("old", "{.spec.size}"); size != "1" {
		t.Errorf("the old instance's size is now %q", size)
	}
}

func TestAOnceStepThatHasRunCannotLoseItsName(t *testing.T) {
	r := newWorkflowRig(t)
	plans := func(text string) string {
		return `{defines: {group: GROUP, version: v1, kind: Thing}, plans: [` + text + `]}`
	}
	const idle = `{name: idle, steps: [{name: never, once: true, sleep: 1s}]}`
	r.put("a", plans(`{name: deploy, steps: [{name: init, once: true, sleep: 1s}]}, `+idle))
	r.settle("a", "Ready")
	r.apply(`{apiVersion: GROUP/v1, kind: Thing, metadata: {name: db}}`)
	started := func(names string) {
		r.cluster.Kubectl(t, "patch", "things."+r.group, "db", "-n", "default", "--subresource=status", "--type=merge", "-p", `{"status":{"checkpoint":{"once":[`+names+`]}}}`)
	}
	expect := func(text string, refused bool) {
		t.Helper()
		if got := r.breaks(plans(text)); strings.Contains(got, "formerly: [deploy/init] (default/db)") != refused || !refused && got != "" {
			t.Errorf("%s: got %q", text, got)
		}
	}
	started(`"deploy/init"`)
	expect(`{name: deploy, steps: [{name: format, once: true, sleep: 1s}]}`, true)
	expect(`{name: deploy, steps: [{name: init, sleep: 1s}]}`, true)
	expect(`{name: update, steps: [{name: init, once: true, sleep: 1s}]}`, true)
	expect(`{name: update, steps: [{name: init, formerly: [deploy/init], once: true, sleep: 1s}]}`, false)
	expect(`{name: deploy, steps: [{name: init, once: true, sleep: 2s}]}`, false)

	const renamed = `{name: deploy, steps: [{name: format, once: true, sleep: 1s}]}`
	r.put("a", plans(strings.Replace(renamed, "once:", "formerly: [init], once:", 1)))
	r.settle("a", "Ready")
	expect(renamed, true) // the instance has yet to hear of the new name
	r.wipe()
	r.put("a", plans(renamed))
	r.settle("a", "Breaking")
	started(`"deploy/format", "deploy/init"`)
	r.put("a", plans(strings.Replace(renamed, "once:", "formerly: [init], once:", 1)))
	r.settle("a", "Ready")
	expect(renamed, false)
}
