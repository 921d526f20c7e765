package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
)

// longestTakeover is how old a change can be that the bucket's last worker never saw.
const longestTakeover = 15 * time.Second

// takeover is the progress of a new worker's scan of its histories. The scan can be long,
// so a look that comes before it has ended reads the histories of its own name.
type takeover struct {
	done bool
	// early holds the names whose looks came first, which the scan skips. It is true once their histories have been read.
	early map[events.Key]bool
}

func (w *Worker) share() store.Filter {
	return store.Filter{Buckets: w.config.Buckets, Unfinished: true, Damaged: true}
}

// ObserveStored is [Worker.Observe] for one that was already stored when it was asked for. Unless it is recent, nobody waits for its look.
func (w *Worker) ObserveStored(observation events.Observation) {
	if w.now().Sub(observation.Time) < longestTakeover {
		w.observe(observation, urgent)
		return
	}
	w.observe(observation, bulk)
	w.locked(func() {
		if _, early := w.takeover.early[observation.Instance]; !early && !w.takeover.done {
			w.world.Pack(observation.Instance) // its look is a long way off
		}
	})
}

// TakeOver folds the histories of the worker's buckets, and gives the sequence that it has read
// up to. Tasks may be carried out meanwhile, but [Worker.Next] gives no bulk work until it ends.
func (w *Worker) TakeOver(ctx context.Context) (upTo uint64, err error) {
	upTo, err = w.config.Log.Scan(ctx, w.share(), func(stored events.Stored) error {
		w.locked(func() {
			if _, early := w.takeover.early[stored.History.Key]; early {
				w.noteHead(stored.History, stored.Sequence)
			} else {
				w.foldStored(stored)
			}
		})
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("reading the histories: %w", err)
	}
	w.locked(func() {
		w.takeover.done, w.queue.bulkPaused = true, false
		maps.DeleteFunc(w.takeover.early, func(_ events.Key, read bool) bool { return read })
		for _, workflow := range slices.Sorted(maps.Keys(w.rollouts)) {
			w.askForTurnNow(workflow)
		}
		w.signal()
	})
	return upTo, nil
}

// loadEarly reads the histories of a name that the scan may not have finished.
func (w *Worker) loadEarly(ctx context.Context, key events.Key) error {
	needed := false
	w.locked(func() {
		read, early := w.takeover.early[key]
		needed = !read && (early || !w.takeover.done)
		if needed {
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
		meanwhile := w.incarnationsOf(key)
		delete(w.names, key)
		for _, stored := range records {
			w.foldStored(stored)
		}
		for _, inc := range meanwhile {
			w.noteHead(inc.id, inc.knownHead)
		}
		w.takeover.early[key] = true
		if w.takeover.done {
			delete(w.takeover.early, key)
		}
	})
	return nil
}

// foldStored folds a stored record, given after those before it. It needs the lock.
func (w *Worker) foldStored(stored events.Stored) {
	inc := w.track(stored.History)
	// A history that cannot be folded is read again by its look, which restarts it.
	if !inc.stale {
		inc.stale = !foldNext(inc.state, stored.Record)
	}
	inc.sequence, inc.inherited, inc.unchecked = stored.Sequence, true, true
	if stored.Record.Snapshot != nil && !inc.stale {
		inc.snapshots = append(inc.snapshots, snapshotAt(stored.Sequence, inc.state))
	}
	if !inc.stale && inc.state.IsFinal() {
		w.untrack(inc)
	} else {
		w.enqueue(stored.History.Key, bulk)
	}
}

// takenOver reports whether the worker knows every live incarnation of its share.
func (w *Worker) takenOver() (whole bool) {
	w.locked(func() { whole = w.takeover.done && len(w.takeover.early) == 0 })
	return whole
}

var workflowWatch = kubenames.LocalSource(events.RoleShared, kubenames.WorkflowKind).Watch

// defineAll loads every Workflow before the first look. A look that found no Workflow would be repeated only as bulk work.
func (w *Worker) defineAll(ctx context.Context) {
	var workflows []*projections.Copy
	w.locked(func() { workflows = w.world.All(workflowWatch) })
	for _, cached := range workflows {
		_, _ = w.define(ctx, cached.Ref.Name, parse(cached)) // Its own task tries again, and reports.
	}
}

// loadEndedOwners brings ended histories back into memory if a relist has found children of theirs, so that those can be swept.
func (w *Worker) loadEndedOwners(ctx context.Context, key events.Key) error {
	var children []*projections.Copy
	known := map[string]bool{}
	w.locked(func() {
		if !w.relisted[key] {
			return
		}
		delete(w.relisted, key)
		children = w.world.Of(events.RoleChild, key)
		for _, inc := range w.incarnationsOf(key) {
			known[inc.id.Incarnation] = true
		}
	})
	var owners []string
	for _, cached := range children {
		if stamp, stamped := events.ReadStamp(metadataOf(cached).Labels); stamped && !stamp.Retain && !known[stamp.Incarnation] {
			owners = append(owners, stamp.Incarnation)
		}
	}
	if len(owners) == 0 {
		return nil
	}
	ids, err := w.config.Log.Histories(ctx, store.Filter{Key: key})
	w.locked(func() {
		if err != nil {
			w.relisted[key] = true
		}
		for _, id := range ids {
			if slices.Contains(owners, id.Incarnation) {
				w.track(id).stale = true
			}
		}
	})
	return err
}
