package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const poolGroup = "pool.examples.reckon.dev/v1"

// addressPool is the example, ready in a test's namespace.
type addressPool struct {
	byKind map[string][]servertest.Object
	log    *changeLog
}

// poolWorkflows keeps tests from applying the same Workflows at once.
var poolWorkflows sync.Mutex

func newAddressPool(t *testing.T, rig *servertest.Rig) addressPool {
	t.Helper()
	func() {
		poolWorkflows.Lock()
		defer poolWorkflows.Unlock()
		// Not through the rig, which would take the other namespaces' histories for this test's.
		rig.Kubectl(t, "apply", "--server-side", "-f", "../examples/address-pool/workflow.yaml")
	}()
	for _, name := range []string{"address-template", "address-data", "address-claim"} {
		rig.Object("reckon.dev/v1alpha1", "Workflow", name).In("").AwaitCondition("Ready", "")
	}
	pool := addressPool{byKind: map[string][]servertest.Object{}}
	for kind, names := range map[string][]string{"Template": {"rack"}, "Claim": {"node-a", "node-b"}, "Data": {"rack-11", "rack-12"}} {
		for _, name := range names {
			pool.byKind[kind] = append(pool.byKind[kind], rig.Object(poolGroup, kind, name))
		}
	}
	pool.log = logChanges(t, rig, pool.byKind["Template"][0], pool.byKind["Claim"][0], pool.byKind["Data"][0], rig.ConfigMap(""))
	rig.ApplyFile("../examples/address-pool/instance.yaml")
	for i, claim := range pool.byKind["Claim"] {
		claim.AwaitReady()
		claim.AwaitField("status.address", fmt.Sprint("10.0.7.", 11+i))
	}
	return pool
}

func TestATemplateOutlivesItsClaimsAndDataInEveryOrderOfDeletion(t *testing.T) {
	t.Parallel()
	for _, order := range []string{
		"Template Claim Data", "Template Data Claim", "Claim Template Data", "Claim Data Template", "Data Template Claim", "Data Claim Template",
	} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			rig := servertest.Shared(t)
			pool := newAddressPool(t, rig)
			finish := rig.Pods(t, rig.NS, "rack-", devcluster.Behavior{Hold: true})
			for kind := range strings.FieldsSeq(order) {
				for _, object := range pool.byKind[kind] {
					object.Delete()
				}
			}
			template := pool.byKind["Template"][0]
			template.AwaitCondition("Reconciling", "held by ")
			finish()
			for i, claim := range pool.byKind["Claim"] {
				pool.log.wantRemovalOrder(t, pool.byKind["Data"][i], claim, rig.ConfigMap("rack-pool"), template)
			}
			if runs := rig.StandIn().JobRuns(rig.NS); len(runs) != 2 {
				t.Errorf("the teardown Jobs were %v, want one for each address", runs)
			}
			left := rig.Kubectl(t, "get", "-n", rig.NS, "-o", "name", "-l", events.LabelInstance, "configmaps,jobs,data.pool.examples.reckon.dev")
			if left != "" {
				t.Errorf("these were left behind:\n%s", left)
			}
		})
	}
	t.Run("the namespace", func(t *testing.T) {
		t.Parallel()
		rig := servertest.Shared(t)
		pool := newAddressPool(t, rig)
		namespace := rig.Object("v1", "Namespace", rig.NS).In("")
		namespace.Delete()
		for _, user := range slices.Concat(pool.byKind["Claim"], pool.byKind["Data"]) {
			pool.log.wantRemovalOrder(t, user, pool.byKind["Template"][0])
		}
		namespace.AwaitGone()
	})
}

func TestASecondClaimOnAnAddressWaitsForTheFirstToGo(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	pool := newAddressPool(t, rig)
	second := rig.Apply(`{apiVersion: ` + poolGroup + `, kind: Claim, metadata: {name: second}, spec: {template: rack, host: 11}}`)
	second.AwaitCondition("Stalled", "OwnedByOther")
	pool.byKind["Claim"][0].Delete()
	second.AwaitReady()
	second.AwaitField("status.address", "10.0.7.11")
}

