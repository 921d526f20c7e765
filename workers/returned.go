package workers

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
)

// returned lists the strays that a restore of etcd has brought back. The history
// has their UIDs, which it cannot have of a backup tool's copies. It also lists
// those that lost records made, if no checkpoint told of the loss. If there are
// any, the instance has been read afresh, since it may have gone back too.
func (l *look) returned(ctx context.Context, state *engine.State) (found []*projections.Copy, err error) {
	if state.Abandoned || state.Deletion != nil && state.Deletion.Orphan {
		return nil, nil
	}
	var records []events.Stored
	for _, held := range l.strays(state) {
		if state.Objects.Get(held.Ref) != nil || parse(held).Terminating() || slices.Contains(l.inc.strangers, held.UID) {
			continue
		}
		if records == nil {
			if records, err = l.readRecords(ctx, l.inc.id); err != nil {
				return nil, fmt.Errorf("reading its history: %w", err)
			}
		}
		stamp, _ := l.ownStamp(held.Ref, parse(held))
		if !madeAndNotKept(records, held) && (state.Ended || state.Kept(held.Ref) || !numberReused(records, stamp)) {
			l.inc.strangers = append(l.inc.strangers, held.UID)
			continue
		}
		// The world may only be behind its deletion.
		if object, err := l.readChild(ctx, held.Ref, "", ""); err != nil {
			return nil, err
		} else if _, own := l.ownStamp(held.Ref, object); own && object.UID == held.UID && !object.Terminating() {
			found = append(found, &projections.Copy{Ref: held.Ref, UID: object.UID, Object: object.Raw})
		}
	}
	if len(found) > 0 && !l.reread {
		return nil, cmp.Or(l.rereadInstance(ctx), errAgain)
	}
	return found, nil
}

func madeAndNotKept(records []events.Stored, object *projections.Copy) (made bool) {
	for _, stored := range records {
		for _, event := range slices.Concat(stored.Record.Facts, stored.Record.Decisions) {
			switch e := event.(type) {
			case events.CommandTried:
				made = made || e.UID == object.UID && e.Outcome != events.Delayed && e.Outcome != events.Orphaned
			case events.ObjectFound:
				made = made || e.UID == object.UID
			case events.ObjectForgotten:
				made = made && (e.Object != object.Ref || e.Kept == "")
			}
		}
	}
	return made
}

// numberReused reports whether the history has another command under a stamp's number, which proves that it has lost the stamp's own.
func numberReused(records []events.Stored, stamp events.Stamp) bool {
	for _, stored := range records {
		for _, decision := range stored.Record.Decisions {
			if issued, ok := decision.(events.CommandIssued); ok && issued.Number == stamp.Command {
				return issued.ID != stamp.CommandID
			}
		}
	}
	return false
}

// learnReturned puts them in the inventory again, from where they are applied or removed as any other.
func (l *look) learnReturned(ctx context.Context, turn *engine.Turn) error {
	returned, err := l.returned(ctx, turn.State)
	for _, held := range returned {
		object := parse(held)
		if stamp, _ := l.ownStamp(held.Ref, object); !slices.Contains(turn.Doubted, stamp.CommandID) {
			turn.Learn(events.ObjectFound{Object: held.Ref, UID: object.UID, Stamp: stamp, Owned: ownedBy(object, turn.Instance.UID)})
		}
	}
	return err
}

// recallOwners takes up the ended histories whose children a comparison has just found.
func (w *Worker) recallOwners(ctx context.Context, key events.Key) error {
	var children []*projections.Copy
	known := map[string]bool{}
	w.locked(func() {
		if !w.surfaced[key] {
			return
		}
		delete(w.surfaced, key)
		if children = w.world.Of(events.RoleChild, key); w.names[key] != nil {
			for _, inc := range w.names[key].incarnations {
				known[inc.id.Incarnation] = true
			}
		}
	})
	var owners []string
	for _, held := range children {
		if stamp, stamped := events.ReadStamp(metadataOf(held).Labels); stamped && !stamp.Retain && !known[stamp.Incarnation] {
			owners = append(owners, stamp.Incarnation)
		}
	}
	if len(owners) == 0 {
		return nil
	}
	ids, err := w.config.Log.Histories(ctx, store.Filter{Key: key})
	w.locked(func() {
		if err != nil {
			w.surfaced[key] = true
		}
		for _, id := range ids {
			if slices.Contains(owners, id.Incarnation) {
				w.track(id).stale = true
			}
		}
	})
	return err
}
