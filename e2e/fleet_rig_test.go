package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// TestFleet shares two member control planes among its subtests, each of which has its own Targets and agents.
func TestFleet(t *testing.T) {
	t.Parallel()
	members := []*clustertest.Cluster{clustertest.Isolated(t, devcluster.Options{}), clustertest.Isolated(t, devcluster.Options{})}
	for name, test := range fleetTests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub := servertest.Shared(t)
			test(t, &fleetRig{
				Rig: hub, t: t,
				a: &site{Rig: hub.Member(members[0]), hub: hub, name: hub.NS + ".a"},
				b: &site{Rig: hub.Member(members[1]), hub: hub, name: hub.NS + ".b"},
			})
		})
	}
}

// fleetRig is a hub and two members.
type fleetRig struct {
	*servertest.Rig
	t    *testing.T
	a, b *site
}

// site is a member cluster, its Target and its agent.
type site struct {
	*servertest.Rig
	hub    *servertest.Rig
	name   string
	target servertest.Object
	agent  *servertest.Agent
}

// spread puts two ConfigMaps, one after the other, in each of the test's targets.
const spread = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: spread-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Spread, spec: {value: string}}
  resources:
    - id: first
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-first"}
        data: {value: "${self.spec.value}", where: "${target.name}"}
    - id: second
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}-second"}
        data: {value: "${first.data.value}", where: "${first.data.where}"}
`

// deploy joins both members and returns a ready instance of spread.
func (f *fleetRig) deploy() servertest.Object {
	f.a.join()
	f.b.join()
	f.Apply(spread)
	return f.create("1")
}

func (f *fleetRig) create(value string) servertest.Object {
	web := f.Apply(`{apiVersion: $GROUP/v1, kind: Spread, metadata: {name: web}, spec: {value: "` + value + `"}}`)
	web.AwaitReady()
	return web
}

func (s *site) register() {
	s.target = s.hub.Apply(`{apiVersion: reckon.dev/v1alpha1, kind: Target, metadata: {name: ` + s.name + `, labels: {fleet: $NS}}}`)
}

func (s *site) join() {
	s.register()
	s.start()
}

func (s *site) start() {
	s.agent = s.StartAgent(s.name)
	s.awaitTarget("Online")
}

func (s *site) stop() {
	s.agent.Kill()
	s.awaitTarget("Offline")
}

func (s *site) awaitTarget(reason string) {
	s.target.Await(func(target *unstructured.Unstructured) error {
		conditions, _, _ := unstructured.NestedSlice(target.Object, "status", "conditions")
		if !strings.Contains(fmt.Sprint(conditions), "reason:"+reason) {
			return fmt.Errorf("its conditions are %v, want %s", conditions, reason)
		}
		return nil
	})
}

func (s *site) awaitValue(value string) {
	s.ConfigMap("web-second").AwaitField("data", map[string]string{"value": value, "where": s.name})
}

// wantObjects checks, without waiting, whether the member has the instance's objects.
func (s *site) wantObjects(t *testing.T, want bool) {
	t.Helper()
	for _, name := range []string{"web-first", "web-second"} {
		if got := s.ConfigMap(name).Get() != nil; got != want {
			t.Errorf("%s exists in %s: %t, want %t", name, s.name, got, want)
		}
	}
}

// writes lists the ConfigMap writes that the member has not refused, by verb and name.
func (s *site) writes() []string {
	var writes []string
	for _, request := range s.Proxy.Requests(clustertest.Match{Verb: clustertest.Write, Resource: "configmaps"}) {
		if request.Status < 400 {
			writes = append(writes, request.Verb+" "+request.Name)
		}
	}
	return writes
}

func awaitTargets(instance servertest.Object, done, total int) projections.Status {
	return instance.AwaitStatus(func(status projections.Status) error {
		if status.Summary.Targets == nil || status.ActivePlan != nil {
			return fmt.Errorf("%s is busy or has no targets", instance.Name)
		}
		return servertest.Equal("targets", *status.Summary.Targets, projections.Count{Done: done, Total: total})
	})
}
