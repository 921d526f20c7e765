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

// ReclaimSuccessor takes another object of an entry's name in its place, if a lost record made that one, or a replacement that
// was in doubt. Having an entry, it is no stray, so no search would find it. It returns the entry as it is afterwards.
func (t *Turn) ReclaimSuccessor(entry *Entry, object events.Ownership) *Entry {
	// A question about the old object's data must not pass for one about the new object's.
	wasReplaced := entry.holdsData() && slices.Contains(t.Doubted, object.Stamp.CommandID)
	if entry.Resource != "" && object.Stamp.Command > entry.Stamp && (wasReplaced || t.ShowsLoss(object)) {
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
	return RecallStray(records, stray).Made || !s.Ended && !s.kept(stray.Object) && numberReused(records, stray.Stamp)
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

// RecallStray adds to a stray what a history's records say of it. They go by its UID, which no backup tool's copy has.
func RecallStray(records []events.Stored, stray events.Ownership) events.StraySeen {
	seen := events.StraySeen{Ownership: stray}
	// Data that was left on purpose stays so, whatever later commands were meant for its name.
	keptData := func() bool { return seen.Kept && stray.Stamp.Confirm }
	isOnItsName := map[int64]bool{stray.Stamp.Command: true} // by the number of a command
	for _, stored := range records {
		for _, event := range slices.Concat(stored.Record.Facts, stored.Record.Decisions) {
			switch e := event.(type) {
			case events.CommandTried: // a delete names no UID if the create's result was never learned, but its result does
				seen.Made = seen.Made || e.UID == stray.UID && e.Outcome != events.Delayed && e.Outcome != events.Orphaned
				seen.MadeAnother = seen.MadeAnother || isOnItsName[e.Number] && e.UID != "" && e.UID != stray.UID
			case events.ObjectFound:
				seen.Made = seen.Made || e.UID == stray.UID
				seen.MadeAnother = seen.MadeAnother || e.Object == stray.Object && e.UID != stray.UID
			case events.ObjectForgotten:
				if e.Object == stray.Object {
					seen.Made, seen.Kept = seen.Made && e.Kept == "", leftOnPurpose(e) || keptData()
				}
			case events.CommandIssued:
				isOnItsName[e.Number] = e.Object == stray.Object
				if e.Object == stray.Object {
					seen.Kept = keptData()
				}
			}
		}
	}
	return seen
}
