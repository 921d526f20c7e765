package sim

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

const windowedWorkflow = `apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: shop}
spec:
  defines: {group: example.com, version: v1, kind: Shop, spec: {tag: string, window: string | default="0 2 * * SAT"}}
  let: {tag: "${self.spec.tag}"}
  resources:
    - {id: settings, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {tag: "${tag}"}}}
  plans:
    - name: upgrade
      onChange: [spec.tag]
      window: {schedule: "${self.spec.window}", duration: 2h, timeZone: Europe/Paris}
      steps: [{name: roll, apply: [settings]}]
    - {name: backup, schedule: "@daily", steps: [{name: dump, call: {handler: dump}}]}
`

func TestAScenarioWaitsForAWindowUnlessItIsAboutTheWait(t *testing.T) {
	wantScenarioPass(t, playShop(t, windowedWorkflow, Options{FirstSeed: 1, Seeds: seeds(20, 5)},
		isReady, upgrades,
		`expect: {state: Ready, reason: Window, ran: [backup], notRun: [upgrade], that: "${settings.data.tag != tag}"}`,
		`expect: {state: Ready, ran: [upgrade/roll], that: "${settings.data.tag == '2'}"}`,
		`patch: {spec: {tag: "3", window: "0 2 * * MON"}}`,
		"request: {action: skip, step: window}",
		`expect: {reason: Converged, that: "${settings.data.tag == '3'}"}`,
		`patch: {spec: {tag: "4", window: "Saturday"}}`,
		"expect: {state: Stalled, reason: InvalidSchedule, notRun: [upgrade]}",
	))
}

func TestTheSearchPlaysAWorkflowWhoseWindowIsDaysAway(t *testing.T) {
	documents, err := document.Parse("shop.yaml", []byte(strings.Replace(windowedWorkflow, `schedule: "@daily", `, "", 1)))
	if err != nil {
		t.Fatal(err)
	}
	suite, err := Prepare(documents, nil)
	if err != nil {
		t.Fatal(err)
	}
	if failure := run(t, suite, Options{FirstSeed: 1, Seeds: seeds(100, 20), Parallel: 1}).Failure; failure != nil {
		t.Fatalf("seed %d: %s: %s", failure.Seed, failure.Guarantee, failure.Message)
	}
}
