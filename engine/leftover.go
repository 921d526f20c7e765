package engine

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// noteOverlays records the resources that a run which was not converging has left with a step's `with` in place.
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
	var resources []string
	for _, definition := range plan.Steps {
		if step := run.Step(definition.Name); step == nil || step.Attempt == 0 {
			continue
		}
		resources = slices.DeleteFunc(resources, func(id string) bool { return slices.Contains(definition.Resources, id) })
		if definition.With != nil {
			resources = append(resources, definition.Resources...)
		}
	}
	// With no known apply, the run's own was lost with the history.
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
	desired, _, _ := t.renderer(run.Inputs, run).outlook(entry)
	return desired != nil && sameJSON(entry.Applied.Manifest, desired.Manifest)
}

// stoppedAmong picks the resources that are scaled to 0, which an instance must still know once its history is lost.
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

// changeHeld is true while converging would undo or hide what a person has yet to see to. An edit
// to the instance is that person's word on a failed run. One to the Workflow, or to what it uses, is not.
func (t *Turn) changeHeld() bool {
	if t.LostRun() != nil {
		return true
	}
	if t.HalfDone() == nil || t.Attempted == nil {
		return false
	}
	edited := func(inputs *events.Inputs) map[string]any {
		self, _ := decode(carried(t.revision, inputs, t.Desired).Self).(map[string]any)
		delete(self, "status")
		return self
	}
	return reflect.DeepEqual(edited(t.Attempted), edited(t.Desired))
}

// undoesHalfDone refuses a scheduled plan, which is no person's word, that would apply or delete what another plan has left half done.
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

// keepsOverlay is true of a resource that a repair must leave alone. Where the last apply is known, a repair keeps its overlay by itself.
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

// liftOverlay is for when a later run takes the resource in hand.
func (f *folder) liftOverlay(resource string) {
	f.Overlays = slices.DeleteFunc(f.Overlays, func(overlay events.Overlay) bool { return overlay.Resource == resource })
}

// convergingStarted lets go of the failures that stood in a converging run's way, or that a rollback puts right.
func (f *folder) convergingStarted(run *Run) {
	for i := range f.Overlays {
		f.Overlays[i].Failed = false
	}
	if change := f.Change(); run.Purpose == events.Rollback && change != nil && change.Phase == Failed {
		change.Handled, change.Patient = true, false
	}
}
