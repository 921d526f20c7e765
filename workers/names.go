package workers

import (
	"context"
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
// touches it, apart from the first four fields, which change under the worker's lock.
type incarnation struct {
	state    *engine.State
	sequence uint64
	// heard is the highest sequence that the log is known to hold.
	heard uint64
	// gapReported asks the next look to check that the log still has all that the state came from.
	gapReported bool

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
	// revisionMissed is when a revision that the history rests on was first found not to be stored.
	revisionMissed time.Time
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

func (l *look) reload(ctx context.Context) error {
	w, inc := l.Worker, l.inc
	var heard uint64
	w.locked(func() { heard = inc.heard })
	history, err := l.loadAndMend(ctx)
	if err != nil {
		return err
	}
	state, sequence := history.state, history.head()
	inc.snapshots = snapshotsIn(history.records)
	w.locked(func() {
		if inc.state.Instance.UID != "" {
			inc.instance = inc.state.Instance
		}
		inc.state, inc.sequence, inc.loaded = state, sequence, w.queries.ticket()
		if inc.heard == heard { // what was heard before the read and is not in it has been rolled back
			inc.heard = sequence
		}
	})
	inc.stale, inc.inherited, inc.unchecked, inc.compared, inc.companion = history.broken, true, true, comparison{}, nil
	return nil
}

// find reads the history that a stamp names. The state is nil if there is none.
func (w *Worker) find(ctx context.Context, key events.Key, incarnation string) (*engine.State, error) {
	ids, err := w.config.Log.Histories(ctx, store.Filter{Key: key})
	i := slices.IndexFunc(ids, func(id events.HistoryID) bool { return id.Incarnation == incarnation })
	if err != nil || i < 0 {
		return nil, err
	}
	history, err := w.load(ctx, ids[i])
	if err != nil || history.state.Position == 0 {
		return nil, err
	}
	return history.state, nil
}
