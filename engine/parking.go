package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// reach is how far the commands of a run have gone, once it has issued some.
type reach string

const (
	// reachObjects is the zero value, since a state from before there was a reach must be taken to have gone all the way.
	reachObjects reach = ""
	reachJobs    reach = "jobs"
	reachOutside reach = "outside"
)

func (r *Run) changedCluster() bool { return r.HasIssued && r.Reach != reachOutside }
func (r *Run) changedObjects() bool { return r.HasIssued && r.Reach == reachObjects }

// extendReach comes before a command of the run is folded.
func (f *folder) extendReach(run *Run, command events.Command) {
	switch traits := f.step(events.StepID{Run: command.Run, Step: command.Step}).Traits(); {
	case run.changedObjects():
	case traits.RunsJob:
		run.Reach = reachJobs
	case !traits.ActsOutside:
		run.Reach = reachObjects
	case !run.HasIssued:
		run.Reach = reachOutside
	}
}

// givesWay reports whether the active run is to be parked. One that waits for its window always is, so that repairs go on.
func (t *Turn) givesWay(run *Run) bool {
	if run.AwaitsWindow() {
		return run.anyStep(func(step *Step) bool { return t.underWay(run, step) }) == nil
	}
	isBusy := func(step *Step) bool { return step.Phase == Running && !step.awaitsApproval() && !step.HasItemsOpen() }
	onlyAwaitsApproval := run.anyStep((*Step).awaitsApproval) != nil && run.anyStep(isBusy) == nil
	return onlyAwaitsApproval && !run.changedCluster() && run.Purpose != events.Recover && t.nextRun() != nil
}

// changeMayStart is false while a change that cannot be interrupted is unfinished, even if it has given way.
func (t *Turn) changeMayStart() bool {
	change := t.Change()
	return t.changeWanted() && (change == nil || !change.Unfinished() || t.interruptible(change))
}

// appliesOutputsOfChange reports whether a queued plan would apply an output of the unfinished change, and so slip that in.
func (t *Turn) appliesOutputsOfChange(queued events.Queued) bool {
	change := t.Change()
	if change == nil || !change.Unfinished() || !change.HasIssued || t.Succeeded == nil {
		return false
	}
	revision := t.revision(t.Succeeded.Revision)
	plan, outputs := revision.Plan(queued.Plan), document.Paths{{expr.VarOutputs, change.Plan}}
	return plan != nil && slices.ContainsFunc(plan.Steps, func(step *workflow.Step) bool {
		return step.Verb.Traits().Applies && slices.ContainsFunc(step.Resources, func(id string) bool { return readsAny(revision.Resource(id), outputs) })
	})
}

// waitingRuns counts the plans that have been asked for and have yet to run, whether queued or parked for a window.
func (s *State) waitingRuns() int {
	count := len(s.Queue)
	for _, run := range s.Runs {
		if run.AwaitsWindow() {
			count++
		}
	}
	return count
}
