package e2e

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// rollout owns a Deployment that keeps no old ReplicaSet, and a ConfigMap that must wait for it.
const rollingWorkloads = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: rollout-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Rollout, spec: {image: string, note: string}}
  resources:
    - id: server
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: "${self.metadata.name}"}
        spec:
          revisionHistoryLimit: 0
          selector: {matchLabels: {app: "${self.metadata.name}"}}
          template:
            metadata: {labels: {app: "${self.metadata.name}"}}
            spec: {containers: [{name: app, image: "${self.spec.image}"}]}
    - id: after
      after: [server]
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {image: "${self.spec.image}"}}
`

func newRollout(rig *servertest.Rig, image string) servertest.Object {
	return rig.Apply(`{apiVersion: $GROUP/v1, kind: Rollout, metadata: {name: web}, spec: {image: "` + image + `"}}`)
}

func TestARolloutThatEndedUnseenCompletesItsStep(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	rig.Start()
	rig.Apply(rollingWorkloads)
	web := newRollout(rig, "app:1")
	web.AwaitReady()
	deployment := rig.Object("apps/v1", "Deployment", "web")
	watch := clustertest.Match{Verb: "watch list", Resource: "deployments"}

	for i, expired := range []bool{false, true} {
		image := fmt.Sprintf("app:%d", i+2)
		blind := rig.Proxy.Fail(watch, 503)
		rig.Proxy.EndWatches(clustertest.Match{Resource: "deployments"})
		blind.Wait(t, 1)
		newRollout(rig, image)
		deployment.AwaitField("status.observedGeneration", i+2)
		rig.Eventually("the old ReplicaSet to go", func() error {
			sets, err := rig.Resource(t, "apps/v1", "ReplicaSet", rig.NS).List(t.Context(), metav1.ListOptions{})
			if err != nil {
				return err
			}
			return servertest.Equal("the number of ReplicaSets", len(sets.Items), 1)
		})
		web.AwaitCondition("Reconciling", "step server")
		if expired {
			// Nothing may rest on the revision annotation.
			deployment.Patch(`{"metadata": {"annotations": null}}`)
			gone := rig.Proxy.Gone(clustertest.Match{Verb: "watch", Resource: "deployments", Times: 1})
			blind.Remove()
			gone.Wait(t, 1)
		}
		blind.Remove()
		web.AwaitReady()
		rig.ConfigMap("web").AwaitField("data.image", image)
	}

	// An update that changes nothing makes no event to wait for.
	version := deployment.Get().GetResourceVersion()
	web.Patch(`{"spec": {"note": "unused"}}`)
	if run := web.AwaitReady().Summary.Run; run != 4 || deployment.Get().GetResourceVersion() != version {
		t.Errorf("run %d should be the fourth, and have left the Deployment alone", run)
	}
}

func TestACorrectionSupersedesARolloutThatCannotFinish(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(rollingWorkloads)
	web := newRollout(rig, "app:stuck")
	if active := web.AwaitCondition("Reconciling", "Deployment/web").ActivePlan; active == nil || active.Name != "deploy" || active.Run != 1 || active.Step != "server" {
		t.Errorf("the active plan is %+v, want step server of deploy, run 1", active)
	}
	newRollout(rig, "app:1")
	web.AwaitReady()
	history := web.History()
	if superseded := servertest.Events[events.RunSuperseded](history); len(superseded) != 1 || len(servertest.Events[events.RunFailed](history)) > 0 {
		t.Errorf("%d runs were superseded, want the first to be, without failing", len(superseded))
	}
	rig.ConfigMap("web").AwaitField("data.image", "app:1")
}

func TestAStatusOfAnEarlierGenerationIsNotReady(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.slow.$GROUP}
spec:
  group: slow.$GROUP
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`)
	queue := rig.Object("slow.$GROUP/v1", "Queue", "jobs")
	queue.Get()
	broker := rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: broker-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Broker, spec: {size: integer}}
  resources:
    - id: queue
      readyWhen: ${queue.status.phase == "Open"}
      template: {apiVersion: slow.$GROUP/v1, kind: Queue, metadata: {name: jobs}, spec: {size: "${self.spec.size}"}}
---
{apiVersion: $GROUP/v1, kind: Broker, metadata: {name: one}, spec: {size: 1}}`)
	broker.AwaitCondition("Reconciling", "queue.status")
	queue.Patch(`{"status": {"phase": "Open", "observedGeneration": 1}}`, "status")
	broker.AwaitReady()

	broker.Patch(`{"spec": {"size": 2}}`)
	broker.AwaitCondition("Reconciling", "Queue/jobs")
	queue.Await(func(object *unstructured.Unstructured) error {
		phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
		return errors.Join(servertest.Equal("the generation", object.GetGeneration(), 2), servertest.Equal("the phase", phase, "Open"))
	})
	queue.Patch(`{"status": {"observedGeneration": 2}}`, "status")
	broker.AwaitReady()
}
