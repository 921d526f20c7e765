package workflow_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

const shop = `apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: shop}
spec:
  defines:
    group: language.reckon.dev
    version: v1
    kind: Pharmacy
    shortNames: [rx]
    metadata: {labels: {team: a}}
    printerColumns: [{name: Size, jsonPath: .spec.size}]
    types:
      Port: {name: string | required=true, number: integer | default=80}
      Zone: string | required=true immutable=true description="Where it runs"
    spec:
      zone: Zone
      size: string | enum="small,large" default=small
      code: string | pattern="^\d+$" minLength=2 validation="self != '13'"
      rate: float | minimum=0.5 default=1
      ports: "[]Port | listType=map listMapKey=name maxItems=2"
      tags: '[]string | uniqueItems=true default=["a b"]'
      byName: map[string]Port
      free: object
      deep: {deeper: {enabled: boolean | default=true}}
      both: {mode: string | required=true default=auto}
      unset: {user: string | required=true, shell: string | default=sh}
    status: {seen: "${self.spec.free}"}
  resources:
    - id: thing
      timeout:
      template: {apiVersion: example.com/v1, kind: Thing, metadata: {name: t}, spec: {on: yes, mode: 0644, weight: 2.0, none: null, empty: {}}}
`

func parse(t *testing.T, text string) document.Document {
	t.Helper()
	documents, err := document.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0]
}

func compile(t *testing.T, doc document.Document) *workflow.Revision {
	t.Helper()
	revision, problems := workflow.Compile(doc, nil)
	if problems != nil {
		t.Fatal(problems)
	}
	return revision
}

func install(t *testing.T, cluster *clustertest.Cluster, crd map[string]any) {
	t.Helper()
	data, err := json.Marshal(crd)
	if err != nil {
		t.Fatal(err)
	}
	name := cluster.Apply(t, "", string(data)).GetName()
	cluster.Await(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name, clustertest.Condition("Established", "True"))
}

func awaitExplanation(t *testing.T, cluster *clustertest.Cluster, field, want string) {
	t.Helper()
	var text string
	clustertest.Eventually(t, "kubectl explain", func() (err error) {
		text, err = cluster.TryKubectl("", "explain", field)
		return err
	})
	if !strings.Contains(text, want) {
		t.Errorf("%s is explained without %q:\n%s", field, want, text)
	}
}

func TestAPIServerStoresAnyWorkflowAsItWasWritten(t *testing.T) {
	cluster := clustertest.Shared(t)
	install(t, cluster, workflow.WorkflowCRD())
	install(t, cluster, workflow.TargetCRD())
	awaitExplanation(t, cluster, "workflow.spec.plans.steps.retries", "How many more attempts")
	stored := func(text string, flags ...string) document.Document {
		t.Helper()
		if output, err := cluster.TryKubectl(text, append([]string{"apply", "-f", "-"}, flags...)...); err != nil {
			t.Fatal(err, output)
		}
		return document.Document{Object: cluster.Get(t, "reckon.dev/v1alpha1", "Workflow", "", parse(t, text).Name).Object}
	}
	want := string(compile(t, parse(t, shop)).Bytes())
	for _, flags := range [][]string{nil, nil, {"--server-side", "--force-conflicts"}} {
		if got := string(compile(t, stored(shop, flags...)).Bytes()); got != want {
			t.Errorf("after kubectl apply %v the revision differs from the file's: %s", flags, cmp.Diff(want, got))
		}
	}

	broken := strings.NewReplacer("{name: shop}", "{name: broken}", "timeout:", "tiemout: 5\n      after: thing\n      replace: {a: 1}").Replace(shop) + "  plans: 3\n"
	_, problems := workflow.Compile(stored(broken, "--server-side"), nil)
	const wantProblems = `plans: must be a list, not an integer
resources[thing].after: must be a list, not a string
resources[thing].replace: must be a boolean, not an object
resources[thing].tiemout: no such field; did you mean timeout?`
	if diff := cmp.Diff(wantProblems, problems.Error()); diff != "" {
		t.Error(diff)
	}
}

func TestGeneratedCRDAgreesWithAdmit(t *testing.T) {
	cluster, revision := clustertest.Shared(t), compile(t, parse(t, shop))
	install(t, cluster, revision.CRD())
	awaitExplanation(t, cluster, "pharmacies.spec.zone", "Where it runs")
	namespace := cluster.Namespace(t)
	instance := func(spec string) string {
		return "{apiVersion: language.reckon.dev/v1, kind: Pharmacy, metadata: {name: one, namespace: " + namespace + "}, spec: {" + spec + "}}\n"
	}

	valid := instance("zone: a, ports: [{name: web}], byName: {x: {name: x}}, free: {any: [1]}")
	want := parse(t, `{zone: a, size: small, rate: 1, ports: [{name: web, number: 80}], tags: [a b], byName: {x: {name: x, number: 80}},
		free: {any: [1]}, deep: {deeper: {enabled: true}}, both: {mode: auto}}`).Object
	admitted, problems := revision.Admit(parse(t, valid))
	if diff := cmp.Diff(any(want), cluster.Apply(t, namespace, valid).Object["spec"]) + cmp.Diff(any(want), admitted["spec"]); diff != "" || problems != nil {
		t.Error(diff, problems)
	}
	if got, _, _ := strings.Cut(cluster.Kubectl(t, "get", "rx", "-n", namespace, "one"), "\n"); strings.Join(strings.Fields(got), " ") != "NAME READY STANDING PLAN SIZE AGE" {
		t.Errorf("the columns are %q", got)
	}

	for spec, seenOffline := range map[string]bool{
		"size: small": true, "zone: a, size: huge": true, "zone: a, code: ab": true, "zone: a, code: '1'": true, "zone: a, rate: 0.1": true,
		"zone: a, tags: [a, a]": true, "zone: a, ports: [{number: 1}]": true, "zone: a, unset: {}": true, "zone: a, extra: 1": true,
		"zone: a, ports: [{name: a}, {name: b}, {name: c}]": true, "zone: b": false, "zone: a, code: '13'": false,
	} {
		output, err := cluster.TryKubectl("---\n"+instance(spec), "replace", "--dry-run=server", "-f", "-")
		if _, problems := revision.Admit(parse(t, instance(spec))); err == nil || (problems != nil) != seenOffline {
			t.Errorf("%s: the server said %q, and Admit said %q", spec, output, problems)
		}
	}
	if output, err := cluster.TryKubectl("---\n"+instance("zone: a, code: '12'"), "replace", "--dry-run=server", "-f", "-"); err != nil {
		t.Error(err, output)
	}
}
