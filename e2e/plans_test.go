package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestThePlanIsChosenByWhatChanged(t *testing.T) {
	const body = `
  uses:
    - {id: profile, ref: {apiVersion: v1, kind: ConfigMap, name: profile}}
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - {name: update, steps: [{name: put, apply: [config]}]}
    - {name: first, onChange: [spec.image], steps: [{name: nap, sleep: 1ms}]}
    - {name: second, onChange: [spec.image, spec.other], steps: [{name: nap, sleep: 1ms}]}
    - {name: retune, onChange: [profile.data.size], steps: [{name: nap, sleep: 1ms}]}
    - {name: migrate, onChange: [revision], steps: [{name: nap, sleep: 1ms}]}`
	k := sharedWidgets(t, body)
	profile := k.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: profile}, data: {size: s}}`)
	w := k.ready("w", "")
	w.set(`"value": "2"`)
	w.awaitRun(2, engine.Succeeded)
	w.set(`"image": "app:2", "value": "3"`)
	w.awaitRun(4, engine.Succeeded)
	k.wantValue(w.configMap("config"), "data.value", "3")
	w.set(`"other": "2"`)
	w.awaitRun(5, engine.Succeeded)
	w.Patch(`{"metadata": {"labels": {"unread": "yes"}}}`)
	profile.Patch(`{"data": {"unread": "yes"}}`)
	profile.Patch(`{"data": {"size": "m"}}`)
	w.awaitRun(6, engine.Succeeded)
	k.define(strings.ReplaceAll(body, "$MAP(config)", "$MAP(renamed)"))
	w.awaitRun(7, engine.Succeeded)
	k.wantAbsent(w.configMap("config"))
	k.wantValue(w.configMap("renamed"), "data.value", "3")
	w.wantPlans("deploy, update, first, second, second, retune, migrate")
}

func TestANewerInputSupersedesARunOnceItsJobHasFinished(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - name: deploy
      steps:
        - {name: work, job: $JOB()}
        - {name: put, apply: [config]}`)
	release := k.pods("w-work-1-", devcluster.Behavior{Hold: true})
	w := k.create("w", "")
	w.awaitWaiting("work", events.ReasonJobRunning)
	w.set(`"value": "2"`)
	w.awaitState("the change to be known", (*engine.State).Outdated)
	w.wantPlans("deploy")
	release()
	w.AwaitReady()
	w.wantPlans("deploy, deploy")
	w.wantJobs("work, work")
	w.wantList("applies", w.commands(events.VerbApply), "config")
	k.wantValue(w.configMap("config"), "data.value", "2")
}

func TestAnUninterruptibleRunFinishesOnTheInputsAndRevisionThatItBeganWith(t *testing.T) {
	const body = `
  resources:
    - {id: server, template: $SERVER}
  plans:
    - name: upgrade
      onChange: [spec.image]
      interruptible: false
      steps:
        - {name: confirm, approve: {message: "${previous.spec.image} to ${self.spec.image}"}}
        - {name: roll, apply: [server]}
        - {name: check, job: $JOB("old ${self.spec.image}")}`
	k := sharedWidgets(t, body)
	w := k.ready("w", "")
	w.set(`"image": "app:2"`)
	w.awaitWaiting("confirm", events.ReasonApproval)
	w.set(`"image": "app:3"`)
	if active := w.awaitWaiting("confirm", events.ReasonApproval); active.Run != 3 || !strings.Contains(active.Message, "app:1 to app:3") {
		t.Errorf("before any effect, a newer input gave %+v", active)
	}
	w.wantRefused(events.Request{Action: events.ActionApprove, Run: 2}, "run 2 has nothing to approve")

	release := k.pods("w-server", devcluster.Behavior{Hold: true})
	w.do(events.ActionApprove)
	w.awaitWaiting("roll", events.ReasonNotReady)
	w.set(`"image": "app:4"`)
	k.define(strings.ReplaceAll(body, "old", "new"))
	w.awaitState("both changes to be known", func(state *engine.State) bool {
		return state.Desired.Revision != state.Attempted.Revision && strings.Contains(string(state.Desired.Self), "app:4")
	})
	release()
	if active := w.awaitWaiting("confirm", events.ReasonApproval); active.Run != 4 || !strings.Contains(active.Message, "app:3 to app:4") {
		t.Errorf("the queued change gave %+v", active)
	}
	k.wantValue(w.job("check"), podArgument, "old app:3")
}

