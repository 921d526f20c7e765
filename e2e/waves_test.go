package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const (
	definesKiosk  = `defines: {group: $GROUP, version: v1, kind: Kiosk, spec: {value: string}}`
	attachesKiosk = `attachesTo: {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {kiosk: $NS}}}`
)

// kiosks is a Workflow whose instances each have a ConfigMap that shows its edition. The edition "bad" fails.
type kiosks struct {
	*servertest.Rig
	t        *testing.T
	workflow servertest.Object
	// kind is definesKiosk, or else attaches to ConfigMaps.
	kind, policy, notify, description string
}

func (k *kiosks) manifest(edition string) string {
	value := "${self.data.value}"
	if k.kind == definesKiosk {
		value = "${self.spec.value}"
	}
	return fmt.Sprintf(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: kiosk-$NS}
spec:
  %s
  rollout: {%s}
  notify: [%s]
  resources:
    - id: sign
      failWhen: ${sign.data.edition == 'bad'}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-sign"}, data: {edition: %s, value: %q}}
  plans:
    - {name: refresh, description: %q, steps: [{name: again, apply: [sign]}]}
`, k.kind, k.policy, k.notify, edition, value, k.description)
}

// apply returns the revision.
func (k *kiosks) apply(edition string) string {
	k.t.Helper()
	k.workflow = k.Apply(k.manifest(edition))
	hash, _, _ := unstructured.NestedString(k.workflow.Get().Object, "status", "revision")
	return hash
}

func (k *kiosks) instance(name string) servertest.Object {
	if k.kind == definesKiosk {
		return k.Object("$GROUP/v1", "Kiosk", name)
	}
	return k.ConfigMap(name)
}

func (k *kiosks) create(edition string, names ...string) {
	k.t.Helper()
	for _, name := range names {
		metadata := fmt.Sprintf(`metadata: {name: %q, labels: {kiosk: $NS, name: %[1]q}}`, name)
		if k.kind == definesKiosk {
			k.Apply(`{apiVersion: $GROUP/v1, kind: Kiosk, ` + metadata + `, spec: {value: one}}`).AwaitReady()
		} else {
			k.Apply(`{apiVersion: v1, kind: ConfigMap, ` + metadata + `, data: {value: one}}`)
		}
		k.ConfigMap(name+"-sign").AwaitField("data.edition", edition)
	}
}

// show checks editions that are written as "a=one b=two", with "-" for no sign.
func (k *kiosks) show(want string) error {
	var got []string
	for pair := range strings.FieldsSeq(want) {
		name, _, _ := strings.Cut(pair, "=")
		edition := "-"
		if sign := k.ConfigMap(name + "-sign").Get(); sign != nil {
			edition, _, _ = unstructured.NestedString(sign.Object, "data", "edition")
		}
		got = append(got, name+"="+edition)
	}
	return servertest.Equal("what the signs show", strings.Join(got, " "), want)
}

func (k *kiosks) await(want string) {
	k.t.Helper()
	k.Eventually("the editions", func() error { return k.show(want) })
}

func (k *kiosks) stay(want string) {
	k.t.Helper()
	clustertest.Consistently(k.t, "the editions to stay", 500*time.Millisecond, func() error { return k.show(want) })
}

func (k *kiosks) ask(action events.Action) {
	k.t.Helper()
	if answer := k.workflow.AskRollout(action); !answer.Accepted {
		k.t.Fatalf("%s is refused: %s", action, answer.Message)
	}
}

func (k *kiosks) wantRuns(name string, want int) {
	k.t.Helper()
	if plans := k.instance(name).History().Plans(); len(plans) != want {
		k.t.Errorf("%s has run %v, want %d runs", name, plans, want)
	}
}

func TestABadRevisionStopsAtOneInstanceAndTheRestLiveOn(t *testing.T) {
	t.Parallel()
	k := &kiosks{Rig: servertest.Shared(t), t: t, kind: definesKiosk}
	k.apply("one")
	k.create("one", "a", "b", "c", "d")

	t.Log("a revision that changes nothing moves them all, with no run and no write to a child")
	version := k.ConfigMap("d-sign").Get().GetResourceVersion()
	k.description = "reworded"
	reworded := k.apply("one")
	k.workflow.AwaitRollout(rollout.ReasonRolledOut, reworded)
	k.instance("d").AwaitField("status.checkpoint.revision", reworded)
	k.ConfigMap("d-sign").AwaitField("metadata.resourceVersion", version)
	k.wantRuns("d", 1)

	k.apply("bad")
	k.workflow.AwaitRollout(rollout.ReasonHalted, "/a became Stalled")
	k.workflow.AwaitCounts(rollout.Counts{Total: 4, Failed: 1})

	t.Log("those that wait are edited, repaired, operated, deleted and created on the old revision")
	k.instance("b").Patch(`{"spec": {"value": "two"}}`)
	k.ConfigMap("b-sign").AwaitField("data.value", "two")
	k.ConfigMap("c-sign").Delete()
	k.instance("c").Request(events.Request{Action: events.ActionRun, Plan: "refresh"})
	k.instance("d").Delete()
	k.instance("d").AwaitGone()
	k.create("one", "e")
	k.await("a=bad b=one c=one d=- e=one")

	t.Log("a retry reaches the failed run, which fails again")
	k.ask(events.ActionRetry)
	k.workflow.AwaitRollout(rollout.ReasonHalted, "/a became Stalled")
	if resumed := servertest.Events[events.RunResumed](k.instance("a").History()); len(resumed) != 1 {
		t.Errorf("the failed run was taken up %d times", len(resumed))
	}
	k.stay("a=bad b=one c=one e=one")

	t.Log("the old file takes the one back, and the others do nothing")
	k.apply("one")
	k.workflow.AwaitRollout(rollout.ReasonRolledOut, reworded)
	k.stay("a=one b=one c=one e=one")
	k.wantRuns("e", 1)

	t.Log("a fix replaces a halted rollout")
	k.apply("bad")
	k.workflow.AwaitRollout(rollout.ReasonHalted, "")
	k.workflow.AwaitRollout(rollout.ReasonRolledOut, k.apply("two"))
	k.stay("a=two b=two c=two e=two")
	k.workflow.AwaitCounts(rollout.Counts{Total: 4, Updated: 4})
}

func TestWavesPausesApprovalsWindowsAndPins(t *testing.T) {
	t.Parallel()
	k := &kiosks{Rig: servertest.Shared(t), t: t, kind: definesKiosk}
	first := k.apply("one")
	k.create("one", "a", "b", "c", "d", "e")
	k.instance("a").Patch(`{"metadata": {"annotations": {"reckon.dev/revision": "` + first + `"}}}`)
	k.instance("b").Request(events.Request{Action: events.ActionSuspend})

	const waves = `waves: [{selector: {matchLabels: {name: e}}, pause: 1s}, {approve: {message: "Go on?"}, size: 100%}]`
	k.policy = waves + `, window: {schedule: "0 0 29 2 *", duration: 1s}`
	second := k.apply("two")
	k.workflow.AwaitRollout(rollout.ReasonWindow, "02-29T00:00:00Z")
	k.stay("a=one b=one c=one d=one e=one")

	k.policy = waves
	if edited := k.apply("two"); edited != second {
		t.Errorf("a new policy made revision %s of %s", edited, second)
	}
	k.workflow.AwaitRollout(rollout.ReasonApproval, "Go on?")
	k.instance("d").Patch(`{"metadata": {"annotations": {"reckon.dev/revision": "latest"}}}`)
	k.await("a=one b=one c=one d=two e=two")

	k.ask(events.ActionReject)
	k.workflow.AwaitRollout(rollout.ReasonRejected, "")
	k.ask(events.ActionRetry)
	k.ask(events.ActionSuspend)
	k.ask(events.ActionApprove)
	k.workflow.AwaitRollout(rollout.ReasonSuspended, "")
	k.stay("c=one")
	k.ask(events.ActionResume)
	k.workflow.AwaitRollout(rollout.ReasonRolledOut, "/b is suspended")
	k.workflow.AwaitCounts(rollout.Counts{Total: 5, Updated: 2, Pinned: 2})

	k.instance("b").Request(events.Request{Action: events.ActionResume})
	k.await("a=one b=two c=two")
	k.instance("a").Patch(`{"metadata": {"annotations": {"reckon.dev/revision": "0123456789abcdef"}}}`)
	k.workflow.AwaitRollout(rollout.ReasonRolledOut, "/a is pinned to an unknown revision")
	k.stay("a=one")
	k.instance("a").Patch(`{"metadata": {"annotations": {"reckon.dev/revision": null}}}`)
	k.await("a=two")

	t.Log("an edit that is refused is not rolled out")
	k.workflow.Patch(`{"spec": {"rollout": {"maxFailures": -1}}}`)
	k.workflow.AwaitRollout(rollout.ReasonNotAccepted, "")
}

func TestObjectsThatASelectorAddsOrDropsTakeTheirTurn(t *testing.T) {
	t.Parallel()
	k := &kiosks{Rig: servertest.Shared(t), t: t, kind: attachesKiosk, policy: "waves: [{approve: {}}]"}
	k.apply("one")
	k.create("one", "a", "b")
	k.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {stall: $NS}}, data: {value: one}}`)

	k.kind = strings.Replace(attachesKiosk, "{kiosk:", "{stall:", 1)
	k.apply("one")
	k.workflow.AwaitRollout(rollout.ReasonApproval, "0 of 3")
	k.stay("a=one b=one c=-")
	k.ask(events.ActionApprove)
	k.workflow.AwaitRollout(rollout.ReasonRolledOut, "")
	k.await("a=- b=- c=one")
	k.workflow.AwaitCounts(rollout.Counts{Total: 1, Updated: 1})
}

