package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// maxQueued bounds the plans that wait for their turn.
const maxQueued = 64

// acceptance is the answer to a request that is accepted.
type acceptance struct {
	message string
	run     int
}

func (t *Turn) answerRequests() {
	for _, seen := range t.requests {
		answer := events.RequestAnswered{ID: seen.ID}
		if accepted, err := t.accept(seen); err != nil {
			answer.Message = problem("", "%v", err).Message
		} else {
			answer.Accepted, answer.Message, answer.Run = true, accepted.message+t.windowNote(seen.Request, accepted), accepted.run
		}
		t.emit(answer)
		t.checkpointDue = true
	}
}

func (t *Turn) accept(seen events.RequestSeen) (acceptance, error) {
	request := seen.Request
	switch {
	case seen.Unreadable != "":
		return acceptance{}, fmt.Errorf("the request cannot be read: %s", seen.Unreadable)
	case request.UID != t.Instance.UID:
		return acceptance{}, fmt.Errorf("the request is for UID %q, and this object's is %s", request.UID, t.Instance.UID)
	case t.Ended:
		return acceptance{}, errors.New("the workflow no longer manages this object")
	case !request.At.IsZero() && !request.At.After(t.ForgottenUntil):
		return acceptance{}, errors.New("the request is too old to tell whether it has been answered; make it again")
	}
	switch request.Action {
	case events.ActionRun:
		return t.requestRun(seen.ID, request)
	case events.ActionApprove, events.ActionReject:
		return t.requestApproval(request)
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
	return acceptance{}, fmt.Errorf("there is no action %q", request.Action)
}

// attributed adds to some words who asked, and why.
func attributed(verb string, request events.Request) string {
	if request.By != "" {
		verb += " by " + request.Author()
	}
	if request.Note != "" {
		verb += ": " + request.Note
	}
	return problem("", "%s", verb).Message
}

// runMeantBy returns the newest run that a request can mean.
func (t *Turn) runMeantBy(request events.Request, match func(*Run) bool) *Run {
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

func (t *Turn) requestApproval(request events.Request) (acceptance, error) {
	asks := func(step *Step) bool {
		return step.awaitsApproval() && (request.Step == "" || step.isNamed(request.Step))
	}
	waiting := func(run *Run) bool { return run.Unfinished() && run.anyStep(asks) != nil }
	run := t.runMeantBy(request, waiting)
	if run == nil {
		return acceptance{}, nothingTo(string(request.Action), request)
	}
	if other := t.runMeantBy(request, func(other *Run) bool { return other != run && waiting(other) }); other != nil {
		return acceptance{}, fmt.Errorf("runs %d (%s) and %d (%s) both wait for approval; name one", other.Number, other.Plan, run.Number, run.Plan)
	}
	id := events.StepID{Run: run.Number, Step: run.anyStep(asks).Name}
	asked := clipped(question(run, run.anyStep(asks)))
	if request.Action == events.ActionApprove {
		t.emit(events.StepApproved{StepID: id})
		return acceptance{fmt.Sprintf("step %s of run %d (%s) is approved: \"%s\"", StepName(id.Step), id.Run, run.Plan, asked), id.Run}, nil
	}
	rejection := problem(events.ReasonRejected, "%s", attributed("rejected", request))
	t.emit(events.StepFailed{StepID: id, Problem: rejection})
	if run.Phase == Parked {
		t.failRun(run, id.Step, rejection)
	}
	return acceptance{fmt.Sprintf("step %s of run %d (%s) is rejected: \"%s\"", StepName(id.Step), id.Run, run.Plan, asked), id.Run}, nil
}

// failedRun finds the failed run that a request means. One that stalls the instance comes before one that is only reported.
func (t *Turn) failedRun(request events.Request, match func(*Run) bool) *Run {
	failed := func(run *Run) bool { return run.Phase == Failed && match(run) }
	changes := func(run *Run) bool {
		return failed(run) && (run.Purpose == events.Converge || run.Purpose == events.Teardown)
	}
	stalls := func(run *Run) bool { return failed(run) && t.stallsAtRest(run) }
	return cmp.Or(t.runMeantBy(request, changes), t.runMeantBy(request, stalls), t.runMeantBy(request, failed))
}

// stallsAtRest reports whether a failed run that is no change keeps the instance from being ready.
func (t *Turn) stallsAtRest(run *Run) bool {
	if run.Purpose == events.Repair {
		return t.asksAtRest(true)
	}
	left := t.HalfDone()
	return run.Purpose == events.Rollback || run.lost() || left != nil && left.Run == run.Number && !run.Handled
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
	case run.Purpose == events.Converge && t.Awaited.Reason == events.ReasonBreaking: // it could start over on that very revision
		return errors.New(t.Awaited.Message)
	}
	return nil
}

func (t *Turn) requestRetry(request events.Request) (acceptance, error) {
	stuck := t.Objects.where(func(entry *Entry) bool {
		return entry.Drift.Reason == events.ReasonDriftFight || entry.Drift.Reason == events.ReasonDataLost || entry.Refused.Reason != ""
	})
	// While a repair asks about lost data, a retry is about that data, or about the change that will make it anew.
	repair := t.lastRun(func(run *Run) bool { return run.Purpose == events.Repair && run.Phase == Running })
	run := t.failedRun(request, func(run *Run) bool {
		return repair == nil || run.Purpose == events.Converge || request.Run != 0 || request.Plan != ""
	})
	if run == nil {
		if target := t.stuckBehind(); target != "" && request.Run == 0 {
			t.emit(events.CorrectionsReset{})
			return acceptance{message: fmt.Sprintf("target %s will be brought up to date again", target)}, nil
		}
		if len(stuck) == 0 || request.Run != 0 && t.runMeantBy(request, (*Run).Unfinished) == nil {
			return acceptance{}, nothingTo("retry", request)
		}
		t.emit(events.CorrectionsReset{})
		return acceptance{message: fmt.Sprintf("%s will be put back again", stuck[0].Object)}, nil
	}
	if repair != nil && run.Purpose == events.Converge && t.Deletion == nil && !t.paused() {
		t.supersede(repair)
	}
	if err := t.mayResume(run); err != nil {
		return acceptance{}, err
	}
	if len(stuck) > 0 {
		t.emit(events.CorrectionsReset{})
	}
	cause := attributed("retried", request)
	needsNewPods := namesDeletedPod(t.plan(run).Step(run.FailedStep), run.Failure)
	switch {
	case run.Purpose == events.Teardown && t.mayTakeCorrection(run):
		t.supersede(run)
		t.startTeardown(cause, t.Desired)
	case run.Purpose == events.Teardown && needsNewPods:
		t.supersede(run)
		t.startTeardown(cause, run.Inputs)
	case run.Purpose == events.Converge && (run.Handled || needsNewPods || t.changeWanted()):
		t.startChange(cause)
	case run.Handled || needsNewPods || t.corrected(run):
		if err := t.mayStartOver(run); err != nil {
			return acceptance{}, err
		}
		t.start(events.RunStarted{Plan: run.Plan, Purpose: run.Purpose, Cause: cause, Args: run.Args}, t.Succeeded)
	default:
		t.emit(events.RunResumed{Run: run.Number})
		return acceptance{fmt.Sprintf("run %d (%s) goes on", run.Number, run.Plan), run.Number}, nil
	}
	return acceptance{fmt.Sprintf("run %d starts over", t.LastRun), t.LastRun}, nil
}

func (t *Turn) requestCancel(request events.Request) (acceptance, error) {
	run := cmp.Or(t.runMeantBy(request, func(run *Run) bool { return run.Phase == Running }), t.runMeantBy(request, (*Run).Unfinished))
	switch {
	case run == nil:
		return t.dismissLost(request)
	case run.Purpose == events.Teardown:
		return acceptance{}, errors.New("a deletion cannot be cancelled; skip a step or abandon the teardown")
	}
	cancellation, last := problem(events.ReasonCancelled, "%s", attributed("cancelled", request)), ""
	for i := range run.Steps {
		if step := &run.Steps[i]; step.Phase == Running {
			last = step.Name
			t.emit(events.StepFailed{StepID: events.StepID{Run: run.Number, Step: last}, Problem: cancellation})
		}
	}
	t.failRun(run, last, cancellation)
	return acceptance{fmt.Sprintf("run %d (%s) is cancelled%s", run.Number, run.Plan, t.rollbackHint(run)), run.Number}, nil
}

func (t *Turn) requestSuspension(suspend bool) (acceptance, error) {
	switch {
	case suspend && t.Deletion != nil:
		return acceptance{}, errors.New("a deletion cannot be suspended")
	case suspend && t.Suspended:
		return acceptance{message: "it is already suspended"}, nil
	case suspend:
		t.withdrawAll(func(pending *Pending) bool {
			return pending.Delay != nil && (!pending.Traits().Replies || !pending.InDoubt)
		})
		t.emit(events.Suspended{})
		return acceptance{message: "suspended"}, nil
	case !t.Suspended:
		return acceptance{message: "it is not suspended"}, nil
	}
	t.emit(events.Resumed{})
	return acceptance{message: "resumed"}, nil
}

func (t *Turn) requestAdoption(request events.Request) (acceptance, error) {
	refusal := errors.New("no object is in the way, so there is nothing to adopt")
	for _, pending := range t.Commands() {
		switch delay := pending.Delay; {
		case delay == nil || delay.Reason != events.ReasonOwnedByOther || delay.Occupant == nil:
		case request.Run != 0 && request.Run != pending.Run:
			refusal = nothingTo("adopt", request)
		case delay.Occupant.Free:
			t.emit(events.AdoptionAllowed{})
			return acceptance{fmt.Sprintf("adopting %s, and any other object in the way that has no live owner", pending.Subject()), pending.Run}, nil
		default:
			refusal = fmt.Errorf("%s has a live owner, so it cannot be adopted: %s", pending.Object, delay.Message)
		}
	}
	return acceptance{}, refusal
}

func (t *Turn) requestAbandon(request events.Request) (acceptance, error) {
	switch teardown := t.Teardown(); {
	case request.Run != 0 && (teardown == nil || teardown.Number != request.Run):
		return acceptance{}, nothingTo("abandon", request)
	case request.Target != "":
		return t.abandonTarget(request.Target)
	case t.Deletion == nil:
		return acceptance{}, errors.New("only a teardown can be abandoned; delete the instance first")
	case !request.MayApprove && t.teardownAwaitsApprover():
		return acceptance{}, errors.New("abandoning the teardown would pass over an approval; someone who may approve must run `reckon abandon`")
	}
	t.emit(events.Abandoned{})
	if t.Teardown() == nil {
		t.advanceDeletion()
	}
	run := t.Teardown()
	for i := range run.Steps {
		if step := &run.Steps[i]; !step.Done() && step.Name != stepTeardown {
			t.skipByRequest(run, step, problem(events.ReasonAbandoned, "%s", attributed("abandoned", events.Request{})))
		}
	}
	if run.Phase == Failed {
		t.emit(events.RunResumed{Run: run.Number})
	}
	return acceptance{"the teardown is abandoned: each remaining object is asked once to go, and not waited for", run.Number}, nil
}

func (t *Turn) abandonTarget(target string) (acceptance, error) {
	entries := slices.Collect(t.Objects.in(target))
	switch {
	case target == events.Local || len(entries) == 0 && !slices.Contains(t.targetsToSearch(), target) && !t.tearsDownChartsIn(target):
		return acceptance{}, fmt.Errorf("the instance has nothing in a target named %q", target)
	case t.Reachable(target) && t.Deletion == nil:
		return acceptance{}, fmt.Errorf("target %s is reachable; change its labels to take the instance out of it", target)
	case t.WantedIn(target):
		return acceptance{}, fmt.Errorf("the instance still selects target %s, and will bring it up to date when it returns; to give it up, delete the Target", target)
	}
	t.emit(events.Abandoned{Target: target})
	for _, entry := range entries {
		t.forget(entry, events.ReasonAbandoned)
	}
	t.endEmptyReleases(t.releasesWhere(func(release *Release) bool { return release.Target == target }), events.StepID{})
	if t.Behind[target] {
		t.emit(events.TargetCaughtUp{Target: target})
	}
	return acceptance{message: fmt.Sprintf("target %s is abandoned; objects left there: %d", target, len(entries))}, nil
}
