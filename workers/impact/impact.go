package impact

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections/story"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// Action is what would happen to a workflow or an object.
type Action string

// The actions.
const (
	None   Action = "unchanged"
	Create Action = "create"
	Change Action = "change"
	// Recreate is a step's deletion of an object that is then applied again.
	Recreate Action = "recreate"
	Delete   Action = "delete"
	// Keep means that the object is no longer managed, and stays in the cluster.
	Keep Action = "keep"
)

// Workflow is the impact of one workflow.
type Workflow struct {
	Name     string `json:"name"`
	Action   Action `json:"action"`
	Revision string `json:"revision"`
	// Formerly names the Workflow that it would take over from, if it is being renamed.
	Formerly string `json:"formerly,omitempty"`
	// Current is the revision in the cluster.
	Current   string     `json:"current,omitempty"`
	Instances []Instance `json:"instances"`
	// Destructive means that it is so for some instance.
	Destructive bool `json:"destructive"`
	// Rollout is the policy in the file. PolicyChanged means that the cluster's is another, and Suspended that no wave would start.
	Rollout       workflow.Rollout `json:"rollout"`
	PolicyChanged bool             `json:"policyChanged,omitempty"`
	Suspended     bool             `json:"suspended,omitempty"`
}

// Instance is the impact on one instance.
type Instance struct {
	Instance events.Instance `json:"instance"`
	Plans    []string        `json:"plans,omitempty"`
	Cause    string          `json:"cause,omitempty"`
	// Risk says why it would wait its turn, although it would run no plan.
	Risk string `json:"risk,omitempty"`
	// Notes say what would hold the plans up, and what cannot be known beforehand.
	Notes   []string `json:"notes,omitempty"`
	Objects []Object `json:"objects,omitempty"`
	// Destructive means that an object would be deleted, or data given up.
	Destructive bool `json:"destructive,omitempty"`

	// Wave is the one in which it would take the revision, from 1. AtOnce says why it needs none, and
	// Pin is the annotation that keeps it out. A Workflow's first revision has none of the three.
	Wave   int    `json:"wave,omitempty"`
	AtOnce string `json:"atOnce,omitempty"`
	Pin    string `json:"pin,omitempty"`
}

// Object is an object that would not stay as it is.
type Object struct {
	story.Change
	Action Action `json:"action"`
	Note   string `json:"note,omitempty"`
}

// Scope narrows the instances. The zero value takes all of them.
type Scope struct{ Namespace, Selector string }

// compare takes the states of the installation's histories, and earlier to find their revisions.
func compare(ctx context.Context, cluster kube.Cluster, helm charts.Helm, name string, placement controllers.Placement, policy workflow.Rollout,
	states []*engine.State, earlier engine.Revisions, scope Scope,
) (Workflow, error) {
	current, revision := placement.Current, placement.Revision
	impact := Workflow{Name: name, Action: Create, Revision: revision.Hash, Instances: []Instance{}, Rollout: policy}
	turns := turns{revision: revision.Hash, waveOf: policy.WaveFinder()}
	if current.Exists() {
		if current.Name != name {
			impact.Formerly = current.Name
		}
		turns.accepted = controllers.AcceptedBy(current)
		impact.Action, impact.Current, impact.Suspended = Change, turns.accepted.Revision, turns.accepted.Checkpoint.Suspended
		impact.PolicyChanged = impact.Current != "" && !samePolicy(policy, turns.accepted.Policy)
		if impact.Current == revision.Hash {
			if impact.Formerly == "" && asks(current, revision) && !impact.PolicyChanged {
				impact.Action = None
			}
			return impact, nil
		}
	}
	living := map[string]*engine.State{}
	for _, state := range states {
		if instance := state.Instance; instance.Workflow == revision.Name && !state.Ended {
			if instance.Group != revision.Kind.Group || instance.Kind != revision.Kind.Kind {
				return impact, fmt.Errorf("workflow %s manages %s, and cannot change to %s: give the new one another name", revision.Name, instance.Kind, revision.Kind.Kind)
			}
			living[instance.UID] = state
		}
	}
	list, err := cluster.List(ctx, kube.Query{Kind: revision.Kind, Namespace: scope.Namespace, LabelSelector: scope.Selector})
	if err != nil && !errors.Is(err, kube.ErrNoKind) {
		return impact, fmt.Errorf("listing the instances of %s: %w", revision.Name, err)
	}
	previewer := workers.NewPreviewer(cluster, helm, revision, earlier)
	for _, object := range list.Items {
		state, selected := living[object.UID], revision.Selector.Matches(labels.Set(object.Labels))
		switch {
		case object.Terminating() || !selected && (state == nil || state.Deletion != nil):
		case state != nil && turns.keepsOut(object) != "":
			impact.Instances = append(impact.Instances, pinnedInstance(state.Instance, turns.keepsOut(object)))
		case selected && state != nil && state.Desired != nil && state.Desired.Revision == revision.Hash:
			impact.Instances = append(impact.Instances, Instance{Instance: state.Instance, Cause: "it has this revision already"})
		case !selected:
			forecast := engine.PreviewDetachment(state, earlier)
			instance := Instance{Instance: state.Instance, Plans: forecast.Plans, Cause: "the selector no longer matches it", Objects: objectsOf(forecast)}
			instance.Destructive = instance.isDestructive(forecast)
			turns.place(&instance, state, object, true)
			impact.Instances = append(impact.Instances, instance)
		default:
			instance, err := preview(ctx, previewer, revision, state, object)
			if err != nil {
				return impact, fmt.Errorf("%s: %w", instance.Instance.Ref, err)
			}
			if state == nil && impact.Action == Change && object.HasFinalizer(controllers.FinalizerFor(revision)) {
				instance.Notes = append(instance.Notes, "its history is lost or damaged, so it is shown as new, and what would be changed or deleted is not known")
			}
			// With neither a plan nor a cause, its inputs could not be gathered.
			turns.place(&instance, state, object, len(instance.Plans) > 0 || instance.Cause == "" || instance.Risk != "")
			impact.Instances = append(impact.Instances, instance)
		}
	}
	impact.Destructive = slices.ContainsFunc(impact.Instances, func(instance Instance) bool { return instance.Destructive })
	return impact, nil
}

