package sim

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// reader folds the log as the command line would, so that simulated users can see what waits for them.
type reader struct {
	states map[string]*engine.State // by incarnation
}

func (r *reader) fold(id events.HistoryID, record events.Record) error {
	if r.states[id.Incarnation] == nil {
		if r.states == nil {
			r.states = map[string]*engine.State{}
		}
		r.states[id.Incarnation] = &engine.State{}
	}
	return engine.Fold(r.states[id.Incarnation], record)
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
