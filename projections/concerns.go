package projections

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// The reasons that only a [Concern] has.
const (
	ReasonRunFailed    events.Reason = "RunFailed"
	reasonRunBlocked   events.Reason = "RunBlocked"
	ReasonStatusFailed events.Reason = "StatusFailed"
	ReasonNotifyFailed events.Reason = "NotifyFailed"
)

// ConcernReasons lists every reason that a [Concern] can have.
func ConcernReasons() []events.Reason {
	return []events.Reason{events.ReasonNotReady, ReasonRunFailed, reasonRunBlocked, events.ReasonApproval, events.ReasonWindow, events.ReasonInvalidSchedule, ReasonStatusFailed, ReasonNotifyFailed}
}

// Concern is something that needs a person's attention, and that an instance's state may not show.
type Concern struct {
	Reason  events.Reason
	Message string
	// Subject tells apart concerns with the same reason. It stays the same when the message changes.
	Subject string
}

// ConcernsOf lists an instance's concerns, in the order of [ConcernReasons].
func ConcernsOf(state *engine.State) []Concern {
	switch {
	case state.Ended:
		return nil
	case state.Deletion != nil:
		return slices.Concat(waitingRuns(state), statusConcerns(state), noticeConcerns(state))
	}
	return slices.Concat(hiddenOutage(state), failedPlans(state), waitingRuns(state), windowConcerns(state), invalidSchedules(state), invalidWindows(state), statusConcerns(state), noticeConcerns(state))
}

// hiddenOutage reports an outage while the standing is about something else: a change that waits or has failed.
func hiddenOutage(state *engine.State) []Concern {
	if len(state.Health().Outages) == 0 || !state.Converged || changeStanding(state).State == "" {
		return nil
	}
	for _, outage := range state.Health().Outages {
		if entry := state.Objects.Get(outage.Object); entry != nil && state.Outage(entry) != nil {
			return []Concern{{Reason: events.ReasonNotReady, Message: entry.Object.String() + ": " + resultOf(state, entry).Message}}
		}
	}
	return nil
}

// failedPlans reports the plans whose last run failed. A failed change is left out, since the state already shows it.
func failedPlans(state *engine.State) []Concern {
	failures := maps.Clone(state.Health().FailingPlans)
	for _, run := range state.Runs {
		if run.Phase == engine.Failed && run.Purpose != events.Converge && !run.Failure.Reason.ByRequest() {
			if failures == nil {
				failures = map[string]string{}
			}
			failures[run.Plan] = run.Failure.Message
		}
	}
	var concerns []Concern
	for _, plan := range sortedKeys(failures) {
		concerns = append(concerns, Concern{ReasonRunFailed, fmt.Sprintf("plan %s failed: %s", plan, failures[plan]), plan})
	}
	return concerns
}

// waitingRuns finds the steps that wait for a person. A change or a teardown that is blocked is Stalled instead.
func waitingRuns(state *engine.State) []Concern {
	var concerns []Concern
	add := func(reason events.Reason, run *engine.Run, step *engine.Step) {
		where := placeIn(run, step)
		concerns = append(concerns, Concern{reason, where + ": " + step.Problem.Message, where})
	}
	for _, run := range state.Runs {
		for i := range run.Steps {
			if step := &run.Steps[i]; run.Unfinished() && step.Phase == engine.Running && blocks(run, step.Problem.Reason) {
				add(reasonRunBlocked, run, step)
			}
		}
	}
	for _, q := range questionsOf(state) {
		add(events.ReasonApproval, q.run, q.step)
	}
	return concerns
}

// blocks is true of a wait that neither ends by itself nor shows in the instance's state. A backup whose
// Job cannot start has no timeout, and no other is scheduled meanwhile, so nothing else would tell of it.
func blocks(run *engine.Run, reason events.Reason) bool {
	lacksSomething := slices.Contains([]events.Reason{
		events.ReasonJobPending, events.ReasonMissingSecret, events.ReasonMissingNamespace, events.ReasonMissingKind, events.ReasonNoHandler,
	}, reason)
	return (run.Purpose == events.Operate || run.Purpose == events.Recover) && (lacksSomething || needsAPerson(reason))
}

func invalidSchedules(state *engine.State) []Concern {
	var concerns []Concern
	for _, plan := range sortedKeys(state.Schedules) {
		if message := state.Schedules[plan].Error; message != "" {
			concerns = append(concerns, Concern{events.ReasonInvalidSchedule, fmt.Sprintf("plan %s cannot be scheduled: %s", plan, message), plan})
		}
	}
	return concerns
}

func statusConcerns(state *engine.State) []Concern {
	var concerns []Concern
	add := func(subject, message string) {
		if message != "" {
			concerns = append(concerns, Concern{ReasonStatusFailed, subject + ": " + message, subject})
		}
	}
	add("the status cannot be written", state.Health().Status.Refused)
	add("the workflow's status fields were refused", state.Health().Status.FieldsRefused)
	add("a status field is left out", state.Health().Status.Fields)
	return concerns
}

// sortedKeys allocates nothing for an empty map, which most are.
func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
