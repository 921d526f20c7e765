package impact

import (
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// turns says when each instance would take a revision, by the rules that workers follow.
type turns struct {
	revision string
	waveOf   func(labels map[string]string) int
	accepted controllers.Accepted
}

// keepsOut gives the pin by which an instance would not take the revision at all, or nothing.
func (t turns) keepsOut(object kube.Object) string {
	if pin := object.Annotations[events.AnnotationRevision]; pin != events.LatestRevision && pin != t.revision {
		return pin
	}
	return ""
}

// place gives an instance its wave, or says why it needs none. The state is nil for one with no history.
func (t turns) place(instance *Instance, state *engine.State, object kube.Object, isAffected bool) {
	isSuspended := state != nil && state.Suspended
	switch {
	case t.accepted.Revision == "": // a first revision is stable at once
	case !isAffected:
		instance.AtOnce = "the revision needs no run"
	case object.Annotations[events.AnnotationRevision] != "":
		instance.AtOnce = "it is pinned to " + object.Annotations[events.AnnotationRevision]
	case t.goesBack(events.ShortID(object.UID)):
		instance.AtOnce = "it goes back to a revision that it has had"
	case state != nil && !isSuspended && !t.accepted.Checkpoint.Suspended && projections.StandingOf(state).State == projections.Stalled:
		instance.AtOnce = "it is stalled, and the revision may be the fix"
	default:
		instance.Wave = t.waveOf(object.Labels) + 1
	}
}

func (t turns) goesBack(id string) bool { return t.accepted.Admissions.Allows(t.revision, id) }

func pinnedInstance(instance events.Instance, pin string) Instance {
	return Instance{Instance: instance, Pin: pin, Cause: fmt.Sprintf("it is pinned to revision %.64s", pin)}
}

// isDestructive reports whether the change would delete an object, or give up data.
func (i Instance) isDestructive(forecast engine.Forecast) bool {
	return len(forecast.Losses) > 0 || slices.ContainsFunc(i.Objects, func(object Object) bool { return object.Action == Delete || object.Action == Recreate })
}

// samePolicy compares them as they are stored.
func samePolicy(a, b workflow.Rollout) bool { return events.Digest(a) == events.Digest(b) }
