package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// maxQueued bounds the plans that wait for their turn.
const maxQueued = 64

// reply is the answer to a request that is honoured.
type reply struct {
	message string
	run     int
}

func (t *Turn) answerRequests() {
	for _, seen := range t.requests {
		answer := events.RequestAnswered{ID: seen.ID}
		if honoured, err := t.honour(seen); err != nil {
			answer.Message = problem("", "%v", err).Message
		} else {
			answer.Accepted, answer.Message, answer.Run = true, honoured.message, honoured.run
		}
		t.emit(answer)
		t.checkpointDue = true
	}
}

func (t *Turn) honour(seen events.RequestSeen) (reply, error) {
	request := seen.Request
	switch {
	case seen.Unreadable != "":
		return reply{}, fmt.Errorf("the request cannot be read: %s", seen.Unreadable)
	case request.UID != t.Instance.UID:
		return reply{}, fmt.Errorf("the request is for UID %q, and this object's is %s", request.UID, t.Instance.UID)
	case t.Ended:
		return reply{}, errors.New("the workflow no longer manages this object")
	case !request.At.IsZero() && !request.At.After(t.Forgotten):
		return reply{}, errors.New("the request is too old to tell whether it has been answered; make it again")
	}
	switch request.Action {
	case events.ActionRun:
		return t.requestRun(seen.ID, request)
	case events.ActionApprove, events.ActionReject:
		return t.requestVerdict(request)
	case events.ActionRetry:
		return t.requestRetry(request)
	case events.ActionSkip:
		return t.requestSkip(request)
	case events.ActionCancel:
		return t.requestCancel(request)
	case events.ActionSuspend, events.ActionResume:
		return t.requestSuspension(request.Action == events.ActionSuspend)
	case events.ActionAdopt:
		return t.requestAdoption(request)
	case events.ActionAbandon:
		return t.requestAbandon(request)
	}
	return reply{}, fmt.Errorf("there is no action %q", request.Action)
}

// by describes who asked, and why.
func by(verb string, request events.Request) string {
	if request.By != "" {
		verb += " by " + request.Author()
	}
	if request.Note != "" {
		verb += ": " + request.Note
	}
	return problem("", "%s", verb).Message
}

// addressed returns the newest run that a request can mean.
func (t *Turn) addressed(request events.Request, match func(*Run) bool) *Run {
	return t.lastRun(func(run *Run) bool {
		return (request.Run == 0 || request.Run == run.Number) && (request.Plan == "" || request.Plan == run.Plan) && match(run)
	})
}

func nothingTo(action string, request events.Request) error {
	if request.Run != 0 {
		return fmt.Errorf("run %d has nothing to %s", request.Run, action)
	}
	return fmt.Errorf("there is nothing to %s", action)
}

func (t *Turn) requestRun(id string, request events.Request) (reply, error) {
	if request.Plan == planRollback {
		return t.requestRollback(id, request)
	}
	inputs := t.Succeeded
	change := t.Change()
	if inputs == nil || t.Outdated() && !t.changeHeld() || change != nil && change.Phase == Running && t.revision(change.Inputs.Revision).Plan(request.Plan) != nil {
		inputs = t.Desired // what will have succeeded by the time that its turn comes
	}
	switch {
	case t.Deletion != nil:
		return reply{}, errors.New(t.whyEnding())
	case request.Plan == planDelete:
		return reply{}, errors.New("the delete plan runs only when the instance is deleted")
	case inputs == nil || t.Succeeded == nil && change != nil && change.Phase == Failed:
		return reply{}, fmt.Errorf("plan %q cannot run, since no deploy has succeeded yet", request.Plan)
	case len(t.Queue) >= maxQueued:
		return reply{}, fmt.Errorf("%d runs are already queued; wait for some to finish", maxQueued)
	}
	if _, err := t.argumentsFor(inputs, request.Plan, request.Args); err != nil {
		return reply{}, err
	}
	t.emit(events.PlanQueued{Queued: events.Queued{
		Plan: request.Plan, Purpose: events.Operate, Cause: by("requested", request), Args: request.Args, Request: id,
	}})
	if t.Suspended {
		return reply{message: fmt.Sprintf("plan %s is queued until the instance is resumed", request.Plan)}, nil
	}
	return reply{message: fmt.Sprintf("plan %s is queued", request.Plan)}, nil
}

