package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
)

// State is an instance's standing in one word.
type State string

// The first five are also the types of its conditions.
const (
	Ready       State = "Ready"
	Reconciling State = "Reconciling"
	Stalled     State = "Stalled"
	Degraded    State = "Degraded"
	Suspended   State = "Suspended"
	Deleting    State = "Deleting"
	Ended       State = "Ended"
)

// Standing is an instance's state, and why.
type Standing struct {
	State State `json:"state"`
	events.Problem
	// Degraded is true in that state, and of an instance that is Stalled because an object has since failed.
	Degraded bool `json:"degraded,omitempty"`
	// Attention has the reasons of the instance's concerns, in any state. The message tells of them too.
	Attention []events.Reason `json:"attention,omitempty"`
}

// Brief is the state and what needs attention, as kubectl shows them: "Ready,RunFailed".
func (s Standing) Brief() string {
	brief := string(s.State)
	for _, reason := range s.Attention {
		brief += "," + string(reason)
	}
	return brief
}

// The reasons that only a [Standing] has.
const (
	reasonConverged events.Reason = "Converged"
	reasonRunning   events.Reason = "Running"
	reasonSuspended events.Reason = "Suspended"
	reasonDeleting  events.Reason = "Deleting"
)

// maxTold bounds the concerns that one message spells out.
const maxTold = 4

// StandingOf says where an instance stands, the most pressing reason, and what else needs
// attention. The status, the command line, the metrics and the web page all take it from here.
func StandingOf(state *engine.State) Standing {
	result, concerns := mainStanding(state), ConcernsOf(state)
	if len(concerns) == 0 {
		return result
	}
	var messages []string
	if result.State != Ready {
		messages = append(messages, result.Message)
	}
	for _, concern := range concerns {
		if !slices.Contains(result.Attention, concern.Reason) {
			result.Attention = append(result.Attention, concern.Reason)
		}
		if !strings.Contains(result.Message, concern.Message) {
			messages = append(messages, concern.Message)
		}
	}
	if more := len(messages) - maxTold; more > 0 {
		messages = append(messages[:maxTold], fmt.Sprintf("and %d more", more))
	}
	result.Message = strings.Join(messages, "; ")
	return result
}

func mainStanding(state *engine.State) Standing {
	switch {
	case state.Ended:
		return newStanding(Ended, reasonDeleting, "the teardown is complete")
	case state.Deletion != nil:
		return deletionStanding(state)
	}
	result := changeStanding(state)
	if result.State == "" {
		result = standingAtRest(state)
	}
	if result.State == Ready && PostponedChange(state) != nil {
		result.Reason = events.ReasonWindow
	}
	if lost := lostData(state); lost.Reason != "" {
		result = Standing{State: Stalled, Problem: lost}
	}
	if state.Suspended && result.State == Reconciling {
		return newStanding(Suspended, reasonSuspended, "suspended; "+result.Message)
	}
	return result
}

func newStanding(state State, reason events.Reason, message string) Standing {
	return Standing{State: state, Problem: events.Problem{Reason: reason, Message: message}}
}

// needsAPerson is true of the waits that will not end by themselves, approvals aside.
func needsAPerson(reason events.Reason) bool {
	return slices.Contains([]events.Reason{
		events.ReasonOwnedByOther, events.ReasonForbidden, events.ReasonCycle, events.ReasonExpression, events.ReasonDriftFight,
		events.ReasonAllocated, events.ReasonBlocked, events.ReasonBreaking, events.Reason(charts.Denied), events.Reason(charts.InvalidRelease),
	}, reason)
}

func waiting(otherwise State, problem events.Problem) Standing {
	if needsAPerson(problem.Reason) {
		return Standing{State: Stalled, Problem: problem}
	}
	return Standing{State: otherwise, Problem: problem}
}

func deletionStanding(state *engine.State) Standing {
	if run := state.Teardown(); run != nil {
		return runStanding(run, Deleting, reasonDeleting)
	}
	if held := state.Deletion.Held; held.Reason != "" {
		return waiting(Deleting, held)
	}
	return newStanding(Deleting, reasonDeleting, "the teardown is about to start")
}

// placeIn names a run and, unless it is nil, a step.
func placeIn(run *engine.Run, step *engine.Step) string {
	where := fmt.Sprintf("plan %s (run %d)", run.Plan, run.Number)
	if step != nil {
		where += ", step " + engine.StepName(step.Name) + placeInGroup(run, step)
	}
	return where
}

