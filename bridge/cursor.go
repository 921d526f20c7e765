package bridge

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// repairPeriods is how many cursor periods pass between noticing another bridge
// and repairing what it may have overwritten. It keeps two bridges from comparing all the time.
const repairPeriods = 30

func (t *Tracker) saveSoon(now time.Time) {
	t.saveAt = events.Earliest(t.saveAt, now.Add(t.config.CursorPeriod))
}

// noteAhead says that the log has an object at a version, so that the watch publishes none before it.
func (t *Tracker) noteAhead(name objectName, version uint64) {
	if version <= t.position {
		return
	}
	if t.ahead == nil {
		t.ahead = map[objectName]uint64{}
	}
	t.ahead[name], t.aheadUpTo = max(t.ahead[name], version), max(t.aheadUpTo, version)
}

// advanceCursor moves the cursor to the position, if the log has acknowledged all that lies between.
func (t *Tracker) advanceCursor() {
	if t.gap || len(t.unsent.queue) > 0 {
		return
	}
	t.cursor.ResourceVersion = t.position
	// A successor looks for what is ahead of the cursor only after this sequence.
	if t.position >= t.aheadUpTo {
		t.cursor.Sequence, t.ahead = t.unsent.acknowledged, nil
	}
}

// SaveCursor stores the cursor if it has moved. It looks at the stored one
// first, which is how a tracker learns of another bridge or of a wiped log.
func (t *Tracker) SaveCursor(ctx context.Context) error {
	if t.cursor.Epoch == 0 || t.gap {
		t.saveAt = time.Time{}
		return nil
	}
	stored, _, err := t.config.Log.Cursor(ctx, t.source.Watch)
	if err != nil {
		return fmt.Errorf("reading the cursor: %w", err)
	}
	t.saveAt = time.Time{}
	switch now := t.config.Now(); {
	case stored.Epoch != t.cursor.Epoch:
		// The log may lack what came before this cursor, so it must not be stored.
		t.displaced(now)
		return nil
	case stored != t.saved:
		t.displaced(now.Add(repairPeriods * t.config.CursorPeriod))
	case t.cursor == t.saved:
		return nil
	}
	return t.storeCursor(ctx)
}

func (t *Tracker) displaced(compareAt time.Time) {
	t.sawOtherBridge = true
	if t.cause == Periodic {
		t.cause = Displaced
	}
	t.compareAt = events.Earliest(t.compareAt, compareAt)
}

func (t *Tracker) storeCursor(ctx context.Context) error {
	t.cursor.Format = events.Format
	if err := t.config.Log.SaveCursor(ctx, t.source.Watch, t.cursor); err != nil {
		return fmt.Errorf("saving the cursor: %w", err)
	}
	t.saved = t.cursor
	return nil
}
