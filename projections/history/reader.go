package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
)

// Reader reads histories, and the workflow revisions that they name. It is safe for concurrent use.
// Of a [store.Filter] it goes by the namespace and the key, and the zero filter selects everything.
type Reader struct {
	// store is nil if the histories are the ones in memory.
	store    *store.Store
	inMemory []*History
	rollouts []*Rollout
	// revisionBytes gives what [workflow.Load] takes.
	revisionBytes func(ctx context.Context, hash string) ([]byte, error)
	// revisions has a *workflow.Revision for each hash that has been loaded.
	revisions sync.Map
}

// FromStore reads the histories in NATS.
func FromStore(streams *store.Store) *Reader {
	return &Reader{store: streams, revisionBytes: streams.Revision}
}

// FromFile reads the histories of an export.
func FromFile(file *File) *Reader {
	reader := (&Reader{revisionBytes: file.revision}).Only(file.Histories...)
	reader.rollouts = file.Rollouts
	return reader
}

// Only gives a reader that has just these histories, and finds revisions as this one does.
func (r *Reader) Only(histories ...*History) *Reader {
	return &Reader{inMemory: slices.SortedStableFunc(slices.Values(histories), oldestFirst), revisionBytes: r.revisionBytes}
}

// Histories gives those that a filter selects, oldest first. A damaged one is among them, and says so.
func (r *Reader) Histories(ctx context.Context, filter store.Filter) ([]*History, error) {
	if r.store == nil {
		return r.selected(filter), nil
	}
	return r.fold(ctx, filter, func(history *History, stored events.Stored) error {
		history.Records = append(history.Records, stored.Record)
		return nil
	})
}

// States gives the state of each undamaged history that a filter selects, oldest first. It holds no records in memory.
func (r *Reader) States(ctx context.Context, filter store.Filter) (states []*engine.State, err error) {
	histories := r.selected(filter)
	if r.store != nil {
		histories, err = r.fold(ctx, filter, func(*History, events.Stored) error { return nil })
	}
	for _, history := range histories {
		if history.Damage == nil {
			states = append(states, history.State)
		}
	}
	return states, err
}

// History gives one history, or nil if it has no records. In NATS it asks the stream's leader and makes no consumer.
func (r *Reader) History(ctx context.Context, id events.HistoryID) (*History, error) {
	if r.store == nil {
		i := slices.IndexFunc(r.inMemory, func(history *History) bool { return history.ID == id })
		if i < 0 {
			return nil, nil
		}
		return r.inMemory[i], nil
	}
	records, err := r.store.Read(ctx, id, 0)
	if len(records) == 0 {
		return nil, err
	}
	history := &History{}
	for _, stored := range records {
		if history.Fold(stored) {
			history.Records = append(history.Records, stored.Record)
		}
	}
	if history.Damage != nil && err != nil {
		history.Damage = err // It names the message that cannot be read.
	}
	return history, nil
}

// IDs lists the histories that a filter selects, without reading them.
func (r *Reader) IDs(ctx context.Context, filter store.Filter) ([]events.HistoryID, error) {
	if r.store != nil {
		return r.store.Histories(ctx, filter)
	}
	var ids []events.HistoryID
	for _, history := range r.selected(filter) {
		ids = append(ids, history.ID)
	}
	return ids, nil
}

// Scan gives every record that a filter selects, each history's in order, for [History.Fold].
// One that cannot be read comes as the zero record. To go on without a gap or a repeat, follow after upTo.
func (r *Reader) Scan(ctx context.Context, filter store.Filter, each func(events.Stored) error) (upTo uint64, err error) {
	if r.store != nil {
		filter.Damaged = true
		return r.store.Scan(ctx, filter, each)
	}
	for _, history := range r.selected(filter) {
		for _, record := range history.Records {
			if err := each(events.Stored{History: history.ID, Record: record}); err != nil {
				return 0, err
			}
		}
	}
	return 0, nil
}

// Follow gives the records after a stream sequence as they are stored, until ctx ends. A file gets no more.
func (r *Reader) Follow(ctx context.Context, filter store.Filter, after uint64, each func(events.Stored) error) error {
	if r.store == nil {
		<-ctx.Done()
		return ctx.Err()
	}
	filter.Damaged = true
	return r.store.Follow(ctx, filter, after, each)
}

// Revision gives a workflow revision, ready to run. If it is not kept, the error wraps [events.ErrNotStored].
func (r *Reader) Revision(ctx context.Context, hash string) (*workflow.Revision, error) {
	known, _ := r.revisions.Load(hash)
	if revision, ok := known.(*workflow.Revision); ok {
		return revision, nil
	}
	data, err := r.revisionBytes(ctx, hash)
	if err != nil {
		return nil, fmt.Errorf("revision %s: %w", hash, err)
	}
	revision, err := workflow.Load(data)
	if err != nil {
		return nil, fmt.Errorf("revision %s: %w", hash, err)
	}
	r.revisions.Store(hash, revision)
	return revision, nil
}

// Why explains a state, and follows its causes into the other histories.
// The commands that it advises get -n for any namespace but the one given.
func (r *Reader) Why(ctx context.Context, state *engine.State, namespace string) (projections.Cause, error) {
	var failure error
	known := map[events.Key][]*engine.State{}
	lookup := func(key events.Key) []*engine.State {
		if _, asked := known[key]; !asked && key.Valid() {
			states, err := r.States(ctx, store.Filter{Key: key})
			known[key], failure = states, errors.Join(failure, err)
		}
		return known[key]
	}
	answer := projections.Why(state, projections.WhyOptions{Namespace: namespace, Lookup: lookup})
	return answer, failure
}

// fold calls each for every record that could be used, and returns the histories, oldest first.
func (r *Reader) fold(ctx context.Context, filter store.Filter, each func(*History, events.Stored) error) ([]*History, error) {
	var histories []*History
	byID := map[events.HistoryID]*History{}
	var failure error
	_, err := r.Scan(ctx, filter, func(stored events.Stored) error {
		history := byID[stored.History]
		if history == nil {
			history = &History{}
			byID[stored.History], histories = history, append(histories, history)
		}
		if history.Fold(stored) {
			failure = each(history, stored)
		}
		return failure
	})
	if err != nil {
		return nil, cmp.Or(failure, fmt.Errorf("reading the histories: %w", err))
	}
	slices.SortStableFunc(histories, oldestFirst)
	return histories, nil
}

func (r *Reader) selected(filter store.Filter) []*History {
	return slices.DeleteFunc(slices.Clone(r.inMemory), func(history *History) bool {
		return filter.Namespace != nil && history.ID.Namespace != *filter.Namespace || filter.Key != "" && history.ID.Key != filter.Key
	})
}
