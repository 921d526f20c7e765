package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func awaitChainGone(rig *servertest.Rig, name string) {
	for _, suffix := range []string{"-a", "-b", "-c"} {
		rig.ConfigMap(name + suffix).AwaitGone()
	}
}

func awaitEnded(rig *servertest.Rig, instance servertest.Object, index int) {
	rig.Eventually("the incarnation to end", func() error {
		if all := instance.Histories(); len(all) <= index || !all[index].State.Ended {
			return errors.New("it has not")
		}
		return nil
	})
}

func TestARecreatedInstanceInheritsNothing(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(chain)
	var web servertest.Object
	for run := 1; run <= 5; run++ {
		web = newChain(rig, "web", strconv.Itoa(run))
		web.AwaitReady()
	}
	old := web.AwaitField("status.summary.run", 5)
	web.Delete()
	web.AwaitGone()

	request, _ := json.Marshal(events.Request{Action: events.ActionSuspend, UID: string(old.GetUID())})
	status, _ := json.Marshal(map[string]any{"status": old.Object["status"]})
	rig.Apply(fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Chain, metadata: {name: web, annotations: {%sold: %q}}, spec: {value: "5"}}`,
		events.RequestPrefix, request))
	web.Patch(string(status), "status")

	three := projections.Count{Done: 3, Total: 3}
	web.AwaitField("status.summary.run", 1)
	if now := web.AwaitReady(); now.Summary.Run != 1 || now.Summary.Steps != three || len(now.Summary.Failures) > 0 {
		t.Errorf("the summary is %+v, want that of a first run", now.Summary)
	}
	web.Await(func(object *unstructured.Unstructured) error {
		return servertest.Equal("annotations", len(object.GetAnnotations()), 0)
	})
	all := web.Histories()
	if len(all) != 2 || len(all[1].Plans()) != 1 || all[1].State.Suspended || len(servertest.Events[events.CheckpointFound](all[1])) > 0 {
		t.Errorf("the second of %d incarnations ran %q, and should have deployed once, unmoved by the first's request and checkpoint", len(all), all[len(all)-1].Plans())
	}
}

func impatient(config *server.Config) { config.Cluster.Timeout = time.Second }

func TestLateWritesHarmNeitherATeardownNorASuccessor(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	rig.Start(impatient)
	rig.Apply(chain)
	hold := func(verb, name string) *clustertest.Held {
		return rig.Proxy.Hold(clustertest.Match{Verb: verb, Resource: "configmaps", Name: name, Times: 1})
	}
	refused := func(held *clustertest.Held) {
		t.Helper()
		if late := held.Release(); len(late) != 1 || late[0].Status < http.StatusBadRequest {
			t.Errorf("the late write was answered %+v, want a refusal", late)
		}
	}

	// An update is held up until the teardown is over.
	web := newChain(rig, "web", "1")
	web.AwaitReady()
	update := hold("apply", "web-b")
	web.Patch(`{"spec": {"value": "2"}}`)
	update.Wait(t, 1)
	web.Delete()
	web.AwaitGone()
	refused(update)
	awaitChainGone(rig, "web")

	// An update and a delete are held up until there is a successor.
	newChain(rig, "web", "3").AwaitReady()
	update, deletion := hold("apply", "web-b"), hold("delete", "web-c")
	web.Patch(`{"spec": {"value": "4"}}`)
	update.Wait(t, 1)
	web.Delete()
	web.AwaitGone()
	newChain(rig, "web", "5").AwaitReady()
	b, c := rig.ConfigMap("web-b").Get(), rig.ConfigMap("web-c").Get()
	refused(update)
	refused(deletion)
	rig.ConfigMap("web-b").AwaitField("metadata.resourceVersion", b.GetResourceVersion())
	rig.ConfigMap("web-c").AwaitField("metadata.resourceVersion", c.GetResourceVersion())

	// A create has no precondition that could stop it. With no owner reference, only the sweeper removes what it makes.
	elsewhere := rig.Namespace(t)
	rig.Apply(outpost)
	create := hold("apply", "late")
	late := newOutpost(rig, "late", elsewhere)
	create.Wait(t, 1)
	late.Delete()
	late.AwaitGone()
	if landed := create.Release(); landed[0].Status != http.StatusCreated {
		t.Fatalf("the late create was answered %d, so there is nothing to sweep", landed[0].Status)
	}
	rig.ConfigMap("late").In(elsewhere).AwaitGone()
	late.WantTold("deleting ConfigMap/late: it was made by a write that arrived late (command #1)", 1)
}

// outpost owns a ConfigMap in another namespace, where no owner reference can reach.
const outpost = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: outpost-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Outpost, spec: {where: string}}
  otherNamespaces: true
  resources:
    - id: far
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}", namespace: "${self.spec.where}"}}
    - id: near
      after: [far]
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-near"}}
`

func newOutpost(rig *servertest.Rig, name, where string) servertest.Object {
	return rig.Apply(`{apiVersion: $GROUP/v1, kind: Outpost, metadata: {name: ` + name + `}, spec: {where: ` + where + `}}`)
}

func TestNothingIsLeftWhateverHappensToTheFinalizer(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	server := rig.Start()
	rig.Apply(outpost)
	elsewhere := rig.Namespace(t)
	finalizerOf := func(name string) clustertest.Match {
		return clustertest.Match{Verb: "patch", Resource: "outposts", Name: name, Where: func(request clustertest.Request) bool {
			return strings.Contains(string(request.Body), `"finalizers"`)
		}}
	}
	nothingLeft := func(instance servertest.Object) {
		t.Helper()
		instance.AwaitGone()
		awaitEnded(rig, instance, 0)
		if rig.ConfigMap(instance.Name).In(elsewhere).Get() != nil || rig.ConfigMap(instance.Name+"-near").Get() != nil {
			t.Errorf("%s left a child behind", instance.Name)
		}
	}

	// The instance is deleted before its finalizer is written.
	held := rig.Proxy.Hold(finalizerOf("early"))
	early := newOutpost(rig, "early", elsewhere)
	held.Wait(t, 1)
	early.Delete()
	held.Release()
	nothingLeft(early)

	// The write that removes the finalizer fails, again and again.
	stubborn := newOutpost(rig, "stubborn", elsewhere)
	stubborn.AwaitReady()
	failing := rig.Proxy.Fail(finalizerOf("stubborn"), http.StatusInternalServerError)
	stubborn.Delete()
	failing.Wait(t, 4)
	failing.Remove()
	nothingLeft(stubborn)

	// The finalizer is removed by hand while Reckon is away.
	forced := newOutpost(rig, "forced", elsewhere)
	forced.AwaitReady()
	server.Kill()
	forced.Patch(`{"metadata": {"finalizers": null}}`)
	forced.Delete()
	forced.AwaitGone()
	rig.Start()
	nothingLeft(forced)
}

func TestAStrangersObjectIsNeverTouched(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(chain)
	stranger := rig.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: web-b}, data: {value: theirs}}`)
	untouched := map[servertest.Object]string{stranger: stranger.Get().GetResourceVersion()}
	web := newChain(rig, "web", "1")
	web.AwaitCondition("Stalled", "OwnedByOther")

	labels, _ := json.Marshal(rig.ConfigMap("web-a").Get().GetLabels())
	for _, name := range []string{"copy", "web-c"} {
		copied := rig.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: %s}}`, name, labels))
		untouched[copied] = copied.Get().GetResourceVersion()
	}
	stranger.Delete()
	delete(untouched, stranger)
	web.AwaitCondition("Stalled", "ConfigMap/web-c")
	other := rig.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: other-a}}`)
	untouched[other] = other.Get().GetResourceVersion()
	blocked := newChain(rig, "other", "1")
	blocked.AwaitCondition("Stalled", "OwnedByOther")

	for _, instance := range []servertest.Object{web, blocked} {
		instance.Delete()
		instance.AwaitGone()
	}
	rig.ConfigMap("web-b").AwaitGone()
	for object, version := range untouched {
		if now := object.Get(); now == nil || now.GetResourceVersion() != version {
			t.Errorf("%s was changed or deleted", object.Name)
		}
	}
}
