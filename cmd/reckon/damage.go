package main

import (
	"cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// soundRecords passes on the records that can be folded, so that one damaged history costs no other.
// After a break, a history goes on only at a snapshot.
type soundRecords struct {
	each   func(events.Stored) error
	states map[events.HistoryID]*engine.State
	broken map[events.HistoryID]bool
	// damaged names the incarnations that have lost records, in the order in which that was found.
	damaged []string
}

func newSoundRecords(each func(events.Stored) error) *soundRecords {
	return &soundRecords{each: each, states: map[events.HistoryID]*engine.State{}, broken: map[events.HistoryID]bool{}}
}

func (s *soundRecords) add(stored events.Stored) error {
	id := stored.History
	if s.broken[id] && stored.Record.Snapshot == nil {
		return nil
	}
	state := cmp.Or(s.states[id], &engine.State{})
	s.states[id] = state
	s.broken[id] = engine.Fold(state, stored.Record) != nil
	if !s.broken[id] {
		return s.each(stored)
	}
	name := "incarnation " + id.Incarnation
	if state.Instance.UID != "" {
		name = placed(state.Instance.Ref)
	}
	s.damaged = append(s.damaged, name)
	return nil
}
