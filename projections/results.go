package projections

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// Result is what the latest change did to one object.
type Result struct {
	Object   events.Ref `json:"object"`
	Resource string     `json:"resource"`
	// Outcome is created, configured, unchanged, deleting, deleted or failed; or pending, or kept.
	Outcome events.Outcome `json:"outcome"`
	Ready   bool           `json:"ready"`
	Reason  events.Reason  `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
}

// The outcomes that only a [Result] has.
const (
	OutcomePending events.Outcome = "pending"
	OutcomeKept    events.Outcome = "kept"
)

// ResultsOf lists the inventory, then what the latest change removed from it. Steps' Jobs and charts' hooks are left out.
func ResultsOf(state *engine.State) []Result {
	var results []Result
	for entry := range state.Objects.All() {
		if entry.Resource != "" && !entry.IsHook() {
			results = append(results, resultOf(state, entry))
		}
	}
	for _, removal := range state.Removed {
		result := Result{Object: removal.Object, Resource: removal.Resource, Outcome: events.Deleted, Reason: removal.Kept}
		if removal.Kept != "" {
			result.Outcome = OutcomeKept
		}
		if state.Objects.Get(removal.Object) == nil {
			results = append(results, result)
		}
	}
	return results
}

// liveResult goes by the object as it was last seen, whatever has become of commands about it.
func liveResult(state *engine.State, entry *engine.Entry) Result {
	result := Result{
		Object: entry.Object, Resource: entry.Resource, Outcome: entry.Outcome,
		Ready: entry.Health.Ready, Reason: entry.Health.Reason, Message: entry.Health.Message,
	}
	switch outage := state.Outage(entry); {
	case !result.Ready:
	case entry.Gone && !entry.Job.Over():
		result.Ready, result.Reason, result.Message = false, events.ReasonNotReady, "it has been deleted"
	case outage != nil:
		result.Ready, result.Reason = false, events.ReasonNotReady
		result.Message = fmt.Sprintf("it is ready again, and must stay so for %ds after: %s", outage.Seconds, outage.Message)
	}
	return result
}

func resultOf(state *engine.State, entry *engine.Entry) Result {
	result := liveResult(state, entry)
	switch pending := state.Pending[entry.Pending]; {
	case pending != nil && pending.Delay != nil:
		result.Outcome, result.Ready, result.Reason, result.Message = OutcomePending, false, pending.Delay.Reason, pending.Delay.Message
	case pending != nil && pending.Run != 0:
		result.Outcome, result.Ready, result.Reason, result.Message = OutcomePending, false, "", ""
	case entry.Refused.Reason != "":
		result.Outcome, result.Ready, result.Reason, result.Message = events.Failed, false, entry.Refused.Reason, entry.Refused.Message
	case entry.Drift.Reason == events.ReasonDriftFight:
		result.Outcome, result.Ready, result.Reason, result.Message = events.Failed, false, entry.Drift.Reason, "it"+strings.TrimPrefix(entry.Drift.Message, entry.Object.String())
	case entry.Drift.Reason == events.ReasonTerminating && !entry.Deleting && !entry.Confirmed && state.Deletion == nil:
		result.Outcome, result.Ready, result.Reason, result.Message = events.Failed, false, events.ReasonDataLost, "it"+strings.TrimPrefix(entry.Drift.Message, entry.Object.String())
	case entry.Deleting && !entry.Job.Expired:
		result.Outcome, result.Ready, result.Reason, result.Message = events.Deleting, false, events.ReasonTerminating, "it is being deleted"
	case !result.Ready && result.Reason != "" && result.Reason != events.ReasonNotReady:
		result.Outcome = events.Failed
	case outOfTouch(state, entry.Object.Target):
		result.Outcome, result.Ready = OutcomePending, false
		result.Reason, result.Message = events.ReasonUnreachable, state.Targets[entry.Object.Target].WhyUnreachable()
	case entry.UID == "" || entry.Run < state.Converging && changing(state) && state.Teardown() == nil:
		result.Outcome = OutcomePending
	case result.Outcome == "":
		result.Outcome = events.Unchanged
	}
	return result
}

// outOfTouch is true of an unreachable target that has a change or a teardown to
// catch up on. What was last seen there no longer counts.
func outOfTouch(state *engine.State, target string) bool {
	return (state.Behind[target] || state.Deletion != nil) && !state.Reachable(target)
}

// changing reports whether objects still wait for the latest change. They do not once it
// has been rolled back, since they then catch up outside any run.
func changing(state *engine.State) bool {
	change := state.Change()
	return !state.Converged || change != nil && change != PostponedChange(state) && (change.Phase != engine.Failed || change.Number >= state.Converging)
}

// TargetPhase is how one cluster stands.
type TargetPhase string

// The phases of a target.
const (
	TargetDeployed    TargetPhase = "Deployed"
	TargetPending     TargetPhase = "Pending"
	TargetFailed      TargetPhase = "Failed"
	TargetUnreachable TargetPhase = "Unreachable"
	// TargetDeleting means that a teardown has yet to empty it. An emptied target is no longer listed.
	TargetDeleting TargetPhase = "Deleting"
)

// Target is the result in one cluster.
type Target struct {
	Name      string        `json:"name"`
	Phase     TargetPhase   `json:"phase"`
	Resources Count         `json:"resources"`
	Reason    events.Reason `json:"reason,omitempty"`
	Message   string        `json:"message,omitempty"`
}

// TargetsOf gives the result in each cluster, the local one included, by name.
func TargetsOf(state *engine.State) []Target {
	targets := map[string]*Target{}
	target := func(name string) *Target {
		if targets[name] == nil {
			targets[name] = &Target{Name: name}
		}
		return targets[name]
	}
	for entry := range state.Objects.All() {
		if entry.Resource == "" || entry.IsHook() {
			continue
		}
		result, in := resultOf(state, entry), target(entry.Object.Target)
		in.Resources.Total++
		if result.Ready && result.Outcome != OutcomePending {
			in.Resources.Done++
		} else if in.Phase != TargetFailed && result.Reason != "" {
			in.Reason, in.Message = result.Reason, entry.Object.String()+": "+result.Message
			if result.Outcome == events.Failed || slices.Contains(state.Excluded.Targets, in.Name) {
				in.Phase = TargetFailed
			}
		}
	}
	for name, count := range state.Expected {
		if !state.Converged || state.Change() != nil || state.Behind[name] {
			target(name).Resources.Total = max(target(name).Resources.Total, count)
		}
	}
	list := make([]Target, 0, len(targets))
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		in := targets[name]
		switch {
		case in.Phase != "":
		case outOfTouch(state, name):
			in.Phase, in.Reason, in.Message = TargetUnreachable, events.ReasonUnreachable, state.Targets[name].WhyUnreachable()
		case state.Teardown() != nil:
			in.Phase = TargetDeleting
		case in.Resources.Done == in.Resources.Total && !state.Behind[name]:
			in.Phase = TargetDeployed
		default:
			in.Phase = TargetPending
		}
		list = append(list, *in)
	}
	return list
}
