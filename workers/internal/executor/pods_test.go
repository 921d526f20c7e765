package executor_test

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// podOf makes a pod that the stand-in for nodes leaves alone, and gives it a status.
func (b *bench) podOf(job, name, spec, status string) {
	b.Helper()
	b.eventually("the namespace can take pods", func() bool { return b.get(b.ref("v1", "ServiceAccount", "default")).Exists() })
	b.create(`{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `, labels: {batch.kubernetes.io/controller-uid: ` + job + `}},
    spec: {schedulingGates: [{name: test}], ` + spec + `}}`)
	patch := kube.Patch{Merge: true, Status: true, Body: toJSON(b, `{status: {conditions: [], `+status+`}}`)}
	if _, err := b.cluster.Patch(b.ctx, nameOf(b.ref("v1", "Pod", name)), patch); err != nil {
		b.Fatal(err)
	}
}

func endedJob(t *testing.T, uid, condition string) map[string]any {
	return tree(t, toJSON(t, `{metadata: {uid: `+uid+`}, status: {conditions: [{type: `+condition+`, status: "True", reason: BackoffLimitExceeded}]}}`))
}

func TestACrashLoopHasOneMessageInAllItsPhases(t *testing.T) {
	b := newBench(t)
	const crash = `{terminated: {exitCode: 137, reason: OOMKilled, message: at 10:03}}`
	for _, container := range []string{
		`state: ` + crash,
		`restartCount: 1, state: {waiting: {reason: CrashLoopBackOff, message: back-off 20s}}, lastState: ` + crash,
		`restartCount: 2, state: {running: {startedAt: "2020-01-01T00:00:00Z"}}, lastState: ` + crash,
	} {
		pod := tree(t, toJSON(t, `{spec: {restartPolicy: Always}, status: {phase: Running, containerStatuses: [{name: main, `+container+`}]}}`))
		b.wantVerdict(b.ref("v1", "Pod", "p"), pod, "", "waiting: container main keeps crashing (CrashLoopBackOff): exit code 137: OOMKilled")
	}
	for status, want := range map[string]string{
		`phase: Failed, containerStatuses: [{state: ` + crash + `}]`:                                      "failed: exit code 137: OOMKilled: at 10:03",
		`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`:                      "waiting: it cannot be scheduled (Unschedulable)",
		`containerStatuses: [{name: main, image: web, state: {waiting: {reason: ErrImagePull}}}]`:         "waiting: container main cannot pull image web (ImagePullBackOff)",
		`initContainerStatuses: [{name: main, image: web, state: {waiting: {reason: InvalidImageName}}}]`: "waiting: container main is waiting (InvalidImageName)",
	} {
		b.wantVerdict(b.ref("v1", "Pod", "p"), tree(t, toJSON(t, `{metadata: {name: web-0}, status: {`+status+`}}`)), "", want)
	}
}

func TestAFailedJobIsNotOverWhileItsPodRuns(t *testing.T) {
	b := newBench(t)
	b.podOf("old", "p", `restartPolicy: Never, containers: [{name: main, image: tool}]`, `phase: Running`)
	// Kubernetes 1.30 writes this condition before the pods have stopped.
	verdict, err := b.executor.Judge(b.ctx, b.ref("batch/v1", "Job", "work"), endedJob(t, "old", "Failed"), "")
	if err != nil || verdict.Failed || !verdict.Stopping() {
		t.Errorf("got %+v, %v; want it to be stopping", verdict, err)
	}
	b.remove(b.ref("v1", "Pod", "p"))
	b.wantVerdict(b.ref("batch/v1", "Job", "work"), endedJob(t, "old", "Failed"), "", "failed: its pod was deleted (BackoffLimitExceeded)")
}

func TestWhatAPodSaysIsScrubbedOfEverySecretThatItIsGiven(t *testing.T) {
	b := newBench(t)
	ref := b.ref("batch/v1", "Job", "work")
	b.create(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: Zq7xLm9vK2}}`)
	ended := func(phase, code, message string) string {
		return `phase: ` + phase + `, containerStatuses: [{name: main, state: {terminated: {exitCode: ` + code + `, message: '` + message + `'}}}]`
	}
	const plain = `containers: [{name: main, image: tool}]`
	for name, spec := range map[string]string{
		"env":       `containers: [{name: main, image: tool, env: [{name: P, valueFrom: {secretKeyRef: {name: login, key: password}}}]}]`,
		"envfrom":   `containers: [{name: main, image: tool, envFrom: [{secretRef: {name: login}}]}]`,
		"volume":    plain + `, volumes: [{name: v, secret: {secretName: login}}]`,
		"projected": plain + `, volumes: [{name: v, projected: {sources: [{secret: {name: login}}]}}]`,
	} {
		b.podOf(name, name, `restartPolicy: Never, `+spec, ended("Failed", "1", "bad Zq7xLm9vK2 here"))
		b.wantVerdict(ref, endedJob(t, name, "Failed"), "", "failed: exit code 1: bad [redacted] here (BackoffLimitExceeded)")
	}
	const mounting = `restartPolicy: Never, ` + plain + `, volumes: [{name: v, secret: {secretName: login}}]`
	b.podOf("output", "output", mounting, ended("Succeeded", "0", `{"file": "a", "dsn": "u:\u005aq7xLm9vK2@db"}`))
	b.wantVerdict(ref, endedJob(t, "output", "Complete"), "", `ready {"file": "a", "dsn": "u:[redacted]@db"}`)

	pod, err := b.executor.Read(b.ctx, b.ref("v1", "Pod", "env"), "v1", "")
	if err != nil || strings.Contains(string(pod), "Zq7xLm9vK2") {
		t.Fatalf("a Pod that is a child is read as %s, %v", pod, err)
	}
	b.wantVerdict(b.ref("v1", "Pod", "env"), tree(t, pod), "", "failed: exit code 1: bad [redacted] here")

	b.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pods}, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}`)
	b.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: pods},
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pods}, subjects: [{kind: User, name: lister}]}`)
	b.eventually("the role holds", func() bool {
		_, err := b.cluster.As("lister").List(b.ctx, kube.Query{Kind: kube.Kind{Version: "v1", Kind: "Pod"}, Namespace: ref.Namespace})
		return err == nil
	})
	b.wantVerdict(ref, endedJob(t, "env", "Failed"), "lister", "failed: exit code 1: (its message is withheld, as Secret login may not be read) (BackoffLimitExceeded)")
	b.wantVerdict(ref, endedJob(t, "output", "Complete"), "lister", "ready, with no output: Secret login may not be read")

	b.eventually("the Secret has changed in a later second than the pod was made", func() bool {
		b.edit(b.ref("v1", "Secret", "login"), `{stringData: {password: after-`+b.get(b.ref("v1", "Secret", "login")).ResourceVersion+`}}`)
		verdict, _ := b.executor.Judge(b.ctx, ref, endedJob(t, "env", "Failed"), "")
		return strings.Contains(verdict.Message, "withheld, as Secret login has changed")
	})
	b.eventually("an output, which may hold the old password, is withheld too", func() bool {
		b.edit(b.ref("v1", "Secret", "login"), `{stringData: {password: after-`+b.get(b.ref("v1", "Secret", "login")).ResourceVersion+`}}`)
		verdict, _ := b.executor.Judge(b.ctx, ref, endedJob(t, "output", "Complete"), "")
		return verdict.Ready && verdict.Output == nil && strings.Contains(verdict.Message, "Secret login has changed")
	})
	b.remove(b.ref("v1", "Secret", "login"))
	b.wantVerdict(ref, endedJob(t, "env", "Failed"), "", "failed: exit code 1: (its message is withheld, as Secret login is gone) (BackoffLimitExceeded)")
}

