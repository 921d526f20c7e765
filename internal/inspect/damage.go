package inspect

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// ReasonDamaged means that records are missing from the history, or cannot be read.
const ReasonDamaged events.Reason = "HistoryDamaged"

// add folds the next record into the history, in place. After a break, only a snapshot counts.
func (h *History) add(stored events.Stored) {
	h.head = stored.Sequence
	if h.Damaged && stored.Record.Snapshot == nil {
		return
	}
	if engine.Fold(h.State, stored.Record) != nil {
		h.Damaged = true
		return
	}
	if h.Damaged {
		h.Damaged, h.Records = false, nil
	}
	h.Records = append(h.Records, stored)
}

// withHistory keeps a damaged history apart, so that nothing takes its state for the present one.
func (f Found) withHistory(history *History) Found {
	f.History, f.damaged = history, nil
	if history.Damaged {
		f.History, f.damaged = nil, history
	}
	return f
}

// anyHistory is the incarnation's history, whole or not, or nil.
func (f Found) anyHistory() *History {
	if f.damaged != nil {
		return f.damaged
	}
	return f.History
}

// Damage says how an incarnation stands if its history is damaged, which its status cannot know.
func (f Found) Damage() (projections.Standing, bool) {
	const message = "records of its history are missing or damaged; a running worker recovers it from the cluster"
	if f.Object.Terminating() {
		return standing(projections.Deleting, ReasonDamaged, message), f.damaged != nil
	}
	return standing(projections.Reconciling, ReasonDamaged, message), f.damaged != nil
}
