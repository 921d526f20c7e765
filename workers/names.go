package workers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// name is everything that has been, or belonged to, an instance of one name.
// Re-created instances meet here, and are looked at one after the other.
type name struct {
	incarnations []*incarnation
	looking      bool
	// distrust asks the next look to check each history's head and forget what it cached.
	distrust bool
}

// incarnation is a worker's memory of one history. Only the look at its name
// touches it, apart from the first three fields, which change under the worker's lock.
type incarnation struct {
	state    *engine.State
	sequence uint64
	// heard is the highest sequence that the log is known to hold.
	heard uint64

	id events.HistoryID
	// instance is set for one that has no history yet.
	instance events.Instance
	// stale means that the state must be read again, and inherited that another worker may have written it.
	stale, inherited bool
	// unchecked means that the instance has not been read since the history was. If JetStream
	// was rolled back, so was the world's copy, and only the cluster has the checkpoint that tells.
	unchecked bool
	// loaded is the query ticket at the last read of the history. Older answers may be behind it.
	loaded uint64

	tries     map[string]*try
	results   []result
	compared  comparison
	podChecks map[events.Ref]*podCheck
	// memo is kept only during a run, or for an instance with targets.
	memo   *engine.Memo
	remote *remoteMemory

	// strangers are the UIDs of objects that bear its stamp, but that the history did not make or has let go.
	strangers []string
	// snapshots are those that the history holds, oldest first.
	snapshots []snapshot
	// observed is the trace of the last observation that a decision has taken in.
	observed string

	// soundParent is the incarnation that made this instance, once that line is known to have an end.
	soundParent string

	companion *companion
	dependent dependentState
	progress  progress
	// forgetAt is when an ended incarnation may leave memory.
	forgetAt time.Time
}

// track needs the lock.
func (w *Worker) track(id events.HistoryID) *incarnation {
	if w.names[id.Key] == nil {
		w.names[id.Key] = &name{}
	}
	n := w.names[id.Key]
	for _, inc := range n.incarnations {
		if inc.id == id {
			return inc
		}
	}
	inc := &incarnation{id: id, state: &engine.State{}}
	n.incarnations = append(n.incarnations, inc)
	return inc
}

// untrack needs the lock.
func (w *Worker) untrack(inc *incarnation) {
	n := w.names[inc.id.Key]
	n.incarnations = slices.DeleteFunc(n.incarnations, func(other *incarnation) bool { return other == inc })
	if len(n.incarnations) == 0 && !n.looking {
		delete(w.names, inc.id.Key)
	}
}

// NoteHead says that a history has a record at a sequence. It is how a worker learns of another's appends.
func (w *Worker) NoteHead(id events.HistoryID, sequence uint64) {
	if w.owns(id.Key) {
		w.locked(func() { w.hear(id, sequence) })
	}
}

// hear needs the lock.
func (w *Worker) hear(id events.HistoryID, sequence uint64) {
	inc := w.track(id)
	if inc.heard = max(inc.heard, sequence); inc.heard > inc.sequence && !w.names[id.Key].looking {
		w.wake(id.Key, fresh)
	}
}

// load folds a whole history. Reading from its start also notices a log that was rolled back.
func (w *Worker) load(ctx context.Context, id events.HistoryID) (*engine.State, uint64, error) {
	records, err := w.config.Log.Read(ctx, id, 0)
	if err != nil {
		return nil, 0, err
	}
	return fold(id, records)
}

func fold(id events.HistoryID, records []events.Stored) (*engine.State, uint64, error) {
	for i, stored := range slices.Backward(records) {
		if stored.Record.Snapshot != nil {
			records = records[i:]
			break
		}
	}
	state, sequence := &engine.State{}, uint64(0)
	for _, stored := range records {
		if err := engine.Fold(state, stored.Record); err != nil {
			return nil, 0, fmt.Errorf("history %s: %w", id.Incarnation, err)
		}
		sequence = stored.Sequence
	}
	return state, sequence, nil
}

func (w *Worker) reload(ctx context.Context, inc *incarnation) error {
	var heard uint64
	w.locked(func() { heard = inc.heard })
	records, err := w.config.Log.Read(ctx, inc.id, 0)
	if err != nil {
		return err
	}
	state, sequence, err := fold(inc.id, records)
	if err != nil {
		return err
	}
	inc.snapshots = snapshotsIn(records)
	w.locked(func() {
		if inc.state.Position > 0 {
			inc.instance = inc.state.Instance
		}
		inc.state, inc.sequence, inc.loaded = state, sequence, w.queries.ticket()
		if inc.heard == heard { // what was heard before the read and is not in it has been rolled back
			inc.heard = sequence
		}
	})
	inc.stale, inc.inherited, inc.unchecked, inc.compared, inc.companion = false, true, true, comparison{}, nil
	return nil
}

// find reads the history that a stamp names. The state is nil if there is none.
func (w *Worker) find(ctx context.Context, key events.Key, incarnation string) (*engine.State, error) {
	ids, err := w.config.Log.Histories(ctx, store.Filter{Key: key})
	i := slices.IndexFunc(ids, func(id events.HistoryID) bool { return id.Incarnation == incarnation })
	if err != nil || i < 0 {
		return nil, err
	}
	state, _, err := w.load(ctx, ids[i])
	if err != nil || state.Position == 0 {
		return nil, err
	}
	return state, nil
}
