package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestADeletePlansJobIsImpossibleInATerminatingNamespace(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - name: delete
      steps:
        - {name: confirm, approve: {}}
        - {name: last, job: $JOB()}`)
	w := k.ready("w", "")
	namespace := k.Object("v1", "Namespace", k.NS)
	namespace.Delete()
	w.awaitWaiting("confirm", events.ReasonApproval)
	w.do(events.ActionApprove)
	w.AwaitGone()
	w.wantList("skipped steps", w.skipped(), "last Impossible")
	w.wantJobs("")
	if !strings.Contains(k.Log(), `step last was left out: the namespace is being deleted`) {
		t.Error("no warning was logged")
	}
}

func TestATeardownNeedsNeitherTheWorkflowNorWhatItRead(t *testing.T) {
	k := sharedWidgets(t, `
  uses:
    - {id: profile, ref: {apiVersion: v1, kind: ConfigMap, name: profile}}
  resources:
    - id: config
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-${profile.data.suffix}"}}
  plans:
    - {name: delete, steps: [{name: last, job: $JOB("${profile.data.suffix}")}]}`)
	profile := k.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: profile}, data: {suffix: read}}`)
	first, second, third := k.ready("first", ""), k.ready("second", ""), k.ready("third", "")
	definition := k.Object("reckon.dev/v1alpha1", "Workflow", "widget-$NS")
	for i, w := range []widget{first, second, third} {
		switch i {
		case 0:
			profile.Delete()
			w.AwaitCondition("Reconciling", "profile")
		case 1:
			definition.Delete()
		case 2:
			definition.Patch(`{"metadata": {"finalizers": null}}`)
			definition.AwaitGone()
		}
		w.Delete()
		w.AwaitGone()
		w.wantJobs("last")
		k.wantAbsent(w.configMap("read"), w.job("last"))
	}
}

func TestOrphanedChildrenAreKeptAndAForegroundDeletionEnds(t *testing.T) {
	k := sharedWidgets(t, `
  otherNamespaces: true
  resources:
    - {id: config, template: $MAP(config)}
    - {id: server, after: [config], template: $SERVER}
    - id: far
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-$NS", namespace: default}}
  plans:
    - {name: delete, steps: [{name: last, when: "${self.spec.flag}", job: $JOB()}]}`)
	orphan, foreground := k.ready("orphan", "flag: true"), k.ready("foreground", "flag: true")
	far := func(w widget) servertest.Object { return w.configMap("$NS").In("default") }
	for _, w := range []widget{orphan, foreground} {
		k.Kubectl(t, "delete", "widgets."+k.Group, w.Name, "-n", k.NS, "--wait=false", "--cascade="+w.Name)
	}
	orphan.AwaitGone()
	foreground.AwaitGone()
	for _, child := range []servertest.Object{orphan.configMap("config"), orphan.server(), far(orphan)} {
		k.wantValue(child, "metadata.ownerReferences", "<nil>")
		k.wantValue(child, "metadata.deletionTimestamp", "<nil>")
	}
	orphan.wantJobs("")
	k.wantAbsent(foreground.configMap("config"), foreground.server(), far(foreground))
}

func TestObjectsRestoredFromABackupAreKeptUntilAdopted(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: secret
      template: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "${randomSecret(16)}"}}
    - id: claim
      template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	k.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}`)
	w := k.ready("w", "")
	secret, claim := k.Object("v1", "Secret", "login"), k.Object("v1", "PersistentVolumeClaim", "data")
	password := k.value(secret, "data.password")
	var backup []string
	for _, object := range []servertest.Object{secret, claim, w.Object} {
		saved := object.Get()
		saved.SetUID("")
		saved.SetResourceVersion("")
		saved.SetOwnerReferences(nil)
		saved.SetManagedFields(nil)
		text, _ := saved.MarshalJSON()
		backup = append(backup, string(text))
	}
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(secret, claim)

	for _, text := range backup {
		k.Apply(text)
	}
	secretUID, claimUID := k.uid(secret), k.uid(claim)
	w.AwaitCondition("Stalled", "reckon adopt")
	w.do(events.ActionAdopt)
	w.AwaitReady()
	k.wantValue(secret, "metadata.uid", secretUID)
	k.wantValue(claim, "metadata.uid", claimUID)
	if k.value(secret, "data.password") != password {
		t.Error("the password changed")
	}
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(secret, claim)
}