// holderOf defines a kind whose instances hold the object that they name.
func holderOf(kind, apiVersion, heldKind string) string {
	return fmt.Sprintf(`{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: %s-$NS}, spec: {
  defines: {group: $GROUP, version: v1, kind: %s, spec: {of: string}},
  uses: [{id: held, hold: true, ref: {apiVersion: %s, kind: %s, name: "${self.spec.of}"}}]}}
---
`, strings.ToLower(kind), kind, apiVersion, heldKind)
}

func newHolder(rig *servertest.Rig, name, of string) servertest.Object {
	return rig.Apply(`{apiVersion: $GROUP/v1, kind: Holder, metadata: {name: ` + name + `}, spec: {of: ` + of + `}}`)
}

func isHeld(want bool) func(*unstructured.Unstructured) error {
	return func(object *unstructured.Unstructured) error {
		return servertest.Equal("held", slices.Contains(object.GetFinalizers(), events.HoldFinalizer), want)
	}
}

func TestAnyObjectIsHeldUntilItsLastUserHasGone(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	held := rig.Apply(holderOf("Holder", "v1", "ConfigMap") + holderOf("Other", "v1", "ConfigMap") + `{apiVersion: v1, kind: ConfigMap, metadata: {name: held}}`)
	first := newHolder(rig, "first", "held")
	first.AwaitReady()
	first.Delete()
	if released := held.Await(isHeld(false)); len(released.GetLabels()) > 0 {
		t.Errorf("a release left the labels %v", released.GetLabels())
	}

	second, other := newHolder(rig, "second", "held"), rig.Apply(`{apiVersion: $GROUP/v1, kind: Other, metadata: {name: other}, spec: {of: held}}`)
	second.AwaitReady()
	other.AwaitReady()
	if _, err := rig.TryKubectl(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "held"}}`, "replace", "-n", rig.NS, "-f", "-"); err != nil {
		t.Fatal(err)
	}
	held.Await(isHeld(true))

	log := logChanges(t, rig, held, second, other)
	held.Delete()
	newHolder(rig, "late", "held").AwaitCondition("Reconciling", "ConfigMap/held is being deleted, and takes no new users")
	second.AwaitReady()
	wantPlansRun(rig, second, "deploy")
	second.Delete()
	second.AwaitGone()
	other.Delete()
	log.wantRemovalOrder(t, second, other, held)
}

func TestAClaimHeldByItsOwnDataIsTornDown(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	claim := rig.Apply(holderOf("Holder", "$GROUP/v1", "Claim") +
		maker("Middle", `template: {apiVersion: $GROUP/v1, kind: Holder, metadata: {name: grandchild}, spec: {of: claim}}`) + `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: claim-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Claim}
  resources:
    - {id: data, template: {apiVersion: $GROUP/v1, kind: Holder, metadata: {name: child}, spec: {of: claim}}}
    - {id: middle, template: {apiVersion: $GROUP/v1, kind: Middle, metadata: {name: middle}}}
