package e2e

import (
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func TestAChangeToADaemonSetThatUpdatesOnDeleteGoesThrough(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: agent
      template: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: w-agent}, spec: {updateStrategy: {type: OnDelete}, selector: {matchLabels: {app: w}},
        template: {metadata: {labels: {app: w}}, spec: {containers: [{name: main, image: "${self.spec.image}"}]}}}}`)
	w := k.ready("w", "")
	w.set(`"image": "app:2"`)
	w.awaitRun(2, engine.Succeeded)
	w.AwaitReady()
}

func TestAWorkloadThatSomeoneScalesToZeroIsDegradedUntilItIsPutBack(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: server, when: "${!self.spec.flag}", template: $SERVER}
    - {id: reported, when: "${self.spec.flag}", drift: Report, template: $SERVER}`)
	suspended, reported := k.ready("suspended", ""), k.ready("reported", "flag: true")
	suspended.do(events.ActionSuspend)
	for _, w := range []widget{suspended, reported} {
		k.Kubectl(t, "scale", "deployment", w.server().Name, "-n", k.NS, "--replicas=0")
		w.awaitStanding("Degraded", "has been scaled to 0 by another writer")
	}
	suspended.do(events.ActionResume)
	suspended.awaitStanding("Ready", "")
	reported.run("deploy")
	reported.awaitStanding("Ready", "")
}
