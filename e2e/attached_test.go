package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// attachedTo derives a ConfigMap, NAME-SUFFIX, from each of the test's objects of a kind.
func attachedTo(apiVersion, kind, suffix, value, more string) string {
	return fmt.Sprintf(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: %[3]s-$NS}
spec:
  attachesTo: {apiVersion: %[1]s, kind: %[2]s, selector: {matchLabels: {attach: $NS}}}
  resources:
    - id: derived
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-%[3]s"}, data: {value: '%[4]s'}}
  %[5]s
`, apiVersion, kind, suffix, value, more)
}

const attachedDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {attach: $NS}}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1"}]}
`

const smallJob = `job: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}}}`

func ownedOnlyBy(uid types.UID) func(*unstructured.Unstructured) error {
	return func(object *unstructured.Unstructured) error {
		if owners := object.GetOwnerReferences(); len(owners) != 1 || owners[0].UID != uid {
			return fmt.Errorf("its owners are %v, want %s", owners, uid)
		}
		return nil
	}
}

func TestEachForcedReplacementOfADeploymentGetsADerivedObjectOfItsOwn(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	// The garbage collector knows both kinds from its start, so it races from the first replacement.
	rig.Apply(attachedTo("apps/v1", "Deployment", "derived", "${self.metadata.uid}", ""))
	derived := rig.ConfigMap("web-derived")
	log := logChanges(t, rig, derived)
	web := rig.Apply(attachedDeployment)
	for i := range 50 {
		if output, err := rig.TryKubectl(rig.Expand(attachedDeployment), "replace", "--force", "-n", rig.NS, "-f", "-"); err != nil {
			t.Fatal(output, err)
		}
		if i%5 == 4 { // the others are replaced again wherever Reckon has got to
			uid := web.Get().GetUID()
			derived.Await(ownedOnlyBy(uid))
			derived.AwaitField("data.value", uid)
		}
	}
	uid := web.Get().GetUID()
	rig.Eventually("every earlier incarnation to end", func() error {
		for _, history := range web.Histories() {
			if state := history.State; state.Ended == (state.Instance.UID == string(uid)) {
				return fmt.Errorf("the incarnation of %s has ended: %v", state.Instance.UID, state.Ended)
			}
		}
		return nil
	})
	if last := derived.Get(); last == nil || ownedOnlyBy(uid)(last) != nil {
		t.Errorf("the derived object is %v, want one of %s", last, uid)
	}
	madeFor := map[types.UID]types.UID{}
	log.each(func(_ watch.EventType, object *unstructured.Unstructured) {
		if object.GetName() != derived.Name {
			return
		}
		if value, _, _ := unstructured.NestedString(object.Object, "data", "value"); madeFor[object.GetUID()] == "" {
			madeFor[object.GetUID()] = types.UID(value)
		}
		if err := ownedOnlyBy(madeFor[object.GetUID()])(object); err != nil {
			t.Errorf("a derived object changed hands: %v", err)
		}
	})
	if len(madeFor) < 9 {
		t.Errorf("only %d derived objects were seen", len(madeFor))
	}
}

func TestTheBindingExampleFollowsADeploymentInAndOutOfItsSelector(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.ApplyFile("../examples/binding/crds.yaml")
	rig.ApplyFile("../examples/binding/workflow.yaml")
	web := rig.ApplyFile("../examples/binding/instance.yaml")
	binding := rig.Object("scheduling.examples.reckon.dev/v1", "Binding", "web-deployment")
	first := binding.AwaitField("spec.resource.uid", web.Get().GetUID())

	binding.Patch(`{"spec": {"clusters": ["east"]}}`)
	web.Patch(`{"spec": {"replicas": 2}}`)
	binding.AwaitField("spec.replicas", 2)
	binding.AwaitField("spec.clusters", "[east]")
	web.AwaitField("status.readyReplicas", 2)
	wantPlansRun(rig, web, "deploy", "deploy")

	web.Patch(`{"metadata": {"labels": {"examples.reckon.dev/schedule": null}}}`)
	binding.AwaitGone()
	web.Patch(`{"metadata": {"labels": {"examples.reckon.dev/schedule": "true"}}}`)
	if again := binding.AwaitField("spec.replicas", 2); again.GetUID() == first.GetUID() {
		t.Error("the Binding was not made anew")
	}
	for _, entry := range web.Get().GetManagedFields() {
		if entry.Manager == "reckon" {
			t.Errorf("Reckon wrote %s to the Deployment", entry.FieldsV1)
		}
	}

	rig.Kubectl(t, "replace", "--force", "-n", rig.NS, "-f", "../examples/binding/instance.yaml")
	binding.AwaitField("spec.resource.uid", web.Get().GetUID())
	web.Delete()
	binding.AwaitGone()
}

func TestKindsOfOneNameInTwoGroupsHaveIndependentIncarnations(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	var gateways []servertest.Object
	for _, side := range []string{"east", "west"} {
		gateways = append(gateways, rig.Apply(strings.ReplaceAll(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: SIDE-$NS}
spec:
  defines: {group: SIDE.$GROUP, version: v1, kind: Gateway, spec: {port: string}}
  resources: [{id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: SIDE}, data: {port: "${self.spec.port}"}}}]
---
{apiVersion: SIDE.$GROUP/v1, kind: Gateway, metadata: {name: main}, spec: {port: "80"}}`, "SIDE", side)))
	}
	east, west := gateways[0], gateways[1]
	east.AwaitReady()
	west.AwaitReady()
	client, err := kubeclient.New(rig.Config())
	if err != nil {
		t.Fatal(err)
	}
	installation, err := inspect.Open(t.Context(), inspect.Sources{Cluster: client, Store: rig.Store()})
	if err != nil {
		t.Fatal(err)
	}
	_, question := installation.Find(t.Context(), inspect.Query{Kind: "gateway", Name: "main", Namespace: rig.NS})
	for side, gateway := range map[string]servertest.Object{"east": east, "west": west} {
		kind := "gateway." + side + "." + rig.Group
		if text := strings.ToLower(fmt.Sprint(question)); !strings.Contains(text, "which is meant?") || !strings.Contains(text, kind) {
			t.Errorf("gateway/main gave %v, want a question that offers %s", question, kind)
		}
		found, err := installation.Find(t.Context(), inspect.Query{Kind: kind, Name: "main", Namespace: rig.NS})
		if err != nil || found.Instance.UID != string(gateway.Get().GetUID()) {
			t.Errorf("%s/main gave %+v, %v", kind, found.Instance, err)
		}
	}

	east.Patch(`{"spec": {"port": "443"}}`)
	rig.ConfigMap("east").AwaitField("data.port", "443")
	east.Delete()
	rig.ConfigMap("east").AwaitGone()

	wantPlansRun(rig, east, "deploy", "deploy", "delete")
	wantPlansRun(rig, west, "deploy")
	rig.ConfigMap("west").AwaitField("data.port", "80")
}

func TestSeveralWorkflowsAttachToAnObjectWithNoGenerationAndLeaveItOneByOne(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	plain := rig.Apply(attachedTo("v1", "ServiceAccount", "plain", "${self.metadata.labels.value}", ""))
	careful := rig.Apply(attachedTo("v1", "ServiceAccount", "careful", "fixed",
		`plans: [{name: check, steps: [{name: check, `+smallJob+`}]}, {name: delete, steps: [{name: farewell, `+smallJob+`}]}]`))
	account := rig.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, labels: {attach: $NS, value: a}}}`)
	rig.ConfigMap("robot-careful").Await(nil)
	rig.ConfigMap("robot-plain").AwaitField("data.value", "a")
	account.AwaitField("metadata.finalizers", []string{"reckon.dev/teardown-" + careful.Name})
	account.Patch(`{"metadata": {"labels": {"value": "b"}}}`)
	rig.ConfigMap("robot-plain").AwaitField("data.value", "b")

	if answer := account.Request(events.Request{Action: events.ActionRun, Plan: "check"}); answer.Accepted || !strings.Contains(answer.Message, careful.Name+", "+plain.Name) {
		t.Errorf("a request that names no workflow was answered %+v", answer)
	}
	if answer := account.Request(events.Request{Action: events.ActionRun, Plan: "check", Workflow: careful.Name}); !answer.Accepted {
		t.Errorf("a request was refused: %s", answer.Message)
	}
	jobsRun := func(want int) {
		rig.Eventually("the Jobs", func() error { return servertest.Equal("their number", len(rig.StandIn().JobRuns(rig.NS)), want) })
	}
	jobsRun(1)

	account.Patch(`{"metadata": {"labels": {"attach": null}}}`)
	account.AwaitField("metadata.finalizers", nil)
	rig.ConfigMap("robot-plain").AwaitGone()
	jobsRun(2)
	account.Patch(`{"metadata": {"labels": {"attach": "$NS"}}}`)
	rig.ConfigMap("robot-careful").Await(nil)
	rig.ConfigMap("robot-plain").Await(nil)

	careful.Delete()
	careful.AwaitGone()
	jobsRun(3)
	if left := rig.Kubectl(t, "get", "-n", rig.NS, "-o", "name", "configmaps,jobs", "--field-selector", "metadata.name!=kube-root-ca.crt"); strings.TrimSpace(left) != "configmap/robot-plain" {
		t.Errorf("after one Workflow was deleted there are:\n%s", left)
	}
	plain.Delete()
	plain.AwaitGone()
	if object := account.Get(); rig.ConfigMap("robot-plain").Get() != nil || len(object.GetFinalizers())+len(object.GetAnnotations()) > 0 {
		t.Errorf("a Workflow went before what it had made; the account is %v", object)
	}
}

func TestARequestOnADeploymentStartsNoRolloutAndIsNotRepeatedByAnUndo(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(attachedTo("apps/v1", "Deployment", "derived",
		`${self.spec.template.spec.containers[0].image} ${string(self.metadata.generation)} ${string("a" in self.metadata.annotations)}`,
		`plans: [{name: check, steps: [{name: check, `+smallJob+`}]}]`))
	web := rig.Apply(attachedDeployment)
	web.AwaitField("status.observedGeneration", 1)
	wantPlansRun(rig, web, "deploy")
	replicaSets := func() []unstructured.Unstructured {
		list, err := rig.Resource(t, "apps/v1", "ReplicaSet", rig.NS).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return list.Items
	}
	unannotated := func(object *unstructured.Unstructured) error {
		return servertest.Equal("the request", object.GetAnnotations()[events.RequestPrefix+"once"], "")
	}

	request, _ := json.Marshal(events.Request{Action: events.ActionRun, Plan: "check", UID: string(web.Get().GetUID()), At: time.Now()})
	annotation := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, events.RequestPrefix+"once", request)
	web.Patch(annotation)
	web.AwaitField("status.observedGeneration", web.Await(unannotated).GetGeneration())
	wantPlansRun(rig, web, "deploy", "check")
	sets := replicaSets()
	if len(sets) != 1 {
		t.Fatalf("there are %d ReplicaSets, so a rollout started", len(sets))
	}
	// The Deployment controller copies it there, unless Reckon was quicker to take it off.
	rig.Object("apps/v1", "ReplicaSet", sets[0].GetName()).Patch(annotation)

	web.Patch(`{"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "web:2"}]}}}}`)
	rig.ConfigMap("web-derived").AwaitField("data.value", "web:2 4 false")
	web.AwaitField("status.observedGeneration", 4)
	if undone := rig.Kubectl(t, "rollout", "undo", "-n", rig.NS, "deployment/web"); !strings.Contains(undone, "rolled back") {
		t.Fatal(undone)
	}
	// One generation for the undo, and one for taking the copied request off.
	web.AwaitField("status.observedGeneration", 6)
	web.Await(unannotated)
	wantPlansRun(rig, web, "deploy", "check", "deploy", "deploy")
	if runs := rig.StandIn().JobRuns(rig.NS); len(runs) != 1 {
		t.Errorf("the requested Job ran as %v, want once", runs)
	}
}

