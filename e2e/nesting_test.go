package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// nested has levels above a leaf, and beside each a ConfigMap that must outlast what is below it.
const nested = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: level-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Level, spec: {below: integer, value: string}}
  resources:
    - id: base
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {value: "${self.spec.value}"}}
    - id: lower
      after: [base]
      when: ${self.spec.below > 0}
      template:
        apiVersion: $GROUP/v1
        kind: Level
        metadata: {name: "level-${string(self.spec.below - 1)}"}
        spec: {below: "${self.spec.below - 1}", value: "${self.spec.value}"}
    - id: leaf
      after: [base]
      when: ${self.spec.below == 0}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: leaf}, data: {value: "${self.spec.value}"}}
      readyWhen: ${leaf.data.state == "up"}
      failWhen: ${leaf.data.state == "broken"}
`

func TestReadinessFailureAndTeardownPassThroughEveryLevel(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(nested)
	level := func(i int) servertest.Object { return rig.Object("$GROUP/v1", "Level", fmt.Sprint("level-", i)) }
	top, leaf := level(3), rig.ConfigMap("leaf")
	log := logChanges(t, rig, top, leaf)
	rig.Apply(`{apiVersion: $GROUP/v1, kind: Level, metadata: {name: level-3}, spec: {below: 3, value: a}}`)
	top.AwaitCondition("Reconciling", "ConfigMap/leaf")

	leaf.Patch(`{"data": {"state": "broken"}}`)
	top.AwaitCondition("Stalled", "ConfigMap/leaf: failWhen holds")
	leaf.Patch(`{"data": {"state": "up"}}`)
	top.AwaitReady()
	wantPlansRun(rig, top, "deploy")

	leaf.Patch(`{"data": {"state": "broken"}}`)
	top.AwaitCondition("Stalled", "ConfigMap/leaf: failWhen holds")
	leaf.Patch(`{"data": {"state": "up"}}`)
	top.AwaitReady()

	top.Patch(`{"spec": {"value": "b"}}`)
	top.AwaitReady()
	if value := leaf.Get().Object["data"].(map[string]any)["value"]; value != "b" {
		t.Errorf("the top was ready while the leaf still had %q", value)
	}

	top.Delete()
	order := []servertest.Object{leaf}
	for i := range 4 {
		order = append(order, rig.ConfigMap(level(i).Name), level(i))
	}
	log.wantRemovalOrder(t, order...)
}

// maker defines a kind whose instances each make others, with the given fields of a resource.
func maker(kind, resource string) string {
	return `{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: ` + strings.ToLower(kind) + `-$NS}, spec: {
  defines: {group: $GROUP, version: v1, kind: ` + kind + `, spec: {depth: integer | default=0}}, resources: [{id: next, ` + resource + `}]}}
---
`
}

func TestARecursionWithNoEndIsStoppedAndReportedWithItsMembers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		workflows, report string
		instances         int
	}{
		"a kind that makes three of itself": {
			maker("Ping", `forEach: '${["a", "b", "c"]}', template: {apiVersion: $GROUP/v1, kind: Ping, metadata: {name: "${self.metadata.name}${item}"}}`),
			"these make one another without end: Ping/x, Ping/x", 1 + 3 + 9 + 27,
		},
		"two kinds that make each other, with ever new inputs": {
			maker("Pong", `template: {apiVersion: $GROUP/v1, kind: Ping, metadata: {name: "x${string(self.spec.depth)}"}, spec: {depth: "${self.spec.depth}"}}`) +
				maker("Ping", `template: {apiVersion: $GROUP/v1, kind: Pong, metadata: {name: "${self.metadata.name}"}, spec: {depth: "${self.spec.depth + 1}"}}`),
			"without end: Ping/x, Pong/x, Ping/x1, Pong/x1, ", 6,
		},
		"a child that would adopt its parent": {
			maker("Pong", `adopt: Unowned, template: {apiVersion: $GROUP/v1, kind: Ping, metadata: {name: x}}`) +
				maker("Ping", `template: {apiVersion: $GROUP/v1, kind: Pong, metadata: {name: x}}`),
			"these would own one another: Ping/x, Pong/x", 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig := servertest.Shared(t)
			root := rig.Apply(c.workflows + `{apiVersion: $GROUP/v1, kind: Ping, metadata: {name: x}, spec: {depth: 0}}`)
			root.AwaitCondition("Stalled", c.report)
			pings := func() int {
				list, err := rig.Resource(t, root.APIVersion, root.Kind, rig.NS).List(t.Context(), metav1.ListOptions{})
				if err != nil {
					t.Fatal(err)
				}
				return len(list.Items)
			}
			rig.Eventually("every instance to stall", func() error {
				for _, history := range rig.Histories() {
					if standing := projections.StandingOf(history.State); standing.State != projections.Stalled {
						return fmt.Errorf("%s is %+v", history.State.Instance.Ref, standing)
					}
				}
				return nil
			})
			if count := pings(); count > c.instances {
				t.Errorf("there are %d Pings, want at most %d", count, c.instances)
			}
			root.Delete()
			root.AwaitGone()
			if count := pings(); count != 0 {
				t.Errorf("%d Pings outlived the first", count)
			}
		})
	}
}

func TestInstancesThatAdoptEachOtherAtOnceAreReportedAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: twin-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Twin, spec: {other: string}}
  uses: [{id: gate, ref: {apiVersion: v1, kind: ConfigMap, name: gate}}]
  resources:
    - {id: other, adopt: Unowned, template: {apiVersion: $GROUP/v1, kind: Twin, metadata: {name: "${self.spec.other}"}}}`)
	a := rig.Apply(`{apiVersion: $GROUP/v1, kind: Twin, metadata: {name: a}, spec: {other: b}}`)
	b := rig.Apply(`{apiVersion: $GROUP/v1, kind: Twin, metadata: {name: b}, spec: {other: a}}`)
	a.AwaitCondition("Reconciling", "ConfigMap/gate")
	b.AwaitCondition("Reconciling", "ConfigMap/gate")
	rig.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}}`)
	// Either both adoptions land, or the later one is refused.
	a.AwaitCondition("Stalled", "own one another: Twin/")
	b.AwaitCondition("Stalled", "own one another: Twin/")

	if len(a.Get().GetOwnerReferences()) == 0 {
		a, b = b, a
	}
	ring := len(b.Get().GetOwnerReferences()) > 0
	if b.Delete(); ring {
		b.AwaitCondition("Stalled", "end it with `reckon abandon`")
		b.Request(events.Request{Action: events.ActionAbandon})
	}
	a.AwaitGone()
	b.AwaitGone()
}
