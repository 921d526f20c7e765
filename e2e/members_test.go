package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/rbac"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// workloadOf is a workload named after the instance and the first two letters of its kind, whose pods take commands. Spec and container hold further fields, each followed by a comma.
func workloadOf(kind, spec, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %[1]s, metadata: {name: "${self.metadata.name}-%[2]s"}, spec: {%[3]s
          selector: {matchLabels: {app: "${self.metadata.name}-%[2]s"}}, template: {
          metadata: {labels: {app: "${self.metadata.name}-%[2]s"}, annotations: {standin.reckon.dev/exec: '[{match: leader, stdout: "{\"ordinal\": 1}\n"}]'}},
          spec: {containers: [{%[4]s name: main, image: "${self.spec.image}"}]}}}}`, kind, strings.ToLower(kind[:2]), spec, container)
}

// execs lists the commands that have been started in the instance's pods, as "POD COMMAND".
func (w widget) execs() (lines []string) {
	for _, run := range w.kind.StandIn().ExecRuns(w.kind.NS) {
		if pod, isOwn := strings.CutPrefix(run.Pod, w.Name+"-"); isOwn {
			lines = append(lines, pod+" "+strings.Join(run.Command, " "))
		}
	}
	return lines
}

func (w widget) podUID(name string) string {
	return w.kind.uid(w.kind.Object("v1", "Pod", w.Name+"-"+name))
}

func (w widget) wantFailure(run int, reason events.Reason, text string) {
	w.kind.t.Helper()
	failures := w.awaitRun(run, engine.Failed).Summary.Failures
	if last := failures[len(failures)-1]; last.Reason != reason || !strings.Contains(last.Message, text) {
		w.kind.t.Errorf("run %d failed with %s: %s\nwant %s: %s", run, last.Reason, last.Message, reason, text)
	}
}

func (w widget) wantNoOutage() {
	w.kind.t.Helper()
	if outages := servertest.Events[events.OutageJudged](w.History()); len(outages) > 0 {
		w.kind.t.Errorf("its own restart counted as an outage: %+v", outages)
	}
}

func TestMembersAreUpgradedOneAtATimeUnderTheirBudgetWithTheLeaderLast(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: servers, template: `+workloadOf("StatefulSet", "replicas: 3, updateStrategy: {type: OnDelete},", "")+`}
  plans:
    - name: update
      steps:
        - {name: apply, apply: [servers]}
        - {name: leader, exec: {pod: "${pods(servers)[0].name}", command: [server, leader]}}
        - name: member
          forEach: ${pods(servers).filter(p, !p.updated).sortBy(p, p.ordinal == outputs.update.leader.ordinal)}
          steps:
            - {name: drain, exec: {pod: "${item.name}", command: [server, drain, "${index}"]}}
            - {name: restart, evict: {pod: "${item.name}"}}
        - {name: check, wait: "${pods(servers).all(p, p.ready && p.updated)}"}`)
	w := k.ready("w", "")
	budget := k.Apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: quorum}, spec: {minAvailable: 3, selector: {}}}`)
	first := w.podUID("st-0")
	w.set(`"image": "app:2"`)
	if active := w.awaitWaiting("member/w-st-0/restart", events.ReasonDisruptionBudget); !strings.Contains(active.Message, "quorum") {
		t.Errorf("the wait does not name its budget: %s", active.Message)
	}
	if w.podUID("st-0") != first {
		t.Fatal("the pod was evicted against its budget")
	}
	budget.Patch(`{"spec": {"minAvailable": 2}}`)
	w.awaitRun(2, engine.Succeeded)
	w.AwaitReady()
	w.wantList("commands", w.execs(), "st-0 server leader, st-0 server drain 0, st-2 server drain 1, st-1 server drain 2")
	k.wantValue(k.Object("apps/v1", "StatefulSet", "w-st"), "metadata.generation", "2")
	w.wantNoOutage()
}

func TestThePodsOfDeploymentsAndDaemonSetsAreRestartedWithTheRolesThatRBACPrints(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	body := `
  serviceAccount: {name: actor, namespace: $NS}
  resources:
    - {id: web, template: ` + workloadOf("Deployment", "replicas: 3,", "") + `}
    - {id: agent, template: ` + workloadOf("DaemonSet", "", "") + `}
  plans:
    - name: restart
      steps:
        - name: member
          forEach: ${pods(web) + pods(agent)}
          parallel: 2
          steps:
            - {name: drain, exec: {pod: "${item.name}", command: [drain, "${item.workload}", "${item.updated}"]}}
            - {name: restart, evict: {pod: "${item.name}"}}`
	documents, err := document.Parse("workflow.yaml", []byte(k.Expand(widgetHead+body)))
	if err != nil {
		t.Fatal(err)
	}
	revision, problems := workflow.Compile(documents[0], nil)
	if revision == nil {
		t.Fatal(problems)
	}
	rules, _ := json.Marshal(rbac.Roles(revision, rbac.Plurals{}, rbac.Charts{})[1].Rules)
	k.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: actor}, rules: ` + string(rules) + `}`)
	k.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: actor},
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: actor}, subjects: [{kind: ServiceAccount, name: actor, namespace: $NS}]}`)
	k.define(body)
	w := k.ready("w", "")
	pods := func() []string { return strings.Fields(k.Kubectl(t, "get", "pods", "-n", k.NS, "-o", "name")) }
	before := pods()
	w.run("restart")
	w.awaitRun(2, engine.Succeeded)
	if after := pods(); len(after) != 4 || slices.ContainsFunc(after, func(pod string) bool { return slices.Contains(before, pod) }) {
		t.Errorf("the pods were %v, and are now %v", before, after)
	}
	var commands []string
	for _, line := range w.execs() {
		commands = append(commands, line[strings.Index(line, " ")+1:])
	}
	slices.Sort(commands)
	w.wantList("commands", commands, "drain w-da true, drain w-de true, drain w-de true, drain w-de true")
	w.AwaitReady()
	w.wantNoOutage()
}

func TestACommandRunsOnlyInTheInstancesOwnPodsAndKeepsTheirSecrets(t *testing.T) {
	const password = "correct-horse-battery"
	k := sharedWidgets(t, `
    status: {said: "${outputs.ask.ask.said}"}
  resources:
    - {id: servers, template: `+workloadOf("StatefulSet", "", "envFrom: [{secretRef: {name: login}}],")+`}
  plans:
    - name: ask
      args: {pod: string | default=w-st-0, what: string, container: string | default=main}
      steps:
        - {name: ask, exec: {pod: "${run.args.pod}", container: "${run.args.container}", command: ["${run.args.what}"]}}
        - {name: use, wait: "${outputs.ask.ask.ok}"}
    - {name: kick, args: {pod: string}, steps: [{name: kick, evict: {pod: "${run.args.pod}"}}]}`)
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {PASSWORD: ` + password + `}}`)
	k.pods("w-st", devcluster.Behavior{Execs: []devcluster.ExecAnswer{
		{Match: "status", Stdout: `{"ok": true, "said": "with ` + password + `"}`},
		{Match: "fail", ExitCode: 3, Stdout: "unseen", Stderr: strings.Repeat("noise\n", 5000) + "login with " + password + " refused\n"},
		{Match: "flood", Stdout: strings.Repeat("x", 1<<20)},
		{Match: "break", Stdout: `{"ok": true}`, Breaks: true},
	}})
	w := k.ready("w", "")
	// It has the name and the labels of a member, and only its owner tells it from one.
	stranger := k.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: w-st-x, labels: {app: w-st}}, spec: {containers: [{name: main, image: app}]}}`)
	run := func(plan string, args ...string) {
		request := events.Request{Action: events.ActionRun, Plan: plan, Args: map[string]string{}}
		for pair := range slices.Chunk(args, 2) {
			request.Args[pair[0]] = pair[1]
		}
		w.ask(request)
	}
	run("ask", "what", "status")
	w.awaitRun(2, engine.Succeeded)
	k.wantValue(w.Object, "status.said", "with [redacted]")
	run("ask", "what", "fail")
	w.wantFailure(3, events.ReasonExecFailed, "noise login with [redacted] refused")
	w.wantFailure(3, events.ReasonExecFailed, "fail in pod w-st-0: exit code 3: ")
	run("ask", "what", "flood")
	w.wantFailure(4, events.ReasonOutputLost, "over the limit of 64 KiB")
	run("ask", "what", "break")
	w.wantFailure(5, events.ReasonOutcomeUnknown, "the connection to the pod broke")
	run("ask", "what", "status", "container", "mian")
	w.wantFailure(6, events.ReasonInvalid, `no container "mian"; it has main`)
	run("ask", "what", "status", "pod", "w-st-7")
	w.wantFailure(7, events.ReasonNoSuchPod, "there is no pod w-st-7")
	run("ask", "what", "status", "pod", stranger.Name)
	w.wantFailure(8, events.ReasonNoSuchPod, "not the instance's own")
	run("kick", "pod", stranger.Name)
	w.wantFailure(9, events.ReasonNoSuchPod, "not the instance's own")
	stranger.Await(nil)
	w.wantList("commands", w.execs(), "st-0 status, st-0 fail, st-0 flood, st-0 break")
	if history, _ := json.Marshal(w.History().Records); strings.Contains(string(history)+k.Log(), password) {
		t.Error("the password is in the history or the log")
	}
}

func TestARestartGoesOnAtItsMemberAndRepeatsNothingWhereverItsWorkerDies(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	server := k.Start()
	k.define(`
  resources:
    - {id: servers, template: ` + workloadOf("StatefulSet", "replicas: 3,", "") + `}
  plans:
    - name: restart
      steps:
        - name: member
          forEach: ${pods(servers)}
          steps:
            - {name: drain, exec: {pod: "${item.name}", command: [drain]}}
            - {name: restart, evict: {pod: "${item.name}"}}`)
	endless := devcluster.Behavior{Execs: []devcluster.ExecAnswer{{Until: make(chan struct{})}}}
	k.pods("w-st-0", endless)
	release := k.pods("w-st-1", endless)
	w := k.ready("w", "")
	w.run("restart")

	t.Log("while a command runs")
	w.awaitWaiting("member/w-st-0/drain", events.ReasonExecRunning)
	server.Kill()
	server = k.Start()
	w.wantFailure(2, events.ReasonOutcomeUnknown, "the outcome of drain in pod w-st-0 is unknown")

	t.Log("with its eviction delayed until the successor is there")
	held := k.Proxy.Hold(clustertest.Match{Verb: "create", Resource: "pods", Times: 1})
	w.ask(events.Request{Action: events.ActionSkip})
	held.Wait(t, 1)
	server.Kill()
	server = k.Start()
	w.awaitWaiting("member/w-st-1/drain", events.ReasonExecRunning)
	successor := w.podUID("st-0")
	if late := held.Release(); late[0].Status != 409 {
		t.Errorf("the delayed eviction was answered %d, want a conflict", late[0].Status)
	}

	t.Log("with the bus wiped while a command runs")
	server.Kill()
	k.Bus.Wipe()
	k.Start()
	w.AwaitCondition("Stalled", "its command may have run")
	release()
	w.do(events.ActionRetry)
	w.awaitRun(2, engine.Succeeded)
	w.wantList("commands", w.execs(), "st-0 drain, st-1 drain, st-1 drain, st-2 drain")
	if w.podUID("st-0") != successor {
		t.Error("the first member was restarted twice")
	}
}

func TestCommandsOutlastAnUpgradeOfReckon(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	old := k.Start()
	k.define(`
    status: {said: "${outputs.backup.dump}"}
  resources:
    - {id: servers, template: ` + workloadOf("StatefulSet", "", "") + `}
  plans:
    - {name: backup, steps: [{name: dump, exec: {pod: "${pods(servers)[0].name}", command: [dump]}}]}`)
	finish := make(chan struct{})
	k.pods("w", devcluster.Behavior{Execs: []devcluster.ExecAnswer{{Stdout: "done", Until: finish}}})
	// Of so many, some are all but sure to move to a new worker.
	var instances []widget
	for i := range 9 {
		instances = append(instances, k.create(fmt.Sprint("w", i), ""))
	}
	for _, w := range instances {
		w.AwaitReady()
		w.run("backup")
	}
	for _, w := range instances {
		w.awaitWaiting("dump", events.ReasonExecRunning)
	}
	questions, err := k.Conn.SubscribeSync(k.Store().Prefix() + ".lease.exec")
	if err != nil {
		t.Fatal(err)
	}
	k.Start()
	k.Start()
	k.Eventually("a new worker to ask about a command", func() error {
		count, _, _ := questions.Pending()
		return servertest.Equal("that one has", count > 0, true)
	})
	var stopping sync.WaitGroup
	stopping.Go(old.Stop)
	k.Eventually("the old worker to wait", func() error {
		return servertest.Equal("that it says so", strings.Contains(k.Log(), "waiting for commands in pods"), true)
	})
	close(finish)
	stopping.Wait()
	for _, w := range instances {
		w.awaitRun(2, engine.Succeeded)
		k.wantValue(w.Object, "status.said", "done")
		w.wantList("commands", w.execs(), "st-0 dump")
	}
}

func TestAnAttachedWorkloadRestartsItsOwnPods(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	k.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: restarter-$NS}
spec:
  attachesTo: {apiVersion: apps/v1, kind: StatefulSet, selector: {matchLabels: {restarter: $NS}}}
  plans:
    - {name: restart, steps: [{name: each, forEach: "${pods(self)}", evict: {pod: "${item.name}"}}]}`)
	set := k.Apply(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, labels: {restarter: $NS}}, spec: {replicas: 2,
      selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: app}]}}}}`)
	w := k.widget(set)
	before := []string{w.podUID("0"), w.podUID("1")}
	w.run("restart")
	w.awaitState("the restart to succeed", func(state *engine.State) bool { return state.Run(2) != nil && state.Run(2).Phase == engine.Succeeded })
	if after := []string{w.podUID("0"), w.podUID("1")}; after[0] == before[0] || after[1] == before[1] {
		t.Errorf("the pods' UIDs were %v, and are now %v", before, after)
	}
}
