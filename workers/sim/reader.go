package sim

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// reader folds the log as the command line would, so that simulated users can see what waits for them.
type reader struct {
	states map[string]*engine.State // by incarnation
	// heads has the last link of each incarnation, and links every one there has been, by the record's id.
	heads, links map[string]*link
	rollouts     map[events.HistoryID]foldedRollout
}

// link is a record with all that led to it, whether or not the log still has them.
type link struct {
	history events.HistoryID
	record  events.Record
	before  *link
}

func newReader() reader {
	return reader{states: map[string]*engine.State{}, heads: map[string]*link{}, links: map[string]*link{}, rollouts: map[events.HistoryID]foldedRollout{}}
}

func (r *reader) fold(id events.HistoryID, record events.Record) error {
	added := &link{id, record, r.heads[id.Incarnation]}
	r.heads[id.Incarnation], r.links[record.ID] = added, added
	if r.states[id.Incarnation] == nil {
		r.states[id.Incarnation] = &engine.State{}
	}
	return engine.Fold(r.states[id.Incarnation], record)
}

// reread goes back to the last record of each history that can still be reached, and gives the ledgers up to there.
func (r *reader) reread(stored []events.Stored) ledgers {
	clear(r.heads)
	clear(r.states)
	for _, entry := range stored {
		found := r.links[entry.Record.ID]
		if found.before == r.heads[entry.History.Incarnation] || entry.Record.Snapshot != nil {
			r.heads[entry.History.Incarnation] = found
		}
	}
	left := ledgers{}
	for incarnation, head := range r.heads {
		r.states[incarnation] = &engine.State{}
		head.each(func(l *link) {
			left.note(l.history, l.record)
			_ = engine.Fold(r.states[incarnation], l.record) // It was folded before.
		})
	}
	return left
}

func (l *link) each(visit func(*link)) {
	if l != nil {
		l.before.each(visit)
		visit(l)
	}
}

func (r *reader) state(instance events.Instance) *engine.State {
	if state := r.states[instance.Incarnation()]; state != nil {
		return state
	}
	return &engine.State{}
}

// checkReplay decides each record again as it is stored, so also those that a rollback later loses.
func (s *simulation) checkReplay(id events.HistoryID, record events.Record) {
	l := s.checker.byID[id.Incarnation]
	if l == nil {
		return
	}
	switch difference, err := engine.Redecide(s.reader.state(l.instance), record, s.suite.revision); {
	case err != nil:
		s.fail(replay, "the history of %s cannot be replayed: %v", l.key, err)
	case difference != nil:
		s.fail(replay, "record %d of %s decided %s, but on replay %s", difference.Position, l.key, compact(difference.Recorded), compact(difference.Replayed))
	}
}
