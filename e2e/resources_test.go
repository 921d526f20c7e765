package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestItemsAreKnownByNameAndAFailedExpressionPrunesNothing(t *testing.T) {
	k := sharedWidgets(t, `
    status: {count: "${size(shards)}"}
  resources:
    - id: shards
      forEach: ${self.spec.items.filter(name, int(self.spec.value) > 0)}
      readyWhen: ${each.data.name == item}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "w-${item}"}, data: {name: "${item}"}}
    - {id: optional, when: "${int(self.spec.other) > 0}", template: $MAP(optional)}
    - id: dependent
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: w-dependent}, data: {from: "${optional.metadata.name}"}}`)
	w := k.ready("w", "items: [a, b, c]")
	uid := k.uid(w.configMap("c"))
	w.set(`"items": ["c", "a"]`)
	w.AwaitReady()
	k.wantValue(w.configMap("c"), "metadata.uid", uid)
	k.wantValue(w.Object, "status.count", "2")

	w.set(`"value": "x", "items": ["a"]`)
	w.AwaitCondition("Stalled", "resources[shards].forEach")
	w.set(`"value": "1", "other": "x"`)
	w.AwaitCondition("Stalled", "resources[optional].when")
	w.set(`"other": "1", "items": ["a", "a"]`)
	w.AwaitCondition("Stalled", "two items")
	w.wantList("deletes", w.commands(events.VerbDelete), "b")

	w.set(`"other": "0", "items": ["a", "c"]`)
	w.AwaitReady()
	w.wantList("deletes", w.commands(events.VerbDelete), "b, dependent, optional")
}

