package workers

import (
	"context"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// learnLostResults looks for the local objects whose create a rolled-back history has, but not its result.
func (l *look) learnLostResults(ctx context.Context, turn *engine.Turn) error {
	if !l.listChildren || !turn.Incomplete {
		return nil
	}
	for _, entry := range turn.Objects.Sorted() {
		if entry.UID != "" || entry.Pending != 0 || entry.Object.Target != events.Local {
			continue
		}
		object, err := l.readChild(ctx, entry.Object, entry.Version, entry.As)
		if err != nil && !forbidden(err) {
			return err
		}
		if stamp, own := l.ownStamp(entry.Object, object); own {
			turn.Learn(events.ObjectFound{Object: entry.Object, UID: object.UID, Stamp: stamp, Owned: ownedBy(object, turn.Instance.UID)})
		}
	}
	return nil
}
