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
	id := events.ShortID(object.UID)
	switch {
	case t.accepted.Revision == "": // a first revision is stable at once
	case !isAffected:
		instance.AtOnce = "the revision needs no run"
	case object.Annotations[events.AnnotationRevision] != "":
		instance.AtOnce = "it is pinned to " + object.Annotations[events.AnnotationRevision]
	case t.accepted.Admissions.Allows(t.revision, id):
		instance.AtOnce = "it goes back to a revision that it has had"
	case t.needsFix(state, id):
		instance.AtOnce = "it is not well, and the revision may be the fix"
	default:
		instance.Wave = t.waveOf(object.Labels) + 1
	}
}

// needsFix is true of one that is stalled, or that the rollout under way has left degraded.
func (t turns) needsFix(state *engine.State, id string) bool {
	if state == nil || state.Suspended || t.accepted.Checkpoint.Suspended {
		return false
	}
	standing := projections.StandingOf(state).State
	return standing == projections.Stalled || standing == projections.Degraded && t.accepted.Admissions.HasMoved(id)
}

func pinnedInstance(instance events.Instance, pin string) Instance {
	return Instance{Instance: instance, Pin: pin, Cause: fmt.Sprintf("it is pinned to revision %.64s", pin)}
}

// isDestructive reports whether the change would delete an object, or give up data.
func (i Instance) isDestructive(forecast engine.Forecast) bool {
	return len(forecast.Losses) > 0 || slices.ContainsFunc(i.Objects, func(object Object) bool { return object.Action == Delete || object.Action == Recreate })
}

// samePolicy compares them as they are stored.
func samePolicy(a, b workflow.Rollout) bool { return events.Digest(a) == events.Digest(b) }
