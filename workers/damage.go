package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// revisionPatience is how long a revision that has gone is given to be stored again.
const revisionPatience = 10 * time.Second

// folded is what can be made of a history's records.
type folded struct {
	records []events.Stored
	// state is that of the last record, or if the history is broken, of the last before the break.
	state  *engine.State
	broken bool
	// restart is the sequence of a snapshot that makes up for a break before it, or 0.
	restart uint64
}

// head is the sequence of the last record.
func (f folded) head() uint64 {
	if len(f.records) == 0 {
		return 0
	}
	return f.records[len(f.records)-1].Sequence
}

// readRecords gives the zero record for each that cannot be read, which no state can follow on to.
func (w *Worker) readRecords(ctx context.Context, id events.HistoryID) ([]events.Stored, error) {
	records, err := w.config.Log.Read(ctx, id, 0)
	if errors.Is(err, store.ErrDamaged) {
		return records, nil
	}
	return records, err
}

// load folds a whole history. Reading from its start also notices a log that was rolled back.
func (w *Worker) load(ctx context.Context, id events.HistoryID) (folded, error) {
	records, err := w.readRecords(ctx, id)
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
		}
	}
	return f
}

// foldNext folds a record, and reports whether it follows on from the state. The events
// of one that comes after a gap are about runs and commands that the state never had, and are not tried.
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

// loadAndMend reads the look's history. If records are missing from it or unreadable, the history starts again
// from what came before them, and the look then recovers as after a restore. It stays broken only if nothing says whose it is.
func (l *look) loadAndMend(ctx context.Context) (folded, error) {
	history, err := l.load(ctx, l.inc.id)
	if err == nil && (history.broken || history.restart > 0) {
		// Another worker may only have been trimming it meanwhile.
		history, err = l.load(ctx, l.inc.id)
	}
	switch {
	case err != nil:
		return history, err
	case history.broken && history.state.Position == 0 && l.instance().UID == "":
		return history, nil
	case history.broken:
		lastPosition := history.state.Position + 1
		for _, stored := range history.records {
			lastPosition = max(lastPosition, stored.Record.Position)
		}
		lost := lostRecords(history.state.Position+1, lastPosition)
		if err := l.restartHistory(ctx, history.state, history.head(), lastPosition, lost); err != nil {
			return history, err
		}
		return l.load(ctx, l.inc.id)
	case history.restart > 0:
		l.config.Logger.WarnContext(ctx, "removing the damaged part of a history, which a later snapshot makes up for", "instance", l.describe())
		l.trimDamage(ctx, history.restart)
	}
	return history, nil
}

// NoteGap says that a history may have lost a record since it was read.
func (w *Worker) NoteGap(id events.HistoryID) {
	w.locked(func() {
		if w.names[id.Key] == nil {
			return
		}
		for _, inc := range w.names[id.Key].incarnations {
			inc.gapReported = inc.gapReported || inc.id == id
		}
		w.wake(id.Key, bulk)
	})
}

// checkGap mends a history from the state in memory, so that only its past is lost.
func (l *look) checkGap(ctx context.Context) error {
	inc, reported := l.inc, false
	l.locked(func() { reported, inc.gapReported = inc.gapReported, false })
	if !reported || inc.stale {
		return nil
	}
	history, err := l.load(ctx, inc.id)
	if err != nil || !history.broken || history.head() != inc.sequence {
		inc.stale = history.broken || history.restart > 0
		return err
	}
	return l.restartHistory(ctx, inc.state, inc.sequence, inc.state.Position, lostRecords(1, inc.state.Position))
}

func lostRecords(from, to int64) string {
	return fmt.Sprintf("records %d to %d are lost, because some of them were missing or damaged", from, to)
}

// restartHistory appends a snapshot of what is still known, which may be nothing, and removes all before it.
func (l *look) restartHistory(ctx context.Context, known *engine.State, head uint64, position int64, lost string) error {
	state := known.Clone()
	if state.Position == 0 {
		state.Instance, state.Born = l.instance(), l.config.Now().UTC()
	}
	if now := l.config.Now().UTC().Truncate(time.Millisecond); now.After(state.Time) {
		state.Time = now
	}
	state.Position, state.Incomplete = position, true
	record, err := engine.Snapshot(state, l.config.NewID())
	if err != nil {
		return err
	}
	record.Lost = lost
	l.inc.stale, l.inc.instance = true, state.Instance
	sequence, err := l.config.Log.Append(ctx, l.inc.id, head, record)
	if errors.Is(err, events.ErrConflict) {
		return errAgain
	}
	if err != nil {
		return fmt.Errorf("starting its damaged history again: %w", err)
	}
	l.listChildren = true
	l.notify(ctx, notice{warning, "HistoryDamaged", lost + "; going on from what the cluster shows"})
	l.trimDamage(ctx, sequence)
	return nil
}

// trimDamage is for the sake of readers. The next load makes up for one that fails.
func (l *look) trimDamage(ctx context.Context, snapshot uint64) {
	if err := l.config.Log.TrimBelow(ctx, l.inc.id, snapshot); err != nil {
		l.config.Logger.WarnContext(ctx, "a history was not trimmed", "instance", l.describe(), "error", err)
	}
}

// outliveRevision is for a round that missed a revision. A Workflow stores only its present one again,
// so a history that rests on an earlier one is as good as lost.
func (l *look) outliveRevision(ctx context.Context, missed error) error {
	inc, now := l.inc, l.config.Now()
	for _, inputs := range inc.state.InPlay() {
		_, err := l.loadRevision(ctx, inputs.Revision)
		if !errors.Is(err, events.ErrNotStored) || !l.definition.exists() {
			continue
		}
		if inc.revisionMissed.IsZero() {
			inc.revisionMissed = now
		}
		if deadline := inc.revisionMissed.Add(revisionPatience); now.Before(deadline) {
			l.wakeIn(deadline.Sub(now))
			return missed
		}
		inc.revisionMissed = time.Time{}
		lost := fmt.Sprintf("records 1 to %d are lost, because revision %s, on which they rest, is missing or damaged", inc.state.Position, inputs.Revision)
		if err := l.restartHistory(ctx, &engine.State{}, inc.sequence, inc.state.Position, lost); err != nil {
			return err
		}
		return errAgain
	}
	return missed
}
