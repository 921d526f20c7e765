package inspect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// Place says why an instance does not simply have its Workflow's newest revision.
type Place struct {
	// Phase is Waiting or Pinned.
	Phase  rollout.Phase `json:"phase"`
	Latest string        `json:"latest"`
	// Wave is the one in which it waits, from 1.
	Wave    int    `json:"wave,omitempty"`
	Message string `json:"message"`
}

// addRevision says which revision an instance runs. A status names only the last that succeeded,
// so for one that is not Ready it goes by what the instance has been given.
func (in *Installation) addRevision(report *Report, found Found) {
	report.Pin = found.Object.Annotations[events.AnnotationRevision]
	if found.History != nil && found.History.State.Desired != nil {
		report.Revision = found.History.State.Desired.Revision
	}
	if report.Source != FromStatus {
		return
	}
	if checkpoint := StatusOf(found.Object).Checkpoint; checkpoint != nil {
		report.Revision = checkpoint.Revision
	}
	workflow, id := in.workflows[in.PresentName(found.Instance.Workflow)].status, events.ShortID(found.Instance.UID)
	switch given := workflow.Checkpoint; {
	case given == nil || report.State == projections.Ready || report.State == projections.Deleting || report.Reason == reasonUnseen:
	case report.Pin == events.LatestRevision || report.Pin == workflow.Revision:
		report.Revision = workflow.Revision
	case report.Pin != "":
	case given.Allows(workflow.Revision, id):
		report.Revision = workflow.Revision
	case given.HasMoved(id) || report.Revision == "":
		report.Revision = given.RevisionOf(id)
	}
}

// WithPlace adds to a report that the instance waits its turn or is pinned, if the Workflow can be read.
func (in *Installation) WithPlace(ctx context.Context, found Found, report Report) Report {
	workflow := in.workflows[in.PresentName(found.Instance.Workflow)]
	status := workflow.status
	if status.Checkpoint == nil || status.Policy == nil || len(status.Policy.Waves) == 0 || report.Revision == "" || report.State == projections.Deleting || report.State == projections.Ended {
		return report
	}
	object := in.lastSeen(ctx, found)
	report.Pin = object.Annotations[events.AnnotationRevision]
	place := &Place{Phase: rollout.Pinned, Latest: status.Revision}
	switch {
	case report.Pin == events.LatestRevision:
		place.Message = "it is pinned to latest, so it takes each revision at once"
	case report.Pin == status.Revision:
		place.Message = "it is pinned to revision " + report.Pin + ", so it will take no newer one"
	case report.Pin == report.Revision:
		place.Message = fmt.Sprintf("it is pinned to revision %s, so it does not take %s", report.Pin, status.Revision)
	case report.Pin != "":
		place.Message = fmt.Sprintf("it is pinned to %.64q, and stays on revision %s unless that names one of its Workflow's", report.Pin, report.Revision)
	case report.Revision == status.Revision || status.Checkpoint.Allows(status.Revision, events.ShortID(found.Instance.UID)):
		return report
	default:
		place.Phase, place.Wave = rollout.Waiting, 1+status.Policy.WaveFinder()(object.Labels)
		place.Message = fmt.Sprintf("it waits its turn for revision %s, in wave %d", status.Revision, place.Wave)
		if report.Suspended {
			place.Message += ", once it is resumed"
		}
		if whole := (FoundWorkflow{object: workflow}).Report(); !whole.RolledOut {
			place.Message += fmt.Sprintf("; %s %s", events.WorkflowRef(workflow.Name), whole.Predicate())
		}
	}
	report.Rollout = place
	return report
}

// lastSeen is the live object or, with no cluster, the last observation of it.
func (in *Installation) lastSeen(ctx context.Context, found Found) kube.Object {
	switch {
	case found.Object.Exists() || in.Store == nil:
		return found.Object
	case found.observed.Exists():
		return found.observed
	}
	var object kube.Object
	// A user may be allowed histories alone.
	_ = in.Store.Observations(ctx, store.Selection{Objects: []events.Ref{found.Instance.Ref}}, func(observation events.Observation) error {
		if observation.Role == events.RoleInstance && observation.UID == found.Instance.UID {
			object, _ = kube.Parse(observation.Object) // one that has left has no object
		}
		return nil
	})
	return object
}

// InstanceOf finds one of a Workflow's instances by its name and [events.ShortID].
func (in *Installation) InstanceOf(ctx context.Context, workflow, id, namespace, name string) (Found, bool) {
	for _, kind := range kindsOf(in.definitions, func(d definition) bool { return d.name == workflow }) {
		// An answer is only poorer without it.
		all, _ := in.named(ctx, events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}, kind)
		for _, found := range all {
			if events.ShortID(found.Instance.UID) == id && in.PresentName(cmp.Or(found.Instance.Workflow, workflow)) == workflow {
				return found, true
			}
		}
	}
	return Found{}, false
}
