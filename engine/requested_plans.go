package engine

import (
	"errors"
	"fmt"

	"github.com/reckon-dev/reckon/events"
)

// MayRollBack reports whether the last successful inputs are known well enough to converge on them again.
func (s *State) MayRollBack() bool { return s.Succeeded != nil && !s.Guessed && s.Deletion == nil }

// requestRollback is the way back from a change that was cancelled or rejected, or that failed with no onFailure.
func (t *Turn) requestRollback(id string, request events.Request) (reply, error) {
	switch change := t.Change(); {
	case t.Deletion != nil:
		return reply{}, errors.New(t.whyEnding())
	case len(request.Args) > 0:
		return reply{}, errors.New("rollback takes no arguments")
	case t.Succeeded == nil:
		return reply{}, errors.New("there is nothing to roll back to, since no deploy has succeeded yet")
	case !t.MayRollBack():
		return reply{}, errors.New("the last successful inputs were lost with the history; change the instance back instead")
	case change != nil && change.Unfinished():
		return reply{}, fmt.Errorf("run %d (%s) has not ended; cancel it first", change.Number, change.Plan)
	case t.changeWanted():
		return reply{}, errors.New("a newer change is about to start; change the instance back instead")
	case len(t.Queue) >= maxQueued:
		return reply{}, fmt.Errorf("%d runs are already queued; wait for some to finish", maxQueued)
	}
	t.emit(events.PlanQueued{Queued: events.Queued{Plan: planRollback, Purpose: events.Rollback, Cause: by("requested", request), Request: id}})
	return reply{message: "plan rollback is queued"}, nil
}

// wayBack ends the answer to a cancellation that leaves a change half made.
func (t *Turn) wayBack(run *Run) string {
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
	case left != nil:
		why = fmt.Sprintf("run %d (%s) has failed half done; retry that run or run plan rollback, and ask again", left.Run, left.Plan)
	}
	return nil, fmt.Errorf("plan %q is new in revision %s, and this instance still uses revision %s, because %s", plan, t.Desired.Revision, inputs.Revision, why)
}

// corrected is true of a failed run whose plan has been edited in the revision now in use. A retry starts it over.
func (t *Turn) corrected(run *Run) bool {
	if run.Purpose != events.Operate || t.Succeeded == nil || run.Inputs == nil {
		return false
	}
	revision := t.revision(t.Succeeded.Revision)
	return revision.Plan(run.Plan) != nil && !revision.SamePlan(t.revision(run.Inputs.Revision), run.Plan)
}
