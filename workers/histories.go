package workers

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// folded is what can be made of a history's records.
type folded struct {
	records []events.Stored
	// state is that of the last record, or if the history is broken, of the last before the break.
	state  *engine.State
	broken bool
	// restart is the sequence of a snapshot that starts the history again after a break, or 0.
	restart   uint64
	snapshots []snapshot
}

// head is the sequence of the last record.
func (f folded) head() uint64 {
	if len(f.records) == 0 {
		return 0
	}
	return f.records[len(f.records)-1].Sequence
}

// readRecords gives the zero record in place of each that cannot be read. Folding takes that for a break.
func (c *cache) readRecords(ctx context.Context, id events.HistoryID) ([]events.Stored, error) {
	records, err := c.log.Read(ctx, id, 0)
	if errors.Is(err, store.ErrDamaged) {
		return records, nil
	}
	return records, err
}

// loadHistory folds a whole history. Reading from its start also notices a log that was rolled back.
func (c *cache) loadHistory(ctx context.Context, id events.HistoryID) (folded, error) {
	records, err := c.readRecords(ctx, id)
	return fold(records), err
}

func fold(records []events.Stored) folded {
	f, start := folded{records: records, state: &engine.State{}}, 0
	for i, stored := range records {
		snapshot := stored.Record.Snapshot != nil
		if f.broken && !snapshot {
			continue
		}
		follows := foldNext(f.state, stored.Record)
		switch {
		case !follows && !f.broken:
			// A record that fails may have changed the state.
			f.state, f.broken = fold(records[start:i]).state, true
		case follows && snapshot:
			if f.broken || stored.Record.Lost != "" && i > 0 {
				f.restart = stored.Sequence
			}
			f.broken, start = false, i
			f.snapshots = append(f.snapshots, snapshotAt(stored.Sequence, f.state))
		}
	}
	return f
}

// foldNext folds a record, and reports whether it follows on from the state. A record
// that comes after a gap is not folded, since it is about runs and commands that the state never had.
func foldNext(state *engine.State, record events.Record) bool {
	recovers := slices.ContainsFunc(record.Facts, func(fact events.Event) bool {
		_, found := fact.(events.CheckpointFound)
		return found
	})
	if record.Snapshot == nil && !recovers && record.Position != state.Position+1 {
		return false
	}
	return engine.Fold(state, record) == nil
}

// findHistory gives the history that a stamp names. Its state is nil if there is none.
func (c *cache) findHistory(ctx context.Context, key events.Key, incarnation string) (folded, error) {
	ids, err := c.log.Histories(ctx, store.Filter{Key: key})
	i := slices.IndexFunc(ids, func(id events.HistoryID) bool { return id.Incarnation == incarnation })
	if err != nil || i < 0 {
		return folded{}, err
	}
	history, err := c.loadHistory(ctx, ids[i])
	if err != nil || history.state.Position == 0 {
		return folded{}, err
	}
	return history, nil
}

// snapshot is a place in a history below which it can be trimmed.
type snapshot struct {
	sequence uint64
	position int64
	// run is the latest that had started.
	run int
}

func snapshotAt(sequence uint64, state *engine.State) snapshot {
	return snapshot{sequence, state.Position, state.LastRun}
}
