package engine

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/reckon-dev/reckon/events"
)

// Difference is a record that the engine would now decide otherwise.
type Difference struct {
	Position int64       `json:"position"`
	Recorded events.List `json:"recorded"`
	Replayed events.List `json:"replayed"`
}

// Redecide decides a record again from its facts and the state before it, which
// it does not change. It returns nil if the decisions are the same.
func Redecide(before *State, record events.Record, revisions Revisions) (*Difference, error) {
	if record.Snapshot != nil {
		return nil, nil
	}
	turn := Begin(before, record.ID, record.Time, record.Trace)
	turn.record.Format = record.Format
	for _, fact := range record.Facts {
		if seen, ok := fact.(events.StraySeen); ok {
			turn.JudgeStray(nil, seen)
			return turn.differenceFrom(record), nil
		}
		if found, ok := fact.(events.ObjectFound); ok && !turn.reclaims(found) {
			return &Difference{Position: record.Position, Recorded: events.List{found}}, nil
		}
		turn.Learn(fact)
	}
	if _, err := turn.Decide(revisions); err != nil {
		return nil, fmt.Errorf("record %d: %w", record.Position, err)
	}
	return turn.differenceFrom(record), nil
}

func (t *Turn) differenceFrom(record events.Record) *Difference {
	// Decisions that have been through JSON may differ in ways that it does not show.
	if reflect.DeepEqual(t.record.Decisions, record.Decisions) || bytes.Equal(encode(t.record.Decisions), encode(record.Decisions)) {
		return nil
	}
	return &Difference{Position: record.Position, Recorded: record.Decisions, Replayed: t.record.Decisions}
}

// Replay folds a history, deciding each record again, and stops at the first difference.
func Replay(records []events.Record, revisions Revisions) (*State, *Difference, error) {
	state := &State{}
	for _, record := range records {
		if difference, err := Redecide(state, record, revisions); difference != nil || err != nil {
			return state, difference, err
		}
		if err := Fold(state, record); err != nil {
			return state, nil, err
		}
	}
	return state, nil, nil
}
