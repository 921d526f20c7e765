package executor

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
)

// checkStamp is how a command relates to the object that has its name.
type relation int

const (
	// absent means that there is no such object.
	absent relation = iota
	// foreign means that it is not the incarnation's.
	foreign
	// stale means that a later command has changed it.
	stale
	// alreadyDone means that this very command was the last to change it.
	alreadyDone
	// ours means that it is the incarnation's, and that nothing shows the command to be late.
	ours
)

// checkStamp compares the object's stamp with the command. Where that cannot prove the command to be in order, it sets mustConfirm.
func (t *try) checkStamp() relation {
	if !t.live.Exists() {
		return absent
	}
	stamp, stamped := t.liveStamp()
	switch {
	case !stamped && t.live.UID == t.command.UID:
		t.mustConfirm = true
		return ours
	case !stamped, stamp.Incarnation != t.incarnation:
		// An adopted object keeps its UID, so another's stamp outranks a matching one.
		return foreign
	case stamp.CommandID == t.command.ID:
		t.mustConfirm = true
		return alreadyDone
	case stamp.Command > t.command.Number:
		return stale
	case stamp.Command == t.command.Number, t.live.UID != t.command.UID:
		t.mustConfirm = true
	}
	return ours
}

// liveStamp disregards a stamp that was copied from another object.
func (t *try) liveStamp() (events.Stamp, bool) {
	stamp, ok := events.ReadStamp(t.live.Labels)
	moved := t.command.MovedFrom
	if ok && (stamp.Object == t.command.Object.StampKey() || moved != nil && stamp.Object == moved.StampKey()) {
		return stamp, true
	}
	return events.Stamp{}, false
}

// stamp is what the command leaves on the object.
func (t *try) stamp() events.Stamp {
	stamp := events.Stamp{
		Instance:    t.order.Instance.Key(),
		Incarnation: t.incarnation,
		Command:     t.command.Number,
		CommandID:   t.command.ID,
		Object:      t.command.Object.StampKey(),
	}
	if desired := t.command.Desired; desired != nil {
		stamp.Resource, stamp.Retain, stamp.Confirm = desired.Resource, desired.Retain, desired.Confirm
		stamp.Release, stamp.Hook = desired.Release, desired.Hook
	}
	return stamp
}

// mayWrite asks the history whether the command is still pending, if mustConfirm is set. A later
// command that has already written shows in that answer, and one that writes next fails the preconditions.
func (t *try) mayWrite(ctx context.Context) error {
	if !t.mustConfirm {
		return nil
	}
	pending, err := t.confirm(ctx)
	if err != nil {
		return stop(delayed(events.ReasonUnavailable, "the history cannot be read: %s", rootCause(err)))
	}
	if !pending {
		return stop(Report{Result: events.Result{Outcome: events.Stale, Message: "the command is no longer pending"}})
	}
	t.mustConfirm = false
	return nil
}

func (t *try) stale() Report {
	stamp, _ := t.liveStamp()
	report := t.done(events.Stale)
	report.Result.Fence = stamp.Command
	report.Result.Message = fmt.Sprintf("command %d has since changed %s", stamp.Command, t.command.Object)
	return report
}

// holder describes the foreign object that has the command's name.
func (t *try) holder() events.Occupant {
	stamp, _ := t.liveStamp()
	holder := events.Occupant{UID: t.live.UID, Instance: stamp.Instance, Incarnation: stamp.Incarnation, CommandID: stamp.CommandID}
	for _, owner := range t.live.OwnerReferences {
		if controls(owner) {
			holder.Controller, holder.ControllerUID = owner.Kind+"/"+owner.Name, string(owner.UID)
		}
	}
	return holder
}

// mayAdopt reports whether the foreign object is still the one that the command was allowed to take.
// An earlier try may already have removed its old controller.
func (t *try) mayAdopt() bool {
	allowed, found := t.command.Adopt, t.holder()
	return allowed != nil && allowed.UID == found.UID &&
		allowed.Incarnation == found.Incarnation && allowed.CommandID == found.CommandID &&
		(found.ControllerUID == "" || found.ControllerUID == allowed.ControllerUID)
}

func (t *try) ownedByOther() Report {
	holder := t.holder()
	whose := "was not made by this instance"
	switch {
	case holder.Instance == t.order.Instance.Key():
		whose = "belongs to another incarnation of this instance"
	case holder.Controller != "":
		whose = "belongs to " + holder.Controller
	case holder.Incarnation != "":
		whose = "belongs to another instance"
	}
	report := delayed(events.ReasonOwnedByOther, "%s exists and %s", t.command.Object, whose)
	report.Result.Occupant = &holder
	return report
}

func controls(owner metav1.OwnerReference) bool { return owner.Controller != nil && *owner.Controller }