func TestReadyWhenFailWhenAndTimeoutDecideAResourcesHealth(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: gate
      readyWhen: ${gate.data.state == "open"}
      failWhen: ${gate.data.state == "broken"}
      timeout: 1s
      template: $MAP(gate)
    - {id: later, after: [gate], template: $MAP(later)}`)
	w := k.create("w", "")
	w.AwaitCondition("Stalled", "timed out after 1s")
	w.configMap("gate").Patch(`{"data": {"state": "broken"}}`)
	w.set(`"value": "2"`)
	w.AwaitCondition("Stalled", "failWhen holds")
	k.wantAbsent(w.configMap("later"))
	w.configMap("gate").Patch(`{"data": {"state": "open"}}`)
	w.AwaitReady()
	k.wantValue(w.configMap("later"), "data.value", "2")
	w.configMap("gate").Patch(`{"data": {"state": "broken"}}`)
	w.AwaitCondition("Stalled", "failWhen holds")
}

func TestAResourceThatMovesToAnotherVersionOrGroupIsNotPruned(t *testing.T) {
	// Kubernetes serves autoscalers in two versions, and Events in two groups.
	k := sharedWidgets(t, `
  resources:
    - id: scaler
      readyWhen: ${true}
      template: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: w}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: w}}}
    - id: note
      template: {apiVersion: v1, kind: Event, metadata: {name: note}, involvedObject: {kind: Pod, name: w, namespace: $NS},
        eventTime: "2030-01-01T00:00:00.000000Z", reportingComponent: example.com/test, reportingInstance: test, action: Test, reason: Test, type: Normal}`)
	w := k.ready("w", "")
	scaler, note := k.Object("autoscaling/v2", "HorizontalPodAutoscaler", "w"), k.Object("v1", "Event", "note")
	scalerUID, noteUID := k.uid(scaler), k.uid(note)
	k.define(`
  resources:
    - id: renamed
      readyWhen: ${true}
      template: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: w}, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: w}}}
    - id: note
      template: {apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: note}, regarding: {kind: Pod, name: w, namespace: $NS},
        eventTime: "2030-01-01T00:00:00.000000Z", reportingController: example.com/test, reportingInstance: test, action: Test, reason: Test, type: Normal}`)
	w.awaitRun(2, engine.Succeeded)
	k.wantValue(scaler, "spec.maxReplicas", "3")
	k.wantValue(scaler, "metadata.uid", scalerUID)
	k.wantValue(note, "metadata.uid", noteUID)
	w.wantList("deletes", w.commands(events.VerbDelete), "")
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(scaler, note)
}

func TestRetainedObjectsSurvivePruningAndTeardownAndArePassedOnByPolicy(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: kept
      forEach: ${self.spec.items}
      deletion: Retain
      adopt: Retained
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${item}"}, data: {value: "${self.spec.value}"}}
    - id: taken
      when: ${self.spec.flag}
      adopt: Unowned
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: loose}, data: {value: "${self.spec.value}"}}`)
	loose := k.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: loose}}`)
	looseUID := k.uid(loose)
	w := k.ready("w", "items: [a, b], flag: true")
	k.wantValue(loose, "metadata.uid", looseUID)
	k.wantValue(loose, "data.value", "1")
	a, b := k.ConfigMap("a"), k.ConfigMap("b")
	aUID, bUID := k.uid(a), k.uid(b)

	rival := k.create("rival", `flag: true, value: rival`)
	rival.AwaitCondition("Stalled", "OwnedByOther")
	rival.wantRefused(events.Request{Action: events.ActionAdopt}, "has a live owner")
	rival.Delete()
	rival.AwaitGone()
	k.wantValue(loose, "data.value", "1")

	w.set(`"items": ["a"]`)
	w.AwaitReady()
	w.set(`"items": ["a", "b"]`)
	w.AwaitReady()
	w.set(`"items": ["a"]`)
	w.AwaitReady()
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(loose)

	stranger := k.create("stranger", "items: [b]")
	stranger.AwaitCondition("Stalled", "OwnedByOther")
	k.ready("w", `items: [a], value: "2"`)
	k.wantValue(a, "data.value", "2")
	stranger.do(events.ActionAdopt)
	stranger.AwaitReady()
	k.wantValue(a, "metadata.uid", aUID)
	k.wantValue(b, "metadata.uid", bUID)
}

func TestIgnoredAndRewrittenFieldsCauseNoFight(t *testing.T) {
	k := sharedWidgets(t, `
    status: {replicas: "${server.status.readyReplicas}"}
  resources:
    - {id: server, ignore: [spec.replicas], template: $SERVER}
  plans:
    - name: bounce
      steps:
        - {name: stop, apply: [server], with: {spec: {replicas: 0}}}
        - {name: confirm, approve: {}}
        - {name: start, apply: [server]}`)
	w := k.ready("w", "")
	k.wantValue(w.server(), "spec.template.spec.containers.0.resources.requests.cpu", "1")
	w.server().Patch(`{"spec": {"replicas": 3}}`, "scale")
	w.AwaitField("status.replicas", 3)
	w.set(`"image": "app:2"`)
	w.AwaitReady()
	k.wantValue(w.server(), podImage, "app:2")
	k.wantValue(w.server(), "spec.replicas", "3")
	w.set(`"other": "2"`)
	w.AwaitReady()
	w.wantList("applies", w.commands(events.VerbApply), "server, server")

	t.Log("a plan may borrow the field, and gives it back")
	w.run("bounce")
	w.awaitWaiting("confirm", events.ReasonApproval)
	k.wantValue(w.server(), "spec.replicas", "0")
	w.do(events.ActionApprove)
	w.awaitRun(4, engine.Succeeded)
	k.wantValue(w.server(), "spec.replicas", "1")
	w.server().Patch(`{"spec": {"replicas": 2}}`, "scale")
	w.AwaitField("status.replicas", 2)
	k.wantValue(w.server(), "spec.replicas", "2")
}

func TestAHandEditIsPutBackOrReportedAndRunsNoPlan(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: strict, template: $MAP(strict)}
    - {id: lax, drift: Report, template: $MAP(lax)}
  plans:
    - {name: deploy, steps: [{name: work, job: $JOB()}]}`)
	w := k.ready("w", "")
	strict, lax := w.configMap("strict"), w.configMap("lax")
	strict.Patch(`{"data": {"value": "by hand", "added": "by hand"}}`)
	strict.AwaitField("data.value", "1")
	k.wantValue(strict, "data.added", "by hand")
	strict.Delete()
	strict.AwaitField("data.value", "1")

	lax.Patch(`{"data": {"value": "by hand"}}`)
	w.awaitWarning("was changed by someone")
	k.wantValue(lax, "data.value", "by hand")
	lax.Delete()
	w.awaitWarning("was deleted")
	k.wantAbsent(lax)
	w.wantJobs("work")
	w.wantPlans("deploy")

	w.set(`"other": "2"`)
	if warnings := w.AwaitReady().Summary.Warnings; len(warnings) > 0 {
		t.Errorf("after a run the warnings are still %+v", warnings)
	}
	k.wantValue(lax, "data.value", "1")
}

