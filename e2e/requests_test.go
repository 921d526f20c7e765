package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestARequestThatCannotBeHonouredIsToldWhy(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - {name: restore, args: {count: integer | required=true}, steps: [{name: nap, sleep: 1ms}]}
    - {name: delete, steps: [{name: confirm, approve: {}}]}`)
	w := k.ready("w", "")
	restore := func(args map[string]string) events.Request {
		return events.Request{Action: events.ActionRun, Plan: "restore", Args: args}
	}
	for why, request := range map[string]events.Request{
		`no plan "bakup"`:        {Action: events.ActionRun, Plan: "bakup"},
		"only when the instance": {Action: events.ActionRun, Plan: "delete"},
		"count":                  restore(nil),
		"integer":                restore(map[string]string{"count": "many"}),
		"extra":                  restore(map[string]string{"count": "1", "extra": "1"}),
		"nothing to approve":     {Action: events.ActionApprove},
		"nothing to reject":      {Action: events.ActionReject},
		"nothing to retry":       {Action: events.ActionRetry},
		"nothing to skip":        {Action: events.ActionSkip},
		"nothing to cancel":      {Action: events.ActionCancel},
		"nothing to adopt":       {Action: events.ActionAdopt},
		"delete the instance":    {Action: events.ActionAbandon},
		`no action "dance"`:      {Action: "dance"},
		"is for UID":             {Action: events.ActionSuspend, UID: "another"},
	} {
		w.wantRefused(request, why)
	}
	w.Patch(`{"metadata": {"annotations": {"request.reckon.dev/typo": "approve"}}}`)
	w.AwaitStatus(func(status projections.Status) error {
		return servertest.Equal("an answer in the status", strings.Contains(fmt.Sprint(status.Requests), "cannot be read"), true)
	})
	w.awaitNoRequests()
	w.wantPlans("deploy")

	w.Delete()
	w.awaitWaiting("confirm", events.ReasonApproval)
	w.wantRefused(restore(map[string]string{"count": "1"}), "being deleted")
	w.wantRefused(events.Request{Action: events.ActionCancel}, "cannot be cancelled")
	w.wantRefused(events.Request{Action: events.ActionSuspend}, "cannot be suspended")
	w.do(events.ActionApprove)
	w.AwaitGone()
}

func TestEachRequestTakesEffectOnceAndLeavesTheObject(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - {name: ping, steps: [{name: check, wait: "${true}"}]}`)
	w := k.ready("w", "")
	const count = engine.RequestsPerTurn + 8
	request, _ := json.Marshal(events.Request{Action: events.ActionRun, Plan: "ping", UID: k.uid(w.Object), At: time.Now()})
	annotations := map[string]string{}
	for i := range count {
		annotations[fmt.Sprint(events.RequestPrefix, i)] = string(request)
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	for range 2 {
		w.Patch(string(patch))
		w.awaitNoRequests()
		w.awaitRun(1+count, engine.Succeeded)
	}
	if answers := servertest.Events[events.RequestAnswered](w.History()); len(answers) != count {
		t.Errorf("%d requests got %d answers", count, len(answers))
	}
}

func TestASuspendedInstanceChangesNothingUntilItIsResumed(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - {name: backup, steps: [{name: dump, job: $JOB()}]}`)
	w := k.ready("w", "")
	w.do(events.ActionSuspend)
	w.configMap("config").Patch(`{"data": {"value": "by hand"}}`)
	w.set(`"value": "2"`)
	w.run("backup")
	w.AwaitCondition("Suspended", "")
	w.awaitState("the change to be known", (*engine.State).Outdated)
	k.wantValue(w.configMap("config"), "data.value", "by hand")
	w.wantPlans("deploy")

	w.do(events.ActionResume)
	w.awaitRun(3, engine.Succeeded)
	k.wantValue(w.configMap("config"), "data.value", "2")
	w.wantPlans("deploy, deploy, backup")

	w.do(events.ActionSuspend)
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(w.configMap("config"))
}

func TestCancelStopsARunAndSkipPassesOverAStep(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: server, template: $SERVER}
    - {id: config, template: $MAP(config)}
  plans:
    - name: deploy
      onFailure: [alarm]
      steps:
        - {name: work, job: $JOB()}
        - {name: start, apply: [server]}
        - {name: nap, sleep: 1h}
    - {name: alarm, steps: [{name: alarm, job: $JOB()}]}`)
	k.pods("w-", devcluster.Behavior{Hold: true})
	w := k.create("w", "")
	w.awaitWaiting("work", events.ReasonJobRunning)
	w.ask(events.Request{Action: events.ActionCancel, By: "ops"})
	w.AwaitCondition("Stalled", "cancelled by ops (unverified)")
	w.job("work").AwaitGone()
	w.wantRefused(events.Request{Action: events.ActionRun, Plan: "alarm"}, "no deploy has succeeded")

	w.do(events.ActionSkip)
	w.awaitWaiting("start", events.ReasonNotReady)
	w.ask(events.Request{Action: events.ActionSkip, Step: "nap"})
	w.do(events.ActionSkip)
	w.awaitRun(1, engine.Succeeded)
	k.wantValue(w.configMap("config"), "data.value", "1")
	w.wantList("skipped steps", w.skipped(), "work Requested, nap Requested, start Requested")
	w.wantPlans("deploy")
}

func TestADeletePlanThatAlwaysFailsStallsQuietlyAndHasThreeWaysOut(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - {name: delete, steps: [{name: last, job: $JOB()}]}`)
	for _, action := range []events.Action{events.ActionRetry, events.ActionSkip, events.ActionAbandon} {
		w := k.ready(string(action), "")
		mend := k.pods(w.Name, devcluster.Behavior{ExitCode: 1})
		w.Delete()
		w.AwaitCondition("Stalled", "exit code 1")
		w.awaitState("rest", func(state *engine.State) bool { return len(state.Pending) == 0 })
		w.job("last").AwaitField("metadata.finalizers", nil)
		clustertest.Consistently(t, "the stall", 500*time.Millisecond, func() error { return servertest.Equal("the Jobs run", len(w.jobs()), 1) })
		k.wantValue(w.configMap("config"), "data.value", "1")

		if action == events.ActionRetry {
			mend()
		}
		w.do(action)
		w.AwaitGone()
		w.configMap("config").AwaitGone()
		w.job("last").AwaitGone()
		if records := len(w.History().Records); records > 30 {
			t.Errorf("after %s the history has %d records", action, records)
		}
	}
}