// An attached object has no checkpoint, so only the Workflow's status can say which revision each has.
func TestARolloutOutlivesItsWorkersAndItsBus(t *testing.T) {
	t.Parallel()
	k := &kiosks{Rig: servertest.Isolated(t, devcluster.Options{}), t: t, kind: attachesKiosk}
	servers := []*servertest.Server{k.Start(), k.Start()}
	k.apply("one")
	k.create("one", "a", "b", "c", "d", "e", "f")
	k.policy = `waves: [{selector: {matchExpressions: [{key: name, operator: In, values: [c, d, e]}]}}, {approve: {}}]`
	k.apply("two")
	k.workflow.AwaitRollout(rollout.ReasonApproval, "3 of 6")

	t.Log("the bus is wiped while Reckon is down, and the Workflow is edited meanwhile")
	for _, server := range servers {
		server.Kill()
	}
	k.Bus.Wipe()
	k.Cluster.Apply(t, "", k.Expand(k.manifest("bad")))
	servers = []*servertest.Server{k.Start(), k.Start()}
	k.workflow.AwaitRollout(rollout.ReasonHalted, "/c became Stalled")
	const halted = "a=one b=one c=bad d=two e=two f=one"
	k.stay(halted)

	t.Log("the halt outlasts a killed worker and another wipe, and each instance lives on its own revision")
	servers[0].Kill()
	k.Bus.Wipe()
	for _, name := range []string{"a", "d"} {
		k.instance(name).Patch(`{"data": {"value": "two"}}`)
		k.ConfigMap(name+"-sign").AwaitField("data.value", "two")
	}
	k.workflow.AwaitRollout(rollout.ReasonHalted, "/c became Stalled")
	k.stay(halted)

	k.workflow.AwaitRollout(rollout.ReasonRolledOut, k.apply("one"))
	k.stay("a=one b=one c=one d=one e=one f=one")

	t.Log("a status from before there were rollouts has no copy of the revision, so with that lost the others can only wait")
	servers[1].Kill()
	k.Bus.Wipe()
	k.workflow.Patch(`{"status": {"rollout": null, "rolloutPolicy": null, "keptRevisions": null, "instances": null}}`, "status")
	k.Cluster.Apply(t, "", k.Expand(k.manifest("bad")))
	k.Start()
	k.workflow.AwaitRollout(rollout.ReasonHalted, "/c became Stalled")
	k.stay("a=one b=one c=bad d=one e=one f=one")
	if awaited := k.instance("a").History().State.Awaited; awaited.Reason != events.ReasonMissingRevision {
		t.Errorf("an instance whose revision is lost says %+v", awaited)
	}
}
