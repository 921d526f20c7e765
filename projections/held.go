package projections

import (
	"fmt"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// heldChange says why newer inputs wait for a person, if they do. With no run active, the engine would otherwise have started one.
func heldChange(state *engine.State) events.Problem {
	left := state.HalfDone()
	if left == nil || !state.Outdated() || state.Active() != nil || state.Suspended || state.Awaited.Reason != "" || state.Found != nil {
		return events.Problem{}
	}
	return events.Problem{Reason: events.ReasonHalfDone, Message: fmt.Sprintf(
		"a change waits, since it would undo what plan %s (run %d) had set on %s when it failed", left.Plan, left.Run, left.Resource)}
}

// lostStanding words the failure as its concern does, so that it is told once.
func lostStanding(run *engine.Run) Standing {
	return standing(Stalled, run.Failure.Reason, fmt.Sprintf("run %d of plan %s failed: %s", run.Number, run.Plan, run.Failure.Message))
}

// waysOut gives the commands, beside a retry, that end a failed run's hold on an instance.
func (q *inquiry) waysOut(state *engine.State, found finding) []string {
	run := found.run
	chosen := run.Failure.Reason == events.ReasonRejected || run.Failure.Reason == events.ReasonCancelled
	switch {
	case run == state.LostRun():
		return []string{q.about("cancel", state, found)}
	case !state.MayRollBack():
	case chosen && run.Purpose == events.Converge && !state.Converged,
		heldChange(state).Reason != "" && state.HalfDone().Run == run.Number:
		return []string{q.reckon("run", state, "rollback")}
	}
	return nil
}
