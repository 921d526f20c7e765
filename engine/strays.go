package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// A stray bears an incarnation's stamp and is not in its inventory. A backup tool's copy bears the
// same stamp, so a stray is taken into the inventory or deleted only if the history accounts for it.

// ShowsLoss reports whether a stray may come from records that the history has lost.
func (s *State) ShowsLoss(stray events.Ownership) bool {
	return s.HistoryLost || stray.Stamp.Command > s.LastCommand
}

// MayReclaim is false of an object that the inventory has, or has deliberately left in the cluster.
func (s *State) MayReclaim(ref events.Ref) bool { return s.Objects.Get(ref) == nil && !s.kept(ref) }

// Reclaim puts in the inventory an object that was read after a loss, if it is this incarnation's. That is recorded
// among the facts, since the turn's later facts are about the new entry. [Redecide] decides it again all the same.
func (t *Turn) Reclaim(object events.Ownership) { t.reclaim(object, false) }

// ReclaimKnown is for an object that the history accounts for, and so was not created late even if its command was in doubt.
func (t *Turn) ReclaimKnown(object events.Ownership) { t.reclaim(object, true) }

// ReclaimSuccessor takes another object of an entry's name in its place, if a lost record made that one. Having an
// entry, it is no stray, so no search would find it. It returns the entry as it is afterwards.
func (t *Turn) ReclaimSuccessor(entry *Entry, object events.Ownership) *Entry {
	if entry.Resource != "" && object.Stamp.Command > entry.Stamp && t.ShowsLoss(object) {
		t.Reclaim(object)
	}
	return t.Objects.Get(entry.Object)
}

func (t *Turn) reclaim(object events.Ownership, known bool) {
	found := events.ObjectFound{Object: object.Object, UID: object.UID, Stamp: object.Stamp, Owned: object.Owned, Known: known}
	if object.Stamped() && t.reclaims(found) {
		t.Learn(found)
	}
}

// reclaims is false of a stray that is retained, or that was created late and so is to be swept.
func (s *State) reclaims(found events.ObjectFound) bool {
	return s.Objects.Get(found.Object) != nil || !found.Stamp.Retain && (found.Known || !slices.Contains(s.Doubted, found.Stamp.CommandID))
}

// resultMayBeLost is true of an entry whose create may have succeeded in a lost record. Having an entry, its object is
// no stray, so no search finds it. A worker reads a local one; a remote one is deleted as if it existed.
func (s *State) resultMayBeLost(entry *Entry) bool { return s.HistoryLost && entry.UID == "" }

// LostResults lists the local entries whose create may have succeeded in a lost record.
func (s *State) LostResults() []*Entry {
	return s.Objects.where(func(entry *Entry) bool {
		return s.resultMayBeLost(entry) && entry.Pending == 0 && entry.Object.Target == events.Local
	})
}

// AccountsFor reports whether a stray is this history's own. Either a restore of etcd has brought it
// back, or it was made by records that were lost with no checkpoint to show that.
func (s *State) AccountsFor(records []events.Stored, stray events.Ownership) bool {
	return madeAndNotKept(records, stray.Object, stray.UID) || !s.Ended && !s.kept(stray.Object) && numberReused(records, stray.Stamp)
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

// madeAndNotKept reports whether a history made the object with this UID, which no backup tool's copy has, and did not leave it on purpose.
func madeAndNotKept(records []events.Stored, ref events.Ref, uid string) (made bool) {
	for _, stored := range records {
		for _, event := range slices.Concat(stored.Record.Facts, stored.Record.Decisions) {
			switch e := event.(type) {
			case events.CommandTried:
				made = made || e.UID == uid && e.Outcome != events.Delayed && e.Outcome != events.Orphaned
			case events.ObjectFound:
				made = made || e.UID == uid
			case events.ObjectForgotten:
				made = made && (e.Object != ref || e.Kept == "")
			}
		}
	}
	return made
}

// MaySweep reports whether the history can have any stray to delete.
func (s *State) MaySweep() bool { return (len(s.Doubted) > 0 || s.Ended) && !s.Orphaning() }

// Unwanted reports whether a stray was created by a command in doubt, or is among those that a restore of etcd has brought back.
// One that was orphaned is not.
func (s *State) Unwanted(stray events.Ownership, restored []events.Ownership) bool {
	if s.strayLostOwner(stray) {
		return false
	}
	return slices.Contains(s.Doubted, stray.Stamp.CommandID) ||
		slices.ContainsFunc(restored, func(other events.Ownership) bool { return other.UID == stray.UID })
}

// Sweep gives the command that deletes an unwanted stray. There is none if the history left the object on purpose, or if it may hold data.
func Sweep(records []events.Stored, stray events.Ownership) (_ *events.Command, holdsData bool) {
	kept, deleted := false, false
	for _, stored := range records {
		for _, fact := range stored.Record.Facts {
			// A delete names no UID if the create's result was never learned.
			if e, ok := fact.(events.CommandTried); ok && e.UID == stray.UID {
				deleted = deleted || e.Outcome == events.Deleted || e.Outcome == events.Deleting
			}
		}
		for _, decision := range stored.Record.Decisions {
			if e, ok := decision.(events.ObjectForgotten); ok && e.Object == stray.Object {
				kept = e.Kept != "" && e.Kept != events.ReasonAbandoned
			} else if e, ok := decision.(events.CommandIssued); ok && e.Object == stray.Object {
				kept, deleted = false, deleted || e.Traits().Deletes && e.UID == stray.UID
			}
		}
	}
	// A generated Secret may have been used if the history made it and never deleted it: others did, and a restore brought it back.
	used := stray.Stamp.Confirm && !deleted && madeAndNotKept(records, stray.Object, stray.UID)
	if kept || used || strayHoldsData(stray.Object, stray.Stamp) {
		return nil, !kept
	}
	// Under the stamp's own number, any later command on the object makes this one stale.
	return &events.Command{
		Verb: events.VerbDelete, Number: stray.Stamp.Command, ID: stray.Stamp.CommandID, Object: stray.Object, UID: stray.UID,
		KeepIfOrphaned: stray.Owned && stray.Stamp.Resource != "", Protection: events.Protection{Confirmed: stray.Stamp.Confirm},
	}, false
}

// strayHoldsData is false of a Secret. Nothing has used the values of one that was created late, and one that came back was deleted on purpose.
func strayHoldsData(ref events.Ref, stamp events.Stamp) bool {
	return ref.HoldsData() || stamp.Confirm && ref.Kind != "Secret"
}
