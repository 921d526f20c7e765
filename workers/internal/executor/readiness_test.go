package executor_test

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

func describe(verdict events.Verdict) string {
	switch {
	case verdict.Ready && verdict.Message != "":
		return "ready, with no output: " + verdict.Message
	case verdict.Ready:
		return strings.TrimSpace("ready " + string(verdict.Output))
	case verdict.Failed:
		return "failed: " + verdict.Message
	case verdict.Outdated:
		return "outdated"
	}
	return "waiting: " + verdict.Message
}

func TestVerdictsThatNeedNoCluster(t *testing.T) {
	const rolledOut = `replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]`
	judge := executor.Executor{OwnKind: func(_, kind string) bool { return kind == "Own" }}
	for _, test := range []struct{ group, kind, fields, want string }{
		{"", "ConfigMap", ``, "ready"},
		{"networking.k8s.io", "Ingress", `status: {loadBalancer: {}}`, "ready"},
		{"apps", "Deployment", `status: {observedGeneration: 2, ` + rolledOut + `}`, "ready"},
		{"apps", "Deployment", `status: {observedGeneration: 1, ` + rolledOut + `}`, "outdated"},
		{"apps", "Deployment", `spec: {replicas: 2}, status: {observedGeneration: 2, ` + rolledOut + `}`, "waiting: Replicas: 1/2"},
		{"apps", "Deployment", `status: {observedGeneration: 2, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}`, "failed: Progress deadline exceeded"},
		{"apps", "StatefulSet", `spec: {replicas: 0}`, "outdated"},
		{"apps", "StatefulSet", `spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, replicas: 1}`, "waiting: Ready: 0/1"},
		{"apps", "StatefulSet", `spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, replicas: 1, readyReplicas: 1, updateRevision: new}`, "ready"},
		{"example.com", "Widget", `status: {conditions: [{type: Available, status: "False", message: down}]}`, "waiting: down"},
		{"example.com", "Widget", `status: {conditions: [{type: Degraded, status: "True", message: slow}]}`, "waiting: slow"},
		{"apps", "DaemonSet", `spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2, numberReady: 1}`, "waiting: Ready: 1/2"},
		{"apps", "DaemonSet", `spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2, numberReady: 2}`, "ready"},
		{"apps", "Deployment", `spec: {paused: true}, status: {observedGeneration: 2, ` + rolledOut + `}`, "ready"},
		{"apps", "Deployment", `spec: {paused: true}, status: {observedGeneration: 2, replicas: 1}`,
			"waiting: Updated: 0/1; it is paused, and unless its template says so: kubectl rollout resume deployment/x -n shop"},
		{"", "ReplicationController", `status: {replicas: 0}`, "outdated"},
		{"", "ReplicationController", `status: {observedGeneration: 2, replicas: 1}`, "waiting: Ready: 0/1"},
		{"", "ReplicationController", `status: {observedGeneration: 2, replicas: 1, readyReplicas: 1}`, "ready"},
		{"example.com", "Gateway", `status: {conditions: [{type: Programmed, status: Unknown, message: Waiting for controller}]}`, "waiting: Waiting for controller"},
		{"example.com", "Gateway", `status: {conditions: [{type: Programmed, status: "True", observedGeneration: 1}]}`, "waiting: its condition Programmed is from before the latest change"},
		{"example.com", "Gateway", `status: {conditions: [{type: Programmed, status: "True", observedGeneration: 2}]}`, "ready"},
		{"example.com", "Widget", `status: {conditions: [{type: NotReady, status: "True", message: no brokers}]}`, "waiting: no brokers"},
		{"example.com", "Widget", `status: {conditions: [{type: Ready, status: "True"}, {type: Synced, status: "False"}]}`, "ready"},
		{"batch", "CronJob", ``, "ready"},
		{"batch", "Job", `spec: {suspend: true}`, "waiting: it has not been started"},
		{"batch", "Job", `status: {startTime: "2020-01-01T00:00:00Z", active: 1}`, "waiting: it is running"},
		{"", "Pod", `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "ready"},
		{"", "PersistentVolumeClaim", `status: {phase: Bound}`, "ready"},
		{"example.com", "Widget", ``, "ready"},
		{"example.com", "Widget", `status: {observedGeneration: abc, conditions: odd}`, "ready"},
		{"example.com", "Deployment", ``, "ready"},
		{"example.com", "Widget", `status: {conditions: [{type: Ready, status: "False", message: not yet}]}`, "waiting: not yet"},
		{"example.com", "Widget", `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, "outdated"},
		{"example.com", "Own", ``, "outdated"},
		{"example.com", "Own", `status: {observedGeneration: 2}`, "waiting: it has no Ready condition yet"},
		{"example.com", "Own", `status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}`, "ready"},
		{"example.com", "Own", `status: {observedGeneration: 2, conditions: [{type: Stalled, status: "True", message: stuck}]}`, "failed: stuck"},
		{"example.com", "Own", `status: {observedGeneration: 1, conditions: [{type: Stalled, status: "True"}]}`, "outdated"},
	} {
		apiVersion := strings.TrimPrefix(test.group+"/v1", "/")
		object := tree(t, toJSON(t, `{apiVersion: `+apiVersion+`, kind: `+test.kind+`, metadata: {name: x, namespace: shop, generation: 2}, `+test.fields+`}`))
		verdict, err := judge.Judge(t.Context(), events.Ref{Group: test.group, Kind: test.kind}, object, "")
		if got := describe(verdict); err != nil || got != test.want {
			t.Errorf("%s {%s}: got %q, %v; want %q", test.kind, test.fields, got, err, test.want)
		}
	}
}