func (t *Turn) requestVerdict(request events.Request) (reply, error) {
	asks := func(step *Step) bool {
		return step.awaitsApproval() && (request.Step == "" || step.answersTo(request.Step))
	}
	waiting := func(run *Run) bool { return run.Unfinished() && run.anyStep(asks) != nil }
	run := t.addressed(request, waiting)
	if run == nil {
		return reply{}, nothingTo(string(request.Action), request)
	}
	if other := t.addressed(request, func(other *Run) bool { return other != run && waiting(other) }); other != nil {
		return reply{}, fmt.Errorf("runs %d (%s) and %d (%s) both wait for approval; name one", other.Number, other.Plan, run.Number, run.Plan)
	}
	id := events.StepID{Run: run.Number, Step: run.anyStep(asks).Name}
	asked := clipped(question(run, run.anyStep(asks)))
	if request.Action == events.ActionApprove {
		t.emit(events.StepApproved{StepID: id})
		return reply{fmt.Sprintf("step %s of run %d (%s) is approved: \"%s\"", StepName(id.Step), id.Run, run.Plan, asked), id.Run}, nil
	}
	rejection := problem(events.ReasonRejected, "%s", by("rejected", request))
	t.emit(events.StepFailed{StepID: id, Problem: rejection})
	if run.Phase == Parked {
		t.failRun(run, id.Step, rejection)
	}
	return reply{fmt.Sprintf("step %s of run %d (%s) is rejected: \"%s\"", StepName(id.Step), id.Run, run.Plan, asked), id.Run}, nil
}

// failedRun prefers the failure that stalls the instance to one that is only reported.
func (t *Turn) failedRun(request events.Request, match func(*Run) bool) *Run {
	failed := func(run *Run) bool { return run.Phase == Failed && match(run) }
	if run := t.addressed(request, func(run *Run) bool {
		return failed(run) && (run.Purpose == events.Converge || run.Purpose == events.Teardown)
	}); run != nil {
		return run
	}
	return t.addressed(request, failed)
}

// mayResume refuses to take up a failed run while that would make two active.
func (t *Turn) mayResume(run *Run) error {
	switch active := t.Active(); {
	case t.Deletion != nil && run.Purpose != events.Teardown:
		return errors.New(t.whyEnding())
	case active != nil:
		return fmt.Errorf("run %d (%s) is active; ask again when it has ended", active.Number, active.Plan)
	case t.paused():
		return errors.New("the instance is suspended; resume it first")
	}
	return nil
}

func (t *Turn) requestRetry(request events.Request) (reply, error) {
	stuck := t.Objects.where(func(entry *Entry) bool {
		return entry.Drift.Reason == events.ReasonDriftFight || entry.Drift.Reason == events.ReasonDataLost || entry.Refused.Reason != ""
	})
	run := t.failedRun(request, func(*Run) bool { return true })
	if run == nil {
		if len(stuck) == 0 || request.Run != 0 && t.addressed(request, (*Run).Unfinished) == nil {
			return reply{}, nothingTo("retry", request)
		}
		t.emit(events.CorrectionsReset{})
		return reply{message: fmt.Sprintf("%s will be put back again", stuck[0].Object)}, nil
	}
	if err := t.mayResume(run); err != nil {
		return reply{}, err
	}
	if len(stuck) > 0 {
		t.emit(events.CorrectionsReset{})
	}
	cause := by("retried", request)
	switch {
	case run.Purpose == events.Teardown && t.mayTakeCorrection(run):
		t.supersede(run)
		t.startTeardown(cause, t.Desired)
	case run.Purpose == events.Converge && (run.Handled || t.changeWanted()):
		t.startChange(cause)
	case run.Handled || t.corrected(run):
		if err := t.mayStartOver(run); err != nil {
			return reply{}, err
		}
		t.start(events.RunStarted{Plan: run.Plan, Purpose: run.Purpose, Cause: cause, Args: run.Args}, t.Succeeded)
	default:
		t.emit(events.RunResumed{Run: run.Number})
		return reply{fmt.Sprintf("run %d (%s) goes on", run.Number, run.Plan), run.Number}, nil
	}
	return reply{fmt.Sprintf("run %d starts over", t.LastRun), t.LastRun}, nil
}