---
{apiVersion: $GROUP/v1, kind: Claim, metadata: {name: claim}}`)
	claim.AwaitReady()
	outsider := newHolder(rig, "outsider", "claim")
	outsider.AwaitReady()
	log := logChanges(t, rig, claim, outsider)

	claim.Delete()
	claim.AwaitCondition("Reconciling", "held by Holder/outsider")
	outsider.Delete()
	for _, name := range []string{"child", "grandchild"} {
		log.wantRemovalOrder(t, outsider, rig.Object("$GROUP/v1", "Holder", name), claim)
	}
}

func TestAnInstanceTakesNoHoldOnWhatItsTeardownDeletes(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	const labelled = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {wanted: "yes"}}}`
	foreign := rig.Apply(fmt.Sprintf(labelled, "foreign"))
	greedy := rig.Apply(maker("Middle", "template: "+fmt.Sprintf(labelled, "grandchild")) + `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: greedy-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Greedy, status: {count: "${size(all)}"}}
  uses: [{id: all, hold: true, ref: {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {wanted: "yes"}}}}]
  resources:
    - {id: child, template: ` + fmt.Sprintf(labelled, "child") + `}
    - {id: middle, template: {apiVersion: $GROUP/v1, kind: Middle, metadata: {name: middle}}}
---
{apiVersion: $GROUP/v1, kind: Greedy, metadata: {name: greedy}}`)
	greedy.AwaitField("status.count", 3)
	foreign.Await(isHeld(true))
	greedy.Delete()
	greedy.AwaitGone()
	foreign.Await(isHeld(false))
}

func TestInstancesThatHoldOneAnotherAreReportedAsACycle(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(holderOf("Holder", "$GROUP/v1", "Holder"))
	ring := []servertest.Object{newHolder(rig, "a", "b"), newHolder(rig, "b", "c"), newHolder(rig, "c", "a")}
	for _, member := range ring {
		member.AwaitReady()
	}
	for _, member := range ring {
		member.Delete()
	}
	ring[0].AwaitCondition("Stalled", "Cycle these wait for one another to go: Holder/a, Holder/c, Holder/b")
	ring[1].AwaitCondition("Stalled", "Holder/b, Holder/a, Holder/c")
	ring[2].AwaitCondition("Stalled", "Holder/c, Holder/b, Holder/a")
	ring[0].Request(events.Request{Action: events.ActionAbandon})
	for _, member := range ring {
		member.AwaitGone()
	}
}

func TestAHoldSurvivesRacesAndRestartsAndNothingPolls(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	server := rig.Start()
	held := rig.Apply(holderOf("Holder", "v1", "ConfigMap") + `{apiVersion: v1, kind: ConfigMap, metadata: {name: held}}`)
	last := newHolder(rig, "last", "held")
	last.AwaitReady()

	// The release has found no users, and its write is held up until a new one has come.
	release := rig.Proxy.Hold(clustertest.Match{Verb: "patch", Resource: "configmaps", Name: "held", Times: 1})
	last.Delete()
	release.Wait(t, 1)
	newcomer := newHolder(rig, "newcomer", "held")
	newcomer.AwaitReady()
	if late := release.Release(); late[0].Status != 409 {
		t.Errorf("the late release was answered %d, want a conflict", late[0].Status)
	}
	held.Delete()

	pool := newAddressPool(t, rig)
	template := pool.byKind["Template"][0]
	template.Delete()
	template.AwaitCondition("Reconciling", "held by ")
	// Longer than any period at which a worker asks again for what no watch reports.
	const quiet = 3500 * time.Millisecond
	asked := clustertest.Match{Verb: clustertest.Write + " get list"}
	count, since := -1, time.Now()
	rig.Eventually("a spell with no API request", func() error {
		if now := rig.Proxy.Count(asked); now != count {
			count, since = now, time.Now()
		}
		if time.Since(since) < quiet {
			return errors.New("the last was " + rig.Proxy.Requests(asked)[count-1].String())
		}
		return nil
	})
	if held.Get() == nil {
		t.Fatal("the ConfigMap went under its new user")
	}

	// The last user goes while no Reckon runs.
	server.Stop()
	newcomer.Delete()
	newcomer.Patch(`{"metadata": {"finalizers": null}}`)
	rig.Proxy.Fail(clustertest.Match{Verb: "patch", Resource: "configmaps", Name: "held", Times: 2}, 500)
	rig.Start()
	held.AwaitGone()
	for _, claim := range pool.byKind["Claim"] {
		claim.Delete()
	}
	template.AwaitGone()
}
