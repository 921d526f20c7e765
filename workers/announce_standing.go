package workers

import (
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// standingNotices tells how a record has changed an instance's standing. Explained means that the record has a warning of its own.
func standingNotices(before, after *engine.State, explained bool) []notice {
	var notices []notice
	was, is := projections.StandingOf(before), projections.StandingOf(after)
	switch {
	case is.Degraded && !was.Degraded:
		notices = append(notices, notice{warning, string(projections.Degraded), is.Message})
	case is.State == projections.Stalled && was.State != projections.Stalled && !explained && !failedBefore(before):
		notices = append(notices, notice{warning, string(projections.Stalled), is.Message})
	case is.State == projections.Ready && was.Degraded:
		notices = append(notices, notice{normal, string(projections.Ready), "it is well again"})
	}
	if len(is.Attention) == 0 {
		return notices
	}
	known := projections.ConcernsOf(before)
	for _, concern := range projections.ConcernsOf(after) {
		told := slices.ContainsFunc(known, func(old projections.Concern) bool {
			return old.Reason == concern.Reason && old.Subject == concern.Subject
		})
		switch {
		case told || concern.Reason == projections.ReasonRunFailed: // each failure of a run has its own notice
		case concern.Reason == events.ReasonNotReady && was.Degraded:
		case concern.Reason == events.ReasonApproval:
			notices = append(notices, notice{normal, string(concern.Reason), concern.Message})
		default:
			notices = append(notices, notice{warning, string(concern.Reason), concern.Message})
		}
	}
	return notices
}

// failedBefore is true while a failed change's onFailure plans run, after which its stall is no news.
func failedBefore(state *engine.State) bool {
	change := state.Change()
	return change != nil && change.Phase == engine.Failed
}