func TestNothingSlipsPastAnApproval(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - name: update
      onFailure: [alarm]
      steps: [{name: confirm, approve: {}}]
    - name: backup
      steps:
        - {name: put, apply: [config]}
        - {name: dump, job: $JOB("${self.spec.value}")}
    - {name: alarm, steps: [{name: alarm, job: $JOB()}]}`)
	w := k.ready("w", "")
	w.set(`"value": "2"`)
	w.awaitWaiting("confirm", events.ReasonApproval)

	w.configMap("config").Delete()
	w.configMap("config").AwaitField("data.value", "1")
	w.run("backup")
	w.awaitState("the backup's success", func(state *engine.State) bool { return state.Run(3) != nil && state.Run(3).Phase == engine.Succeeded })
	w.awaitRun(2, engine.Running)
	k.wantValue(w.job("dump"), podArgument, "1")
	if active := w.awaitWaiting("confirm", events.ReasonApproval); active.Run != 2 {
		t.Errorf("after the backup the active plan is %+v, want run 2 back", active)
	}
	w.wantRefused(events.Request{Action: events.ActionSkip}, "needs an approval")

	w.ask(events.Request{Action: events.ActionReject, By: "dba", Note: "not today"})
	w.AwaitCondition("Stalled", "rejected by dba (unverified): not today")
	w.configMap("config").Patch(`{"data": {"value": "by hand"}}`)
	w.configMap("config").AwaitField("data.value", "1")

	w.do(events.ActionRetry)
	w.awaitWaiting("confirm", events.ReasonApproval)
	k.wantValue(w.configMap("config"), "data.value", "1")
	w.do(events.ActionApprove)
	w.AwaitReady()
	k.wantValue(w.configMap("config"), "data.value", "2")
	w.wantPlans("deploy, update, backup")
}

func TestAFailedChangeIsRolledBackAndStaysStalled(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
    - {id: extra, when: "${self.spec.flag}", template: $MAP(extra)}
  plans:
    - name: update
      onFailure: [alarm, rollback]
      steps:
        - {name: put, apply: [config, extra]}
        - {name: check, job: $JOB()}
    - {name: alarm, steps: [{name: alarm, job: $JOB()}]}`)
	mend := k.pods("w-check", devcluster.Behavior{ExitCode: 1})
	w := k.ready("w", "")
	w.set(`"value": "2", "flag": true`)
	w.awaitRun(4, engine.Succeeded)
	w.AwaitCondition("Stalled", "plan update (run 2), step check")
	k.wantValue(w.configMap("config"), "data.value", "1")
	k.wantAbsent(w.configMap("extra"))
	w.wantRefused(events.Request{Action: events.ActionSkip}, "retried from its start")

	w.set(`"value": "3"`)
	w.awaitRun(7, engine.Succeeded)
	w.AwaitCondition("Stalled", "run 5")
	mend()
	w.do(events.ActionRetry)
	if failures := w.AwaitReady().Summary.Failures; len(failures) > 0 {
		t.Errorf("the summary still has %+v", failures)
	}
	k.wantValue(w.configMap("extra"), "data.value", "3")
	w.wantPlans("deploy, update, alarm, rollback, update, alarm, rollback, update")
}

