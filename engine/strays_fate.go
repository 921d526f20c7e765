package engine

import (
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// MaySweep reports whether the history can have any stray to delete.
func (s *State) MaySweep() bool { return (len(s.Doubted) > 0 || s.Ended) && !s.Orphaning() }

// Unwanted reports whether a stray was created by a command in doubt, or was made by a history that has since
// ended, so that only a restore of etcd can have brought it back. One that was orphaned, is retained or was left on purpose is not.
func (s *State) Unwanted(stray events.Ownership, made bool) bool {
	if !s.MaySweep() || !stray.Stamped() || stray.Stamp.Retain || s.strayLostOwner(stray) || slices.Contains(s.KeptObjects, stray.Object) {
		return false
	}
	return slices.Contains(s.Doubted, stray.Stamp.CommandID) || made && s.Ended && !s.Abandoned
}

// FateOf decides what becomes of a stray, and says why. The state is the zero one if the history is lost.
func (s *State) FateOf(seen events.StraySeen) (fate events.Fate, why string) {
	switch {
	case seen.DeletedJob && seen.Stamp.Incarnation != s.Instance.Incarnation():
		return events.FateReleased, "someone has deleted it, and the history of the earlier instance that made it is lost"
	case seen.DeletedJob && s.Objects.Get(seen.Object) == nil:
		return events.FateReleased, "someone has deleted it, and nothing waits for its outcome"
	case seen.InstanceGone && s.Position == 0:
		return events.FateDeleted, "it is a saved render of this instance, which has gone, and whose earlier history is lost"
	case seen.InstanceGone && s.Ended:
		return events.FateDeleted, "it is a saved render of this instance, which has gone"
	case seen.DeletedJob || seen.Kept || !s.Unwanted(seen.Ownership, seen.Made):
		return "", ""
	}
	why = fmt.Sprintf("it was made by a write that arrived late (command #%d), and is no longer needed", seen.Stamp.Command)
	if seen.Made {
		why = "a restore of etcd brought it back"
	}
	// A create that lands after its repetition cannot be told from a backup's copy of what that made.
	mayBeCopy := seen.MadeAnother && !seen.Made
	// Nothing has used the values of a generated Secret that was created late.
	isExpendable := seen.Object.Kind == "Secret" && !seen.Made && !mayBeCopy
	mayHoldData := seen.Object.HoldsData() || seen.Stamp.Confirm && !isExpendable
	switch {
	case mayHoldData && mayBeCopy:
		return events.FateKept, "it was restored from a backup or made by a write that arrived late, and may hold data; delete it if it is not wanted"
	case mayHoldData:
		return events.FateKept, why + ", but it may hold data; delete it if it is not wanted"
	case seen.Refused != "":
		return events.FateKept, "it cannot be deleted for now: " + seen.Refused
	}
	return events.FateDeleted, why
}

// JudgeStray is a whole turn, which decides nothing but a stray's fate. It gives
// no record if the earlier records have that fate already, or if there is no history to put it in.
func (t *Turn) JudgeStray(earlier []events.Stored, seen events.StraySeen) (events.Fate, Outcome) {
	if t.Instance.UID == "" && seen.RenderOf != nil { // a render names its instance, so a lost history can start afresh
		t.Learn(events.InstanceSeen{Instance: *seen.RenderOf})
		t.Learn(events.DeletionSeen{Deletion: events.Deletion{Gone: true}})
	}
	fate, why := t.before.FateOf(seen)
	isRecorded := slices.ContainsFunc(earlier, func(stored events.Stored) bool {
		return slices.ContainsFunc(stored.Record.Decisions, func(decision events.Event) bool {
			judged, ok := decision.(events.StrayJudged)
			return ok && judged.UID == seen.UID && judged.Fate == fate
		})
	})
	if fate == "" || isRecorded || t.Instance.UID == "" {
		return fate, Outcome{}
	}
	t.Learn(seen)
	t.emit(events.StrayJudged{Object: seen.Object, UID: seen.UID, Fate: fate, Message: why})
	if t.before.Position == 0 {
		t.emit(events.Ended{})
	}
	t.record.Position = t.Position
	return fate, Outcome{Record: &t.record, State: t.State}
}

// Sweep gives the command that deletes a stray. It has the stamp's own number, so any later command on the object makes it stale.
func Sweep(stray events.Ownership) events.Command {
	return events.Command{
		Verb: events.VerbDelete, Number: stray.Stamp.Command, ID: stray.Stamp.CommandID, Object: stray.Object, UID: stray.UID,
		KeepIfOrphaned: stray.Owned && stray.Stamp.Resource != "", Protection: events.Protection{Confirmed: stray.Stamp.Confirm},
	}
}
