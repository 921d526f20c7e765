package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

var fleetTests = map[string]func(*testing.T, *fleetRig){
	"a recreated instance starts afresh":              func(t *testing.T, f *fleetRig) { recreatedRemotely(t, f, false) },
	"a recreated instance starts afresh, restarted":   func(t *testing.T, f *fleetRig) { recreatedRemotely(t, f, true) },
	"a held update harms nothing":                     func(t *testing.T, f *fleetRig) { heldRemoteUpdate(t, f, false) },
	"a held update harms nothing, restarted":          func(t *testing.T, f *fleetRig) { heldRemoteUpdate(t, f, true) },
	"a chart is rendered in each target":              chartInTargets,
	"a late create is swept":                          lateRemoteCreate,
	"targets join, drift and leave":                   joinDriftAndLeave,
	"a returning agent gets no backlog":               returningAgent,
	"teardown waits for a target to return":           func(t *testing.T, f *fleetRig) { heldTeardown(t, f, "return") },
	"teardown waits for a target to be deleted":       func(t *testing.T, f *fleetRig) { heldTeardown(t, f, "delete") },
	"teardown waits for a target to be abandoned":     func(t *testing.T, f *fleetRig) { heldTeardown(t, f, "abandon") },
	"an agent in another cluster does nothing":        misdirectedAgent,
	"secrets stay and large objects travel":           remoteSecretsAndLargeObjects,
	"pods that fail say why, without their Secrets":   remotePodsThatFail,
	"a namespace is kept for what is retained in it":  remoteNamespaceWithRetained,
	"the example is staged and halts on a bad canary": fleetExample,
}

