package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// claimTemplate is a claim that is ready at once. More goes in its metadata.
func claimTemplate(name, more string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "` + name + `", ` + more + `},
        spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
}

func passwordTemplate(name string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {name: "` + name + `"}, stringData: {password: "${randomSecret(16)}"}}`
}

func (k widgets) withStorage() widgets {
	k.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}`)
	return k
}

func (k widgets) claim(name string) servertest.Object {
	return k.Object("v1", "PersistentVolumeClaim", name)
}

// remember returns a check that each object is still the very one, and is not being deleted.
func (k widgets) remember(objects ...servertest.Object) (wantIntact func()) {
	k.t.Helper()
	uids := make([]string, len(objects))
	for i, object := range objects {
		uids[i] = k.uid(object)
	}
	return func() {
		k.t.Helper()
		for i, object := range objects {
			k.wantValue(object, "metadata.uid", uids[i])
			k.wantValue(object, "metadata.deletionTimestamp", "<nil>")
		}
	}
}

func (w widget) awaitQuestion(step string, about ...string) {
	w.kind.t.Helper()
	message := w.awaitWaiting(step, events.ReasonApproval).Message
	for _, text := range about {
		if !strings.Contains(message, w.kind.Expand(text)) {
			w.kind.t.Errorf("the question %q does not say %q", message, text)
		}
	}
}

func (w widget) awaitEnded() {
	w.kind.t.Helper()
	w.kind.Eventually("the teardown to end", func() error { return servertest.Equal("its end", w.History().State.Ended, true) })
}

func (k widgets) awaitEventAboutKeeping(text string) {
	k.t.Helper()
	k.Eventually("an Event that says "+text, func() error {
		said := k.Kubectl(k.t, "get", "events", "-n", k.NS, "--field-selector=reason=Kept,type=Warning", "-o", "jsonpath={.items[*].message}")
		return servertest.Equal("a match in "+said, strings.Contains(said, k.Expand(text)), true)
	})
}

func TestAChangeAsksBeforeItGivesUpData(t *testing.T) {
	body := func(suffix string) string {
		return `
  uses:
    - {id: switch, optional: true, ref: {apiVersion: v1, kind: ConfigMap, name: switch}}
  resources:
    - {id: data, template: ` + claimTemplate("data"+suffix, "") + `}
    - {id: login, template: ` + passwordTemplate("login"+suffix) + `}
    - {id: flagged, when: "${self.spec.flag}", template: ` + claimTemplate("flagged", "") + `}
    - {id: switched, when: "${switch != null}", template: ` + claimTemplate("switched", "") + `}`
	}
	k := sharedWidgets(t, body("")).withStorage()
	const use = `{apiVersion: v1, kind: ConfigMap, metadata: {name: switch}}`
	k.Apply(use)
	w := k.ready("w", "flag: true")
	wantIntact := k.remember(k.claim("data"), k.Object("v1", "Secret", "login"), k.claim("flagged"), k.claim("switched"))

	w.set(`"flag": false`)
	w.awaitQuestion("approve", "PersistentVolumeClaim/flagged would be deleted")
	w.set(`"flag": true`)
	w.AwaitReady()

	k.ConfigMap("switch").Delete()
	w.awaitQuestion("approve", "PersistentVolumeClaim/switched would be deleted")
	k.Apply(use)
	w.AwaitReady()

	k.define(body("2"))
	w.awaitQuestion("approve", "PersistentVolumeClaim/data would be deleted", "Secret/login would be deleted")
	k.wantAbsent(k.claim("data2"), k.Object("v1", "Secret", "login2"))
	wantIntact()
	w.do(events.ActionApprove)
	w.AwaitReady()
	k.wantAbsent(k.claim("data"), k.Object("v1", "Secret", "login"))

	w.Delete()
	w.AwaitGone()
	k.wantAbsent(k.claim("data2"), k.Object("v1", "Secret", "login2"), k.claim("flagged"), k.claim("switched"))
}

func TestDataOutlivesAnAttachment(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}.withStorage()
	definition := k.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: storage-$NS}
spec:
  attachesTo: {apiVersion: v1, kind: ServiceAccount, selector: {matchLabels: {attach: $NS}}}
  resources:
    - {id: data, template: ` + claimTemplate("${self.metadata.name}", "") + `}
    - {id: login, template: ` + passwordTemplate("${self.metadata.name}") + `}
    - {id: config, after: [data, login], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}}}`)
	app := k.widget(k.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: app, labels: {attach: $NS}}}`))
	config, login := k.ConfigMap("app"), k.Object("v1", "Secret", "app")
	config.Await(nil)
	wantIntact, password := k.remember(k.claim("app"), login), k.value(login, "data.password")

	app.Patch(`{"metadata": {"labels": null}}`)
	config.AwaitGone()
	k.awaitEventAboutKeeping("PersistentVolumeClaim/app is kept: it holds data, and the instance was not deleted")
	wantIntact()

	app.Patch(`{"metadata": {"labels": {"attach": "$NS"}}}`)
	config.Await(nil)
	definition.Delete()
	definition.AwaitGone()
	k.wantAbsent(config, k.ConfigMap("reckon-"+app.History().State.Instance.Incarnation()+"-dependent"))
	wantIntact()
	if k.value(login, "data.password") != password {
		t.Error("the password changed")
	}
}

