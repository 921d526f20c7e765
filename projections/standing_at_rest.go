package projections

import (
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// standingAtRest is that of an instance whose latest inputs have been carried out.
// It goes by the live objects and what is declared, and never by how a run ended.
func standingAtRest(state *engine.State) Standing {
	result := newStanding(Ready, reasonConverged, "all resources are ready")
	if len(state.Behind) > 0 {
		result = behindStanding(state)
	}
	for entry := range state.Objects.All() {
		result = worse(result, objectStanding(state, entry))
	}
	if state.Health().Unmet.Reason != "" {
		result = worse(result, unmetStanding(state, result))
	}
	if active := state.Active(); active != nil && result.State == Reconciling {
		result.Message = placeIn(active, nil) + ": " + result.Message
	}
	return result
}

// worse returns the worse of two standings, or the first if they are level.
func worse(a, b Standing) Standing {
	order := []State{Ready, Reconciling, Degraded, Stalled}
	if slices.Index(order, b.State) > slices.Index(order, a.State) {
		return b
	}
	return a
}

func behindStanding(state *engine.State) Standing {
	names := sortedKeys(state.Behind)
	for _, name := range names {
		if failure := state.ReleaseFailure(name); failure.Reason != "" && state.Reachable(name) {
			return Standing{State: Stalled, Problem: failure}
		}
	}
	result := newStanding(Reconciling, events.ReasonUnreachable, fmt.Sprintf("target %s has not been brought up to date", names[0]))
	if len(names) > 1 {
		result.Message += fmt.Sprintf(", nor have %d more", len(names)-1)
	}
	if !state.Reachable(names[0]) {
		result.Message += ": " + state.Targets[names[0]].WhyUnreachable()
	}
	return result
}

func objectStanding(state *engine.State, entry *engine.Entry) Standing {
	if entry.RunsUnattended() {
		return newStanding(Reconciling, events.ReasonJobRunning, "waiting for Job "+entry.Object.Name+" of an earlier attempt to stop")
	}
	// operated means that a requested, scheduled or onFailure run last applied the object, and has not succeeded.
	run := state.Run(entry.Run)
	operated := run != nil && !run.Converges() && run.Phase != engine.Succeeded
	// An object that was never made is left to the engine's Unmet. A Job of such a run is
	// that run's work, and no part of the instance's health.
	neverMade := entry.UID == "" && (operated || entry.Pending == 0 && entry.Refused.Reason == "")
	if entry.Resource == "" || entry.IsHook() || neverMade || operated && entry.IsJob() {
		return Standing{State: Ready}
	}
	result, pending := resultOf(state, entry), state.Pending[entry.Pending]
	untried := pending != nil && pending.Delay == nil
	if untried && result.Outcome != events.Failed || operated && entry.Refused.Reason != "" {
		result = liveResult(state, entry)
	}
	if result.Reason == "" && isUnproven(entry) {
		result.Reason, result.Message = events.ReasonApplying, "its readiness is not known yet"
	}
	if result.Reason == "" {
		return Standing{State: Ready}
	}
	found := Standing{Problem: events.Problem{Reason: result.Reason, Message: entry.Object.String() + ": " + result.Message, Object: entry.Object}}
	switch {
	case result.Outcome == events.Failed || needsAPerson(result.Reason):
		found.State, found.Degraded = Stalled, result.Reason == events.ReasonObjectFailed
	case state.Outage(entry) != nil && !state.Behind[entry.Object.Target], entry.Gone && pending != nil && !untried:
		found.State, found.Degraded = Degraded, true
	case result.Reason != events.ReasonNotReady || pending != nil || operated && run.Unfinished() || isChanging(state, entry) || state.Restarting(entry):
		found.State = Reconciling
	default:
		found.State, found.Degraded = Degraded, true
	}
	return found
}

// isUnproven is true of an object that is still to be made, or is not ready by the built-in rules and has yet to be judged.
func isUnproven(entry *engine.Entry) bool {
	return entry.UID == "" || !entry.Health.Ready && entry.Live != nil && !entry.Live.Verdict.Ready
}

// isChanging is true of an object that is on its way to a newer spec.
func isChanging(state *engine.State, entry *engine.Entry) bool {
	if state.Behind[entry.Object.Target] || entry.IsJob() && !entry.Gone {
		return true
	}
	return entry.Live != nil && (entry.Live.Verdict.Outdated || entry.Live.Verdict.Reconciling)
}

// unmetStanding is that of an instance with a resource that is not as declared. It takes the
// objects' standing, since what is missing may only be waiting for one of them.
func unmetStanding(state *engine.State, objects Standing) Standing {
	unmet, active := state.Health().Unmet, state.Active()
	underWay := objects.State == Reconciling || active != nil && active.HasIssued
	for _, pending := range state.Pending {
		underWay = underWay || pending.Run == 0 && pending.Traits().Applies
	}
	switch {
	case needsAPerson(unmet.Reason) || unmet.Reason == events.ReasonInvalid || unmet.Reason == events.ReasonSkipped:
		return Standing{State: Stalled, Problem: unmet}
	case unmet.Reason == events.ReasonOverridden && !appliedByActiveRun(state, unmet.Object):
	case underWay || state.HistoryLost && state.Suspended:
		return Standing{State: Reconciling, Problem: unmet}
	}
	return Standing{State: Degraded, Problem: unmet, Degraded: true}
}

// appliedByActiveRun is true of an object that the active run has applied.
func appliedByActiveRun(state *engine.State, object events.Ref) bool {
	entry, active := state.Objects.Get(object), state.Active()
	return entry != nil && active != nil && entry.Run == active.Number
}
