package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// The finalizer of --cascade=orphan may come and go before any worker sees it. Then only a lost owner reference shows it.

// Orphaning reports whether the instance is being deleted and its children are to be kept.
func (s *State) Orphaning() bool { return s.Deletion != nil && s.Deletion.Orphan }

// NeedsOwnership reports whether the turn is the first to see the instance deleted, and must be told [events.OwnershipSeen].
func (t *Turn) NeedsOwnership(revision *workflow.Revision) bool {
	earlier := t.before.Deletion
	if t.Deletion == nil || t.Deletion.Orphan || t.Deletion.Detached || earlier != nil && !earlier.Detached && !t.deletedAnew() {
		return false
	}
	// If every object is known to have an owner reference and only deletes follow, the first delete finds out by itself.
	return earlier != nil || t.HistoryLost || len(t.Undo) > 0 || revision != nil && revision.Plan(planDelete) != nil || t.hasUnowned() ||
		slices.ContainsFunc(t.Releases, (*Release).mayHaveDeleteHooks)
}

// deletedAnew reports whether a restore of etcd has taken the deletion back unseen, and the instance has been deleted again.
func (t *Turn) deletedAnew() bool {
	earlier := t.before.Deletion
	return earlier != nil && earlier.Timestamp != 0 && earlier.Timestamp != t.Deletion.Timestamp
}

// hasUnowned reports whether a teardown would delete something that the garbage collector knows nothing of.
func (s *State) hasUnowned() bool {
	return s.anyEntry(func(entry *Entry) bool { return !entry.Owned && !entry.Retain && entry.Resource != "" })
}

// OwnedChildren lists the entries whose objects may exist and should have an owner reference.
func (s *State) OwnedChildren() []*Entry {
	return s.Objects.where(func(entry *Entry) bool {
		mayBeDisowned := s.HasDependent && s.disowns(s.Pending[entry.Pending])
		return (entry.Owned || s.mayHaveBeenOwned(entry)) && !entry.surelyGone() && !mayBeDisowned
	})
}

// mayHaveBeenOwned is true of an object that was found by its stamp, and whose place and kind allow it an owner reference.
func (s *State) mayHaveBeenOwned(entry *Entry) bool {
	return entry.Applied == nil && entry.UID != "" && entry.Resource != "" && !entry.IsHook() && s.canOwn(entry.Object)
}

// wasOwned reports whether an object was given an owner reference when it was last applied.
func (s *State) wasOwned(entry *Entry) bool {
	return entry.Owned || s.mayHaveBeenOwned(entry) && !entry.Retain && !entry.Confirm
}

// strayLostOwner reports whether a stray lacks the owner reference that it was made with. The history
// may never have seen that orphaning, if the object was gone by then and a restore has brought it back.
func (s *State) strayLostOwner(stray events.Ownership) bool {
	stamp := stray.Stamp
	return !stray.Owned && stamp.Resource != "" && stamp.Hook == "" && !stamp.Retain && !stamp.Confirm && s.canOwn(stray.Object)
}

// disowns reports whether a command, which may be nil, takes the owner reference off an object that has turned out to hold data.
func (s *State) disowns(pending *Pending) bool {
	if pending == nil || pending.Desired == nil || !pending.Desired.Confirm {
		return false
	}
	entry := s.Objects.Get(pending.Object)
	return entry != nil && entry.Owned
}

func (e *Entry) surelyGone() bool { return e.Gone && !e.InDoubt && e.Pending == 0 }

// LostOwner reports whether a child has lost its owner reference. One that
// has it proves nothing, since it may have been made after the others lost theirs.
func (s *State) LostOwner(child events.Ownership) bool {
	entry := s.Objects.Get(child.Object)
	if entry == nil || child.Owned || child.Stamp.Retain || child.Stamp.Confirm {
		return false
	}
	if child.Stamped() {
		return child.UID == entry.UID || entry.UID == "" || entry.Gone
	}
	return entry.Owned && child.UID != "" && child.UID == entry.UID
}

// keepsOwnedChild reports whether some child still has the owner reference that an orphaning would have taken.
func keepsOwnedChild(seen events.OwnershipSeen) bool {
	return slices.ContainsFunc(seen.Children, func(child events.Ownership) bool { return child.Owned })
}

