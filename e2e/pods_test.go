package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/diagnose"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// seedWith is a plan of one step that runs once. Its Job's pod has the instance's image, and more fields.
func seedWith(step, job, pod, container string) string {
	return fmt.Sprintf(`
  plans:
    - name: deploy
      steps:
        - {name: seed, once: true, job: {template: {spec: {containers: [{name: main, image: "${self.spec.image}", %s}], %s}}, %s}, %s}`,
		container, pod, job, step)
}

func (w widget) awaitPending(text string) {
	w.kind.t.Helper()
	w.AwaitCondition("Reconciling", "cannot start: "+text)
	w.awaitWaiting("seed", events.ReasonJobPending)
}

func (w widget) awaitStarts(count int) {
	w.kind.t.Helper()
	w.kind.Eventually("the Job's pod to start", func() error { return servertest.Equal("the starts", len(w.jobs()), count) })
}

func TestAJobThatCannotStartSaysWhyAndGivesWayToTheCorrection(t *testing.T) {
	k := sharedWidgets(t, seedWith("", "",
		`volumes: [{name: files, secret: {secretName: "${self.spec.other}"}}]`,
		`env: [{name: A, valueFrom: {secretKeyRef: {name: "${self.spec.value}", key: a}}}]`))
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: "1"}, stringData: {a: b}}`)
	mistakes := []struct{ name, spec, cause string }{
		{"image", `image: "app:stuck"`, "container main cannot pull image app:stuck"},
		{"node", `image: "app:unschedulable"`, "its pod cannot be scheduled (Unschedulable): 0/1 nodes"},
		{"variable", `value: typo`, `container main is waiting (CreateContainerConfigError): secret "typo" not found`},
		{"volume", `other: typo`, `its pod cannot be set up (FailedMount): MountVolume.SetUp failed for volume "files" : secret "typo" not found`},
	}
	var instances []widget
	for _, mistake := range mistakes {
		instances = append(instances, k.create(mistake.name, mistake.spec))
	}
	for i, w := range instances {
		w.awaitPending(mistakes[i].cause)
		w.set(`"image": "app:1", "value": "1", "other": "1"`)
	}
	for _, w := range instances {
		w.AwaitReady()
		w.wantJobs("seed")
	}
}

func TestAJobWhosePodsAreRefusedSaysWhyAlsoAfterATimeout(t *testing.T) {
	k := sharedWidgets(t, seedWith("", "", `hostNetwork: "${self.spec.flag}"`, "")+`
    - name: check
      steps: [{name: look, timeout: 7s, job: {template: {spec: {hostPID: true, containers: [{name: main, image: task}]}}}}]`)
	k.Kubectl(t, "label", "namespace", k.NS, "pod-security.kubernetes.io/enforce=baseline")
	k.Eventually("the level to be enforced", func() error {
		_, err := k.TryKubectl(`{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {hostPID: true, containers: [{name: main, image: task}]}}`,
			"create", "-n", k.NS, "--dry-run=server", "-f", "-")
		return servertest.Equal("a refusal", strings.Contains(fmt.Sprint(err), "PodSecurity"), true)
	})
	w := k.create("w", "flag: true")
	w.awaitPending(`its pod is refused (FailedCreate): violates PodSecurity "baseline:latest"`)
	w.set(`"flag": false`)
	w.AwaitReady()

	w.run("check")
	failure := w.awaitRun(3, engine.Failed).Summary.Failures[0]
	if failure.Reason != events.ReasonTimeout || !strings.Contains(failure.Message, "hostPID=true") {
		t.Errorf("the run failed with %+v, want a timeout that names the refusal", failure)
	}
}

func TestAJobThatStartsUnseenAsItIsStoppedStillRunsOnce(t *testing.T) {
	k := sharedWidgets(t, seedWith("", "backoffLimit: 3", "", ""))
	k.pods("w-seed-1-", devcluster.Behavior{Unreported: true})
	w := k.create("w", "")
	w.awaitStarts(1)
	w.set(`"image": "app:2"`)
	w.AwaitReady()
	w.wantJobs("seed")
	w.wantList("skipped steps", w.skipped(), "seed DoneBefore")
}

func TestAJobResourceThatNeverStartedIsMadeAgainForTheCorrection(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: task
      template: {apiVersion: batch/v1, kind: Job, metadata: {name: w-task}, spec: {template: {spec: {containers: [{name: main, image: "${self.spec.image}"}]}}}}`)
	w := k.create("w", `image: "app:stuck"`)
	w.AwaitCondition("Reconciling", "cannot pull image app:stuck")
	w.set(`"image": "app:1"`)
	w.AwaitReady()
	w.awaitStarts(1)
}