// placeInGroup is like " (item 2 of 3)", or empty for a step that is in no group.
func placeInGroup(run *engine.Run, step *engine.Step) string {
	group, item := run.ItemOf(step)
	if group == nil {
		return ""
	}
	_, total := group.ItemsDone()
	return fmt.Sprintf(" (item %d of %d)", item.Index+1, total)
}

// MessageOf says what a step waits for or why it ended or, of a group, how many of its items are done.
func MessageOf(step *engine.Step) string {
	if done, total := step.ItemsDone(); total > 0 && step.Problem.Message == "" {
		return fmt.Sprintf("%d of %d items done", done, total)
	}
	return step.Problem.Message
}

func runStanding(run *engine.Run, underWay State, reason events.Reason) Standing {
	step := cmp.Or(run.Step(run.FailedStep), currentStep(run))
	where := placeIn(run, step)
	switch {
	case run.Phase == engine.Failed:
		failure := run.Failure
		failure.Message = where + ": " + failure.Message
		return Standing{State: Stalled, Problem: failure}
	case step != nil && step.Problem.Reason != "":
		problem := step.Problem
		problem.Message = where + ": " + problem.Message
		return waiting(underWay, problem)
	}
	return newStanding(underWay, reason, where)
}

// changeStanding is that of an instance with a change under way, waiting or failed. It is
// the zero value if the latest inputs have been carried out, or are a [PostponedChange].
func changeStanding(state *engine.State) Standing {
	change, active := state.Change(), state.Active()
	if change == PostponedChange(state) {
		change = nil
	}
	handling := active != nil && (active.Purpose == events.Recover || active.Purpose == events.Rollback)
	switch {
	case state.Awaited.Reason == events.ReasonCycle:
		return Standing{State: Stalled, Problem: state.Awaited}
	case state.LostRun() != nil:
		return lostStanding(state.LostRun())
	case blockedChange(state).Reason != "":
		return Standing{State: Stalled, Problem: blockedChange(state)}
	case handling && (change != nil || active.Converges()):
		return runStanding(active, Reconciling, reasonRunning)
	case change != nil && change.AwaitsWindow():
		return windowStanding(state, change)
	case change != nil && change.Unfinished():
		return runStanding(change, Reconciling, reasonRunning)
	case state.Awaited.Reason != "":
		return waiting(Reconciling, state.Awaited)
	case state.Outdated() && active != nil:
		return newStanding(Reconciling, reasonRunning, "a change is queued behind "+placeIn(active, nil))
	case state.Outdated() && state.Suspended:
		return newStanding(Reconciling, reasonRunning, "a change waits for it to be resumed")
	case state.Outdated() || state.Desired == nil:
		return newStanding(Reconciling, reasonRunning, "a change is about to start")
	case change != nil:
		return runStanding(change, Reconciling, reasonRunning)
	}
	for _, run := range state.Runs {
		if run.Purpose == events.Rollback && run.Phase == engine.Failed {
			return runStanding(run, Reconciling, reasonRunning)
		}
	}
	if active != nil && active.Purpose == events.Repair {
		return runStanding(active, Reconciling, reasonRunning)
	}
	return Standing{}
}

// lostData names an object whose data is gone or going, unless a person has agreed to a new one. No run makes that less pressing.
func lostData(state *engine.State) events.Problem {
	for entry := range state.Objects.All() {
		if entry.ReportedLost() && !entry.Confirmed {
			return events.Problem{Reason: events.ReasonDataLost, Message: entry.Drift.Message, Object: entry.Object}
		}
	}
	return events.Problem{}
}

// blockedChange says why newer inputs wait for a person, if they do. If no run is active and
// nothing else is awaited, only a half-done run can be what stops them.
func blockedChange(state *engine.State) events.Problem {
	left := state.HalfDone()
	if left == nil || !state.Outdated() || state.Active() != nil || state.Suspended || state.Awaited.Reason != "" || state.FoundCheckpoint != nil {
		return events.Problem{}
	}
	return events.Problem{Reason: events.ReasonHalfDone, Message: fmt.Sprintf(
		"a change waits, since it would undo what plan %s (run %d) had set on %s when it failed", left.Plan, left.Run, left.Resource)}
}

// lostStanding is that of an instance with a lost run. It words the failure as
// failedPlans does, so that the message has it only once.
func lostStanding(run *engine.Run) Standing {
	return newStanding(Stalled, run.Failure.Reason, fmt.Sprintf("run %d of plan %s failed: %s", run.Number, run.Plan, run.Failure.Message))
}