func (t *Turn) requestSkip(request events.Request) (reply, error) {
	skippable := func(step *Step) bool {
		if request.Step != "" {
			return step.answersTo(request.Step) && !step.Done()
		}
		return step.Phase == Failed || step.Phase == Running
	}
	has := func(run *Run) bool { return run.anyStep(skippable) != nil }
	run := t.addressed(request, func(run *Run) bool { return run.Unfinished() && has(run) })
	if run == nil {
		run = t.failedRun(request, has)
	}
	if run == nil {
		return reply{}, nothingTo(strings.TrimSpace("skip "+request.Step), request)
	}
	step := run.anyStep(skippable)
	if request.Step == "" && run.Step(run.FailedStep) != nil {
		step = run.Step(run.FailedStep)
	}
	switch {
	case step.Name == stepTeardown:
		return reply{}, errors.New("the teardown itself cannot be skipped; abandon it instead")
	case step.Verb == "approve" || step.Problem.Reason == events.ReasonApproval || step.Problem.Reason == events.ReasonRejected:
		return reply{}, fmt.Errorf("step %s needs an approval, not a skip; retry the run if it has failed, then approve", StepName(step.Name))
	case run.Handled:
		return reply{}, fmt.Errorf("the onFailure plans of run %d have run, so it can only be retried from its start", run.Number)
	case run.Phase == Failed:
		if err := t.mayResume(run); err != nil {
			return reply{}, err
		}
	}
	t.skipByRequest(run, step, problem(events.ReasonRequested, "%s", by("skipped", request)))
	if run.Phase == Failed {
		t.emit(events.RunResumed{Run: run.Number})
	}
	return reply{fmt.Sprintf("step %s of run %d (%s) is skipped", StepName(step.Name), run.Number, run.Plan), run.Number}, nil
}

func (t *Turn) skipByRequest(run *Run, step *Step, why events.Problem) {
	k := t.task(run, step)
	k.withdrawStep()
	skipped := events.StepSkipped{StepID: k.id, Problem: why}
	if run.Converges() && k.definition != nil {
		if !k.outOfReach() { // the other targets still get the change, and these when they return
			skipped.Resources = k.definition.Resources
		}
	} else if entry := t.Objects.Get(step.Problem.Object); run.Converges() && entry != nil {
		skipped.Resources = []string{entry.Resource}
	}
	t.emit(skipped)
}

func (t *Turn) requestCancel(request events.Request) (reply, error) {
	run := t.addressed(request, func(run *Run) bool { return run.Phase == Running })
	if run == nil {
		run = t.addressed(request, (*Run).Unfinished)
	}
	switch {
	case run == nil:
		return t.dismissLost(request)
	case run.Purpose == events.Teardown:
		return reply{}, errors.New("a deletion cannot be cancelled; skip a step or abandon the teardown")
	}
	cancellation, last := problem(events.ReasonCancelled, "%s", by("cancelled", request)), ""
	for i := range run.Steps {
		if step := &run.Steps[i]; step.Phase == Running {
			last = step.Name
			t.emit(events.StepFailed{StepID: events.StepID{Run: run.Number, Step: last}, Problem: cancellation})
		}
	}
	t.failRun(run, last, cancellation)
	return reply{fmt.Sprintf("run %d (%s) is cancelled%s", run.Number, run.Plan, t.wayBack(run)), run.Number}, nil
}

