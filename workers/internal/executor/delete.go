package executor

import (
	"context"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func (t *try) delete(ctx context.Context) (Report, error) {
	switch relation := t.checkStamp(); {
	case relation == absent, relation == foreign:
		return t.finishWithoutWrite(t.gone())
	case relation == alreadyDone && t.command.UID != "" && t.command.UID != t.live.UID:
		// A sweep uses the command id in the stamp. A copy restored from a backup has that id too, but another UID.
		return t.finishWithoutWrite(t.gone())
	case relation == stale:
		return t.finishWithoutWrite(t.stale())
	}
	switch isOrphan, err := t.orphaned(ctx); {
	case err != nil:
		return Report{}, err
	case isOrphan && t.markedToOutlastOwner():
		// Reckon took the reference off, so it shows nothing of the other children. Nor can the command have been judged for such an object.
		return Report{}, t.refuse(events.ReasonRetained, "its labels say that it is retained or holds data, and the history does not")
	case isOrphan:
		if err := t.dropJobFinalizer(ctx); err != nil {
			return Report{}, err
		}
		return t.finishWithoutWrite(t.done(events.Orphaned))
	case t.lostOwner() && (t.kind == secretKind || t.command.Object.HoldsData()):
		return Report{}, t.refuse(events.ReasonRetained, "it may hold data, and with its labels gone nothing shows whether it was orphaned")
	}
	uid := t.live.UID
	if !t.live.Terminating() {
		if err := t.mayDestroy(ctx); err != nil {
			return Report{}, err
		}
		if err := t.remove(ctx); err != nil {
			return Report{}, err
		}
	}
	if err := t.dropJobFinalizer(ctx); err != nil {
		return Report{}, err
	}
	if t.live.Exists() {
		return t.finishWithoutWrite(t.done(events.Deleting))
	}
	return Report{Result: events.Result{Outcome: events.Deleted, UID: uid}}, nil
}

// remove deletes the object as it was last seen, and no other version.
func (t *try) remove(ctx context.Context) error {
	deletion := kube.Deletion{UID: t.live.UID, ResourceVersion: t.live.Version(), Foreground: t.kind.runsPods()}
	return t.write(ctx, "delete", func() (kube.Object, error) { return t.cluster.Delete(ctx, t.name, deletion) })
}

// lostOwner reports whether the object lacks an owner reference that the command expects.
func (t *try) lostOwner() bool {
	return t.command.KeepIfOrphaned && !t.live.Terminating() && !t.live.OwnedBy(t.order.Instance.UID)
}

// orphaned reports whether the command must keep an object for having lost its owner reference. A kubectl replace strips the stamp
// too, and is no orphaning. But once the instance has gone, an object with neither may be an orphan that someone has made their own.
func (t *try) orphaned(ctx context.Context) (bool, error) {
	if !t.lostOwner() {
		return false, nil
	}
	if _, stamped := t.liveStamp(); stamped {
		return true, nil
	}
	return t.instanceIsGone(ctx)
}

// markedToOutlastOwner reports whether the last apply gave the object no owner reference, so that the garbage collector would spare it.
func (t *try) markedToOutlastOwner() bool {
	stamp, _ := t.liveStamp()
	return stamp.Retain || stamp.Confirm
}

func (t *try) gone() Report {
	return Report{Result: events.Result{Outcome: events.Deleted, UID: t.command.UID}}
}
