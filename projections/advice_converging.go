package projections

import (
	"regexp"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// immutableWording covers the ways in which Kubernetes, and the usual CRD rules, refuse to change a field.
var immutableWording = regexp.MustCompile(`(?i)immutable|(may not|must not|cannot|can ?not|can't) (be )?(change|update|modif)|updates to .* are forbidden`)

// adviseOnRefusal gives the way round a change that the API server refuses as things stand. It comes after the general advice.
func (q *inquiry) adviseOnRefusal(cause *Cause, state *engine.State, found finding) {
	object := found.problem.Object
	entry := state.Objects.Get(object)
	if entry == nil {
		return
	}
	reason := found.problem.Reason
	if timedOutBehind(state, found, entry) {
		reason = events.ReasonBlocked
	}
	switch {
	case reason == events.ReasonBlocked && found.run != nil && found.run.Handled:
		cause.Advice, cause.Next = "if so, remove "+object.String()+" in a change of its own first, since a rollback puts it back", nil
	case reason == events.ReasonBlocked && object.Target != events.Local:
		cause.Advice = "if so, delete it in the cluster of target " + object.Target + "; it is not put back"
	case reason == events.ReasonBlocked:
		cause.Advice = "if so, delete it; it is not put back"
		cause.Next = append([]string{q.kubectl("delete", object)}, cause.Next...)
	case delayOf(state, found).Reason == events.ReasonAllocated:
		cause.Advice = "choose another port or address, or free this one; two Services swap theirs by way of a third"
	case reason == events.ReasonInvalid && entry.UID != "" && immutableWording.MatchString(entry.Refused.Message) && (entry.Applied == nil || !entry.Applied.Replace):
		cause.Advice = "change it back, or set replace: true on resources[" + entry.Resource + "] to have the object deleted and made again"
	}
}

// timedOutBehind is true if a step timed out naming an object of an earlier run, while its apply of another such is refused.
func timedOutBehind(state *engine.State, found finding, entry *engine.Entry) bool {
	if found.problem.Reason != events.ReasonTimeout || found.step == nil || entry.Run >= found.run.Number || entry.Deleting || entry.Pending != 0 {
		return false
	}
	return slices.ContainsFunc(state.Commands(), func(pending *engine.Pending) bool {
		return pending.Run == found.run.Number && pending.Step == found.step.Name && pending.Delay != nil && pending.Object.Kind == entry.Object.Kind
	})
}
