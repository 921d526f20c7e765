package sim

import (
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func TestAScenarioScriptsTheStepsOfAGroupForOneItemOrAll(t *testing.T) {
	scenarios, err := document.Parse("scenarios.yaml", []byte(`
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata: {name: a-failed-member-stops-the-upgrade}
spec:
  instance: {apiVersion: example.com/v1, kind: Ring, metadata: {name: b}}
  steps:
    - expect: {state: Ready}
    - output: {upgrade/leader: b-0}
    - fail: upgrade/member/b-2/drain
    - patch: {spec: {image: "ring:2"}}
    - expect: {state: Stalled, reason: ExecFailed, ran: [upgrade/member/b-1/restart], notRun: [upgrade/member/b-2/restart, upgrade/member/b-0/drain]}
    - fail: upgrade/member/restart
    - request: {action: skip, step: member/b-2}
    - expect: {state: Stalled, reason: Timeout, ran: [upgrade/member/b-0/drain], notRun: [upgrade/member/b-2/restart]}
    - output: {upgrade/member/restart: {}}
    - request: retry
    - expect: {state: Ready}
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata: {name: members-join-one-at-a-time}
spec:
  instance: {apiVersion: example.com/v1, kind: Ring, metadata: {name: b}}
  steps:
    - expect: {state: Ready}
    - output: {grow/member/add: {id: 7}}
    - fail: grow/member/4/add
    - patch: {spec: {size: 5}}
    - expect: {state: Stalled, ran: [grow/member/3/promote], that: "${servers.spec.replicas == 4}"}
`))
	if err != nil {
		t.Fatal(err)
	}
	for _, report := range playScenarios(t, append(parse(t, "testdata/sound/members.yaml"), scenarios...), Options{FirstSeed: 1, Seeds: seeds(20, 10)}) {
		wantScenarioPass(t, report)
	}
}

func TestUntilJudgesTheScriptedResponseOfAStepInAGroup(t *testing.T) {
	documents, err := document.Parse("poll.yaml", []byte(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: poll}
spec:
  defines: {group: example.com, version: v1, kind: Poll}
  resources:
    - {id: settings, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}}}
  plans:
    - name: check
      steps:
        - name: member
          forEach: ${[1, 2]}
          steps: [{name: ask, timeout: 10s, http: {url: "https://example.com/${item}", until: "${response.body.ok}"}}]
---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata: {name: a-member-that-is-unwell-stops-the-check}
spec:
  instance: {apiVersion: example.com/v1, kind: Poll, metadata: {name: a}}
  steps:
    - output: {check/member/ask: {body: {ok: false}}}
    - request: {action: run, plan: check}
    - expect: {reason: RunFailed, notRun: [check/member/2/ask]}
`))
	if err != nil {
		t.Fatal(err)
	}
	wantScenarioPass(t, playScenarios(t, documents, Options{})[0])
}