// NeedsDependentRead reports whether the dependent may show what the children have not.
func (s *State) NeedsDependentRead(seen events.OwnershipSeen) bool {
	return s.HasDependent || s.HistoryLost || !keepsOwnedChild(seen)
}

func (s *State) orphaned(seen events.OwnershipSeen) bool {
	dependent := seen.Dependent
	return dependent != nil && dependent.UID != "" && !dependent.Owned || slices.ContainsFunc(seen.Children, s.LostOwner)
}

// WouldDeleteUnowned reports whether the teardown would delete objects with no owner reference, such as those that hold data.
func (s *State) WouldDeleteUnowned(seen events.OwnershipSeen) bool {
	return !s.orphaned(seen) && s.hasUnowned()
}

// judgeDeletion decides whether the children were orphaned, and whether anyone has asked for the data to go.
func (t *Turn) judgeDeletion(seen events.OwnershipSeen) {
	if t.Deletion == nil {
		return
	}
	// hasUnowned no longer counts what this record has marked as retained, but a delete step could still destroy that.
	newlyRetained := slices.ContainsFunc(t.record.Facts, func(fact events.Event) bool {
		_, retention := fact.(events.RetentionSeen)
		return retention
	})
	// What has gone shows nothing: a person may have orphaned it, and then deleted all but the data.
	wouldShow := keepsOwnedChild(seen) || seen.Dependent != nil && seen.Dependent.UID != ""
	judged := events.DeletionJudged{Orphan: t.orphaned(seen), KeepData: t.Deletion.KeepData}
	switch {
	case t.deletedAnew():
		judged.KeepData = "its teardown began with a deletion that a restore of etcd took back"
	case t.before.Deletion != nil:
		judged.KeepData = "its teardown began when the workflow ceased to apply to it, before it was deleted"
	case judged.Orphan || !t.hasUnowned() && !newlyRetained:
	case seen.CRDDeleted:
		judged.KeepData = "the instance was deleted only because its CRD was"
	case !wouldShow && !t.Deletion.Cascading:
		judged.KeepData = "nothing shows whether the instance was deleted with --cascade=orphan"
	}
	if judged.Orphan || judged.KeepData != t.Deletion.KeepData {
		t.emit(judged)
	}
}

// NeedsDependent reports whether the instance must be given a ConfigMap to own, so that orphaning leaves a trace.
// An owned child does as well, unless data is at stake: that child may be missing just then, or not yet made.
func (s *State) NeedsDependent() bool {
	if s.HasDependent || s.Deletion != nil {
		return false
	}
	if slices.ContainsFunc(s.Commands(), s.disowns) { // it must be there before a child gives up its owner reference
		return true
	}
	ownsChild := func(entry *Entry) bool { return entry.Owned && entry.Resource != "" && !entry.Gone }
	dataAtStake := func(entry *Entry) bool { return entry.markedAsData() && !entry.Retain }
	return s.hasUnowned() && (!s.anyEntry(ownsChild) || s.anyEntry(dataAtStake))
}

func (e *Entry) markedAsData() bool { return e.Confirm || e.OwnsData || e.Object.HoldsData() }

// TearsDownData reports whether the instance is being deleted, and a delete of an object with data is pending.
func (s *State) TearsDownData() bool {
	return s.Deletion != nil && slices.ContainsFunc(s.Commands(), func(pending *Pending) bool {
		entry := s.Objects.Get(pending.Object)
		return pending.Traits().Deletes && entry != nil && entry.markedAsData()
	})
}

// NeedsFinalizer is false of an attached object whose whole teardown the garbage collector can do.
func (s *State) NeedsFinalizer(revision *workflow.Revision) bool {
	return s.Deletion == nil && (!revision.Attached || revision.Plan(planDelete) != nil || len(s.Undo)+len(s.Releases) > 0 || s.anyEntry(func(entry *Entry) bool {
		owned := entry.Owned
		if pending := s.Pending[entry.Pending]; pending != nil && pending.Desired != nil {
			owned = pending.Desired.Owned
		}
		return !owned && !entry.Retain && (entry.UID != "" || entry.Pending != 0)
	}))
}
