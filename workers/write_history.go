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

// record stores what a round has decided. A hold counts once the history has it, so the holds are taken first.
func (l *look) record(ctx context.Context) error {
	inc, before, record := l.inc, l.inc.state, l.ready.Record
	if err := l.takeHolds(ctx, l.ready.holds); err != nil {
		return err
	}
	if record == nil {
		l.ready.endTrace(nil)
		inc.results, inc.inherited = nil, false
		return nil
	}
	if err := cmp.Or(l.checkWorkflow(l.ready.State), l.checkReceivers(), l.checkInstance()); err != nil {
		l.ready.endTrace(nil)
		return err
	}
	after := l.ready.State
	settleTrace(record, before)
	record.Final = after.IsFinal()
	inc.markOwn(record.Decisions)
	sequence, err := l.append(ctx, inc.sequence, *record)
	if hook := l.config.Hooks.Conflicted; hook != nil && endsRound(err) {
		hook(after.Instance)
	}
	if err != nil {
		return err
	}
	l.locked(func() { inc.state, inc.sequence = after, sequence })
	inc.results, inc.inherited, l.from.head = nil, false, fromServer
	l.ready.endTrace(record)
	if hook := l.config.Hooks.Recorded; hook != nil {
		hook(ctx, *record, before, after)
	}
	l.emitEvents(l.inRun(ctx), *record, before)
	return l.compact(ctx)
}

// append adds a record if the history still ends at head. After any error the history must be read again, since the record may be in it.
func (l *look) append(ctx context.Context, head uint64, record events.Record) (uint64, error) {
	sequence, err := l.config.Log.Append(ctx, l.inc.id, head, record)
	if err == nil {
		return sequence, nil
	}
	l.inc.stale = true
	if errors.Is(err, events.ErrConflict) {
		return 0, resumeAt(loading)
	}
	return 0, fmt.Errorf("appending to its history: %w", err)
}

// verifyHead comes before each write to the cluster. It makes sure that no other worker has appended, unless this round has already made sure.
func (l *look) verifyHead(ctx context.Context) error {
	if l.from.head == fromServer {
		return nil
	}
	unchanged, err := l.unchanged(ctx)
	if err != nil {
		return fmt.Errorf("reading its history: %w", err)
	}
	if !unchanged {
		l.inc.stale = true
		return resumeAt(loading)
	}
	l.from.head = fromServer
	return nil
}

// unchanged asks the log whether the history still ends where the look has it.
func (l *look) unchanged(ctx context.Context) (bool, error) {
	head, err := l.config.Log.Head(ctx, l.inc.id)
	return err == nil && head == l.inc.sequence, err
}

// compact appends a snapshot and trims the history, if either is due. It runs only after a record, so nothing is written at rest.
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
	record, err := engine.Snapshot(state, l.newID())
	if err != nil {
		return err
	}
	sequence, err := l.append(ctx, inc.sequence, record)
	if err != nil {
		return err
	}
	l.locked(func() { inc.sequence = sequence })
	inc.snapshots = append(inc.snapshots, snapshotAt(sequence, state))

	for i, old := range slices.Backward(inc.snapshots) {
		if state.LastRun-old.run < runs && state.Position-old.position < records {
			continue
		}
		l.trimBelow(ctx, old.sequence)
		inc.snapshots = slices.Delete(inc.snapshots, 0, i)
		break
	}
	return nil
}

// trimBelow only logs a failure, since the next trim or load makes up for it.
func (l *look) trimBelow(ctx context.Context, snapshot uint64) {
	if err := l.config.Log.TrimBelow(ctx, l.inc.id, snapshot); err != nil {
		l.warn(ctx, "a history was not trimmed", "error", err)
	}
}

// runBytes estimates the most that one run stores: its inputs, every manifest, and its steps' outputs.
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
	for _, output := range state.Outputs {
		size += len(output)
	}
	return size
}
