package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// revisionGracePeriod is how long a revision that has gone is given to be stored again.
const revisionGracePeriod = 10 * time.Second

// checkHistory follows a resync or a reported gap. If the log has lost records, it restarts the history from the state in memory, so that only its past is lost.
func (l *look) checkHistory(ctx context.Context) error {
	inc, headInDoubt, gapReported := l.inc, false, false
	if l.resync {
		inc.baseline, inc.checkpointConfigMap, inc.dependent = baseline{}, nil, dependentUntried
	}
	l.locked(func() { headInDoubt, inc.headInDoubt = inc.headInDoubt, false })
	if headInDoubt {
		if err := l.verifyHead(ctx); err != nil && !endsRound(err) {
			return err
		}
	}
	l.locked(func() { gapReported, inc.gapReported = inc.gapReported, false })
	if !gapReported || inc.stale {
		return nil
	}
	history, err := l.loadHistory(ctx, inc.id)
	if err != nil || !history.broken || history.head() != inc.sequence {
		inc.stale = history.broken || history.restart > 0
		return err
	}
	return l.restartHistory(ctx, inc.state, inc.sequence, inc.state.Position, lostRecords(1, inc.state.Position))
}

// reload replaces the state in memory with the log's.
func (l *look) reload(ctx context.Context) error {
	inc := l.inc
	var knownHead uint64
	l.locked(func() { knownHead = inc.knownHead })
	history, err := l.loadOrRestart(ctx)
	if err != nil {
		return err
	}
	state, sequence := history.state, history.head()
	inc.snapshots = history.snapshots
	l.locked(func() {
		if inc.state.Instance.UID != "" {
			inc.instance = inc.state.Instance
		}
		inc.state, inc.sequence, inc.loaded = state, sequence, l.queries.nextSerial()
		if inc.knownHead == knownHead { // a head that was known before the read, and is not in it, has been rolled back
			inc.knownHead = sequence
		}
	})
	inc.stale, inc.inherited, inc.unchecked, inc.baseline, inc.checkpointConfigMap = history.broken, true, true, baseline{}, nil
	inc.dependent = dependentUntried
	return nil
}

// loadOrRestart reads the look's history. If records are missing or unreadable, it restarts the history from the state
// before them, and the look then recovers as after a rollback. A history stays broken only if its instance is not known.
func (l *look) loadOrRestart(ctx context.Context) (folded, error) {
	history, err := l.loadHistory(ctx, l.inc.id)
	if err == nil && (history.broken || history.restart > 0) {
		// Another worker may only have been trimming it meanwhile.
		history, err = l.loadHistory(ctx, l.inc.id)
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
		return l.loadHistory(ctx, l.inc.id)
	case history.restart > 0:
		l.warn(ctx, "removing the damaged part of a history, which a later snapshot makes up for")
		l.trimBelow(ctx, history.restart)
	}
	return history, nil
}

func lostRecords(from, to int64) string {
	return fmt.Sprintf("records %d to %d are lost, because some of them were missing or damaged", from, to)
}

// restartHistory appends a snapshot of what is still known, which may be nothing, and removes all before it.
func (l *look) restartHistory(ctx context.Context, known *engine.State, head uint64, position int64, lost string) error {
	state := known.Clone()
	if state.Position == 0 {
		state.Instance, state.Created = l.instance(), l.now().UTC()
	}
	if now := l.now().UTC().Truncate(time.Millisecond); now.After(state.Time) {
		state.Time = now
	}
	state.Position, state.HistoryLost = position, true
	record, err := engine.Snapshot(state, l.newID())
	if err != nil {
		return err
	}
	record.Lost = lost
	l.inc.stale, l.inc.instance = true, state.Instance
	sequence, err := l.append(ctx, head, record)
	if err != nil {
		return err
	}
	l.from.children = fromServer
	l.emitEvent(ctx, kubeEvent{warning, "HistoryDamaged", lost + "; going on from what the cluster shows"})
	l.trimBelow(ctx, sequence)
	return nil
}

// recoverFromLostRevision follows a round that failed for want of a revision. A Workflow stores only its
// present revision again, so a history that rests on an earlier one is restarted after a grace period.
func (l *look) recoverFromLostRevision(ctx context.Context, missed error) error {
	inc, now := l.inc, l.now()
	for _, inputs := range inc.state.InPlay() {
		_, err := l.loadRevision(ctx, inputs.Revision)
		if !errors.Is(err, events.ErrNotStored) || !l.definition.exists() {
			continue
		}
		inc.revisionMissed = cmp.Or(inc.revisionMissed, now)
		if deadline := inc.revisionMissed.Add(revisionGracePeriod); now.Before(deadline) {
			l.wakeAt(deadline)
			return missed
		}
		inc.revisionMissed = time.Time{}
		lost := fmt.Sprintf("records 1 to %d are lost, because revision %s, on which they rest, is missing or damaged", inc.state.Position, inputs.Revision)
		err = l.restartHistory(ctx, &engine.State{}, inc.sequence, inc.state.Position, lost)
		return cmp.Or[error](err, resumeAt(loading))
	}
	return missed
}
