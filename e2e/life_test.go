package e2e

import (
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// chain owns three ConfigMaps, each after the one before.
const chain = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: chain-$NS}
spec:
  defines:
    group: $GROUP
    version: v1
    kind: Chain
    spec: {value: string}
    status: {last: "${c.data.value}"}
  resources:
    - id: a
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-a"}, data: {value: "${self.spec.value}"}}
    - id: b
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-b"}, data: {value: "${a.data.value}"}}
    - id: c
      after: [b]
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-c"}, data: {value: "${self.spec.value}"}}
`

func newChain(rig *servertest.Rig, name, value string) servertest.Object {
	return rig.Apply(`{apiVersion: $GROUP/v1, kind: Chain, metadata: {name: "` + name + `"}, spec: {value: "` + value + `"}}`)
}

func TestAnInstanceIsDeployedUpdatedAndTornDownInOrder(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(chain)
	web := newChain(rig, "web", "1")

	three := projections.Count{Done: 3, Total: 3}
	if summary := web.AwaitReady().Summary; summary.Run != 1 || summary.Percent != 100 || summary.Steps != three || summary.Resources != three {
		t.Errorf("the summary is %+v, want run 1 with three steps and resources done", summary)
	}
	web.AwaitField("status.last", "1")

	web.Patch(`{"spec": {"value": "2"}}`)
	web.AwaitReady()
	rig.ConfigMap("web-b").AwaitField("data.value", "2")

	web.Delete()
	web.AwaitGone()
	var commands []string
	for _, issued := range servertest.Events[events.CommandIssued](web.History()) {
		commands = append(commands, string(issued.Verb)+" "+issued.Object.Name)
		if rig.ConfigMap(issued.Object.Name).Get() != nil {
			t.Errorf("%s outlived its instance", issued.Object)
		}
	}
	applies := []string{"apply web-a", "apply web-b", "apply web-c"}
	if want := slices.Concat(applies, applies, []string{"delete web-c", "delete web-b", "delete web-a"}); !slices.Equal(commands, want) {
		t.Errorf("the commands were %q, want %q", commands, want)
	}
}
