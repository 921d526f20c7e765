package engine

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// noteOverlays records the resources that a requested, scheduled or onFailure run has left with a step's `with` in place.
func (t *Turn) noteOverlays() {
	for _, run := range t.Runs {
		if run.OverlaysNoted || run.Purpose != events.Operate && run.Purpose != events.Recover || run.Phase != Failed && run.Phase != Succeeded {
			continue
		}
		if resources := t.overlaidBy(run); len(resources) > 0 {
			t.emit(events.OverlayLeft{Run: run.Number, Plan: run.Plan, Resources: resources, Failed: run.Phase == Failed, Stopped: t.stoppedAmong(resources)})
			t.checkpointDue = true
		}
	}
}

func (t *Turn) overlaidBy(run *Run) []string {
	plan := t.plan(run)
	if plan == nil {
		return nil
	}
	without := func(ids, others []string) []string {
		return slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(others, id) })
	}
	var resources []string
	for i := range run.Steps {
		definition := plan.Step(run.Steps[i].Name)
		if definition == nil || run.Steps[i].Attempt == 0 {
			continue
		}
		for _, inner := range definition.Steps { // for the items that are done, whose steps have left the run
			if inner.With != nil {
				resources = append(without(resources, inner.Resources), inner.Resources...)
			}
		}
		resources = without(resources, definition.Resources)
		if definition.With != nil {
			resources = append(resources, definition.Resources...)
		}
	}
	// An entry with no known apply lost it with the history, so it may be this run's.
	isRuns := func(entry *Entry) bool {
		return entry.Run == run.Number && !t.asTemplateSays(entry, run) || entry.Run < run.Number && entry.Applied == nil
	}
	return slices.DeleteFunc(resources, func(id string) bool { return !t.hasObject(id, isRuns) })
}

// asTemplateSays is true of an object that a run's `with` never reached, as when the apply was refused or rejected.
func (t *Turn) asTemplateSays(entry *Entry, run *Run) bool {
	if entry.Applied == nil || entry.InDoubt || entry.Pending != 0 {
		return false
	}
	desired, _, _ := t.rendererFor(run.Inputs, run).declaredAs(entry)
	return desired != nil && sameJSON(entry.Applied.Manifest, desired.Manifest)
}

// stoppedAmong picks the resources that are scaled to 0. The checkpoint keeps that, in case the history is lost.
func (t *Turn) stoppedAmong(resources []string) (stopped []string) {
	for _, id := range resources {
		if t.hasObject(id, func(entry *Entry) bool { return entry.Applied != nil && scaledToZero(entry.Applied) }) {
			stopped = append(stopped, id)
		}
	}
	return stopped
}

// HalfDone returns what a failed run has left in place and no person has yet acted on, or nil.
func (s *State) HalfDone() *events.Overlay {
	if i := slices.IndexFunc(s.Overlays, func(overlay events.Overlay) bool { return overlay.Failed }); i >= 0 {
		return &s.Overlays[i]
	}
	return nil
}

// changeBlocked reports whether a change must wait for a person, because it would hide a lost run or
// undo what a failed one left in place. Editing the instance counts as that person's answer to a
// failed run. Editing the Workflow or a used object does not.
func (t *Turn) changeBlocked() bool {
	if t.LostRun() != nil {
		return true
	}
	if t.HalfDone() == nil || t.Attempted == nil {
		return false
	}
	edited := func(inputs *events.Inputs) map[string]any {
		self, _ := decode(underNewRevision(t.revision, inputs, t.Desired).Self).(map[string]any)
		delete(self, "status")
		return self
	}
	return reflect.DeepEqual(edited(t.Attempted), edited(t.Desired))
}

// undoesHalfDone refuses a scheduled plan that would apply or delete what another
// plan has left half done. Only a person may ask for that.
func (t *Turn) undoesHalfDone(queued events.Queued, inputs *events.Inputs) error {
	plan := t.revision(inputs.Revision).Plan(queued.Plan)
	if plan == nil || queued.Purpose != events.Operate || queued.Request != "" {
		return nil
	}
	for _, left := range t.Overlays {
		names := func(step *workflow.Step) bool { return slices.Contains(step.Resources, left.Resource) }
		if left.Failed && left.Plan != plan.Name && slices.ContainsFunc(plan.Steps, names) {
			return fmt.Errorf("it would undo what plan %s (run %d) had set on %s when it failed", left.Plan, left.Run, left.Resource)
		}
	}
	return nil
}

// keepsOverlay reports whether a repair must skip a resource so as to keep its overlay. If the last
// apply is known and its run succeeded, there is no need: see [applier.matches].
func (t *Turn) keepsOverlay(resource *workflow.Resource) bool {
	return slices.ContainsFunc(t.Overlays, func(overlay events.Overlay) bool {
		return overlay.Resource == resource.ID &&
			(overlay.Failed || t.hasObject(resource.ID, func(entry *Entry) bool { return entry.Applied == nil && !entry.Gone }))
	})
}

func (f *folder) overlayLeft(e events.OverlayLeft) {
	if run := f.Run(e.Run); run != nil {
		run.OverlaysNoted = true
	}
	for _, id := range e.Resources {
		f.liftOverlay(id)
		f.Overlays = append(f.Overlays, events.Overlay{Resource: id, Run: e.Run, Plan: e.Plan, Failed: e.Failed, Stopped: slices.Contains(e.Stopped, id)})
	}
}

// liftOverlay forgets a resource's overlay, for when a later run applies, confirms or deletes it.
func (f *folder) liftOverlay(resource string) {
	f.Overlays = slices.DeleteFunc(f.Overlays, func(overlay events.Overlay) bool { return overlay.Resource == resource })
}

// convergingStarted clears the failures that blocked a converging run. A rollback
// also leaves the failed change able only to start over.
func (f *folder) convergingStarted(run *Run) {
	for i := range f.Overlays {
		f.Overlays[i].Failed = false
	}
	if change := f.Change(); run.Purpose == events.Rollback && change != nil && change.Phase == Failed {
		change.Handled, change.KeepsTrying = true, false
	}
}
