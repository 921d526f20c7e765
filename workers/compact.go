package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

const (
	defaultKeepRuns = 100
	// recordsPerRun bounds a history that grows with few runs, as by drift corrections.
	recordsPerRun = 50
	// snapshotsPerKept is how finely a history is trimmed: it holds at most a quarter more than is to be kept.
	snapshotsPerKept = 4
	// keptRunBytes bounds what the kept runs of a large instance may hold, so that it cannot fill the stream.
	keptRunBytes = 64 << 20
)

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

// compact follows a record, so that a history at rest stays as it is.
func (l *look) compact(ctx context.Context) error {
	inc, state := l.inc, l.inc.state
	runs := cmp.Or(l.config.KeepRuns, defaultKeepRuns)
	records := int64(runs) * recordsPerRun
	if state.Active() == nil {
		runs = min(runs, max(1, keptRunBytes/runBytes(state)))
	}
	var last snapshot
	if len(inc.snapshots) > 0 {
		last = inc.snapshots[len(inc.snapshots)-1]
	}
	betweenRuns := state.Active() == nil && (state.LastRun-last.run)*snapshotsPerKept >= runs
	if state.Ended || !betweenRuns && (state.Position-last.position)*snapshotsPerKept < records {
		return nil
	}
	record, err := engine.Snapshot(state, l.config.NewID())
	if err != nil {
		return err
	}
	sequence, err := l.config.Log.Append(ctx, inc.id, inc.sequence, record)
	if err != nil {
		if inc.stale = true; errors.Is(err, events.ErrConflict) {
			return errAgain
		}
		return fmt.Errorf("appending a snapshot: %w", err)
	}
	l.locked(func() { inc.sequence = sequence })
	inc.snapshots = append(inc.snapshots, snapshotAt(sequence, state))

	for i, old := range slices.Backward(inc.snapshots) {
		if state.LastRun-old.run < runs && state.Position-old.position < records {
			continue
		}
		// A trim that fails is made up for by the next.
		if err := l.config.Log.TrimBelow(ctx, inc.id, old.sequence); err != nil {
			l.config.Logger.WarnContext(ctx, "a history was not trimmed", "instance", l.describe(), "error", err)
		}
		inc.snapshots = slices.Delete(inc.snapshots, 0, i)
		break
	}
	return nil
}

// runBytes estimates the most that one run stores: its inputs, and every manifest.
func runBytes(state *engine.State) int {
	size := 1
	if inputs := state.Desired; inputs != nil {
		size += len(inputs.Self)
		for _, use := range inputs.Uses {
			size += len(use)
		}
	}
	for entry := range state.Objects.All() {
		if entry.Applied != nil {
			size += len(entry.Applied.Manifest)
		}
	}
	return size
}

// snapshotsIn finds the snapshots among a history's records.
func snapshotsIn(records []events.Stored) []snapshot {
	var found []snapshot
	for _, stored := range records {
		if stored.Record.Snapshot == nil {
			continue
		}
		if state := new(engine.State); engine.Fold(state, stored.Record) == nil {
			found = append(found, snapshotAt(stored.Sequence, state))
		}
	}
	return found
}
