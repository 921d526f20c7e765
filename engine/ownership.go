package engine

import (
	"fmt"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// judgeOwnership decides what follows from the turn's facts about who owns what. It comes before all other decisions.
func (t *Turn) judgeOwnership() {
	for _, fact := range t.record.Facts {
		switch seen := fact.(type) {
		case events.OwnershipSeen:
			t.judgeDeletion(seen)
		case events.OccupantSeen:
			if pending := t.Pending[seen.Number]; pending != nil && pending.Delay != nil && pending.Delay.Occupant != nil {
				judged := t.JudgeOccupant(pending.Command, *pending.Delay, &seen)
				t.emit(events.OccupantJudged{Number: seen.Number, Reason: judged.Reason, Message: judged.Message, Free: judged.Occupant.Free})
			}
		}
	}
}

func (f *folder) occupantJudged(e events.OccupantJudged) {
	old := f.Pending[e.Number]
	if old == nil || old.Delay == nil || old.Delay.Occupant == nil {
		return
	}
	pending, delay, occupant := *old, *old.Delay, *old.Delay.Occupant
	occupant.Free = e.Free
	delay.Reason, delay.Message, delay.Occupant = e.Reason, e.Message, &occupant
	pending.Delay = &delay
	f.Pending[e.Number] = &pending
}

// AsOwnerOf says what this history knows of an object that it stamped, and that is now in another incarnation's way.
func (s *State) AsOwnerOf(records []events.Stored, ref events.Ref, occupant events.Occupant, stamp events.Stamp) *events.Owner {
	stamp.CommandID = occupant.CommandID
	stray := events.Ownership{Object: ref, UID: occupant.UID, Stamp: stamp, Owned: occupant.ControllerUID == s.Instance.UID}
	fate, _ := s.FateOf(RecallStray(records, stray))
	return &events.Owner{
		Instance: s.Instance, Deleting: s.Deletion != nil, Detached: s.Deletion != nil && s.Deletion.Detached, Ended: s.Ended,
		Manages: !s.Ended && s.Objects.Get(ref) != nil,
		Sweeps:  s.Unwanted(stray, false) && fate == events.FateDeleted,
	}
}

// JudgeOccupant tells apart an object in a command's way that is about to go, one that
// can be adopted, and one with a live owner. If seen is nil it gives the result unchanged.
func (s *State) JudgeOccupant(command events.Command, result events.Result, seen *events.OccupantSeen) events.Result {
	if seen == nil {
		return result
	}
	if len(seen.Ancestors) > 0 {
		result.Reason = events.ReasonCycle
		result.Message = "these would own one another: " + strings.Join(seen.Ancestors, ", ") + ", " + s.Instance.String()
		return result
	}
	occupant, owner := *result.Occupant, seen.Owner
	result.Occupant = &occupant
	sameName := occupant.Instance == s.Instance.Key()
	controlled := occupant.ControllerUID != "" && occupant.ControllerUID != s.Instance.UID
	var leaving bool
	switch {
	case occupant.Incarnation == "":
		occupant.Free = !controlled
	case owner == nil:
		leaving, occupant.Free = sameName && controlled, sameName && occupant.ControllerUID == ""
	case owner.Manages:
		leaving = owner.Deleting || sameName && owner.Instance.UID != s.Instance.UID
		name := owner.Instance.String()
		if namespace := owner.Instance.Namespace; namespace != "" && namespace != s.Instance.Namespace {
			name += " in namespace " + namespace
		}
		result.Message = fmt.Sprintf("it belongs to %s, of workflow %s", name, owner.Instance.Workflow)
	default:
		collected := owner.Ended && occupant.ControllerUID == owner.Instance.UID && !owner.Detached
		leaving = owner.Sweeps || collected
		occupant.Free = !leaving && (!controlled || occupant.ControllerUID == owner.Instance.UID)
	}
	switch {
	case leaving:
		result.Reason, result.Message = events.ReasonPredecessor, "waiting for a deleted instance's object of this name to go"
	case occupant.Free && s.isGone():
		occupant.Free, result.Message = false, "it is not adopted, since the instance has gone"
	case occupant.Free && occupant.Incarnation != "":
		result.Message = "it was left by an earlier instance; " + adoptOrDelete(command)
	case occupant.Free:
		result.Message = "it exists and is not this instance's; " + adoptOrDelete(command)
	}
	return result
}

func (s *State) isGone() bool { return s.Deletion != nil && s.Deletion.Gone }

// Adopts reports whether the command applies over an object that is not yet the instance's.
func (p *Pending) Adopts() bool { return p.Adopt != nil && p.Desired != nil }

func adoptOrDelete(command events.Command) string {
	if command.Run == 0 {
		return "take it over with `reckon adopt`, or delete it"
	}
	return fmt.Sprintf("take it over with `reckon adopt --run %d`, or delete it", command.Run)
}
