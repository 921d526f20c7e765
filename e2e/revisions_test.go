package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// revise applies a Workflow, and waits until the instances have heard of it.
func (k widgets) revise(body string, instances ...widget) {
	k.t.Helper()
	hash := k.value(k.define(body), "status.revision")
	for _, w := range instances {
		w.awaitState("the new revision", func(state *engine.State) bool { return state.Desired.Revision == hash })
	}
}

func (w widget) wantNext(command string) {
	w.kind.t.Helper()
	var next []string
	for _, cause := range projections.Why(w.History().State, projections.WhyOptions{Namespace: w.Namespace}).Causes {
		next = append(next, cause.Next...)
	}
	if !strings.Contains(strings.Join(next, "\n"), command) {
		w.kind.t.Errorf("why offers %q, and not %q", next, command)
	}
}

func TestARevisionThatChangesNothingStartsNoRunAndClearsNoFailure(t *testing.T) {
	const original = `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - name: update
      description: Migrats
      onFailure: [rollback]
      steps: [{name: migrate, job: $JOB()}]`
	k := sharedWidgets(t, original)
	well, failed := k.ready("well", ""), k.ready("failed", "")
	k.pods("failed-migrate", devcluster.Behavior{ExitCode: 1})
	failed.set(`"value": "2"`)
	failed.awaitRun(3, engine.Succeeded)

	edits := strings.NewReplacer("Migrats", "Migrates", "id: config,", "id: config, deletion: Retain,")
	k.revise(`
      tier: string | default=gold
    status: {tier: "${self.spec.tier}"}`+edits.Replace(original)+`
    - {name: report, steps: [{name: tell, job: $JOB("${self.spec.tier} ${self.metadata.uid}")}]}`, well, failed)
	for _, w := range []widget{well, failed} {
		w.AwaitField("status.tier", "gold")
		w.configMap("config").AwaitField("metadata.ownerReferences", nil)
		w.run("report")
	}
	well.awaitRun(2, engine.Succeeded)
	well.wantPlans("deploy, report")
	failed.awaitRun(4, engine.Succeeded)
	failed.AwaitCondition("Stalled", "JobFailed")
	failed.wantPlans("deploy, update, rollback, report")
	k.wantValue(failed.configMap("config"), "data.value", "1")
}

func TestWhatAFailedPlanLeftOutlastsEditsToTheWorkflow(t *testing.T) {
	const original = `
  resources:
    - {id: server, template: $SERVER}
  plans:
    - name: restore
      steps:
        - {name: stop, apply: [server], with: {spec: {replicas: 0}}}
        - {name: load, job: $JOB()}
        - {name: start, apply: [server]}`
	k := sharedWidgets(t, original)
	w := k.ready("db", "")
	mend := k.pods("db-load", devcluster.Behavior{ExitCode: 1})
	w.run("restore")
	w.awaitRun(2, engine.Failed)

	k.revise(strings.Replace(original, "resources:", "resources:\n    - {id: config, template: $MAP(config)}", 1)+`
    - {name: report, steps: [{name: rest, sleep: 0s}]}`, w)
	w.AwaitCondition("Stalled", "plan restore (run 2)")
	w.wantRefused(events.Request{Action: events.ActionRun, Plan: "report"}, "still uses revision "+w.History().State.Succeeded.Revision)
	w.wantNext("reckon retry widget/db")
	k.wantValue(w.server(), "spec.replicas", "0")
	w.wantPlans("deploy, restore")

	mend()
	w.do(events.ActionRetry)
	w.awaitRun(3, engine.Succeeded)
	w.AwaitReady()
	k.wantValue(w.server(), "spec.replicas", "1")
	k.wantValue(w.configMap("config"), "data.value", "1")
}

func TestARenamedOnceStepDoesNotRunAgain(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - {name: deploy, steps: [{name: init, once: true, job: $JOB()}]}`)
	w := k.ready("db", "")
	first := w.AwaitReady().Checkpoint.Revision
	k.Object("reckon.dev/v1alpha1", "Workflow", "widget-$NS").In("").Patch(`{"spec": {"plans": [{"name": "deploy", "steps": [{"name": "format", "once": true, "sleep": "0s"}]}]}}`)
	k.Object("reckon.dev/v1alpha1", "Workflow", "widget-$NS").In("").AwaitCondition("Stalled", "formerly: [deploy/init] ("+k.NS+"/db)")

	k.revise(`
  plans:
    - {name: deploy, steps: [{name: format, formerly: [init], once: true, job: $JOB()}]}`, w)
	w.awaitRun(2, engine.Succeeded)
	w.wantJobs("init")

	t.Log("a pin does not take an instance back to the former name, until that is allowed")
	newer := k.widget(k.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: newer, annotations: {reckon.dev/revision: latest}}, spec: {}}`))
	newer.AwaitReady()
	newer.Patch(`{"metadata": {"annotations": {"reckon.dev/revision": "` + first + `"}}}`)
	newer.AwaitCondition("Stalled", "lacks the once step deploy/format")
	newer.wantJobs("format")
	k.Object("reckon.dev/v1alpha1", "Workflow", "widget-$NS").In("").Patch(`{"metadata": {"annotations": {"reckon.dev/allow-breaking": "` + first + `"}}}`)
	newer.awaitRun(2, engine.Succeeded)
	newer.wantJobs("format, init")
}

