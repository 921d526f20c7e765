package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestWhatHappenedPastTheWatchCacheIsFound(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	server := rig.Start()
	rig.Apply(outpost)
	elsewhere := rig.Namespace(t)
	deleted, replaced := newOutpost(rig, "deleted", elsewhere), newOutpost(rig, "replaced", elsewhere)
	deleted.AwaitReady()
	replaced.AwaitReady()
	oldChild := rig.ConfigMap("replaced").In(elsewhere).Get()
	server.Stop()

	for _, instance := range []servertest.Object{deleted, replaced} {
		instance.Patch(`{"metadata": {"finalizers": null}}`)
		instance.Delete()
		instance.AwaitGone()
	}
	newOutpost(rig, "replaced", elsewhere)
	if err := rig.ExpireWatches(t.Context()); err != nil {
		t.Fatal(err)
	}
	rig.Start()

	awaitEnded(rig, deleted, 0)
	awaitEnded(rig, replaced, 0)
	rig.ConfigMap("deleted").In(elsewhere).AwaitGone()
	if run := replaced.AwaitReady().Summary.Run; run != 1 || rig.ConfigMap("replaced").In(elsewhere).Get().GetUID() == oldChild.GetUID() {
		t.Errorf("the new incarnation is at run %d, and should be at its first, with a child of its own", run)
	}
}

func TestASilentWatchDoesNotHangAnInstance(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	rig.Start(func(config *server.Config) { config.Bridge.Silence = 2 * time.Second })
	silent := rig.Proxy.Silence(clustertest.Match{Verb: "watch", Resource: "chains", Times: 1})
	rig.Apply(chain)
	silent.Wait(t, 1)
	newChain(rig, "web", "1").AwaitReady()
	rig.Eventually("the watch to be opened again", func() error {
		return servertest.Equal("a second watch", rig.Proxy.Count(clustertest.Match{Verb: "watch", Resource: "chains"}) > 1, true)
	})
}

func TestAChildIsPutBackAndRelabelled(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(chain)
	web := newChain(rig, "web", "1")
	web.AwaitReady()
	stripped, deleted := rig.ConfigMap("web-a"), rig.ConfigMap("web-c")
	strippedUID, deletedUID := stripped.Get().GetUID(), deleted.Get().GetUID()

	stripped.Patch(`{"metadata": {"labels": null}}`)
	deleted.Delete()
	relabelled := stripped.Await(func(object *unstructured.Unstructured) error {
		_, stamped := events.ReadStamp(object.GetLabels())
		return servertest.Equal("stamped", stamped, true)
	})
	deleted.Await(func(object *unstructured.Unstructured) error {
		return servertest.Equal("made again", object.GetUID() != deletedUID, true)
	})
	if run := web.AwaitReady().Summary.Run; relabelled.GetUID() != strippedUID || run != 1 {
		t.Errorf("the unlabelled child was taken for deleted, or a run was started (the latest is %d)", run)
	}
}

func TestARunWaitsForAChildsKind(t *testing.T) {
	t.Parallel()
	const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.late.$GROUP}
spec:
  group: late.$GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`
	rig := servertest.Shared(t)
	gadget := rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: gadget-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Gadget, spec: {value: string}}
  resources:
    - id: widget
      template: {apiVersion: late.$GROUP/v1, kind: Widget, metadata: {name: part}, spec: {value: "${self.spec.value}"}}
---
{apiVersion: $GROUP/v1, kind: Gadget, metadata: {name: one}, spec: {value: "1"}}`)
	widget := rig.Object("late.$GROUP/v1", "Widget", "part")
	gadget.AwaitCondition("Reconciling", "MissingKind")
	crd := rig.Apply(widgets)
	gadget.AwaitReady()

	crd.Delete()
	crd.AwaitGone()
	gadget.Patch(`{"spec": {"value": "2"}}`)
	gadget.AwaitCondition("Reconciling", "MissingKind")
	rig.Apply(widgets)
	gadget.AwaitReady()
	widget.AwaitField("spec.value", "2")

	// The new kind is watched too, or this would go unnoticed.
	widget.Patch(`{"spec": {"value": "edited"}}`)
	widget.AwaitField("spec.value", "2")
}

// unreliable drops, repeats and reorders what a worker is told.
type unreliable struct {
	workers.Feed
	// Each reader has its own chances, since two run at once during a resync.
	seed    uint64
	mishaps *atomic.Int64
}

func (u unreliable) FollowObservations(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	var late []events.Observation
	random := rand.New(rand.NewPCG(u.seed, uint64(u.mishaps.Load())))
	return u.Feed.FollowObservations(ctx, buckets, func(observation events.Observation) {
		fate := random.IntN(10)
		if fate < 6 {
			u.mishaps.Add(1)
		}
		if fate >= 2 && fate < 6 {
			late = append(late, observation)
		}
		if fate >= 4 {
			each(observation)
		}
		if len(late) > 3 {
			i := random.IntN(len(late))
			each(late[i])
			late = append(late[:i], late[i+1:]...)
		}
	}, caughtUp)
}

func TestTheEndStateDoesNotDependOnObservations(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	var mishaps atomic.Int64
	for seed := range uint64(4) {
		server := rig.Start(func(config *server.Config) {
			config.Worker.ResyncPeriod = 300 * time.Millisecond
			config.Feed = func(feed workers.Feed) workers.Feed {
				return unreliable{feed, seed, &mishaps}
			}
		})
		rig.Apply(chain)
		want := churn(rig, rand.New(rand.NewPCG(seed, 2)), fmt.Sprintf("seed%d-", seed))
		for name, value := range want {
			instance := rig.Object("$GROUP/v1", "Chain", name)
			if value == "" {
				instance.AwaitGone()
				awaitChainGone(rig, name)
				continue
			}
			instance.AwaitReady()
			uid := instance.Get().GetUID()
			for _, suffix := range []string{"-a", "-b", "-c"} {
				rig.ConfigMap(name + suffix).Await(func(child *unstructured.Unstructured) error {
					got, _, _ := unstructured.NestedString(child.Object, "data", "value")
					return errors.Join(servertest.Equal("the value", got, value), servertest.Equal("the owner", metav1.GetControllerOf(child).UID, uid))
				})
			}
		}
		server.Stop()
	}
	if mishaps.Load() < 100 {
		t.Errorf("only %d observations were dropped, repeated or delayed", mishaps.Load())
	}
}

// churn makes, changes and deletes instances and their children. It returns each name's last value, empty if deleted.
func churn(rig *servertest.Rig, random *rand.Rand, prefix string) map[string]string {
	want := map[string]string{}
	for action := range 24 {
		name := prefix + strconv.Itoa(random.IntN(4))
		instance := rig.Object("$GROUP/v1", "Chain", name)
		switch roll := random.IntN(5); {
		case roll == 0 && want[name] != "":
			instance.Delete()
			want[name] = ""
		case roll == 1 && want[name] != "":
			rig.ConfigMap(name + "-b").Await(nil)
			rig.ConfigMap(name + "-b").Delete()
		default:
			if want[name] == "" {
				instance.AwaitGone()
			}
			want[name] = strconv.Itoa(action)
			newChain(rig, name, want[name])
		}
	}
	return want
}
