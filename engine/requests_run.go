package engine

import (
	"errors"
	"fmt"

	"github.com/reckon-dev/reckon/events"
)

// MayRollBack reports whether the last successful inputs are known well enough to converge on them again.
func (s *State) MayRollBack() bool {
	return s.Succeeded != nil && !s.SucceededPartial && s.Deletion == nil
}

// requestRollback is the way back from a change that was cancelled or rejected, or that failed with no onFailure.
func (t *Turn) requestRollback(id string, request events.Request) (acceptance, error) {
	switch change := t.Change(); {
	case t.Deletion != nil:
		return acceptance{}, errors.New(t.whyEnding())
	case len(request.Args) > 0:
		return acceptance{}, errors.New("rollback takes no arguments")
	case t.Succeeded == nil:
		return acceptance{}, errors.New("there is nothing to roll back to, since no deploy has succeeded yet")
	case !t.MayRollBack():
		return acceptance{}, errors.New("the last successful inputs were lost with the history; change the instance back instead")
	case change != nil && change.Unfinished():
		return acceptance{}, fmt.Errorf("run %d (%s) has not ended; cancel it first", change.Number, change.Plan)
	case t.changeWanted():
		return acceptance{}, errors.New("a newer change is about to start; change the instance back instead")
	case len(t.Queue) >= maxQueued:
		return acceptance{}, fmt.Errorf("%d runs are already queued; wait for some to finish", maxQueued)
	}
	t.emit(events.PlanQueued{Queued: events.Queued{Plan: planRollback, Purpose: events.Rollback, Cause: attributed("requested", request), Request: id}})
	return acceptance{message: "plan rollback is queued"}, nil
}

// rollbackHint ends the answer to a cancellation that leaves a change half made.
func (t *Turn) rollbackHint(run *Run) string {
	if run.Purpose != events.Converge || t.Converged || !t.MayRollBack() {
		return ""
	}
	return "; what it has changed stays, until it is retried or plan rollback is run"
}

// argumentsFor is planArguments under some inputs. It says so if only a newer revision has the plan.
func (t *Turn) argumentsFor(inputs *events.Inputs, plan string, given map[string]string) ([]byte, error) {
	revision := t.revision(inputs.Revision)
	if revision.Plan(plan) != nil || t.Desired == nil || t.revision(t.Desired.Revision).Plan(plan) == nil {
		return planArguments(revision, plan, given)
	}
	why := "it has yet to converge on it; ask again once it has"
	switch change, left := t.Change(), t.HalfDone(); {
	case change != nil && change.Phase == Failed:
		why = fmt.Sprintf("run %d (%s) has failed; retry that run, or correct the instance or the Workflow, and ask again once a run has succeeded", change.Number, change.Plan)
	case change != nil && change.anyStep((*Step).awaitsApproval) != nil:
		why = fmt.Sprintf("run %d (%s) waits for approval; approve it, and ask again", change.Number, change.Plan)
	case change != nil && change.AwaitsWindow():
		why = fmt.Sprintf("run %d (%s) waits for its window; ask again after it, or skip the window", change.Number, change.Plan)
	case left != nil:
		why = fmt.Sprintf("run %d (%s) has failed half done; retry that run or run plan rollback, and ask again", left.Run, left.Plan)
	}
	return nil, fmt.Errorf("plan %q is new in revision %s, and this instance still uses revision %s, because %s", plan, t.Desired.Revision, inputs.Revision, why)
}

// corrected reports whether a failed run's plan has been edited in the revision now in use. A retry then starts it over.
func (t *Turn) corrected(run *Run) bool {
	if run.Purpose != events.Operate || t.Succeeded == nil || run.Inputs == nil {
		return false
	}
	revision := t.revision(t.Succeeded.Revision)
	return revision.Plan(run.Plan) != nil && !revision.SamePlan(t.revision(run.Inputs.Revision), run.Plan)
}

func (t *Turn) requestRun(id string, request events.Request) (acceptance, error) {
	if request.Plan == planRollback {
		return t.requestRollback(id, request)
	}
	inputs := t.Succeeded
	change := t.Change()
	if inputs == nil || t.Outdated() && !t.changeBlocked() || change != nil && change.Phase == Running && t.revision(change.Inputs.Revision).Plan(request.Plan) != nil {
		inputs = t.Desired // what will have succeeded by the time that its turn comes
	}
	switch {
	case t.Deletion != nil:
		return acceptance{}, errors.New(t.whyEnding())
	case request.Plan == planDelete:
		return acceptance{}, errors.New("the delete plan runs only when the instance is deleted")
	case inputs == nil || t.Succeeded == nil && change != nil && change.Phase == Failed:
		return acceptance{}, fmt.Errorf("plan %q cannot run, since no deploy has succeeded yet", request.Plan)
	case t.waitingRuns() >= maxQueued:
		return acceptance{}, fmt.Errorf("%d runs are already queued; wait for some to finish", maxQueued)
	}
	if _, err := t.argumentsFor(inputs, request.Plan, request.Args); err != nil {
		return acceptance{}, err
	}
	t.emit(events.PlanQueued{Queued: events.Queued{
		Plan: request.Plan, Purpose: events.Operate, Cause: attributed("requested", request), Args: request.Args, Request: id,
	}})
	if t.Suspended {
		return acceptance{message: fmt.Sprintf("plan %s is queued until the instance is resumed", request.Plan)}, nil
	}
	return acceptance{message: fmt.Sprintf("plan %s is queued", request.Plan)}, nil
}