func TestAFailedJobRunsOnceAndItsLastLinesAreKeptWithoutThePassword(t *testing.T) {
	k := sharedWidgets(t, seedWith("", "", "",
		`env: [{name: P, valueFrom: {secretKeyRef: {name: login, key: password}}}]`))
	const password = "Jx4mQ9tLw2Vb7Rk5"
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}`)
	const statement = "STATEMENT: ALTER ROLE app PASSWORD '%s'"
	k.pods("w-", devcluster.Behavior{
		ExitCode: 3, Log: strings.Repeat(strings.Repeat("noise ", 20)+"\n", 50) + fmt.Sprintf(statement, password) + "\nERROR: no role app\n",
	})
	w := k.create("w", "")
	w.AwaitCondition("Stalled", fmt.Sprintf(statement, events.Redacted)+" ERROR: no role app")
	w.wantJobs("seed")

	answer := k.why(w)
	lines := answer.Causes[0].Lines
	if len(lines) < 3 || lines[len(lines)-1] != "ERROR: no role app" {
		t.Errorf("why gives the lines %q", lines)
	}
	for place, text := range map[string]string{
		"the log": k.Log(), "the streams": k.EveryMessage(), "why": fmt.Sprint(answer),
		"an Event or the status": k.Kubectl(t, "get", "events,widgets."+k.Group, "-n", k.NS, "-o", "json"),
	} {
		if strings.Contains(text, password) {
			t.Errorf("the password is in %s", place)
		}
	}
}

func TestWhyWithholdsWhatAJobSaidOnceItsOptionalSecretIsGone(t *testing.T) {
	k := sharedWidgets(t, seedWith("", "", "", `env: [{name: P, valueFrom: {secretKeyRef: {name: login, key: password, optional: true}}}]`))
	const password = "Jx4mQ9tLw2Vb7Rk5"
	login := k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}`)
	k.pods("w-", devcluster.Behavior{ExitCode: 3, Message: "cannot log in with " + password})
	w := k.create("w", "")
	w.AwaitCondition("Stalled", "cannot log in with "+events.Redacted)
	login.Delete()

	if answer := fmt.Sprint(k.why(w)); strings.Contains(answer, password) || !strings.Contains(answer, "Secret login is gone") {
		t.Errorf("why says %s", answer)
	}
}

func TestAJobThatLosesItsPodGivesTheRealCause(t *testing.T) {
	k := sharedWidgets(t, seedWith("", "", `restartPolicy: "${self.spec.value}"`, ""))
	k.pods("restarted-", devcluster.Behavior{ExitCode: 7})
	k.pods("deleted-", devcluster.Behavior{Hold: true})
	k.pods("jobless-", devcluster.Behavior{Hold: true, StopDelay: 1})
	restarted, deleted, jobless := k.create("restarted", "value: OnFailure"), k.create("deleted", "value: Never"), k.create("jobless", "value: Never")

	deleted.awaitStarts(1)
	k.Kubectl(t, "delete", "pod", "-n", k.NS, "--wait=false", "-l", "job-name="+deleted.job("seed").Name)
	jobless.awaitStarts(1)
	job := jobless.job("seed")
	job.Delete()

	jobless.AwaitCondition("Stalled", "it was deleted before it finished")
	if running := k.Kubectl(t, "get", "pods", "-n", k.NS, "-o", "name", "-l", "job-name="+job.Name, "--field-selector=status.phase=Running"); running != "" {
		t.Errorf("the step has failed while %s runs", running)
	}
	deleted.AwaitCondition("Stalled", "its pod was deleted")
	restarted.AwaitCondition("Stalled", "exit code 7")
}