func TestADeadlineMissedBeforeARollbackDoesNotFailIt(t *testing.T) {
	for missed, failed := range map[string]bool{"10:00:04": false, "10:00:05": false, "10:00:06": true} {
		object := tree(t, toJSON(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2, managedFields: [
			{manager: reckon, operation: Apply, time: "2020-01-01T10:00:05Z"}, {manager: other, operation: Apply, time: "2020-01-01T10:00:09Z"}]},
			status: {observedGeneration: 2, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded, lastUpdateTime: "2020-01-01T`+missed+`Z"}]}}`))
		verdict, err := new(executor.Executor).Judge(t.Context(), events.Ref{Group: "apps", Kind: "Deployment"}, object, "")
		if err != nil || verdict.Ready || verdict.Failed != failed {
			t.Errorf("missed at %s: got %q, %v", missed, describe(verdict), err)
		}
	}
}

func (b *bench) wantVerdict(ref events.Ref, object map[string]any, as, want string) {
	b.Helper()
	verdict, err := b.executor.Judge(b.ctx, ref, object, as)
	if got := describe(verdict); err != nil || got != want {
		b.Errorf("%s: got %q, %v; want %q", ref, got, err, want)
	}
}

func TestAClaimThatWaitsForItsFirstConsumerIsReady(t *testing.T) {
	b := newBench(t)
	b.create(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: lazy}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`)
	b.create(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: eager}, provisioner: example.com/none}`)
	for class, want := range map[string]string{
		"lazy":   "ready",
		"eager":  "waiting: it is not bound to a volume",
		"absent": `waiting: its storage class "absent" does not exist`,
	} {
		claim := tree(t, toJSON(t, `{spec: {storageClassName: `+class+`}, status: {phase: Pending}}`))
		b.wantVerdict(b.ref("v1", "PersistentVolumeClaim", "data"), claim, "system:serviceaccount:default:nobody", want)
	}
	// A claim that its author has given a volume waits for that. One that Kubernetes has just bound stays ready.
	for annotations, want := range map[string]string{"": "waiting: it is not bound to a volume", `pv.kubernetes.io/bind-completed: "yes"`: "ready"} {
		claim := tree(t, toJSON(t, `{metadata: {annotations: {`+annotations+`}}, spec: {storageClassName: lazy, volumeName: disk}, status: {phase: Pending}}`))
		b.wantVerdict(b.ref("v1", "PersistentVolumeClaim", "data"), claim, "", want)
	}
}

func TestAFinishedJobIsDescribedByItsPod(t *testing.T) {
	b := newBench(t)
	b.eventually("the namespace can take pods", func() bool { return b.get(b.ref("v1", "ServiceAccount", "default")).Exists() })
	ref := b.ref("batch/v1", "Job", "work")
	finished := func(name, condition, status string) map[string]any {
		if status != "" {
			b.create(`{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `, labels: {batch.kubernetes.io/controller-uid: ` + name + `}},
        spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}}`)
			if _, err := b.cluster.Patch(b.ctx, nameOf(b.ref("v1", "Pod", name)), kube.Patch{Merge: true, Status: true, Body: toJSON(t, `{status: `+status+`}`)}); err != nil {
				t.Fatal(err)
			}
		}
		return tree(t, toJSON(t, `{metadata: {uid: `+name+`, deletionTimestamp: "2020-01-01T00:00:00Z"},
      status: {conditions: [{type: `+condition+`, status: "True", reason: BackoffLimitExceeded, message: too many tries}]}}`))
	}
	ended := func(phase, state string) string {
		return `{phase: ` + phase + `, containerStatuses: [{name: main, state: {terminated: ` + state + `}}]}`
	}
	withJSON := finished("json", "Complete", ended("Succeeded", `{exitCode: 0, message: '{"file":"a"}'}`))
	b.wantVerdict(ref, withJSON, "", `ready {"file":"a"}`)
	b.wantVerdict(ref, withJSON, "system:serviceaccount:default:nobody", "ready, with no output: pods may not be listed")
	b.wantVerdict(ref, finished("text", "Complete", ended("Succeeded", `{exitCode: 0, message: all done}`)), "", `ready "all done"`)
	b.wantVerdict(ref, finished("bad", "Failed", ended("Failed", `{exitCode: 2, reason: Error, message: disk full}`)), "", "failed: exit code 2: disk full (BackoffLimitExceeded)")
	b.wantVerdict(ref, finished("podless", "Failed", ""), "", "failed: its pod was deleted (BackoffLimitExceeded)")
	b.wantVerdict(ref, finished("cut-short", "Suspended", ""), "", "failed: it was deleted before it finished")
}