func remoteNamespaceWithRetained(t *testing.T, f *fleetRig) {
	f.a.join()
	f.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: space-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Space}
  otherNamespaces: true
  resources:
    - id: space
      when: ${self.metadata.name == "host"}
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template: {apiVersion: v1, kind: Namespace, metadata: {name: $NS-space}}
    - id: notes
      when: ${self.metadata.name == "guest"}
      deletion: Retain
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: $NS-space}}`)
	host := f.Apply(`{apiVersion: $GROUP/v1, kind: Space, metadata: {name: host}}`)
	host.AwaitReady()
	f.Apply(`{apiVersion: $GROUP/v1, kind: Space, metadata: {name: guest}}`).AwaitReady()
	host.Delete()
	host.AwaitGone()
	if f.a.Get(t, "v1", "Namespace", "", f.NS+"-space").GetDeletionTimestamp() != nil {
		t.Error("the namespace is being deleted, and another instance's retained ConfigMap with it")
	}
}

func recreatedRemotely(t *testing.T, f *fleetRig, restart bool) {
	web := f.deploy()
	for run := 2; run <= 5; run++ {
		web.Patch(fmt.Sprintf(`{"spec": {"value": "%d"}}`, run))
		web.AwaitReady()
	}
	old, oldChild := web.AwaitField("status.summary.run", 5), f.a.ConfigMap("web-first").Get()
	if owners := oldChild.GetOwnerReferences(); len(owners) > 0 {
		t.Errorf("a remote object has the owners %v, which its cluster would take for gone", owners)
	}
	web.Delete()
	web.AwaitGone()
	f.a.wantObjects(t, false)
	f.b.wantObjects(t, false)
	if restart {
		f.a.agent.Kill()
		f.a.start()
	}

	copied := unstructured.Unstructured{Object: map[string]any{"apiVersion": old.GetAPIVersion(), "kind": old.GetKind(), "spec": old.Object["spec"]}}
	copied.SetName("web")
	copied.SetAnnotations(old.GetAnnotations())
	manifest, _ := copied.MarshalJSON()
	status, _ := (&unstructured.Unstructured{Object: map[string]any{"status": old.Object["status"]}}).MarshalJSON()
	f.Apply(string(manifest)).Patch(string(status), "status")

	web.AwaitField("status.summary.run", 1)
	if summary := web.AwaitReady().Summary; summary.Percent != 100 || len(summary.Failures) > 0 || *summary.Targets != (projections.Count{Done: 2, Total: 2}) {
		t.Errorf("the summary is %+v, want two targets deployed and no failure", summary)
	}
	if plans := web.History().Plans(); !slices.Equal(plans, []string{"deploy"}) {
		t.Errorf("the new instance ran %q, want one deploy", plans)
	}
	f.a.awaitValue("5")
	f.b.awaitValue("5")
}

// heldRemoteUpdate keeps an update on its way to the member's API server until the name has been deleted and used again.
func heldRemoteUpdate(t *testing.T, f *fleetRig, restart bool) {
	web := f.deploy()
	held := f.a.Proxy.Hold(clustertest.Match{Verb: "apply", Name: "web-first", Times: 1})
	web.Patch(`{"spec": {"value": "stale"}}`)
	held.Wait(t, 1)
	web.Delete()
	if restart {
		f.a.agent.Kill()
		f.a.start()
	}
	web.AwaitGone()
	f.a.wantObjects(t, false)
	f.b.wantObjects(t, false)

	f.create("new")
	before := f.a.ConfigMap("web-first").Get()
	if late := held.Release(); len(late) != 1 || late[0].Status < 400 {
		t.Errorf("the held update ended as %v, want a refusal", late)
	}
	if diff := cmp.Diff(before, f.a.ConfigMap("web-first").Get()); diff != "" {
		t.Errorf("the late update changed the new instance's object:\n%s", diff)
	}
	f.a.awaitValue("new")
}

func lateRemoteCreate(t *testing.T, f *fleetRig) {
	f.a.join()
	f.Apply(spread)
	held := f.a.Proxy.Hold(clustertest.Match{Verb: "apply", Name: "web-first", Times: 1})
	web := f.Apply(`{apiVersion: $GROUP/v1, kind: Spread, metadata: {name: web}, spec: {value: "1"}}`)
	held.Wait(t, 1)
	web.Delete()
	f.a.agent.Kill()
	f.a.start()
	web.AwaitGone()
	if late := held.Release(); len(late) != 1 || late[0].Status != 201 {
		t.Fatalf("the held create ended as %v, want it to land", late)
	}
	f.a.ConfigMap("web-first").AwaitGone()
}

func joinDriftAndLeave(t *testing.T, f *fleetRig) {
	f.a.join()
	f.a.StartAgent(f.a.name)
	f.Apply(spread)
	web := f.create("1")
	awaitTargets(web, 1, 1)
	f.b.join()
	awaitTargets(web, 2, 2)
	f.b.awaitValue("1")
	if got, want := f.a.writes(), []string{"apply web-first", "apply web-second"}; !slices.Equal(got, want) {
		t.Errorf("the doubled agents wrote %q, want %q", got, want)
	}
	if f.ConfigMap("web-first").Get() != nil {
		t.Error("a remote object was made on the hub")
	}

	f.b.ConfigMap("web-second").Patch(`{"data": {"value": "edited"}}`)
	f.b.awaitValue("1")
	f.a.ConfigMap("web-second").Delete()
	f.a.awaitValue("1")

	f.b.target.Patch(`{"metadata": {"labels": {"fleet": null}}}`)
	awaitTargets(web, 1, 1)
	f.b.ConfigMap("web-first").AwaitGone()
	if got := f.b.writes(); !slices.Equal(got[len(got)-2:], []string{"delete web-second", "delete web-first"}) {
		t.Errorf("the target that left saw %q, want its objects deleted in reverse order", got)
	}
	f.a.wantObjects(t, true)

	web.AwaitReady()
	rest := func() string {
		return fmt.Sprint(len(web.History().Records), len(f.a.writes()), web.Get().GetResourceVersion(), " ", f.a.target.Get().GetResourceVersion())
	}
	before := rest()
	f.a.agent.Stop()
	clustertest.Consistently(t, "quiet when one of two agents stops", 5*time.Second, func() error {
		return servertest.Equal("records, writes and versions", rest(), before)
	})
}

func returningAgent(t *testing.T, f *fleetRig) {
	web := f.deploy()
	// The first change is made before the hub knows that the agent has gone.
	f.b.agent.Kill()
	for _, value := range []string{"2", "3", "4"} {
		web.Patch(`{"spec": {"value": "` + value + `"}}`)
		f.a.awaitValue(value)
		if status := awaitTargets(web, 1, 2); status.Summary.Percent != 50 {
			t.Errorf("with one target of two deployed, the percentage is %d", status.Summary.Percent)
		}
	}
	web.AwaitCondition("Reconciling", f.b.name)
	f.b.ConfigMap("web-second").Delete()
	f.b.Proxy.Reset()

	f.b.start()
	web.AwaitReady()
	f.b.awaitValue("4")
	if got, want := f.b.writes(), []string{"apply web-first", "apply web-second"}; !slices.Equal(got, want) {
		t.Errorf("the returning agent wrote %q, want %q", got, want)
	}
	for _, request := range f.b.Proxy.Requests(clustertest.Match{Verb: "apply"}) {
		if !strings.Contains(string(request.Body), `"value":"4"`) {
			t.Errorf("the returning agent sent an outdated object: %s", request.Body)
		}
	}
	awaitTargets(web, 2, 2)
}

func heldTeardown(t *testing.T, f *fleetRig, release string) {
	web := f.deploy()
	f.b.stop()
	web.Delete()
	f.a.ConfigMap("web-first").AwaitGone()
	web.AwaitCondition("Reconciling", f.b.name+": the target's agent is offline")
	switch release {
	case "return":
		f.b.start()
	case "delete":
		f.b.target.Delete()
	case "abandon":
		if answer := web.Request(events.Request{Action: events.ActionAbandon, Target: f.b.name}); !answer.Accepted {
			t.Fatalf("abandoning was refused: %s", answer.Message)
		}
	}
	web.AwaitGone()
	f.b.wantObjects(t, release != "return")
}

func misdirectedAgent(t *testing.T, f *fleetRig) {
	f.a.join()
	f.Apply(spread)
	web := f.create("1")
	f.a.agent.Kill()
	stray := f.b.StartAgent(f.a.name)
	f.a.awaitTarget("WrongCluster")
	f.Eventually("the misdirected agent to say what is wrong", func() error {
		if err := stray.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "correct the agent") {
			return fmt.Errorf("its readiness is %w", err)
		}
		return nil
	})
	web.Patch(`{"spec": {"value": "2"}}`)
	awaitTargets(web, 0, 1)

	// A Target whose identity is cleared takes the other cluster, but the inventory still pins the first.
	f.a.target.Patch(`{"status": {"cluster": null}}`, "status")
	f.a.awaitTarget("Online")
	web.Patch(`{"spec": {"value": "3"}}`)
	awaitTargets(web, 0, 1)
	web.AwaitCondition("Reconciling", "another cluster")
	if writes := f.b.writes(); len(writes) > 0 {
		t.Errorf("the wrong cluster was sent %q", writes)
	}

	if answer := web.Request(events.Request{Action: events.ActionAbandon, Target: f.a.name}); !answer.Accepted {
		t.Fatalf("abandoning was refused: %s", answer.Message)
	}
	f.b.ConfigMap("web-second").AwaitField("data.value", "3")
	web.AwaitReady()
	f.a.awaitValue("1")
}

const vault = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: vault-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Vault, spec: {text: string}}
  resources:
    - id: login
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template:
        apiVersion: v1
        kind: Secret
        metadata: {name: login}
        stringData: {copied: '${secretValue("source", "token")}', made: "${randomSecret(32)}"}
    - id: large
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: large}, data: {text: "${self.spec.text}"}}
    - id: task
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: task}
        spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}
`