// asks reports whether a Workflow's spec is a revision. Its status keeps the last good one while the spec is broken or unseen.
func asks(current kube.Object, revision *workflow.Revision) bool {
	asked := controllers.AskedBy(current)
	return asked != nil && asked.Hash == revision.Hash
}

func preview(ctx context.Context, previewer *workers.Previewer, revision *workflow.Revision, state *engine.State, object kube.Object) (Instance, error) {
	if state == nil {
		ref := events.Ref{Target: events.Local, Group: revision.Kind.Group, Kind: revision.Kind.Kind, Namespace: object.Namespace, Name: object.Name}
		state = &engine.State{Instance: events.Instance{Ref: ref, Version: revision.Kind.Version, UID: object.UID, Workflow: revision.Name}}
	}
	impact := Instance{Instance: state.Instance}
	var err error
	if !revision.Attached {
		if object, impact.Notes, err = admit(revision, object); err != nil {
			return impact, err
		}
	}
	forecast, awaited, err := previewer.Preview(ctx, state, object)
	if err != nil {
		return impact, err
	}
	impact.Plans, impact.Cause, impact.Objects = forecast.Plans, forecast.Cause, objectsOf(forecast)
	impact.Destructive, impact.Risk = impact.isDestructive(forecast), forecast.Risk
	if awaited.Reason != "" {
		impact.Notes = append(impact.Notes, "no plan would start, and what it would do cannot be known yet: "+awaited.Message)
	}
	if left := state.HalfDone(); left != nil && len(forecast.Plans) > 0 {
		impact.Notes = append(impact.Notes, fmt.Sprintf("plan %s (run %d) failed half done, so nothing happens until a person acts", left.Plan, left.Run))
	}
	if state.Suspended {
		impact.Notes = append(impact.Notes, "it is suspended, so nothing happens until it is resumed")
	}
	impact.Notes = append(impact.Notes, notesOn(revision, forecast)...)
	return impact, nil
}

// admit gives an instance the defaults that the changed CRD would, and says where it no longer fits.
func admit(revision *workflow.Revision, object kube.Object) (kube.Object, []string, error) {
	fields, err := object.Fields()
	if err != nil {
		return object, nil, err
	}
	admitted, problems := revision.Admit(document.Document{Object: fields})
	var notes []string
	for _, problem := range problems.Errors() {
		notes = append(notes, "it does not fit the new schema: "+problem.Error())
	}
	object.Raw, err = json.Marshal(admitted)
	return object, notes, err
}

func notesOn(revision *workflow.Revision, forecast engine.Forecast) []string {
	var notes []string
	for _, loss := range forecast.Losses {
		notes = append(notes, "the run would ask for approval first: "+loss.Message)
	}
	for _, name := range forecast.Plans {
		for _, step := range revision.Plan(name).Steps {
			if step.Verb.Traits().AsksApproval {
				notes = append(notes, fmt.Sprintf("step %s of plan %s asks for approval", step.Name, name))
			}
		}
	}
	for _, unknown := range forecast.Unknown {
		note := fmt.Sprintf("resource %s cannot be known before the run: %s", unknown.Resource, unknown.Message)
		if unknown.Fails {
			note = "the run would fail: " + unknown.Message
		}
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}

func objectsOf(forecast engine.Forecast) []Object {
	// Nothing is pruned by a run that fails.
	fails := slices.ContainsFunc(forecast.Unknown, func(unknown engine.Unknown) bool { return unknown.Fails })
	var objects []Object
	for _, effect := range forecast.Effects {
		object := Object{Change: story.Change{Object: effect.Object}, Action: Change}
		change := story.NewChange(effect.Object, effect.Before, effect.After)
		if change != nil {
			object.Change = *change
		}
		switch {
		case effect.Kept:
			object.Action, object.Note, object.Before = Keep, cmp.Or(effect.KeptBecause, "it is retained, and no longer managed"), nil
		case effect.After == nil:
			object.Action = Delete
			if fails && effect.DeletedBy == "" {
				object.Note = "once a run succeeds"
			}
		case !effect.Exists:
			object.Action = Create
		case effect.DeletedBy != "":
			object.Action = Recreate
		case effect.Before != nil && effect.Before.Retain && !effect.After.Retain:
			object.Note = "it is no longer retained"
		case effect.Before != nil && !effect.Before.Retain && effect.After.Retain:
			object.Note = "it is now retained"
		case change == nil:
			continue
		case effect.After.Replace && !effect.After.Retain:
			object.Note = "it is deleted and created again if an immutable field differs"
		}
		if effect.DeletedBy != "" {
			object.Note = "step " + effect.DeletedBy + " deletes it"
		}
		objects = append(objects, object)
	}
	return objects
}
