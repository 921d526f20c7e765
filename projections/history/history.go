package history

import (
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// History is one incarnation's records, and the state that they fold to.
type History struct {
	ID events.HistoryID
	// Records is empty where only the state was asked for.
	Records []events.Record
	State   *engine.State
	// Damage is set if a record is missing or unreadable. Records end before it, and State is out of date.
	Damage error
	// Ended reports whether the incarnation is over, even if the history is damaged.
	Ended bool
	// Head is the stream sequence of the last record, after which to follow.
	Head uint64
	// Lines has each record's line, if the history is from a file.
	Lines []int
}

// Fold brings the state up to the next record, which it does not keep, and reports whether the
// record could be used. After damage only a snapshot can. The zero History is ready for its first record.
func (h *History) Fold(stored events.Stored) bool {
	if h.State == nil {
		h.ID, h.State = stored.History, &engine.State{}
	}
	h.Head = stored.Sequence
	if h.Damage == nil || stored.Record.Snapshot != nil {
		if h.Damage != nil {
			h.Records = nil
		}
		h.Damage = engine.Fold(h.State, stored.Record)
	}
	if h.Damage == nil {
		h.Ended = h.State.Ended
		return true
	}
	for _, event := range slices.Concat(stored.Record.Facts, stored.Record.Decisions) {
		switch event.(type) {
		case events.Ended:
			h.Ended = true
		case events.ReturnSeen:
			h.Ended = false
		}
	}
	return false
}

// Next is [History.Fold] on a copy that has no records. The history may be nil.
func (h *History) Next(stored events.Stored) *History {
	next := &History{}
	if h != nil {
		next = &History{ID: h.ID, State: h.State.Clone(), Damage: h.Damage, Ended: h.Ended}
	}
	next.Fold(stored)
	return next
}

// oldestFirst goes by the time of birth. Trimming moves a history's first record, so the stream's order will not do.
func oldestFirst(a, b *History) int { return a.State.Created.Compare(b.State.Created) }
