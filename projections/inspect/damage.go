package inspect

import (
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// ReasonDamaged means that records are missing from the history, or cannot be read.
const ReasonDamaged events.Reason = "HistoryDamaged"

// add folds the next record into the history, in place. After a break, only a snapshot counts.
func (h *History) add(stored events.Stored) {
	h.head = stored.Sequence
	for _, event := range slices.Concat(stored.Record.Facts, stored.Record.Decisions) {
		switch event.(type) {
		case events.Ended:
			h.ended = true
		case events.ReturnSeen:
			h.ended = false
		}
	}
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
	const damage = "records of its history are missing or damaged"
	state := projections.Reconciling
	switch {
	case f.damaged == nil:
		return projections.Standing{}, false
	case f.damaged.ended:
		return standing(projections.Ended, ReasonDamaged, "it has ended, and "+damage), true
	case f.Object.Terminating():
		state = projections.Deleting
	}
	return standing(state, ReasonDamaged, damage+"; a running worker mends it by itself"), true
}