func remoteSecretsAndLargeObjects(t *testing.T, f *fleetRig) {
	const token = "only-the-member-knows-this"
	// Other tests need NATS to say that nobody serves a handler or a target, so their subjects are left alone.
	traffic := make(chan *nats.Msg, 1<<16)
	for _, subject := range []string{"history", "observed", "blob", "revision", "*." + strings.ReplaceAll(f.a.name, ".", "~")} {
		subscription, err := f.Conn.ChanSubscribe("reckon."+subject+".>", traffic)
		if err != nil {
			t.Fatal(err)
		}
		defer subscription.Unsubscribe() //nolint:errcheck // The connection stays open.
	}
	f.a.join()
	f.a.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: ` + token + `}}`)
	f.Apply(vault)
	// An update carries the object twice, which is more than one NATS message holds.
	safe := f.Apply(`{apiVersion: $GROUP/v1, kind: Vault, metadata: {name: safe}, spec: {text: ` + strings.Repeat("x", 600_000) + `}}`)
	safe.AwaitReady()
	safe.Patch(`{"spec": {"text": "` + strings.Repeat("z", 600_000) + `"}}`)
	safe.AwaitReady()
	if text, _, _ := unstructured.NestedString(f.a.ConfigMap("large").Get().Object, "data", "text"); text != strings.Repeat("z", 600_000) {
		t.Errorf("the large object holds %d bytes that begin %.5q", len(text), text)
	}

	encoded := base64.StdEncoding.EncodeToString([]byte(token))
	login := f.a.Object("v1", "Secret", "login")
	made, _, _ := unstructured.NestedString(login.AwaitField("data.copied", encoded).Object, "data", "made")
	login.Patch(`{"stringData": {"copied": "edited"}}`)
	login.AwaitField("data", map[string]string{"copied": encoded, "made": made})
	safe.Delete()
	safe.AwaitGone()
	f.a.Object("batch/v1", "Job", "task").AwaitGone()

	plain, _ := base64.StdEncoding.DecodeString(made)
	hashed := map[string]int{}
	for range len(traffic) {
		msg := <-traffic
		text := string(msg.Data)
		if strings.Contains(msg.Subject, ".piece.") {
			piece, err := zstd.DecodeTo(nil, msg.Data)
			if err != nil {
				t.Fatal(err)
			}
			text = string(piece)
		}
		hashed[strings.Split(msg.Subject, ".")[1]] += strings.Count(text, `"copied":"redacted:`)
		if slices.ContainsFunc([]string{token, encoded, made, string(plain)}, func(value string) bool { return strings.Contains(text, value) }) {
			t.Errorf("a Secret's value was sent on %s", msg.Subject)
		}
	}
	if hashed["hub"] == 0 {
		t.Errorf("the agent's replies about the Secret were not seen, so they were not checked: %v", hashed)
	}
}

