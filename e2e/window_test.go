package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// windowed has its window open while spec.flag is set, and otherwise for a second on the next leap day.
func windowed(script string) string {
	return fmt.Sprintf(`
  let:
    names: {settings: "${self.metadata.name}-settings", scripts: "${self.metadata.name}-scripts"}
    scriptsUID: ${scripts.metadata.uid}
  files: {start.sh: %q}
  resources:
    - {id: settings, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${names.settings}"}, data: {value: "${self.spec.value}", scripts: "${scriptsUID}"}}}
    - {id: scripts, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${names.scripts}"}, data: "${files}"}}
  plans:
    - name: update
      window: {schedule: '${self.spec.flag ? "* * * * *" : "0 0 29 2 *"}', duration: '${self.spec.flag ? "1h" : "1s"}'}
      steps: [{name: roll, apply: [scripts, settings]}]
    - {name: backup, steps: [{name: dump, job: $JOB("${self.spec.value}")}]}`, script)
}

func (w widget) awaitWindow() {
	w.kind.t.Helper()
	w.AwaitStatus(func(status projections.Status) error {
		ready := status.Condition(projections.Ready)
		got := fmt.Sprintf("%s %s %t", ready.Status, ready.Reason, strings.Contains(ready.Message, "02-29T00:00:00Z"))
		return servertest.Equal("Ready, its reason, and whether it says when", got, "True Window true")
	})
}

func TestAChangeWaitsForItsWindowAndAllElseGoesOn(t *testing.T) {
	k := sharedWidgets(t, windowed("echo ${HOME}"))
	w := k.ready("w", "")
	k.wantValue(w.configMap("settings"), "data.scripts", k.uid(w.configMap("scripts")))

	w.set(`"value": "2"`)
	w.awaitWindow()
	w.run("backup")
	w.awaitRun(3, "Succeeded")
	w.configMap("settings").Patch(`{"data": {"value": "tampered"}}`)
	w.configMap("settings").AwaitField("data.value", "1")

	w.set(`"flag": true`)
	w.configMap("settings").AwaitField("data.value", "2")
	w.AwaitReady()

	w.set(`"flag": false`)
	w.awaitWindow()
	w.Delete()
	w.AwaitGone()
}

func TestARolloutWaitsForAnInstanceWhoseWindowIsClosed(t *testing.T) {
	k := sharedWidgets(t, windowed("one"))
	first, second := k.ready("a", ""), k.ready("b", "flag: true")
	settings := k.value(second.configMap("settings"), "metadata.resourceVersion")

	workflow := k.define(windowed("two"))
	first.awaitWindow()
	workflow.AwaitRollout(rollout.ReasonProgressing, "02-29T00:00:00Z")
	second.wantPlans("deploy")

	first.ask(events.Request{Action: events.ActionSkip})
	workflow.AwaitRollout(rollout.ReasonRolledOut, "")
	second.wantPlans("deploy, update")
	k.wantValue(second.configMap("settings"), "metadata.resourceVersion", settings) // it does not read the file
}
