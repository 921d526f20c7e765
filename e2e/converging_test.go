package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// defineSite applies a Workflow with the given fields, and returns what applies an instance's spec.
func defineSite(rig *servertest.Rig, fields string) func(spec string) servertest.Object {
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: site-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Site, spec: {name: string, value: string}}` + fields)
	return func(spec string) servertest.Object {
		return rig.Apply(`{apiVersion: $GROUP/v1, kind: Site, metadata: {name: web}, spec: ` + spec + `}`)
	}
}

func commandsOf(site servertest.Object) int {
	return len(servertest.Events[events.CommandIssued](site.History()))
}

func TestTwoResourcesThatAreOneObjectStallBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	apply := defineSite(rig, `
  resources:
    - {id: fixed, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, data: {by: fixed}}}
    - {id: chosen, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.spec.name}"}, data: {by: chosen}}}`)
	apply(`{name: other}`).AwaitReady()
	site := apply(`{name: fixed}`)
	site.AwaitCondition("Stalled", "resources[chosen] and resources[fixed] are both ConfigMap/fixed")
	if commands := commandsOf(site); commands != 2 {
		t.Errorf("there were %d commands, want only the first two", commands)
	}
	apply(`{name: third}`).AwaitReady()
}

func TestAWorkflowThatReadsWhatItWritesStalls(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	site := defineSite(rig, `
  uses: [{id: last, optional: true, ref: {apiVersion: v1, kind: ConfigMap, name: counter}}]
  resources:
    - id: counter
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: counter}, data: {count: "${last == null ? '0' : string(int(last.data.count) + 1)}"}}`)(`{}`)
	site.AwaitCondition("Stalled", "NoProgress")
	site.Delete()
	site.AwaitGone()
}

func TestAKeyAddedToASelectorIsDrift(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	site := defineSite(rig, `
  resources:
    - {id: service, template: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}}
    - {id: deny, drift: Report, template: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}}}}`)(`{}`)
	site.AwaitReady()
	service := rig.Object("v1", "Service", "web")
	service.Patch(`{"spec": {"selector": {"version": "none"}}}`)
	service.AwaitField("spec.selector", "map[app:web]")

	rig.Object("networking.k8s.io/v1", "NetworkPolicy", "deny").Patch(`{"spec": {"podSelector": {"matchLabels": {"app": "none"}}}}`)
	site.Await(func(object *unstructured.Unstructured) error {
		status := fmt.Sprint(object.Object["status"])
		return servertest.Equal("reported in "+status, strings.Contains(status, "NetworkPolicy/deny was changed by someone at spec.podSelector"), true)
	})
}

func TestARenamedServiceTakesOverItsNodePort(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	apply := defineSite(rig, `
  resources:
    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata: {name: "${self.spec.name}"}
        spec: {type: NodePort, selector: {app: "${self.spec.value}"}, ports: [{port: 80, nodePort: 30041}]}`)
	apply(`{name: old, value: web}`).AwaitReady()
	old := rig.Object("v1", "Service", "old")
	uid := old.Get().GetUID()

	apply(`{name: new, value: "not a label"}`).AwaitCondition("Stalled", "spec.selector")
	if kept := old.Get(); kept == nil || kept.GetUID() != uid {
		t.Fatal("the old Service was deleted for one that is invalid")
	}
	apply(`{name: new, value: web}`).AwaitReady()
	old.AwaitGone()
}

func TestAnOldObjectThatFillsTheQuotaIsNamedAndNotPutBack(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {services: "1"}}}`).
		Patch(`{"status": {"hard": {"services": "1"}, "used": {"services": "0"}}}`, "status")
	apply := defineSite(rig, `
  resources:
    - {id: service, template: {apiVersion: v1, kind: Service, metadata: {name: "${self.spec.name}"}, spec: {ports: [{port: 80}]}}}`)
	apply(`{name: old}`).AwaitReady()
	site := apply(`{name: new}`)
	site.AwaitCondition("Stalled", "Service/old, which this change removes, may be in the way of Service/new")
	rig.Object("v1", "Service", "old").Delete()
	rig.Object("v1", "ResourceQuota", "one").Patch(`{"status": {"used": {"services": "0"}}}`, "status")
	site.AwaitReady()
	if slices.ContainsFunc(servertest.Events[events.CommandIssued](site.History()), func(e events.CommandIssued) bool { return e.Corrects }) {
		t.Error("the old Service was put back")
	}
}

func TestARollbackRevertsWhatComesAfterAnObjectThatItCannot(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	apply := defineSite(rig, `
  resources:
    - id: sealed
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: sealed}, immutable: "${self.spec.value == 'bad'}"}
    - id: server
      after: [sealed]
      failWhen: ${server.data.value == 'bad'}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: server}, data: {value: "${self.spec.value}"}}
  plans: [{name: update, onFailure: [rollback], steps: [{name: all, apply: [sealed, server]}]}]`)
	apply(`{value: good}`).AwaitReady()
	apply(`{value: bad}`).AwaitCondition("Stalled", "all is reverted but for this: ConfigMap/sealed")
	rig.ConfigMap("server").AwaitField("data.value", "good")
}

func TestAUseThatOnlyAWaitReadsIsNoInput(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	gate := rig.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}, data: {open: "no"}}`)
	apply := defineSite(rig, `
  uses: [{id: gate, ref: {apiVersion: v1, kind: ConfigMap, name: gate}}]
  resources: [{id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {value: "${self.spec.value}"}}}]
  plans:
    - name: upgrade
      onChange: [spec.value]
      steps: [{name: ask, approve: {}}, {name: gate, wait: "${gate.data.open == 'yes'}"}]
    - name: delete
      steps: [{name: gate, wait: "${gate.data.open == 'never again'}"}]`)
	apply(`{value: one}`).AwaitReady()
	site := apply(`{value: two}`)
	site.AwaitCondition("Reconciling", "waiting for approval")
	site.Request(events.Request{Action: events.ActionApprove})
	site.AwaitCondition("Reconciling", "waiting until")
	gate.Patch(`{"data": {"open": "yes"}}`)
	site.AwaitReady()

	gate.Patch(`{"data": {"open": "no"}}`)
	site.Delete()
	site.AwaitCondition("Reconciling", "waiting until")
	gate.Patch(`{"data": {"open": "never again"}}`)
	site.AwaitGone()
	if plans := site.History().Plans(); !slices.Equal(plans, []string{"deploy", "upgrade", "delete"}) {
		t.Errorf("the runs were %q", plans)
	}
}

func TestABatchPacesTheItemsOfAResource(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	site := defineSite(rig, `
  resources:
    - id: shards
      forEach: ${lists.range(3)}
      readyWhen: ${'up' in each.metadata.labels}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "shard-${item}"}}
  plans: [{name: deploy, steps: [{name: roll, apply: [shards], batch: {size: 2}}]}]`)(`{}`)
	site.AwaitCondition("Reconciling", "ConfigMap/shard-0")
	if commands := commandsOf(site); commands != 2 {
		t.Errorf("the first batch had %d commands, want 2", commands)
	}
	for i := range 3 {
		shard := rig.ConfigMap(fmt.Sprint("shard-", i))
		shard.Await(nil)
		shard.Patch(`{"metadata": {"labels": {"up": "yes"}}}`)
	}
	site.AwaitReady()
}
