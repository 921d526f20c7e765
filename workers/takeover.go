package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
)

// takeover lets a new worker answer a change before it has read every history,
// which takes as long as they are. A look that comes early reads its own name's.
type takeover struct {
	done bool
	// early holds the names that the scan must leave alone. It is true of those whose histories have been read.
	early map[events.Key]bool
}

func (w *Worker) share() store.Filter {
	return store.Filter{Buckets: w.config.Buckets, Unfinished: true, Damaged: true}
}

// TakeOver folds the histories of the worker's buckets, and gives the sequence that it has read
// up to. Tasks may be carried out meanwhile, but [Worker.Next] holds back those that nobody waits for.
func (w *Worker) TakeOver(ctx context.Context) (upTo uint64, err error) {
	upTo, err = w.config.Log.Scan(ctx, w.share(), func(stored events.Stored) error {
		w.locked(func() {
			if _, early := w.takeover.early[stored.History.Key]; early {
				w.hear(stored.History, stored.Sequence)
			} else {
				w.recall(stored)
			}
		})
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("reading the histories: %w", err)
	}
	w.locked(func() {
		w.takeover.done, w.queue.holdBulk = true, false
		maps.DeleteFunc(w.takeover.early, func(_ events.Key, read bool) bool { return read })
		w.signal()
	})
	return upTo, nil
}

// recallEarly reads the histories of a name that the scan may not have finished.
func (w *Worker) recallEarly(ctx context.Context, key events.Key) error {
	needed := false
	w.locked(func() {
		read, early := w.takeover.early[key]
		if needed = !read && (early || !w.takeover.done); needed {
			w.takeover.early[key] = false
			delete(w.names, key)
		}
	})
	if !needed {
		return nil
	}
	ids, err := w.config.Log.Histories(ctx, store.Filter{Key: key})
	if err != nil {
		return err
	}
	var records []events.Stored
	for _, id := range ids {
		history, err := w.readRecords(ctx, id)
		if err != nil {
			return err
		}
		records = append(records, history...)
	}
	slices.SortFunc(records, func(a, b events.Stored) int { return cmp.Compare(a.Sequence, b.Sequence) })
	w.locked(func() {
		var meanwhile []*incarnation
		if n := w.names[key]; n != nil {
			meanwhile = n.incarnations
		}
		delete(w.names, key)
		for _, stored := range records {
			w.recall(stored)
		}
		for _, inc := range meanwhile {
			w.hear(inc.id, inc.heard)
		}
		if w.takeover.early[key] = true; w.takeover.done {
			delete(w.takeover.early, key)
		}
	})
	return nil
}

// recall folds a stored record, given after those before it. It needs the lock.
func (w *Worker) recall(stored events.Stored) {
	inc := w.track(stored.History)
	// A history that cannot be folded is read again by its look, which mends it.
	inc.stale = inc.stale || !foldNext(inc.state, stored.Record)
	inc.sequence, inc.inherited, inc.unchecked = stored.Sequence, true, true
	if stored.Record.Snapshot != nil && !inc.stale {
		inc.snapshots = append(inc.snapshots, snapshotAt(stored.Sequence, inc.state))
	}
	if !inc.stale && inc.state.Ended && len(inc.state.Doubted) == 0 {
		w.untrack(inc)
	} else {
		w.wake(stored.History.Key, bulk)
	}
}

// takenOver reports whether the worker knows every live incarnation of its share.
func (w *Worker) takenOver() (whole bool) {
	w.locked(func() { whole = w.takeover.done && len(w.takeover.early) == 0 })
	return whole
}

// defineAll comes before the first look. One that found no Workflow would be woken again only with all the others.
func (w *Worker) defineAll(ctx context.Context) {
	var workflows []*projections.Copy
	w.locked(func() { workflows = w.world.Select(isWorkflow) })
	for _, held := range workflows {
		_, _ = w.define(ctx, held.Ref.Name, parse(held)) // Its own task tries again, and reports.
	}
}