func TestAnObjectIsReplacedOnlyIfAllowedAndItsReplacementWouldBeAccepted(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: frozen
      replace: true
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: "${{self.spec.value: 'x'}}"}
    - id: fixed
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, immutable: true, data: {other: "${self.spec.other}"}}`)
	w := k.ready("w", "value: first")
	frozen, fixed := k.ConfigMap("frozen"), k.ConfigMap("fixed")
	frozenUID, fixedUID := k.uid(frozen), k.uid(fixed)
	w.set(`"value": "not a key"`)
	w.AwaitCondition("Stalled", "Invalid")
	k.wantValue(frozen, "metadata.uid", frozenUID)

	w.set(`"value": "second"`)
	w.AwaitReady()
	k.wantValue(frozen, "data", "map[second:x]")
	w.set(`"other": "2"`)
	w.AwaitCondition("Stalled", "immutable")
	k.wantValue(fixed, "metadata.uid", fixedUID)
}

func TestAClaimThatWaitsForItsFirstConsumerDoesNotBlockIt(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: claim
      template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
    - id: user
      when: ${self.spec.flag}
      template: {apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {containers: [{name: main, image: app}], volumes: [{name: data, persistentVolumeClaim: {claimName: "${claim.metadata.name}"}}]}}`)
	k.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}`)
	w := k.ready("w", "")
	claim := k.Object("v1", "PersistentVolumeClaim", "data")
	k.wantValue(claim, "status.phase", "Pending")
	w.set(`"flag": true`)
	w.AwaitReady()
	k.wantValue(claim, "status.phase", "Bound")
}

func TestAJobAmongTheResourcesRunsOnceThoughItsTTLRemovesIt(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: migrate
      template: {apiVersion: batch/v1, kind: Job, metadata: {name: w-migrate}, spec: {backoffLimit: 0, ttlSecondsAfterFinished: 0, template: $POD}}
    - {id: config, after: [migrate], template: $MAP(config)}`)
	mend := k.pods("w-migrate", devcluster.Behavior{ExitCode: 3})
	w := k.create("w", "")
	job := k.Object("batch/v1", "Job", "w-migrate")
	w.AwaitCondition("Stalled", "exit code 3")
	job.AwaitGone()
	mend()
	w.do(events.ActionRetry)
	w.AwaitReady()
	job.AwaitGone()
	w.set(`"value": "2"`)
	w.AwaitReady()
	k.wantValue(w.configMap("config"), "data.value", "2")
	w.wantJobs("migrate, migrate")
}

func TestChildrenStayInTheirNamespaceUnlessTheWorkflowSaysOtherwise(t *testing.T) {
	const body = `
  resources:
    - id: far
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "far-$NS", namespace: "${self.spec.value}"}}
    - id: role
      when: ${self.spec.flag}
      template: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}
  plans:
    - {name: visit, steps: [{name: visit, namespace: "${self.spec.other}", job: $JOB()}]}`
	k := sharedWidgets(t, strings.Replace(body, "rbac.authorization.k8s.io/v1, kind: ClusterRole", "v1, kind: ConfigMap", 1))
	elsewhere := k.Namespace(t)
	far, role := k.ConfigMap("far-$NS").In(elsewhere), k.Object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS")
	w := k.ready("w", "value: $NS, other: "+elsewhere)
	w.run("visit")
	if failure := w.awaitRun(2, engine.Failed).Summary.Failures[0]; !strings.Contains(failure.Message, "otherNamespaces") {
		t.Errorf("a Job elsewhere failed with %+v", failure)
	}
	w.set(`"flag": true, "value": "` + elsewhere + `"`)
	w.AwaitCondition("Stalled", "otherNamespaces")
	k.wantAbsent(far)

	k.define("\n  otherNamespaces: true" + body)
	w.AwaitReady()
	k.wantValue(far, "metadata.ownerReferences", "<nil>")
	k.wantValue(role, "metadata.ownerReferences", "<nil>")
	w.run("visit")
	k.Eventually("the Job to run", func() error { return servertest.Equal("the Jobs", len(k.StandIn().JobRuns(elsewhere)), 1) })
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(far, role, w.job("visit").In(elsewhere))
}

func TestAWorkflowCanDoOnlyWhatItsServiceAccountMay(t *testing.T) {
	k := sharedWidgets(t, `
  serviceAccount: {name: limited, namespace: $NS}
  resources:
    - {id: config, template: $MAP(config)}
    - id: copy
      when: ${self.spec.flag}
      template: {apiVersion: v1, kind: Secret, metadata: {name: copy}, stringData: {key: '${secretValue("source", "key")}'}}
  plans:
    - {name: work, steps: [{name: work, job: $JOB()}]}`)
	grant := func(rules string) {
		k.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: limited}, rules: [` + rules + `]}`)
	}
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {key: value}}`)
	k.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: limited},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: limited}, subjects: [{kind: ServiceAccount, name: limited, namespace: $NS}]}`)
	w := k.create("w", "")
	w.AwaitCondition("Stalled", "Forbidden")
	k.wantAbsent(w.configMap("config"))
	const maps = `{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`
	grant(maps + `, {apiGroups: [""], resources: [secrets], resourceNames: [copy], verbs: ["*"]}`)
	w.AwaitReady()

	w.run("work")
	w.awaitWaiting("work", events.ReasonForbidden)
	w.do(events.ActionCancel)
	w.set(`"flag": true`)
	w.AwaitCondition("Stalled", "Forbidden")
	k.wantAbsent(k.Object("v1", "Secret", "copy"))
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(w.configMap("config"))
	w.wantJobs("")
}

func TestAResourcesTimeoutHoldsWhenNoStepNamesIt(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: gate, readyWhen: "${self.spec.flag}", timeout: 200ms, template: $MAP(gate)}
  plans:
    - {name: deploy, steps: [{name: nap, sleep: 1ms}]}`)
	k.create("w", "").AwaitCondition("Stalled", "step converge: timed out after 200ms")
}
