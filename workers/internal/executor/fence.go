package executor

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
)

// standing is how a command relates to the object that has its name.
type standing int

const (
	// vacant means that there is no such object.
	vacant standing = iota
	// foreign means that it is not the incarnation's.
	foreign
	// overtaken means that a later command has changed it.
	overtaken
	// landed means that this very command was the last to change it.
	landed
	// due means that it is the incarnation's, and that nothing shows the command to be late.
	due
)

// standing also notes when the stamp is too weak a proof for a write to go unconfirmed.
func (t *try) standing() standing {
	if !t.live.Exists() {
		return vacant
	}
	stamp, stamped := t.liveStamp()
	switch {
	case !stamped && t.live.UID == t.command.UID:
		t.unconfirmed = true
		return due
	case !stamped, stamp.Incarnation != t.incarnation:
		// An adopted object keeps its UID, so another's stamp outranks a matching one.
		return foreign
	case stamp.CommandID == t.command.ID:
		t.unconfirmed = true
		return landed
	case stamp.Command > t.command.Number:
		return overtaken
	case stamp.Command == t.command.Number, t.live.UID != t.command.UID:
		t.unconfirmed = true
	}
	return due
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
	}
	return stamp
}

// mayWrite asks the history when it has to. The answer covers the view that was
// read before it, and the write's preconditions cover the time after.
func (t *try) mayWrite(ctx context.Context) error {
	if !t.unconfirmed {
		return nil
	}
	pending, err := t.confirm(ctx)
	if err != nil {
		return stop(delayed(events.ReasonUnavailable, "the history cannot be read: %s", rootCause(err)))
	}
	if !pending {
		return stop(Report{Result: events.Result{Outcome: events.Stale, Message: "the command is no longer pending"}})
	}
	t.unconfirmed = false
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
