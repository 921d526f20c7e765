package rollout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// Version rises whenever the same state and facts may give other decisions.
const Version = 1

// Turn builds the next record of a rollout history.
type Turn struct {
	folder
	draft events.Record
}

// Outcome is what a turn decided.
type Outcome struct {
	// Record is nil if there is nothing to record. State is then to be thrown away.
	Record *events.Record
	State  *State
	// Wake is when a pause ends or the window opens, or zero.
	Wake time.Time
}

// Begin starts a turn. The id and time are the record's, and the only chance that enters a decision.
func Begin(state *State, id string, now time.Time) *Turn {
	next := state.Clone()
	next.Position++
	// Time never goes back within a history, whatever the workers' clocks say.
	now = now.UTC().Truncate(time.Millisecond)
	if now.After(next.Time) {
		next.Time = now
	}
	return &Turn{
		folder: folder{State: next, record: id},
		draft:  events.Record{Format: events.Format, Engine: Version, ID: id, Position: next.Position, Time: next.Time},
	}
}

// Learn adds a fact, and folds it into the turn's state at once.
func (t *Turn) Learn(fact events.Event) {
	t.draft.Facts = append(t.draft.Facts, fact)
	t.learn(fact)
}

func (t *Turn) emit(decision events.Event) {
	t.draft.Decisions = append(t.draft.Decisions, decision)
	t.apply(decision)
}

// Decide ends the turn.
func (t *Turn) Decide() (Outcome, error) {
	if err := t.check(); err != nil {
		return Outcome{}, err
	}
	if latest := t.Workflow.Revision; latest != t.Revision {
		t.emit(events.RolloutStarted{Number: t.Number + 1, Revision: latest, Back: latest == t.Stable && t.Number > 0})
	}
	for _, seen := range t.requests {
		t.answer(seen)
	}
	next := t.next(t.fleet())
	for next.decision != nil {
		t.emit(next.decision)
		next = t.next(t.fleet())
	}
	outcome := Outcome{State: t.State, Wake: next.until}
	if len(t.draft.Facts)+len(t.draft.Decisions) > 0 {
		outcome.Record = &t.draft
	}
	return outcome, t.check()
}

// Redecide decides a record again from its facts and the state before it, which
// it does not change. It returns nil if the decisions are the same.
func Redecide(before *State, record events.Record) (*engine.Difference, error) {
	if record.Snapshot != nil {
		return nil, nil
	}
	turn := Begin(before, record.ID, record.Time)
	for _, fact := range record.Facts {
		turn.Learn(fact)
	}
	if _, err := turn.Decide(); err != nil {
		return nil, fmt.Errorf("record %d: %w", record.Position, err)
	}
	recorded, err := json.Marshal(record.Decisions)
	if err != nil {
		return nil, err
	}
	replayed, err := json.Marshal(turn.draft.Decisions)
	if err != nil || bytes.Equal(recorded, replayed) {
		return nil, err
	}
	return &engine.Difference{Position: record.Position, Recorded: record.Decisions, Replayed: turn.draft.Decisions}, nil
}

// Replay folds a history, deciding each record again, and stops at the first difference.
func Replay(records []events.Record) (*State, *engine.Difference, error) {
	state := &State{}
	for _, record := range records {
		difference, err := Redecide(state, record)
		if difference != nil || err != nil {
			return state, difference, err
		}
		if err := Fold(state, record); err != nil {
			return state, nil, err
		}
	}
	return state, nil, nil
}