func TestAnOutputThatWasCutOrLostIsNotTaken(t *testing.T) {
	b := newBench(t)
	ref := b.ref("batch/v1", "Job", "work")
	succeeded := func(name, containers, message string) map[string]any {
		b.podOf(name, name, `restartPolicy: Never, containers: [`+containers+`]`,
			`phase: Succeeded, containerStatuses: [{name: a, state: {terminated: {exitCode: 0, message: '`+message+`'}}}]`)
		return endedJob(t, name, "Complete")
	}
	const one, four = `{name: a, image: x}`, `{name: a, image: x}, {name: b, image: x}, {name: c, image: x}, {name: d, image: x}`
	const cut = "ready, with no output: Kubernetes cut it to "
	full := `["` + strings.Repeat("x", 4092) + `"]`
	b.wantVerdict(ref, succeeded("full", one, full), "", "ready "+full)
	b.wantVerdict(ref, succeeded("ids", one, `[7, 1.5, 10276657743932975437]`), "", `ready [7, 1.5, "10276657743932975437"]`)
	b.wantVerdict(ref, succeeded("digits", one, strings.Repeat("1", 4096)), "", cut+"4096 bytes; write less to the termination log")
	b.wantVerdict(ref, succeeded("shared", four, full[:3072]), "", cut+"3072 bytes; write less to the termination log")
	b.wantVerdict(ref, endedJob(t, "podless", "Complete"), "", "ready, with no output: its pod was gone before it was read")
}

func TestAJobRunsOnceByDefaultAndAnExistingOneKeepsItsSettings(t *testing.T) {
	b := newBench(t)
	const bare = `{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {template: {spec: {containers: [{name: main, image: tool}]}}}}`
	ref := b.ref("batch/v1", "Job", "work")
	b.want(b.updateOf(b.want(b.applyOf(bare), nil, events.Created), bare), nil, events.Unchanged)
	b.wantField(ref, 0, "spec", "backoffLimit")
	b.wantField(ref, "Never", "spec", "template", "spec", "restartPolicy")

	ref.Name = "old"
	old := strings.Replace(bare, "work", "old", 1)
	earlierDefaults := strings.NewReplacer(
		"{template: {spec: {", "{backoffLimit: 6, template: {spec: {restartPolicy: OnFailure, ", "image: tool", "image: tool, terminationMessagePolicy: File")
	made := b.want(b.applyOf(earlierDefaults.Replace(old)), nil, events.Created)
	b.want(b.updateOf(made, old), nil, events.Unchanged)
	b.wantField(ref, 6, "spec", "backoffLimit")
}
