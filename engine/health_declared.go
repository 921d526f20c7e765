package engine

import (
	"bytes"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// judgeResources records the problems that no object's readiness shows: a declared object that
// does not exist, and one that is ready only because it is scaled to 0.
func (t *Turn) judgeResources() {
	if !t.Converged || t.Succeeded == nil || t.Deletion != nil || t.FoundCheckpoint != nil {
		return
	}
	var unmet events.Problem
	if justChecked := t.justConverged && len(t.Excluded.Resources)+len(t.Excluded.Targets)+len(t.Excluded.Objects) == 0; !justChecked {
		unmet = t.firstUnmet()
	}
	if unmet != t.Health().Unmet {
		t.emit(events.ResourcesJudged{Problem: unmet})
	}
}

func (t *Turn) firstUnmet() events.Problem {
	r := t.rendererFor(t.Succeeded, nil)
	targets, all := t.changedTargets()
	if all || t.Health().Unmet.Reason != "" {
		targets = r.targetNames()
	}
	// runBound holds the resources that may render otherwise now that their run is over, and those that read them.
	var runBound []string
	for _, resource := range r.revision.Resources {
		bound := readsItsRun(resource) || slices.ContainsFunc(resource.Refers, func(id string) bool { return slices.Contains(runBound, id) })
		if bound {
			runBound = append(runBound, resource.ID)
		}
		if resource.Manual {
			continue
		}
		for _, target := range r.targetsAmong(resource, targets) {
			if !t.Reachable(target) || t.Behind[target] {
				continue
			}
			if unmet := t.unmetIn(r.render(resource, target), resource, bound); unmet.Reason != "" {
				return unmet
			}
		}
	}
	return events.Problem{}
}

func (t *Turn) unmetIn(rendering rendering, resource *workflow.Resource, runBound bool) events.Problem {
	if failure := rendering.progress.problem; !rendering.progress.done() && !runBound {
		unmet := problem(failure.Reason, "resource %s cannot be rendered: %s", resource.ID, failure.Message)
		unmet.Object = failure.Object
		return unmet
	}
	for _, item := range rendering.items {
		var unmet events.Problem
		entry := t.Objects.Get(item.ref)
		switch displaced := t.displaced(entry, item); {
		case displaced.Reason != "":
			unmet = displaced
		case entry != nil && entry.Live != nil && entry.Live.ScaledToZero && (resource.ReportDrift || t.Suspended):
			unmet = problem(events.ReasonDrifted, "%s has been scaled to 0 by another writer, and is not put back", item.ref)
		case entry != nil && (entry.UID != "" || entry.Pending != 0 && t.Pending[entry.Pending].Run == 0): // a repair's wait shows by itself
			unmet = t.overridden(entry, item)
		case runBound && !t.deletedByAPlan(resource):
		case isJob(item.ref) && t.HistoryLost: // it may have run and expired in the part of the history that was lost
		case t.Excluded.covers(resource, events.Local):
			unmet = problem(events.ReasonSkipped, "%s does not exist, since a step was skipped", item.ref)
		case t.HistoryLost:
			unmet = problem(events.ReasonMissingObject, "%s has not been found since part of the history was lost", item.ref)
		default:
			unmet = problem(events.ReasonMissingObject, "%s does not exist", item.ref)
		}
		if unmet.Reason != "" {
			unmet.Object = item.ref
			return unmet
		}
	}
	return events.Problem{}
}

// deletedByAPlan is true of a resource whose objects have all been removed, if another run has followed the latest change.
func (t *Turn) deletedByAPlan(resource *workflow.Resource) bool {
	removed := slices.ContainsFunc(t.Removed, func(removal Removal) bool { return removal.Resource == resource.ID })
	return removed && t.LastRun != t.Converging && len(t.Objects.where(func(entry *Entry) bool { return entry.Resource == resource.ID })) == 0
}

// overridden reports a step's `with` that has left a workload scaled to 0, or whose plan did not
// finish. Any other, such as an annotation that restarts pods, is meant to stay.
func (t *Turn) overridden(entry *Entry, item item) events.Problem {
	var stopped, halfDone bool
	switch applied := entry.Applied; {
	case applied == nil: // the history was lost, and the checkpoint tells what runs have left
		for _, overlay := range t.Overlays {
			if overlay.Resource == entry.Resource {
				stopped, halfDone = overlay.Stopped, overlay.Failed
			}
		}
	case !bytes.Equal(applied.Manifest, item.desired.Manifest):
		stopped, halfDone = scaledToZero(applied), applied.Base == item.desired.Base && t.leftHalfDone(entry)
	}
	switch {
	case stopped && !scaledToZero(item.desired):
		return problem(events.ReasonOverridden, "%s has been scaled to 0 by a plan", item.ref)
	case halfDone:
		return problem(events.ReasonOverridden, "%s still has what a step's `with` set, and its plan did not finish", item.ref)
	}
	return events.Problem{}
}

func (t *Turn) leftHalfDone(entry *Entry) bool {
	if run := t.Run(entry.Run); run != nil {
		return run.cutShort()
	}
	// A failed run is forgotten when its plan starts again, which may be long before that applies anything.
	unmet := t.Health().Unmet
	return unmet.Reason == events.ReasonOverridden && unmet.Object == entry.Object
}

func (r *Run) cutShort() bool {
	skipped := func(step *Step) bool { return step.Phase == Skipped && step.Problem.Reason == events.ReasonRequested }
	return r.Phase == Failed || r.Phase == Superseded || r.Phase == Succeeded && r.anyStep(skipped) != nil
}

func scaledToZero(desired *events.Desired) bool {
	replicas := specOf[struct{ Replicas *float64 }](desired).Replicas
	return replicas != nil && *replicas == 0
}