func TestAnOutputThatWasCutStopsWhatWouldReadIt(t *testing.T) {
	k := sharedWidgets(t, seedWith("retries: 2", "", "", "")+`
        - {name: use, job: $JOB("${string(outputs.deploy.seed)}")}`)
	k.pods("w-seed", devcluster.Behavior{Message: `"` + strings.Repeat("x", 5000) + `"`})
	w := k.create("w", "")
	w.AwaitCondition("Stalled", "its output cannot be used: Kubernetes cut it to 4096 bytes")
	w.wantJobs("seed")
}

func TestAnIndexedJobOfALongNamedInstanceRuns(t *testing.T) {
	k := sharedWidgets(t, seedWith("", "completionMode: Indexed, completions: 11, parallelism: 11", "", ""))
	k.ready(strings.Repeat("w", 48), "")
	if runs := k.StandIn().JobRuns(k.NS); len(runs) != 11 {
		t.Errorf("%d pods ran, want 11", len(runs))
	}
}

func TestAnUnreadyWorkloadGivesItsContainersReasonOnce(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: server
      template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w-server}, spec: {selector: {matchLabels: {app: w}},
        template: {metadata: {labels: {app: w}}, spec: {containers: [{name: main, image: app, envFrom: [{secretRef: {name: login}}]}]}}}}`)
	const password = "Jx4mQ9tLw2Vb7Rk5"
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}`)
	w := k.ready("w", "")
	mend := k.pods("w-server", devcluster.Behavior{ExitCode: 2, Message: "starting\nbad password " + password})
	const reason = "container main keeps crashing (CrashLoopBackOff): exit code 2"
	w.AwaitStatus(func(status projections.Status) error {
		return servertest.Equal("the reason's presence", strings.Contains(status.Conditions[0].Message, reason), true)
	})
	k.Eventually("two restarts", func() error {
		restarts := k.Kubectl(t, "get", "pods", "-n", k.NS, "-o", "jsonpath={.items[0].status.containerStatuses[0].restartCount}")
		return servertest.Equal("that they have happened", restarts >= "2", true)
	})
	told := 0
	for _, judged := range servertest.Events[events.ObjectJudged](w.History()) {
		if strings.Contains(judged.Message, "crashing") {
			told++
		}
	}
	if told != 1 {
		t.Errorf("the crash loop was recorded %d times", told)
	}
	if answer := fmt.Sprint(k.why(w)); !strings.Contains(answer, "bad password "+events.Redacted) || strings.Contains(answer, password) {
		t.Errorf("why answers %s", answer)
	}
	mend()
	w.AwaitReady()
}

const statefulServer = `
  resources:
    - id: server
      template:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: "${self.metadata.name}"}
        spec:
          replicas: 2
          selector: {matchLabels: {app: "${self.metadata.name}"}}
          template: {metadata: {labels: {app: "${self.metadata.name}"}}, spec: {containers: [{name: main, image: "${self.spec.image}"}]}}`

func TestAStatefulSetsBrokenPodIsReplacedOnceItsImageIsCorrected(t *testing.T) {
	k := sharedWidgets(t, statefulServer)
	w := k.create("w", `image: "app:failing"`)
	w.AwaitCondition("Reconciling", "keeps crashing")
	w.set(`"image": "app:1"`)
	w.AwaitReady()

	sound := k.Object("v1", "Pod", "w-0")
	uid := k.uid(sound)
	w.set(`"image": "app:stuck"`)
	w.AwaitCondition("Reconciling", "cannot pull image app:stuck")
	w.set(`"image": "app:1"`)
	w.AwaitReady()
	if k.uid(sound) != uid {
		t.Error("the pod that was well has been replaced too")
	}
}

