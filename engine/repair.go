package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// repair keeps the cluster at the last successful inputs between runs. It has work when a live value that a template
// reads has changed, when a target is back, or when the records of what was applied are lost.
func (t *Turn) repair() {
	if t.justConverged || !t.Converged || t.SucceededPartial || t.FoundCheckpoint != nil || t.Suspended || t.Deletion != nil || t.Active() != nil {
		return
	}
	if t.LostRun() != nil {
		return
	}
	earlierJobs := t.awaitEarlierJobs()
	if !earlierJobs.done() || !t.mayRepair() {
		return
	}
	r := t.rendererFor(t.Succeeded, nil)
	resources := slices.DeleteFunc(t.Excluded.convergeable(r.revision), readsItsRun)
	resources = slices.DeleteFunc(resources, t.keepsOverlay)
	moved := t.movedResources()
	resources = slices.DeleteFunc(resources, func(resource *workflow.Resource) bool { return slices.Contains(moved, resource.ID) })
	results := (&applier{Turn: t, renderer: r, resources: resources, includes: t.Excluded.includes}).run()
	if len(results) == 0 && moved == nil && !slices.ContainsFunc(r.revision.Resources, readsItsRun) {
		t.prune(r, events.StepID{}, t.Excluded)
	}
	t.catchUp(r, results)
}

// catchUp notes the targets that are no longer behind: up to date, deleted, or left with nothing in them.
func (t *Turn) catchUp(r *renderer, results map[string]progress) {
	for _, target := range sortedKeys(t.Behind) {
		occupied, unsettled := false, false
		for entry := range t.Objects.in(target) {
			occupied, unsettled = true, unsettled || entry.Pending != 0
		}
		_, wanted := r.target(target)
		if t.Targets[target].Deleted || !wanted && !occupied || t.Reachable(target) && results[target].done() && !unsettled {
			t.emit(events.TargetCaughtUp{Target: target})
		}
	}
}

// readsItsRun is true of a resource that renders differently once its run is over.
func readsItsRun(resource *workflow.Resource) bool {
	return slices.ContainsFunc(templatesOf(resource), func(template *expr.Template) bool {
		return template != nil && (slices.Contains(template.Mentions(), "run") || slices.Contains(template.Mentions(), "previous"))
	})
}

// lossesAtRest lists what repair and drift correction would give up.
func (t *Turn) lossesAtRest() (losses []Loss) {
	policies := t.deletionPolicies()
	if change := t.Change(); t.Converged && !t.SucceededPartial && (change == nil || change.AwaitsWindow()) {
		losses = t.rendererFor(t.Succeeded, nil).lossesOfChange(policies, nil)
	}
	for entry := range t.Objects.All() {
		listed := slices.ContainsFunc(losses, func(found Loss) bool { return found.Object == entry.Object })
		if !entry.ReportedLost() || listed {
			continue
		}
		if found := policies.lossInPlace(entry, nil); found.Message != "" { // there is none while another object has its name
			losses = append(losses, found)
		}
	}
	return losses
}

// mayRepair is false while a repair would give up data that nobody has agreed to. An object that is only
// missing does not delay the rest, since the executor refuses to make that one again.
func (t *Turn) mayRepair() bool { return !t.asksAtRest(false) }

// asksAtRest reports whether a repair has a loss to ask about. With missingToo that includes a
// missing object, once an apply has confirmed that nobody has restored it.
func (t *Turn) asksAtRest(missingToo bool) bool {
	policies := t.deletionPolicies()
	return slices.ContainsFunc(t.unconfirmed(t.lossesAtRest()), func(found Loss) bool {
		entry := t.Objects.Get(found.Object)
		return !policies.lost(entry) || missingToo && entry.ReportedLost()
	})
}

// planRepair is the plan name of the run that asks for approval on behalf of repair and drift correction.
const planRepair = "repair"

// askBeforeRepair reports lost data. An approval always belongs to a run, so it also starts one whose only step is to ask.
func (t *Turn) askBeforeRepair() {
	for _, entry := range t.Objects.where(func(entry *Entry) bool { return entry.Refused.Reason == events.ReasonDataLost }) {
		t.reportDrift(entry, problem(events.ReasonDataLost, "%s %s; restore it and retry, or approve a new, empty one", entry.Object, howLost(entry)))
	}
	rejected := t.lastRun(func(run *Run) bool { return run.Purpose == events.Repair && run.Phase == Failed })
	if t.Deletion != nil || t.Suspended || t.FoundCheckpoint != nil || t.Active() != nil || rejected != nil || !t.asksAtRest(true) {
		return
	}
	t.emit(events.RunStarted{
		Run: t.LastRun + 1, Plan: planRepair, Purpose: events.Repair, Cause: "a repair would give up data", Inputs: t.current().Hash,
		Steps: afterApproval(nil),
	})
	t.advanceSteps(t.Active())
}
