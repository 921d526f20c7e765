package engine

import (
	"cmp"
	"reflect"
	"slices"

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
			return t.keepTrying(run)
		}
		ended := t.advanceSteps(run)
		if !ended && t.mayTakeCorrection(run) {
			t.stopStuckJobs(run) // the teardown then fails, and a retry starts it over on the newer revision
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

func (t *Turn) teardownInputs() *events.Inputs { return cmp.Or(t.Succeeded, t.Attempted, t.Desired) }

func (t *Turn) startTeardown(cause string, inputs *events.Inputs) {
	t.withdrawAll(func(pending *Pending) bool {
		return !pending.Traits().Deletes && !pending.Traits().Releases
	})
	t.start(events.RunStarted{Plan: planDelete, Purpose: events.Teardown, Cause: cause}, inputs)
}

// mayTakeCorrection reports whether a failed teardown can start over on a newer revision. It would then
// use the newest spec too, so that must not be one which awaits an approval.
func (t *Turn) mayTakeCorrection(run *Run) bool {
	if t.Desired == nil || run.Inputs == nil || t.Desired.Revision == run.Inputs.Revision {
		return false
	}
	own, _ := document.Path{"spec"}.Get(decode(run.Inputs.Self))
	newest, _ := document.Path{"spec"}.Get(decode(t.Desired.Self))
	return !t.revision(t.Desired.Revision).AsksApproval() || reflect.DeepEqual(own, newest)
}

// whyNotInTeardown says why a step of the delete plan is not even tried.
func (s stepRunner) whyNotInTeardown() events.Problem {
	traits := s.definition.Verb.Traits()
	switch {
	case s.run.Purpose != events.Teardown:
		return events.Problem{}
	case s.Abandoned:
		return problem(events.ReasonAbandoned, "the teardown was abandoned")
	case s.Deletion.Orphan:
		return problem(events.ReasonOrphaned, "the children are being kept")
	case s.LastCommand == 0 && s.Succeeded == nil:
		return problem(events.ReasonLeftOut, "nothing was ever made")
	case s.Deletion.Gone && !traits.RunsWhenGone:
		return problem(events.ReasonImpossible, "the instance is already gone")
	case traits.Deletes && s.whyDataStays() != "" && slices.ContainsFunc(s.toDelete(), s.deletionPolicies().takesData):
		return problem(events.ReasonHoldsData, "it would destroy data, and %s", s.whyDataStays())
	}
	return events.Problem{}
}

// cascading reports whether Kubernetes is taking away what the delete plan works on.
func (s stepRunner) cascading() bool {
	if s.run.Purpose != events.Teardown {
		return false
	}
	if s.Deletion.Gone || s.Deletion.Cascading {
		return true
	}
	// A foreground deletion can be over before it is seen. Its only trace is then that every owned object is gone or going.
	lost := false
	for entry := range s.Objects.All() {
		if entry.Owned && entry.UID != "" && !isJob(entry.Object) {
			if !entry.Gone && (entry.Live == nil || !entry.Live.Terminating) {
				return false
			}
			// An object that a suspension or reported drift left missing may have gone long before, and proves nothing.
			lost = lost || !s.Suspended && entry.Drift.Reason == ""
		}
	}
	return lost
}

// impossible says why a teardown should go on without a step, or is empty if it should not.
func (s stepRunner) impossible(result progress) string {
	if s.run.Purpose != events.Teardown || s.step.Name == stepTeardown || result.status < waiting {
		return ""
	}
	cause := result.problem
	entry := s.Objects.Get(cause.Object)
	switch {
	case s.Deletion.Orphan:
		return "the children are being kept"
	case cause.Reason == events.ReasonNamespaceTerminating || cause.Reason == events.ReasonMissingNamespace:
		return "the namespace is being deleted"
	case cause.Reason == events.ReasonMissingValue && (entry == nil || entry.Gone):
		return "what it needs is gone"
	case cause.Reason == events.ReasonMissingValue && entry.UID == "" && entry.Pending == 0:
		return "what it needs was never made"
	case s.Deletion.Gone && (result.failed() || cause.Reason == events.ReasonApproval):
		return "the instance is already gone"
	case s.step.Traits().ActsOutside && (cause.Reason == events.ReasonNoEndpoints || cause.Reason == events.ReasonMissingSecret) && s.cascading():
		return "the children are already being removed"
	case s.step.Traits().ActsOutside || s.step.Name == stepUndo || !s.cascading():
		return ""
	case result.failed() || cause.Reason == events.ReasonCondition || cause.Reason == events.ReasonNotReady || cause.Reason == events.ReasonJobPending:
		return "the children are already being removed"
	}
	return ""
}

// tearDown empties the inventory, in reverse order.
func (s stepRunner) tearDown() progress {
	policies, keepData := s.deletionPolicies(), s.whyDataStays()
	entries, result := s.forgetKept(s.Objects.Sorted(), s.id, func(entry *Entry) events.Problem {
		if s.Deletion.Orphan && !entry.isStepJob() && !entry.runsForTeardown() {
			return events.Problem{Reason: events.ReasonOrphaned}
		}
		return cmp.Or(policies.keptByTeardown(entry, keepData), s.keptWithRelease(entry))
	})
	if !s.Abandoned {
		result = result.and(s.handBackAll()).and(s.removeInOrder(entries, s.id)).and(s.awaitSearch())
		if !result.done() {
			return result
		}
		return s.endReleases()
	}
	// Each deletion is asked for once, in no order, and none is waited for.
	handed := s.handBackAll()
	result = progress{}
	for _, entry := range entries {
		step := s.removeEntry(entry, s.id)
		if step.status == working {
			result = step
		} else if left := s.Objects.Get(entry.Object); left != nil {
			s.forget(left, events.ReasonAbandoned)
		}
	}
	if !handed.done() {
		return handed
	}
	return result.and(s.endReleases())
}

// awaitSearch makes a teardown wait for an unreachable target that may have objects which the inventory lacks.
func (t *Turn) awaitSearch() progress {
	for _, target := range t.targetsToSearch() {
		if !t.Reachable(target) {
			return wait(events.ReasonUnreachable, "target %s may still have objects: %s", target, t.Targets[target].WhyUnreachable())
		}
	}
	return progress{}
}
