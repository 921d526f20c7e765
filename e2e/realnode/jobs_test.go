//go:build realnode

package realnode

import (
	"fmt"
	"strings"
	"testing"
)

const (
	task         = "task/a"
	taskPassword = "correct-horse-battery"
	// untilTold is the start of a script that goes on once tell is called.
	untilTold = "until [ -f /tmp/go ]; do sleep 1; done; "
)

// testPods has pods fail in each way that a status must explain.
func testPods(u user) {
	u.define(u.read("e2e/realnode/testdata/task.yaml"))
	// The row that stops Reckon ends before the parallel ones begin.
	u.Run("pod-gone-before-it-is-read", func(t *testing.T) { loseThePodOfAFinishedJob(u.forTasks(t)) })
	u.Run("crash-loop", func(t *testing.T) {
		t.Parallel()
		testCrashLoop(user{u.installation, t, u.namespace})
	})
	for name, test := range map[string]func(user){
		"missing-image":  neverStarts(`image: "busybox:0.0.404"`, `"image": null`, "busybox:0.0.404"),
		"missing-secret": neverStarts(`secret: lgoin`, `"secret": null`, `lgoin`, "not found"),
		"no-node":        neverStarts(`os: plan9`, `"os": null`, "node affinity/selector"),
		"pod-security":   neverStarts(`privileged: true`, `"privileged": null`, "violates PodSecurity"),
		"quota":          exceedAQuota,
		"timeout":        timeOutUnstarted,
		"once":           failOnce,
		"long-log":       failWithALongLog,
		"password":       failWithThePassword,
		"deleted-pod":    deleteARunningPod,
		"restarts":       failInPlace,
		"output":         giveOutputs,
		"indexed":        runIndexedWithALongName,
		"on-failure":     failWhileAPodRuns,
	} {
		u.Run(name, func(t *testing.T) {
			t.Parallel()
			test(u.forTasks(t))
		})
	}
}

func (u user) forTasks(t *testing.T) user {
	u.T = t
	u = u.inNewNamespace()
	u.kubectl("create", "secret", "generic", "login", "--from-literal=password="+taskPassword)
	return u
}

func (u user) createTask(name, spec string) {
	u.Helper()
	u.apply(fmt.Sprintf("{apiVersion: examples.reckon.dev/v1, kind: Task, metadata: {name: %s}, spec: {%s}}", name, spec))
}

func (u user) tell(pod string) {
	u.Helper()
	u.kubectl("exec", pod, "--", "touch", "/tmp/go")
}

func (u user) wantStalled(texts ...string) {
	u.Helper()
	u.await(task, "stalled")
	u.kubectl("wait", task, "--for=condition=Stalled", timeout)
	u.wantText(u.get(task, condition("Stalled", "message")), texts...)
}

// neverStarts requires the cause in the status, and that the corrected spec does not queue behind the Job.
func neverStarts(mistake, correction string, cause ...string) func(user) {
	return func(u user) {
		u.createTask("a", mistake)
		u.awaitStanding(task, cause...)
		u.set(task, correction)
		u.await(task, "ready")
	}
}

func exceedAQuota(u user) {
	u.kubectl("create", "quota", "none", "--hard=pods=0")
	u.awaitValue("quota/none", "{.status.hard.pods}", "0")
	u.createTask("a", "")
	u.awaitStanding(task, "exceeded quota")
	u.kubectl("delete", "quota/none")
	u.await(task, "ready")
}

func timeOutUnstarted(u user) {
	u.createTask("a", "step: brief, os: plan9")
	u.wantStalled("node affinity/selector")
	u.want("the reason", u.get(task, "{.status.summary.failures[0].reason}"), "Timeout")
}

func failOnce(u user) {
	u.createTask("a", "script: exit 4")
	u.wantStalled("exit code 4")
	u.want("the pods' restarts", u.get("pods", "{.items[*].status.containerStatuses[0].restartCount}"), "0")
}

func failWithALongLog(u user) {
	u.createTask("a", `script: "for n in $(seq 300); do echo line $n of a long and uneventful log; done; echo the disk is on fire; exit 1"`)
	u.wantStalled("the disk is on fire")
	why := u.reckon("why", task)
	u.wantText(why, "line 299 of a long and uneventful log\n", "line 300 of a long and uneventful log\n", "the disk is on fire")
}

func failWithThePassword(u user) {
	u.createTask("a", `script: "echo cannot log in with $PASSWORD; exit 1"`)
	u.wantStalled("cannot log in with")
	u.wantText(u.get("pods", "{..terminated.message}"), taskPassword)
	for place, text := range map[string]string{
		"the status": u.get(task, "{.status}"),
		"the Events": u.get("events", "{..message}"),
		"why":        u.reckon("why", task),
		"the export": u.reckon("export", task),
		"the log":    u.kubectl("logs", "-n", systemNamespace, "reckon-0"),
	} {
		if strings.Contains(text, taskPassword) {
			u.Errorf("the password is in %s", place)
		}
	}
}

func deleteARunningPod(u user) {
	u.createTask("a", "script: sleep 3600")
	u.kubectl("delete", u.awaitRunningPod(task, "once"), "--wait=false")
	u.wantStalled("its pod was deleted")
}

func failInPlace(u user) {
	u.createTask("a", "step: restarting, script: exit 7")
	u.wantStalled("exit code 7")
}

func giveOutputs(u user) {
	u.createTask("a", `step: output, script: "echo [$(seq -s, 2000)] >/dev/termination-log"`)
	u.wantStalled("4096 bytes")
	if u.exists("configmap/a") {
		u.Fatal("the run went on with a fragment")
	}
	u.set(task, `"script": "echo [$(seq -s, 3)] >/dev/termination-log"`)
	u.kubectl("wait", "--for=create", "configmap/a", timeout)
	u.want("the output", u.get("configmap/a", "{.data.output}"), "[1,2,3]")
}

func loseThePodOfAFinishedJob(u user) {
	u.createTask("a", `step: output, script: "`+untilTold+`echo 42 >/dev/termination-log"`)
	pod := u.awaitRunningPod(task, "output")
	u.whileReckonIsDown(func() {
		u.tell(pod)
		u.kubectl("wait", "jobs", "--all", "--for=condition=Complete", timeout)
		u.kubectl("delete", pod, timeout)
	})
	u.wantStalled("its output cannot be used")
	if u.exists("configmap/a") {
		u.Fatal("the run went on with no output")
	}
}

func runIndexedWithALongName(u user) {
	name := strings.Repeat("a", 48)
	u.createTask(name, "step: indexed")
	u.await("task/"+name, "ready")
	u.want("the completed indexes", u.get("jobs", "{.items[*].status.completedIndexes}"), "0,1")
}

// One pod of two fails, and the other takes its whole grace period to stop.
func failWhileAPodRuns(u user) {
	u.createTask("a", `step: none, script: "`+untilTold+`exit 1"`)
	u.await(task, "ready")
	u.reckon("run", task, "pair")
	u.eventually("both pods", func() error { return contains(u.get("pods", "{.items[*].status.phase}"), "Running Running") })
	u.tell(u.awaitRunningPod(task, "pair"))
	u.await(task, "approval")
	u.want("the pods that run as onFailure begins", u.kubectl("get", "pods", "--field-selector=status.phase=Running", "-o", "name"), "")
}