func TestWhatIsRetainedIsNotDestroyedIndirectly(t *testing.T) {
	k := sharedWidgets(t, `
  otherNamespaces: true
  resources:
    - {id: home, template: {apiVersion: v1, kind: Namespace, metadata: {name: "$NS-${self.metadata.name}"}}}
    - {id: data, when: "${self.spec.flag}", deletion: Retain, template: `+claimTemplate("data", `namespace: "${home.metadata.name}"`)+`}
    - id: fixed
      deletion: Retain
      replace: true
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, immutable: true, data: {value: "${self.spec.value}"}}`).withStorage()
	own, host, empty := k.ready("own", "flag: true"), k.ready("host", ""), k.ready("empty", "")
	home := func(w widget) servertest.Object { return k.Object("v1", "Namespace", "$NS-"+w.Name).In("") }
	// Another instance has left this one, and only the cluster knows.
	stamp, _ := json.Marshal(k.claim("data").In(home(own).Name).Get().GetLabels())
	left := k.Apply(claimTemplate("left", `namespace: $NS-host, labels: `+string(stamp)))
	wantIntact := k.remember(home(own), k.claim("data").In(home(own).Name), k.ConfigMap("own"), home(host), left)

	own.set(`"value": "2"`)
	own.AwaitCondition("Stalled", "not replaced because it is retained")
	for _, w := range []widget{own, host, empty} {
		w.Delete()
	}
	own.AwaitGone()
	host.AwaitGone()
	k.awaitEventAboutKeeping("Namespace/$NS-own is kept: deleting it would destroy PersistentVolumeClaim/data")
	k.awaitEventAboutKeeping("Namespace/$NS-host is kept: deleting it would destroy PersistentVolumeClaim/left")
	wantIntact()
	home(empty).AwaitGone()
}

func TestAnObjectThatOwnsDataIsAskedAbout(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}.withStorage()
	for kind, resources := range map[string]string{"Store": `[{id: data, template: ` + claimTemplate("nested", "") + `}]`, "Foreign": "[]"} {
		k.Apply(`{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: ` + strings.ToLower(kind) + `-$NS},
      spec: {defines: {group: $GROUP, version: v1, kind: ` + kind + `}, resources: ` + resources + `}}`)
	}
	k.define(`
  resources:
    - {id: store, when: "${self.spec.value == '1'}", template: {apiVersion: $GROUP/v1, kind: Store, metadata: {name: store}}}
    - {id: foreign, when: "${self.spec.other == '1'}", template: {apiVersion: $GROUP/v1, kind: Foreign, metadata: {name: foreign}}}`)
	w := k.ready("w", "")
	store, foreign := k.Object("$GROUP/v1", "Store", "store"), k.Object("$GROUP/v1", "Foreign", "foreign")
	store.AwaitField("metadata.ownerReferences", "<nil>")
	// As another operator would make it.
	owned := k.Apply(claimTemplate("owned", `ownerReferences: [{apiVersion: $GROUP/v1, kind: Foreign, name: foreign, uid: `+k.uid(foreign)+`}]`))
	wantIntact := k.remember(store, k.claim("nested"), foreign, owned)

	w.set(`"value": "2"`)
	w.awaitQuestion("approve", "Store/store would be deleted")
	w.set(`"value": "1", "other": "2"`)
	w.awaitQuestion("prune", "Foreign/foreign would be deleted")
	wantIntact()
	w.do(events.ActionApprove)
	foreign.AwaitGone()
	w.Delete()
	k.claim("nested").AwaitGone()
}