func TestARollbackGoesBackToTheLastRevisionThatWorked(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: old, template: $MAP(old)}`)
	w := k.ready("w", "")
	uid := k.uid(w.configMap("old"))
	k.define(`
  resources:
    - {id: fresh, failWhen: "${fresh.data.value == '1'}", template: $MAP(fresh)}
  plans:
    - {name: update, onFailure: [rollback], steps: [{name: put, apply: [fresh]}]}`)
	w.awaitRun(3, engine.Succeeded)
	w.AwaitCondition("Stalled", "failWhen holds")
	k.wantAbsent(w.configMap("fresh"))
	k.wantValue(w.configMap("old"), "metadata.uid", uid)
}

func TestRunsQueueOneAtATimeAndADeletionSupersedesThemAll(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - {name: slow, interruptible: false, steps: [{name: slow, job: $JOB()}]}
    - name: restore
      args: {file: string | required=true, tries: integer | default=3}
      steps: [{name: load, job: $JOB("${run.args.file} ${string(run.args.tries + 1)} ${self.spec.value}")}]
    - {name: delete, steps: [{name: last, job: $JOB("${config.data.value}")}]}`)
	w := k.ready("w", "")
	release := k.pods("w-slow", devcluster.Behavior{Hold: true})
	w.run("slow")
	w.awaitWaiting("slow", events.ReasonJobRunning)
	w.ask(events.Request{Action: events.ActionRun, Plan: "restore", Args: map[string]string{"file": "monday"}})
	w.set(`"value": "2"`)
	w.AwaitCondition("Reconciling", "queued behind plan slow")
	k.wantValue(w.configMap("config"), "data.value", "1")
	release()
	w.awaitRun(4, engine.Succeeded)
	k.wantValue(w.job("load"), podArgument, "monday 4 2")

	k.pods("w-slow", devcluster.Behavior{Hold: true})
	w.run("slow")
	w.awaitWaiting("slow", events.ReasonJobRunning)
	k.Eventually("its pod to start", func() error { return servertest.Equal("the Jobs", len(w.jobs()), 3) })
	w.run("slow")
	w.Delete()
	w.AwaitGone()
	w.wantPlans("deploy, slow, deploy, restore, slow, delete")
	w.wantJobs("slow, load, slow, last")
	k.wantAbsent(w.job("slow"), w.job("load"), w.job("last"), w.configMap("config"))
}

func TestDriftCorrectionLeavesAloneWhatTheActiveRunHasTouched(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: touched, template: $MAP(touched)}
    - {id: idle, template: $MAP(idle)}
  plans:
    - name: maintain
      steps:
        - {name: close, apply: [touched], with: {data: {value: closed}}}
        - {name: confirm, approve: {}}
        - {name: open, apply: [touched]}`)
	w := k.ready("w", "")
	w.run("maintain")
	w.awaitWaiting("confirm", events.ReasonApproval)
	k.wantValue(w.configMap("touched"), "data.value", "closed")
	w.configMap("touched").Patch(`{"data": {"value": "by hand"}}`)
	w.configMap("idle").Patch(`{"data": {"value": "by hand"}}`)
	w.configMap("idle").AwaitField("data.value", "1")
	k.wantValue(w.configMap("touched"), "data.value", "by hand")
	w.do(events.ActionApprove)
	w.awaitRun(2, engine.Succeeded)
	k.wantValue(w.configMap("touched"), "data.value", "1")
}

func TestARollbackWaitsForTheJobThatTimedOutToStop(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - name: update
      onFailure: [rollback]
      steps:
        - {name: put, apply: [config]}
        - {name: work, timeout: 3s, job: $JOB()}`)
	k.pods("w-work", devcluster.Behavior{Hold: true})
	w := k.ready("w", "")
	w.set(`"value": "2"`)
	w.awaitRun(3, engine.Succeeded)
	k.wantValue(w.configMap("config"), "data.value", "1")
	state := &engine.State{}
	for _, record := range w.History().Records {
		if err := engine.Fold(state, record); err != nil {
			t.Fatal(err)
		}
		for _, pending := range state.Commands() {
			if pending.Run == 3 && state.Objects.Len() > 1 {
				t.Errorf("record %d rolls back while the Job is still there", record.Position)
			}
		}
	}
}
