package engine

import (
	"reflect"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// advanceDeletion is advanceRuns for an instance that is being deleted.
func (t *Turn) advanceDeletion() bool {
	run := t.Teardown()
	if run != nil {
		if run.Phase == Failed && t.Deletion.Gone {
			t.emit(events.RunResumed{Run: run.Number}) // nobody is left to ask for a retry
		}
		if run.Phase == Failed {
			return t.bePatient(run)
		}
		ended := t.advanceSteps(run)
		if !ended && t.mayTakeCorrection(run) {
			t.stopStuckJobs(run) // so that a retry can take it up
		}
		return ended
	}
	for _, other := range t.Runs {
		if other.Unfinished() {
			t.supersede(other)
		}
	}
	for len(t.Queue) > 0 {
		t.emit(events.PlanDequeued{Plan: t.Queue[0].Plan, Refused: t.whyEnding()})
	}
	if t.Deletion.Held.Reason != "" && !t.Abandoned {
		t.withdrawAll(func(pending *Pending) bool { return pending.Run != 0 })
		return false
	}
	t.startTeardown(t.whyEnding(), t.teardownInputs())
	return true
}

func (t *Turn) whyEnding() string {
	if t.Deletion.Detached {
		return "the workflow no longer applies to the object"
	}
	return "the instance is being deleted"
}

func (t *Turn) teardownInputs() *events.Inputs {
	switch {
	case t.Succeeded != nil:
		return t.Succeeded
	case t.Attempted != nil:
		return t.Attempted
	}
	return t.Desired
}

func (t *Turn) startTeardown(cause string, inputs *events.Inputs) {
	t.withdrawAll(func(pending *Pending) bool {
		return pending.Verb != events.VerbDelete && pending.Verb != events.VerbRelease
	})
	t.start(events.RunStarted{Plan: planDelete, Purpose: events.Teardown, Cause: cause}, inputs)
}

// mayTakeCorrection reports whether a failed teardown can start over on a newer
// revision. That brings the newest spec with it, which must not be one that awaits an approval.
func (t *Turn) mayTakeCorrection(run *Run) bool {
	if t.Desired == nil || run.Inputs == nil || t.Desired.Revision == run.Inputs.Revision {
		return false
	}
	pinned, _ := document.Path{"spec"}.Get(decode(run.Inputs.Self))
	newest, _ := document.Path{"spec"}.Get(decode(t.Desired.Self))
	return !t.revision(t.Desired.Revision).AsksApproval() || reflect.DeepEqual(pinned, newest)
}

// whyNotInTeardown says why a step of the delete plan is not even tried.
func (k task) whyNotInTeardown() events.Problem {
	verb := k.definition.Verb
	switch {
	case k.run.Purpose != events.Teardown:
		return events.Problem{}
	case k.Abandoned:
		return problem(events.ReasonAbandoned, "the teardown was abandoned")
	case k.Deletion.Orphan:
		return problem(events.ReasonOrphaned, "the children are being kept")
	case k.LastCommand == 0 && k.Succeeded == nil:
		return problem(events.ReasonLeftOut, "nothing was ever made")
	case k.Deletion.Gone && verb != workflow.VerbCall && verb != workflow.VerbDelete:
		return problem(events.ReasonImpossible, "the instance is already gone")
	case verb == workflow.VerbDelete && k.whyDataStays() != "" && slices.ContainsFunc(k.toDelete(), k.deletionPolicies().takesData):
		return problem(events.ReasonHoldsData, "it would destroy data, and %s", k.whyDataStays())
	}
	return events.Problem{}
}

// cascading reports whether Kubernetes is taking away what the delete plan works on.
func (k task) cascading() bool {
	if k.run.Purpose != events.Teardown {
		return false
	}
	if k.Deletion.Gone || k.Deletion.Cascading {
		return true
	}
	// A foreground deletion can be over before it is seen, and leaves only this trace.
	lost := false
	for entry := range k.Objects.All() {
		if entry.Owned && entry.UID != "" && !isJob(entry.Object) {
			if !entry.Gone && (entry.Sight == nil || !entry.Sight.Terminating) {
				return false
			}
			// One that was left missing, by a suspension or as reported drift, may have gone long before.
			lost = lost || !k.Suspended && entry.Drift.Reason == ""
		}
	}
	return lost
}

// impossible says why a teardown should go on without a step, or is empty if it should not.
func (k task) impossible(result progress) string {
	if k.run.Purpose != events.Teardown || k.step.Name == stepTeardown || result.standing < waiting {
		return ""
	}
	cause := result.problem
	entry := k.Objects.Get(cause.Object)
	switch {
	case k.Deletion.Orphan:
		return "the children are being kept"
	case cause.Reason == events.ReasonNamespaceTerminating || cause.Reason == events.ReasonMissingNamespace:
		return "the namespace is being deleted"
	case cause.Reason == events.ReasonMissingValue && (entry == nil || entry.Gone):
		return "what it needs is gone"
	case cause.Reason == events.ReasonMissingValue && entry.UID == "" && entry.Pending == 0:
		return "what it needs was never made"
	case k.Deletion.Gone && (result.failed() || cause.Reason == events.ReasonApproval):
		return "the instance is already gone"
	case k.step.Verb == string(workflow.VerbCall) || k.step.Name == stepUndo || !k.cascading():
		return ""
	case result.failed() || cause.Reason == events.ReasonCondition || cause.Reason == events.ReasonNotReady || cause.Reason == events.ReasonJobPending:
		return "the children are already being removed"
	}
	return ""
}

// tearDown empties the inventory, in reverse order.
func (k task) tearDown() progress {
	policies, unasked := k.deletionPolicies(), k.whyDataStays()
	entries, result := k.letGo(k.Objects.Sorted(), k.id, func(entry *Entry) events.Problem {
		if k.Deletion.Orphan && !entry.isStepJob() {
			return events.Problem{Reason: events.ReasonOrphaned}
		}
		return policies.keptByTeardown(entry, unasked)
	})
	if !k.Abandoned {
		return result.and(k.removeInOrder(entries, k.id)).and(k.awaitSearch())
	}
	// Each deletion is asked for once, in no order, and none is waited for.
	result = progress{}
	for _, entry := range entries {
		if step := k.removeEntry(entry, k.id); step.standing == working {
			result = step
		} else if left := k.Objects.Get(entry.Object); left != nil {
			k.forget(left, events.ReasonAbandoned)
		}
	}
	return result
}

// awaitSearch holds a teardown for an unreachable target that may have objects which the inventory lacks.
func (t *Turn) awaitSearch() progress {
	for _, target := range t.unsearched() {
		if !t.Reachable(target) {
			return wait(events.ReasonUnreachable, "target %s may still have objects: %s", target, t.Targets[target].WhyUnreachable())
		}
	}
	return progress{}
}