func TestACancelledChangeCanBeRolledBack(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: server, template: $SERVER}
  plans:
    - name: update
      steps:
        - {name: stop, apply: [server], with: {spec: {replicas: 0}}}
        - {name: rest, sleep: 1h}`)
	w := k.ready("db", "")
	w.set(`"image": "app:2"`)
	w.awaitWaiting("rest", events.ReasonSleeping)
	w.do(events.ActionCancel)
	w.wantNext("reckon run widget/db rollback")
	w.run("rollback")
	w.awaitRun(3, engine.Succeeded)
	k.wantValue(w.server(), "spec.replicas", "1")
	k.wantValue(w.server(), podImage, "app:1")
}

func TestAcceptedWorkOutlivesALostHistory(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	server := k.Start()
	k.define(`
  resources:
    - {id: disk, deletion: Retain, template: $MAP(disk)}
    - {id: note, template: $MAP(note)}
    - {id: server, template: $SERVER}
  plans:
    - {name: deploy, steps: [{name: init, once: true, job: $JOB()}]}
    - {name: read, steps: [{name: ask, approve: {}}, {name: print, job: $JOB("${note.metadata.uid}")}]}
    - {name: update, steps: [{name: migrate, job: $JOB()}]}
    - {name: backup, args: {file: string}, steps: [{name: dump, job: $JOB("${run.args.file}")}]}
    - name: restore
      steps:
        - {name: stop, apply: [server], with: {spec: {replicas: 0}}}
        - {name: load, job: $JOB()}
        - {name: check, job: $JOB("${disk.metadata.name}")}
        - {name: start, apply: [server]}
    - {name: delete, steps: [{name: last, job: $JOB()}]}`)
	k.pods("failed-init", devcluster.Behavior{ExitCode: 1})
	k.pods("older-init", devcluster.Behavior{ExitCode: 1})
	failed, older, updating, restoring := k.create("failed", ""), k.create("older", ""), k.create("updating", ""), k.ready("restoring", "")
	releases := []func(){k.pods("updating-migrate", devcluster.Behavior{Hold: true}), k.pods("restoring-load", devcluster.Behavior{Hold: true})}
	releases = append(releases, k.pods("leaving-last", devcluster.Behavior{Hold: true}))
	reading := k.create("reading", "")
	leaving := k.ready("leaving", "")
	leaving.Delete()
	leaving.awaitWaiting("last", events.ReasonJobRunning)
	updating.AwaitReady()
	updating.set(`"value": "2"`)
	restoring.run("restore")
	reading.AwaitReady()
	reading.run("read")
	updating.awaitWaiting("migrate", events.ReasonJobRunning)
	updating.ask(events.Request{Action: events.ActionRun, Plan: "backup", Args: map[string]string{"file": "nightly"}})
	updating.awaitNoRequests()
	restoring.awaitWaiting("load", events.ReasonJobRunning)
	failed.awaitRun(1, engine.Failed)
	older.awaitRun(1, engine.Failed)
	reading.awaitWaiting("ask", events.ReasonApproval)

	server.Stop()
	reading.configMap("note").Delete()
	older.Patch(`{"status": {"checkpoint": {"unfinished": null, "work": null}}}`, "status") // as format 1 wrote it
	k.Bus.Wipe()
	k.Start()
	for _, w := range []widget{failed, older, updating, restoring, reading, leaving} {
		w.awaitState("its recovery", func(state *engine.State) bool { return state.Checkpoint != nil })
	}
	older.AwaitCondition("Stalled", "HistoryLost")
	older.wantJobs("init")
	if standing := projections.StandingOf(failed.History().State); standing.State != projections.Stalled || standing.Reason != events.ReasonJobFailed {
		t.Errorf("after a once step that failed, it is %+v", standing)
	}
	failed.wantJobs("init")
	k.wantValue(restoring.server(), "spec.replicas", "0")

	for _, release := range releases {
		release()
	}
	// No repair runs beside the plan, so its step has to make the deleted object again.
	reading.do(events.ActionApprove)
	reading.awaitRun(2, engine.Succeeded)
	k.wantValue(reading.job("print"), podArgument, k.uid(reading.configMap("note")))
	leaving.AwaitGone()
	leaving.wantJobs("init, last")
	updating.awaitRun(3, engine.Succeeded)
	updating.wantJobs("init, migrate, dump")
	k.wantValue(updating.job("dump"), podArgument, "nightly")
	restoring.awaitRun(2, engine.Succeeded)
	restoring.wantJobs("init, load, check")
	k.wantValue(restoring.server(), "spec.replicas", "1")
	if checkpoint := updating.AwaitReady().Checkpoint; checkpoint.Work != nil || checkpoint.InDoubt != nil {
		t.Errorf("at rest, the checkpoint is %+v", checkpoint)
	}
}

func TestADefaultThatComesBeforeItsRevisionStartsNoRun(t *testing.T) {
	const body = `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - {name: report, steps: [{name: rest, sleep: 0s}]}`
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	k.Start()
	k.define(body)
	w := k.ready("w", "")

	// The CRD is written first, and the Workflow's status then names the revision.
	promotion := k.Proxy.Fail(clustertest.Match{Verb: "patch", Resource: "workflows", Subresource: "status"}, http.StatusInternalServerError)
	k.Object("reckon.dev/v1alpha1", "Workflow", "widget-$NS").In("").Patch(`{"spec": {"defines": {"spec": {"tier": "string | default=gold"}}}}`)
	w.AwaitField("spec.tier", "gold")
	w.run("report")
	w.awaitRun(2, engine.Succeeded)
	promotion.Remove()
	w.awaitState("the new revision", func(state *engine.State) bool { return strings.Contains(string(state.Succeeded.Self), "gold") })
	w.wantPlans("deploy, report")
}