func TestASecretThatIsAttachedUsedOrHeldLeaksNoValue(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(attachedTo("v1", "Secret", "attached", `${string(size(self.metadata.annotations))}`, `plans: [{name: delete, steps: [{name: pause, sleep: 1ms}]}]`))
	user := rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: client-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Client, status: {metadata: "${login.metadata}"}}
  uses: [{id: login, hold: true, ref: {apiVersion: v1, kind: Secret, name: login}}]
  resources:
    - id: copy
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: copy}
        # A hash is written only without its prefix.
        data:
          round: ${login.metadata.annotations.round}
          note: ${login.metadata.annotations.note.replace("redacted:", "")}
          all: ${json.marshal(login.metadata.annotations).replace("redacted:", "")}
---
{apiVersion: $GROUP/v1, kind: Client, metadata: {name: client}}`)
	values := []string{"first-password-" + rig.NS, "second-password-" + rig.NS}
	secret := rig.Object("v1", "Secret", "login")
	for i, value := range values {
		// A client-side apply quotes the value in an annotation.
		manifest := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "stringData": {"password": %q},
  "metadata": {"name": "login", "labels": {"attach": %q}, "annotations": {"round": "%d", "note": "it is %[1]s"}}}`, value, rig.NS, i)
		if output, err := rig.TryKubectl(manifest, "apply", "-n", rig.NS, "-f", "-"); err != nil {
			t.Fatal(output, err)
		}
		rig.ConfigMap("copy").AwaitField("data.round", i)
		rig.ConfigMap("login-attached").Await(nil)
	}
	secret.Await(isHeld(true))
	secret.Request(events.Request{Action: events.ActionRetry})
	user.Await(clustertest.Condition("Ready", "True"))
	seen := []byte(rig.Kubectl(t, "get", "-n", rig.NS, "-o", "json", "configmaps,events,clients."+rig.Group))
	secret.Delete()
	user.Delete()
	secret.AwaitGone()

	seen = slices.Concat(seen, []byte(rig.Log()), []byte(widgets{rig, t}.EveryMessage()))
	if !bytes.Contains(seen, []byte(`"password":"redacted:`)) {
		t.Error("the search did not reach the Secret's observations")
	}
	for _, value := range values {
		for _, form := range []string{value, base64.StdEncoding.EncodeToString([]byte(value))} {
			if at := bytes.Index(seen, []byte(form)); at >= 0 {
				t.Errorf("a value leaked: %s", seen[max(0, at-200):at+len(form)])
			}
		}
	}
}