func (t *Turn) requestSuspension(suspend bool) (reply, error) {
	switch {
	case suspend && t.Deletion != nil:
		return reply{}, errors.New("a deletion cannot be suspended")
	case suspend && t.Suspended:
		return reply{message: "it is already suspended"}, nil
	case suspend:
		t.withdrawAll(func(pending *Pending) bool {
			return pending.Delay != nil && (pending.Call == nil || !pending.InDoubt)
		})
		t.emit(events.Suspended{})
		return reply{message: "suspended"}, nil
	case !t.Suspended:
		return reply{message: "it is not suspended"}, nil
	}
	t.emit(events.Resumed{})
	return reply{message: "resumed"}, nil
}

func (t *Turn) requestAdoption(request events.Request) (reply, error) {
	var refusal error
	for _, pending := range t.Commands() {
		switch delay := pending.Delay; {
		case delay == nil || delay.Reason != events.ReasonOwnedByOther || delay.Holder == nil:
		case request.Run != 0 && request.Run != pending.Run:
			refusal = nothingTo("adopt", request)
		case delay.Holder.Free:
			t.emit(events.AdoptionAllowed{})
			return reply{fmt.Sprintf("adopting %s, and any other object in the way that has no live owner", pending.Object), pending.Run}, nil
		default:
			refusal = fmt.Errorf("%s has a live owner, so it cannot be adopted: %s", pending.Object, delay.Message)
		}
	}
	if refusal == nil {
		refusal = errors.New("no object is in the way, so there is nothing to adopt")
	}
	return reply{}, refusal
}

func (t *Turn) requestAbandon(request events.Request) (reply, error) {
	switch teardown := t.Teardown(); {
	case request.Run != 0 && (teardown == nil || teardown.Number != request.Run):
		return reply{}, nothingTo("abandon", request)
	case request.Target != "":
		return t.abandonTarget(request.Target)
	case t.Deletion == nil:
		return reply{}, errors.New("only a teardown can be abandoned; delete the instance first")
	case !request.MayApprove && t.teardownAwaitsApprover():
		return reply{}, errors.New("abandoning the teardown would pass over an approval; someone who may approve must run `reckon abandon`")
	}
	t.emit(events.Abandoned{})
	if t.Teardown() == nil {
		t.advanceDeletion()
	}
	run := t.Teardown()
	for i := range run.Steps {
		if step := &run.Steps[i]; !step.Done() && step.Name != stepTeardown {
			t.skipByRequest(run, step, problem(events.ReasonAbandoned, "%s", by("abandoned", events.Request{})))
		}
	}
	if run.Phase == Failed {
		t.emit(events.RunResumed{Run: run.Number})
	}
	return reply{"the teardown is abandoned: each remaining object is asked once to go, and not waited for", run.Number}, nil
}

func (t *Turn) abandonTarget(target string) (reply, error) {
	entries := slices.Collect(t.Objects.in(target))
	switch {
	case target == events.Local || len(entries) == 0 && !slices.Contains(t.unsearched(), target):
		return reply{}, fmt.Errorf("the instance has nothing in a target named %q", target)
	case t.Reachable(target) && t.Deletion == nil:
		return reply{}, fmt.Errorf("target %s is reachable; change its labels to take the instance out of it", target)
	case t.WantedIn(target):
		return reply{}, fmt.Errorf("the instance still selects target %s, and will bring it up to date when it returns; to give it up, delete the Target", target)
	}
	t.emit(events.Abandoned{Target: target})
	for _, entry := range entries {
		t.forget(entry, events.ReasonAbandoned)
	}
	if t.Behind[target] {
		t.emit(events.TargetCaughtUp{Target: target})
	}
	return reply{message: fmt.Sprintf("target %s is abandoned; objects left there: %d", target, len(entries))}, nil
}