func fleetExample(t *testing.T, f *fleetRig) {
	definition, err := os.ReadFile("../examples/fleet/workflow.yaml")
	if err != nil {
		t.Fatal(err)
	}
	// Only the rollout that cannot finish is given little time, so a busy machine fails no other.
	const deadline = `progressDeadlineSeconds: '${self.spec.image == "nginx:stuck" ? 5 : 600}'`
	f.Apply(strings.Replace(string(definition), "progressDeadlineSeconds: 20", deadline, 1))
	f.ApplyFile("../examples/fleet/targets.yaml")
	for i, s := range []*site{f.a, f.b} {
		s.name = fmt.Sprintf("target-%d", i+1)
		s.target = f.Object("reckon.dev/v1alpha1", "Target", s.name)
		s.start()
	}
	shop := f.ApplyFile("../examples/fleet/instance.yaml")
	shop.AwaitReady()
	canary, production := f.a.Object("apps/v1", "Deployment", "shop"), f.b.Object("apps/v1", "Deployment", "shop")
	canary.AwaitField("status.readyReplicas", 1)
	production.AwaitField("status.readyReplicas", 2)
	wantImage := func(deployment servertest.Object, image string) {
		t.Helper()
		if pod := fmt.Sprint(deployment.Get().Object["spec"]); !strings.Contains(pod, "image:"+image+" ") {
			t.Errorf("want %s in %s", image, pod)
		}
	}

	shop.Patch(`{"spec": {"image": "nginx:1.28"}}`)
	shop.AwaitReady()
	wantImage(production, "nginx:1.28")
	var story []string
	for _, record := range shop.History().Records {
		for _, decision := range record.Decisions {
			if issued, ok := decision.(events.CommandIssued); ok && issued.Run == 2 {
				story = append(story, issued.Object.String())
			} else if done, ok := decision.(events.StepSucceeded); ok && done.Run == 2 && done.Step == "canary" {
				story = append(story, "the canary is ready")
			}
		}
	}
	if want := []string{"Deployment/shop on target-1", "the canary is ready", "Deployment/shop on target-2"}; !slices.Equal(story, want) {
		t.Errorf("the update went %q, want %q", story, want)
	}

	generation := production.Get().GetGeneration()
	shop.Patch(`{"spec": {"image": "nginx:stuck"}}`)
	status := shop.AwaitCondition("Stalled", "step canary: Deployment/shop on target-1")
	if status.Summary.Plan != "rollback" || status.Summary.Phase != "Succeeded" {
		t.Errorf("the summary is %+v, want a finished rollback", status.Summary)
	}
	wantImage(canary, "nginx:1.28")
	if got := production.Get().GetGeneration(); got != generation {
		t.Errorf("production went from generation %d to %d after a bad canary", generation, got)
	}

	shop.Patch(`{"spec": {"image": "nginx:1.28"}}`)
	shop.AwaitReady()

	f.a.stop()
	shop.Patch(`{"spec": {"image": "nginx:1.29"}}`)
	shop.AwaitCondition("Reconciling", "step canary: none of its targets can be reached")
	wantImage(production, "nginx:1.28")
	f.a.start()
	shop.AwaitReady()
	wantImage(production, "nginx:1.29")

	shop.Delete()
	shop.AwaitGone()
	if canary.Get() != nil || production.Get() != nil {
		t.Error("a Deployment outlived its instance")
	}
}
