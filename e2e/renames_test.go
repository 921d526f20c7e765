package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// stalls is a Workflow with all that a rename could disturb: a child, a hold, a once step, and a plan that every revision starts.
type stalls struct {
	widgets
	kind string
}

func (k stalls) manifest(name, more string) string {
	return k.Expand(expandMacros(fmt.Sprintf(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: %s-$NS}
spec:
  %s
  %s
  uses: [{id: licence, hold: true, ref: {apiVersion: v1, kind: ConfigMap, name: licence}}]
  resources:
    - {id: sign, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-sign"}, data: {text: "${self.metadata.labels.text}"}}}
  plans:
    - {name: deploy, steps: [{name: init, once: true, job: $JOB()}]}
    - {name: revised, onChange: [revision], steps: [{name: tell, job: $JOB()}]}
`, name, k.kind, more)))
}

// submit does not wait for the Workflow to be accepted.
func (k stalls) submit(name, more string) servertest.Object {
	k.t.Helper()
	k.Cluster.Apply(k.t, k.NS, k.manifest(name, more))
	return k.Object("reckon.dev/v1alpha1", "Workflow", name+"-$NS").In("")
}

func (k stalls) open() (old servertest.Object, stall widget) {
	k.t.Helper()
	old = k.Apply(k.manifest("first", ""))
	k.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: licence}}`)
	kind := "apiVersion: v1, kind: ConfigMap"
	if k.kind == definesKiosk {
		kind = "apiVersion: $GROUP/v1, kind: Kiosk"
	}
	stall = k.widget(k.Apply(`{` + kind + `, metadata: {name: a, labels: {kiosk: $NS, text: one}}}`))
	stall.configMap("sign").AwaitField("data.text", "one")
	old.AwaitCounts(rollout.Counts{Total: 1, Updated: 1})
	return old, stall
}

func TestARenamedWorkflowKeepsItsInstances(t *testing.T) {
	for name, kind := range map[string]string{"defined": definesKiosk, "attached": attachesKiosk} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := stalls{widgets{servertest.Shared(t), t}, kind}
			first, stall := k.open()
			licence, written := k.ConfigMap("licence"), k.value(stall.configMap("sign"), "metadata.resourceVersion")
			revision := k.value(first, "status.revision")

			t.Log("without formerly it is refused")
			k.submit("second", "").AwaitCondition("Stalled", k.Expand("add formerly: [first-$NS]"))

			t.Log("with it the old one hands over, and takes its instances back if the new one is deleted")
			second := k.Apply(k.manifest("second", "formerly: [first-$NS]"))
			first.AwaitCondition("Stalled", "Renamed")
			second.Delete()
			second.AwaitGone()
			first.AwaitCondition("Ready", "")

			t.Log("a pruned one waits for a successor that has a typo")
			second = k.submit("second", "formerly: [first-$NS]\n  typo: true")
			first.Delete()
			first.AwaitCondition("Reconciling", "WaitingForSuccessor")
			k.Apply(k.manifest("second", "formerly: [first-$NS]"))
			first.AwaitGone()

			t.Log("it can be renamed again, and then needs formerly no more")
			third := k.submit("third", "formerly: [second-$NS]")
			second.Delete()
			second.AwaitGone()
			k.Apply(k.manifest("third", ""))
			third.AwaitRollout(rollout.ReasonRolledOut, revision)
			k.wantValue(stall.configMap("sign"), "metadata.resourceVersion", written)
			stall.wantPlans("deploy")

			t.Log("the instance lives on under the new name, with its hold")
			licence.Delete()
			stall.Patch(`{"metadata": {"labels": {"text": "two"}}}`)
			stall.configMap("sign").AwaitField("data.text", "two")
			k.wantValue(licence, "metadata.finalizers.0", events.HoldFinalizer)
			stall.Delete()
			stall.AwaitGone()
			licence.AwaitGone()
			stall.wantJobs("init")
			if histories := stall.Histories(); len(histories) != 1 {
				t.Errorf("it has had %d histories", len(histories))
			}
		})
	}
}

func TestARenameOutlivesAForcedDeletionAndALostHistory(t *testing.T) {
	t.Parallel()
	k := stalls{widgets{servertest.Isolated(t, devcluster.Options{}), t}, definesKiosk}
	server := k.Start()
	first, stall := k.open()
	stall.AwaitReady()
	child := k.uid(stall.configMap("sign"))

	server.Stop()
	first.Patch(`{"metadata": {"finalizers": null}}`)
	first.Delete()
	k.Bus.Wipe()
	k.Start()
	k.submit("second", "").AwaitCondition("Stalled", "which is gone, has left instances")
	k.Apply(k.manifest("second", "formerly: [first-$NS]"))
	stall.Patch(`{"metadata": {"labels": {"text": "two"}}}`)
	stall.configMap("sign").AwaitField("data.text", "two")
	k.wantValue(stall.configMap("sign"), "metadata.uid", child)
	stall.wantJobs("init")
}

func TestARenamedFieldStartsNoRun(t *testing.T) {
	const before = `
      size: string | default=small
  resources:
    - {id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-config"}, data: {text: "${self.spec.size}"}}}
  plans:
    - {name: update, steps: [{name: migrate, job: $JOB("${self.spec.size}")}]}
    - {name: resize, onChange: [spec.size], steps: [{name: grow, job: $JOB("${previous.spec.size}")}]}`
	after := strings.NewReplacer(" size:", " storage:", ".size", ".storage").Replace(before)
	k := sharedWidgets(t, before)
	set, unset, held := k.ready("set", "size: large"), k.ready("unset", ""), k.ready("held", "size: large")
	workflow := k.Object("reckon.dev/v1alpha1", "Workflow", "widget-$NS").In("")
	held.Patch(fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, events.AnnotationRevision, k.value(workflow, "status.revision")))
	workflow.AwaitCounts(rollout.Counts{Total: 3, Updated: 2, Pinned: 1})

	marked := strings.Replace(after, "default=small", "default=small formerly=size", 1)
	k.revise(marked, set, unset)
	t.Log("going back is no change either")
	k.revise(before, set, unset)
	k.revise(marked, set, unset)
	k.Cluster.Apply(t, k.NS, k.Expand(widgetHead+expandMacros(after)))
	workflow.AwaitCondition("Stalled", fmt.Sprintf("(%[1]s/held, %[1]s/set)", k.NS))

	for _, w := range []widget{set, held} {
		w.set(`"size": null, "storage": "large"`)
		w.AwaitReady()
	}
	t.Log("the marker must stay for an instance that has yet to take it")
	k.Cluster.Apply(t, k.NS, k.Expand(widgetHead+expandMacros("\n      other: string"+after)))
	workflow.AwaitCondition("Stalled", fmt.Sprintf("until the rollout has reached every instance (%s/held)", k.NS))
	held.Patch(fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, events.AnnotationRevision))
	held.AwaitField("status.checkpoint.revision", k.value(workflow, "status.revision"))
	k.revise("\n      more: string"+after, set, unset, held)
	for w, want := range map[widget]string{set: "large", unset: "small", held: "large"} {
		w.AwaitReady()
		w.wantPlans("deploy")
		k.wantValue(w.configMap("config"), "data.text", want)
	}

	set.set(`"storage": "huge"`)
	set.configMap("config").AwaitField("data.text", "huge")
	set.wantPlans("deploy, resize")
}
