package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// rolloutRecords is how many records lie between two snapshots. A rollout history keeps from one to two times that.
const rolloutRecords = 500

// catchUp folds what others have appended. It reads the whole history at first, and if the rest does not follow on.
func (t *rolloutTurn) catchUp(ctx context.Context) error {
	w := t.worker
	var knownHead uint64
	w.locked(func() {
		t.isLoaded, knownHead = t.isLoaded && !t.resync, t.knownHead
		t.resync = false
	})
	if id := events.RolloutHistory(t.name, t.definition.uid); id != t.id {
		t.id, t.isLoaded = id, false
	}
	if t.isLoaded && !t.mayLag && knownHead <= t.sequence {
		return nil
	}
	if t.isLoaded {
		records, err := t.read(ctx, t.sequence)
		if err != nil {
			return err
		}
		t.isLoaded = len(records) > 0 && t.fold(t.state.Clone(), records)
	}
	if t.isLoaded {
		return nil
	}
	records, err := t.read(ctx, 0)
	if err != nil {
		return err
	}
	w.locked(func() {
		if t.knownHead == knownHead { // a head that is not in what was read has been rolled back
			t.knownHead = 0
		}
	})
	t.sequence, t.snapshot, t.snapshotPosition = 0, 0, 0
	start := 0
	for i, stored := range records {
		if stored.Record.Snapshot != nil {
			start = i
		}
	}
	t.isLoaded = t.fold(&rollout.State{}, records[start:])
	if t.isLoaded {
		return nil
	}
	return t.restart(ctx, records)
}

// read gives the zero record for each that is damaged, which no state can follow on to.
func (t *rolloutTurn) read(ctx context.Context, after uint64) ([]events.Stored, error) {
	records, err := t.worker.log.Read(ctx, t.id, after)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return nil, fmt.Errorf("reading its history: %w", err)
	}
	return records, nil
}

// fold makes the result the worker's state, unless a record does not follow on.
func (t *rolloutTurn) fold(state *rollout.State, records []events.Stored) bool {
	if slices.ContainsFunc(records, func(stored events.Stored) bool { return rollout.Fold(state, stored.Record) != nil }) {
		return false
	}
	for _, stored := range records {
		t.noteRecord(stored.Sequence, stored.Record)
	}
	t.mayLag = false
	t.setState(state)
	return true
}

func (t *rolloutTurn) noteRecord(sequence uint64, record events.Record) {
	t.sequence = sequence
	if record.Snapshot != nil {
		t.snapshot, t.snapshotPosition = sequence, record.Position
	}
}

func (t *rolloutTurn) setState(state *rollout.State) {
	w := t.worker
	w.locked(func() {
		if retry := state.Retry; retry.Request != t.state.Retry.Request {
			w.workflowChanges++
			w.wakeReported(t.name, func(known *report) bool { return retry.Instances.Has(known.ID) })
		}
		t.state, t.knownHead = state, max(t.knownHead, t.sequence)
	})
}

func (t *rolloutTurn) append(ctx context.Context, record events.Record, after *rollout.State) error {
	sequence, err := t.worker.config.Log.Append(ctx, t.id, t.sequence, record)
	if err != nil {
		t.mayLag = true
		return fmt.Errorf("appending to its history: %w", err)
	}
	t.noteRecord(sequence, record)
	t.setState(after)
	return nil
}

// restart empties a damaged history. The turn then goes on from the Workflow's status, as after a wipe.
func (t *rolloutTurn) restart(ctx context.Context, records []events.Stored) error {
	empty := &rollout.State{Time: t.worker.now().UTC(), Policy: workflow.Rollout{Waves: []workflow.Wave{{}}}}
	for _, stored := range records {
		t.sequence, empty.Position = stored.Sequence, max(empty.Position, stored.Record.Position)
	}
	record, err := rollout.Snapshot(empty, t.worker.newID())
	if err != nil {
		return err
	}
	record.Lost = lostRecords(1, empty.Position)
	if err := t.append(ctx, record, empty); err != nil {
		return err
	}
	t.isLoaded, t.mayLag = true, false
	t.worker.logger.WarnContext(ctx, record.Lost+"; going on from the Workflow's status", "workflow", t.name)
	return t.worker.config.Log.TrimBelow(ctx, t.id, t.sequence)
}

// compact is due only after a record, so nothing is written at rest.
func (t *rolloutTurn) compact(ctx context.Context) error {
	if t.state.Position-t.snapshotPosition < rolloutRecords {
		return nil
	}
	previous := t.snapshot
	record, err := rollout.Snapshot(t.state, t.worker.newID())
	if err == nil {
		err = t.append(ctx, record, t.state)
	}
	if err != nil {
		return err
	}
	return t.worker.config.Log.TrimBelow(ctx, t.id, previous)
}
