package inspect

import (
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// ReasonDamaged means that records are missing from the history, or cannot be read.
const ReasonDamaged events.Reason = "HistoryDamaged"

// withHistory keeps a damaged history apart, so that nothing takes its state for the present one.
func (f Found) withHistory(h *history.History) Found {
	f.History, f.damaged = h, nil
	if h.Damage != nil {
		f.History, f.damaged = nil, h
	}
	return f
}

// anyHistory is the incarnation's history, whole or not, or nil.
func (f Found) anyHistory() *history.History {
	if f.damaged != nil {
		return f.damaged
	}
	return f.History
}

// Damage says how an incarnation stands if its history is damaged, which its status cannot know.
func (f Found) Damage() (projections.Standing, bool) {
	const damage = "records of its history are missing or damaged"
	state := projections.Reconciling
	switch {
	case f.damaged == nil:
		return projections.Standing{}, false
	case f.damaged.Ended:
		return standing(projections.Ended, ReasonDamaged, "it has ended, and "+damage), true
	case f.Object.Terminating():
		state = projections.Deleting
	}
	return standing(state, ReasonDamaged, damage+"; a running worker mends it by itself"), true
}
