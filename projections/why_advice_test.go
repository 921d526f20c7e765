package projections

import (
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestWhyGivesTheWayRoundARefusal(t *testing.T) {
	old, renamed := named("Service", "old"), named("Service", "new")
	id := events.StepID{Run: 2, Step: "roll"}
	apply := func(number int64, by events.StepID, object events.Ref, result events.Result) []events.Event {
		command := events.Command{Number: number, Verb: events.VerbApply, Run: by.Run, Step: by.Step, Object: object, Desired: &events.Desired{Resource: "front"}}
		return []events.Event{events.CommandIssued{Command: command}, events.CommandTried{Number: number, Result: result}}
	}
	fails := func(reason events.Reason, then ...string) []events.Event {
		problem := events.Problem{Reason: reason, Message: "no", Object: old}
		return []events.Event{events.StepFailed{StepID: id, Problem: problem}, events.RunFailed{Run: 2, Step: id.Step, Problem: problem, Then: then}}
	}
	overQuota := apply(2, id, renamed, events.Result{Outcome: events.Delayed, Reason: events.ReasonForbidden})
	for _, test := range []struct {
		name         string
		then         []events.Event
		advice, next string
	}{
		{"blocked", append(overQuota, waits(id.Step, events.ReasonBlocked, "no", old)), "delete it", "kubectl delete service/old -n shop"},
		{"timed out", slices.Concat(overQuota, fails(events.ReasonTimeout)), "delete it", "kubectl delete service/old -n shop"},
		{"rolled back", fails(events.ReasonBlocked, "rollback"), "in a change of its own", ""},
		{"immutable", slices.Concat(apply(2, id, old, events.Result{Outcome: events.Failed, Reason: events.ReasonInvalid, Message: "field is immutable"}), fails(events.ReasonInvalid)),
			"replace: true on resources[front]", "reckon retry"},
	} {
		made := apply(1, events.StepID{Run: 1}, old, events.Result{Outcome: events.Created, UID: "old"})
		state := settled(t, named("App", "web"), slices.Concat(made, secondRun("update", events.Converge, id.Step, test.then...))...)
		cause := Why(state, WhyOptions{}).Causes[0]
		if !strings.Contains(cause.Advice, test.advice) || !strings.HasPrefix(strings.Join(cause.Next, "; "), test.next) {
			t.Errorf("%s: the advice is %q, then %q", test.name, cause.Advice, cause.Next)
		}
	}
}

func TestAnApprovalIsNamedIfItsRunHasOthers(t *testing.T) {
	for want, steps := range map[string][]string{
		"reckon approve app/web --run 2 -n shop":             {"ok"},
		"reckon approve app/web ok --run 2 -n shop":          {"ok", "again"},
		"reckon approve app/web member/a/ok --run 2 -n shop": {"member/a/ok"},
	} {
		started := events.RunStarted{Run: 2, Plan: "restart", Purpose: events.Operate, Inputs: "first"}
		for _, name := range steps {
			started.Steps = append(started.Steps, events.PlannedStep{Name: name, Verb: "approve"})
		}
		asks := events.StepStarted{StepID: events.StepID{Run: 2, Step: steps[0]}}
		state := settled(t, named("App", "web"), started, asks, waits(steps[0], events.ReasonApproval, "waiting for approval", events.Ref{}))
		if got := Why(state, WhyOptions{}).Causes[0].Next[0]; got != want {
			t.Errorf("with the steps %v the advice is %q, want %q", steps, got, want)
		}
	}
}

func TestAnApprovedStepThatWaitsItsTurnGetsNoAdvice(t *testing.T) {
	asks := waits("ok", events.ReasonApproval, "waiting for approval", events.Ref{})
	approved := events.StepApproved{StepID: events.StepID{Run: 2, Step: "ok"}}
	state := settled(t, named("App", "web"), secondRun("upgrade", events.Converge, "ok", asks, events.RunParked{Run: 2}, approved)...)
	if cause := Why(state, WhyOptions{}).Causes[0]; !strings.Contains(cause.Text, "waiting for its turn") || len(cause.Next) > 0 {
		t.Errorf("it says %q, then %q", cause.Text, cause.Next)
	}
}
