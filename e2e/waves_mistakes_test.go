package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestARevisionThatNeedsNoRunButDoesHarmStopsAtOneInstance(t *testing.T) {
	t.Parallel()
	const failWhen = "failWhen: ${sign.data.edition == 'bad'}"
	for name, mistake := range map[string][2]string{
		"readyWhen":      {failWhen, "readyWhen: ${sign.data.value == 'won'}"},
		"failWhen":       {failWhen, "failWhen: ${sign.data.edition != 'bad'}"},
		"serviceAccount": {"  resources:", "  serviceAccount: {name: misspelt, namespace: $NS}\n  resources:"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := &kiosks{Rig: servertest.Shared(t), t: t, kind: definesKiosk}
			first := k.apply("one")
			k.create("one", "a", "b")
			k.Apply(strings.Replace(k.manifest("one"), mistake[0], mistake[1], 1))
			k.workflow.AwaitRollout(rollout.ReasonHalted, "/a became")
			k.workflow.AwaitCounts(rollout.Counts{Total: 2, Failed: 1})
			k.instance("b").AwaitField("status.checkpoint.revision", first)
			k.workflow.AwaitRollout(rollout.ReasonRolledOut, k.apply("one"))

			t.Log("a condition that the objects meet does no harm, and so needs no approval")
			k.policy = "waves: [{approve: {}}]"
			k.Apply(strings.Replace(k.manifest("one"), failWhen, "readyWhen: ${sign.data.value == 'one'}", 1))
			k.workflow.AwaitRollout(rollout.ReasonRolledOut, "")
			k.wantRuns("a", 1)
		})
	}
}

func TestDeletingAWorkflowAndApplyingItAgainIsNoWayRoundTheRollout(t *testing.T) {
	t.Parallel()
	k := &kiosks{Rig: servertest.Shared(t), t: t, kind: definesKiosk}
	k.apply("one")
	k.create("one", "a", "b", "c")

	t.Log("its deletion waits for the instances, and an edit meanwhile goes in waves")
	k.workflow.Delete()
	k.workflow.AwaitCondition("Reconciling", "deletion waits")
	k.Cluster.Apply(t, "", k.Expand(k.manifest("bad")))
	k.workflow.AwaitRollout(rollout.ReasonHalted, "/a became Stalled")
	k.stay("a=bad b=one c=one")

	t.Log("so does the first revision of one that takes its place, and has no status")
	k.workflow.Patch(`{"metadata": {"finalizers": null}}`)
	k.workflow.AwaitGone()
	k.policy = "waves: [{approve: {}}]"
	k.apply("two")
	k.workflow.AwaitRollout(rollout.ReasonApproval, "")
	k.await("a=two")
	k.stay("b=one c=one")
	k.ask(events.ActionApprove)
	k.await("a=two b=two c=two")
}

func TestADefaultForAnOptionalFieldGoesInWavesAndCanBeTakenBack(t *testing.T) {
	t.Parallel()
	k := &kiosks{Rig: servertest.Shared(t), t: t, kind: definesKiosk, policy: "waves: [{selector: {matchLabels: {name: a}}}, {approve: {}}]"}
	applyWith := func(field string) {
		manifest := k.manifest(`"${self.spec.?tier.orValue('none')}"`)
		k.workflow = k.Apply(strings.Replace(manifest, "spec: {value: string}", "spec: {value: string, tier: "+field+"}", 1))
	}
	applyWith("string")
	k.create("none", "a", "b")

	applyWith("string | default=gold")
	k.workflow.AwaitRollout(rollout.ReasonApproval, "1 of 2")
	k.instance("b").Patch(`{"spec": {"value": "two"}}`)
	k.ConfigMap("b-sign").AwaitField("data.value", "two")
	k.await("a=gold b=none")

	applyWith("string")
	k.workflow.AwaitRollout(rollout.ReasonRolledOut, "")
	k.await("a=none b=none")

	t.Log("once every instance has the revision, the API server fills the default in")
	applyWith("string | default=gold")
	k.workflow.AwaitRollout(rollout.ReasonApproval, "")
	k.ask(events.ActionApprove)
	k.await("a=gold b=gold")
	k.instance("b").AwaitField("spec.tier", "gold")
	k.wantRuns("b", 3)
}