func TestAStatefulSetsPodThatStillRunsIsOnlyNamed(t *testing.T) {
	k := sharedWidgets(t, statefulServer)
	t.Cleanup(k.StandIn().AddRule(func(pod *corev1.Pod) (devcluster.Behavior, bool) {
		return devcluster.Behavior{Hold: true}, pod.Namespace == k.NS && pod.Spec.Containers[0].Image == "app:busy"
	}))
	w := k.create("w", `image: "app:busy"`)
	busy := k.Object("v1", "Pod", "w-0")
	busy.AwaitField("status.phase", "Running")
	w.set(`"image": "app:1"`)
	command := "kubectl delete pod w-0 -n " + k.NS
	w.AwaitCondition("Reconciling", command)
	if answer := fmt.Sprint(k.why(w)); !strings.Contains(answer, "[kubectl delete pod/w-0 -n "+k.NS+"]") {
		t.Errorf("why answers %s", answer)
	}
	k.Kubectl(t, strings.Fields(command)[1:]...)
	w.AwaitReady()
}

func (k widgets) why(w widget) projections.Cause {
	k.t.Helper()
	cluster, err := kubeclient.New(k.Config())
	if err != nil {
		k.t.Fatal(err)
	}
	state := w.History().State
	found := inspect.Found{Instance: state.Instance, History: &history.History{ID: state.Instance.History(), State: state}}
	answer, err := diagnose.Why(k.t.Context(), &inspect.Installation{Sources: inspect.Sources{Cluster: cluster, Store: k.Store()}}, found, "")
	if err != nil {
		k.t.Fatal(err)
	}
	return answer
}

func remotePodsThatFail(t *testing.T, f *fleetRig) {
	const password = "Jx4mQ9tLw2Vb7Rk5"
	f.a.join()
	f.a.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}`)
	f.a.Pods(t, f.NS, "task-", devcluster.Behavior{ExitCode: 1, Message: "bad password " + password})
	f.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: remote-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Remote, spec: {image: string}}
  resources:
    - id: server
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: server}, spec: {selector: {matchLabels: {app: server}},
        template: {metadata: {labels: {app: server}}, spec: {containers: [{name: main, image: "${self.spec.image}"}]}}}}
    - id: task
      after: [server]
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template: {apiVersion: batch/v1, kind: Job, metadata: {name: task}, spec: {
        template: {spec: {containers: [{name: main, image: task, envFrom: [{secretRef: {name: login}}]}]}}}}`)
	remote := f.Apply(`{apiVersion: $GROUP/v1, kind: Remote, metadata: {name: r}, spec: {image: "app:stuck"}}`)
	remote.AwaitCondition("Reconciling", "cannot pull image app:stuck")
	f.awaitWhy(remote, "Pod/server-0 on "+f.a.name+": container main cannot pull image app:stuck")
	remote.Patch(`{"spec": {"image": "app:1"}}`)
	remote.AwaitCondition("Stalled", "bad password "+events.Redacted)
	if answer := f.awaitWhy(remote, "-c main --context "+f.a.name+" -n "+f.NS); strings.Contains(answer, password) {
		t.Errorf("why gives the password away: %s", answer)
	}

	// A reader learns nothing of an object that is not Reckon's.
	f.a.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: foreign, finalizers: [example.com/keep]}}`)
	f.a.Kubectl(t, "delete", "-n", f.NS, "configmap/foreign", "--wait=false")
	answer, err := f.Store().Diagnose(t.Context(), events.Ref{Target: f.a.name, Kind: "ConfigMap", Namespace: f.NS, Name: "foreign"})
	if err != nil || string(answer) != "{}" {
		t.Errorf("the agent said %s, %v of another's object", answer, err)
	}
}