func TestDataThatSomeoneDeletesIsNotMadeAgainUnasked(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: data, template: `+claimTemplate("data", "")+`}
    - {id: login, template: `+passwordTemplate("login")+`}`).withStorage()
	w := k.ready("w", "")
	claim, login := k.claim("data"), k.Object("v1", "Secret", "login")
	saved := login.Get()
	saved.SetUID("")
	saved.SetResourceVersion("")
	saved.SetManagedFields(nil)
	backup, _ := saved.MarshalJSON()
	password := k.value(login, "data.password")

	login.Delete()
	w.AwaitCondition("Stalled", "DataLost")
	k.wantAbsent(login)
	k.Apply(string(backup))
	w.do(events.ActionRetry)
	w.AwaitReady()
	k.wantValue(login, "data.password", password)

	login.Patch(`{"data": null}`)
	w.awaitQuestion("approve", "Secret/login has lost a generated value")
	k.wantValue(login, "data", "<nil>")
	w.do(events.ActionApprove)
	login.Await(func(object *unstructured.Unstructured) error {
		return servertest.Equal("its having data", object.Object["data"] != nil, true)
	})
	w.AwaitReady()

	claim.Delete()
	w.awaitQuestion("approve", "PersistentVolumeClaim/data was deleted")
	w.AwaitCondition("Stalled", "DataLost")
	k.wantAbsent(claim)
	w.do(events.ActionApprove)
	w.AwaitReady()
	claim.Await(nil)
}

func TestDataStaysWhenTheLastBackupCannotRun(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: data, template: `+claimTemplate("${self.metadata.name}", "")+`}
    - {id: login, template: `+passwordTemplate("${self.metadata.name}")+`}
    - {id: server, template: $SERVER}
  plans:
    - {name: delete, steps: [{name: last, job: $JOB("${server.metadata.name}")}]}`).withStorage()
	foreground, ordinary := k.ready("foreground", ""), k.ready("ordinary", "")
	wantIntact := k.remember(k.claim("foreground"), k.Object("v1", "Secret", "foreground"))
	k.pods("foreground-last", devcluster.Behavior{ExitCode: 1})
	k.Kubectl(t, "delete", "widgets."+k.Group, foreground.Name, "-n", k.NS, "--wait=false", "--cascade=foreground")
	ordinary.Delete()
	foreground.AwaitGone()
	ordinary.AwaitGone()
	k.awaitEventAboutKeeping("PersistentVolumeClaim/foreground is kept: it holds data, and step last of the delete plan did not run")
	wantIntact()
	k.wantAbsent(k.claim("ordinary"), k.Object("v1", "Secret", "ordinary"))
}

func TestDataSurvivesWhatHappensWhileReckonIsDownOrRestored(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}.withStorage()
	server := k.Start()
	definition := k.define(`
  resources:
    - {id: data, when: "${!self.spec.flag}", template: ` + claimTemplate("${self.metadata.name}", "") + `}
    - {id: vault, when: "${self.spec.flag}", template: ` + claimTemplate("${self.metadata.name}", "") + `}`)
	orphan := func(w widget) {
		k.Kubectl(t, "delete", "widgets."+k.Group, w.Name, "-n", k.NS, "--wait=false", "--cascade=orphan")
		w.AwaitField("metadata.finalizers", "[reckon.dev/teardown]")
	}
	unseen, wiped, retained := k.ready("unseen", ""), k.ready("wiped", ""), k.ready("retained", "flag: true")
	deleted, lost, last := k.ready("deleted", ""), k.ready("lost", ""), k.ready("last", "")
	wantIntact := k.remember(k.claim("unseen"), k.claim("wiped"), k.claim("retained"), k.claim("last"))

	t.Log("orphaned, or retained and deleted, while Reckon is down")
	server.Stop()
	restore := k.Bus.Backup()
	orphan(unseen)
	deleted.Delete()
	k.Kubectl(t, "patch", "workflow", definition.Name, "--type=json", "-p", `[{"op": "add", "path": "/spec/resources/1/deletion", "value": "Retain"}]`)
	retained.Delete()
	server = k.Start()
	for _, w := range []widget{unseen, deleted, retained} {
		w.AwaitGone()
	}
	k.wantAbsent(k.claim("deleted"))
	wantIntact()

	t.Log("the history goes back to before that")
	server.Stop()
	restore()
	server = k.Start()
	unseen.awaitEnded()
	retained.awaitEnded()
	wantIntact()

	t.Log("the history is wiped")
	lost.AwaitReady()
	server.Stop()
	k.Bus.Wipe()
	orphan(wiped)
	k.claim("lost").Delete()
	k.claim("lost").AwaitGone()
	k.Start()
	wiped.AwaitGone()
	lost.AwaitCondition("Stalled", "DataLost")
	k.wantAbsent(k.claim("lost"))

	t.Log("the kind is deleted")
	k.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.$GROUP").In("").Delete()
	last.awaitEnded()
	wantIntact()
}

func TestAStatefulSetIsNotScaledOutOfItsClaimsUnasked(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: set
      readyWhen: ${true}
      template:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: set}
        spec:
          replicas: 1
          persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
          selector: {matchLabels: {app: set}}
          template: {metadata: {labels: {app: set}}, spec: {containers: [{name: main, image: one}]}}
          volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  plans:
    - {name: stop, steps: [{name: down, apply: [set], with: {spec: {replicas: 0}}}]}`)
	w := k.ready("w", "")
	set := k.Object("apps/v1", "StatefulSet", "set")

	w.run("stop")
	w.awaitQuestion("down", "StatefulSet/set would go from 1 to 0 replicas")
	k.wantValue(set, "spec.replicas", "1")
	w.do(events.ActionApprove)
	set.AwaitField("spec.replicas", "0")
}
