package engine

import (
	"reflect"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// advanceRuns makes one move, and reports whether a run started or ended so that another may follow.
func (t *Turn) advanceRuns() bool {
	if t.Deletion != nil {
		return t.advanceDeletion()
	}
	t.noteOverlays()
	if t.Suspended || t.FoundCheckpoint != nil || t.readingLostRenders() {
		return false
	}
	t.withdrawChange()
	t.watchWindows()
	if run := t.Active(); run != nil {
		return t.advanceActive(run)
	}
	if next := t.nextRun(); next != nil {
		next()
		return true
	}
	if parked := t.lastRun(func(run *Run) bool { return run.Phase == Parked && !run.AwaitsWindow() }); parked != nil {
		t.emit(events.RunResumed{Run: parked.Number})
		return true
	}
	if change := t.Change(); change != nil {
		return t.keepTrying(change)
	}
	return false
}

// changeWanted reports whether there are newer inputs that a run could start on.
func (t *Turn) changeWanted() bool {
	isNew := t.Outdated() || t.Desired != nil && slices.ContainsFunc(t.Releases, (*Release).isRotated)
	return isNew && t.Awaited.Reason == "" && !t.changeBlocked()
}

// changeWaitsItsTurn reports whether only the active run keeps a change from starting, or from going on.
func (t *Turn) changeWaitsItsTurn() bool {
	if t.changeWanted() {
		return true
	}
	change := t.Change()
	return change != nil && change.Phase == Parked && (change == t.approvedRun() || change == t.dueRun())
}

// approvedRun gives a parked run that has had its answer, or nil.
func (t *Turn) approvedRun() *Run {
	return t.lastRun(func(run *Run) bool {
		return run.Phase == Parked && !run.AwaitsWindow() && run.anyStep(func(step *Step) bool { return step.Phase == Running && step.Approved }) != nil
	})
}

// nextRun returns what starts the most pressing run, or nil if none waits for its turn.
func (t *Turn) nextRun() func() {
	switch approved, due := t.approvedRun(), t.dueRun(); {
	case len(t.Queue) > 0 && t.Queue[0].Purpose != events.Operate:
		return t.startQueued
	case approved != nil && (!approved.Converges() || !t.changeMayStart()):
		return func() { t.emit(events.RunResumed{Run: approved.Number}) }
	case t.changeMayStart():
		return func() { t.startChange("") }
	case due != nil:
		return func() { t.emit(events.RunResumed{Run: due.Number}) }
	case len(t.Queue) > 0 && t.appliesOutputsOfChange(t.Queue[0]):
		return nil
	case len(t.Queue) > 0 && (t.Succeeded != nil || t.Change() != nil && t.Change().Phase == Failed):
		return t.startQueued
	case t.Active() == nil && t.followsMovedResources():
		return func() { t.startChange("") }
	}
	return nil
}

func (t *Turn) advanceActive(run *Run) bool {
	if run.Converges() && t.changeWanted() && t.interruptible(run) {
		draining := t.drain(run)
		if !draining {
			t.supersede(run)
		}
		return !draining
	}
	throttled := t.throttleRun(run)
	if throttled {
		return run.Phase == Failed
	}
	if run.AwaitsWindow() {
		t.passWindow(run)
	}
	ended := t.advanceSteps(run)
	if ended {
		return true
	}
	if t.changeWaitsItsTurn() {
		t.stopStuckJobs(run)
	}
	if t.givesWay(run) {
		t.emit(events.RunParked{Run: run.Number})
		return true
	}
	return false
}

func (t *Turn) interruptible(run *Run) bool {
	plan := t.plan(run)
	return (plan == nil || plan.Interruptible || !run.HasIssued) && !t.hookUnderWay()
}

// drain advances only the steps whose Job, call, command or restart is under way, and reports whether any still is.
// A Job that has not started is made to end.
func (t *Turn) drain(run *Run) bool {
	draining := false
	for i := range run.Steps {
		if step := &run.Steps[i]; t.underWay(run, step) {
			t.advanceStep(run, step, true)
			draining = draining || t.underWay(run, step)
			if job := t.unstartedJob(step); job != nil {
				t.stopJob(job)
			}
		}
	}
	return draining
}

func (t *Turn) underWay(run *Run, step *Step) bool {
	if step.Phase != Running {
		return false
	}
	if entry := t.Objects.Get(step.work().Job); entry != nil && entry.Job.StartIssued || step.work().Reply != nil {
		return true
	}
	pending := t.awaitingReply(events.StepID{Run: run.Number, Step: step.Name})
	if step.Traits().Evicts {
		return t.evictionUnderWay(step.work().Eviction, pending)
	}
	return pending != nil && (pending.InDoubt || pending.Delay == nil)
}

func (t *Turn) supersede(run *Run) {
	t.finishOnceGroups(run)
	t.withdrawRun(run)
	t.emit(events.RunSuperseded{Run: run.Number})
	t.checkpointDue = t.checkpointDue || t.Deletion == nil && len(t.Once) > 0
}

func (t *Turn) withdrawRun(run *Run) {
	t.withdrawAll(func(pending *Pending) bool { return pending.Run == run.Number })
}

// advanceSteps moves each step that may move, and reports whether the run ended.
func (t *Turn) advanceSteps(run *Run) bool {
	// A group adds and removes the steps of its items on the way.
	for i := 0; i < len(run.Steps) && run.anyStep((*Step).failed) == nil; i++ {
		switch step := &run.Steps[i]; {
		case step.InGroup(), step.Phase != Running && (step.Phase != Waiting || !mayBegin(run, i)):
		case step.Traits().IsGroup:
			t.advanceGroup(run, i)
		default:
			t.advanceStep(run, step, false)
		}
	}
	if step := run.anyStep((*Step).failed); step != nil {
		draining := t.drain(run)
		if !draining {
			t.failRun(run, step.Name, step.Problem)
		}
		return !draining
	}
	if run.anyStep(func(step *Step) bool { return !step.Done() }) != nil {
		return false
	}
	if len(run.Then) > 0 { // the next plan goes by this one's pass
		passed := t.passWindow(run)
		if !passed {
			return false
		}
	}
	t.succeed(run)
	return true
}

func mayBegin(run *Run, index int) bool {
	if run.Steps[index].BuiltIn() {
		return !slices.ContainsFunc(run.Steps[:index], func(step Step) bool { return !step.Done() })
	}
	return !followsUnfinished(run, &run.Steps[index])
}

func (t *Turn) succeed(run *Run) {
	t.emit(events.RunSucceeded{Run: run.Number})
	t.renderers = nil // `previous` may have changed
	switch {
	case run.Purpose == events.Teardown:
		t.withdrawAll(func(*Pending) bool { return true })
		t.emit(events.Ended{})
	case len(run.Then) > 0:
		t.start(events.RunStarted{Plan: run.Then[0], Purpose: events.Converge, Cause: run.Cause, Then: rest(run.Then), Continues: true}, run.Inputs)
	default:
		t.supersedeOutlived()
		last := run.Step(stepConverge)
		t.justConverged = run.Converges() && len(t.Behind) == 0 && (last == nil || last.Phase != Skipped)
		t.tickSchedules()
	}
	t.checkpointDue = true
}

// supersedeOutlived ends the parked and failed runs of an earlier revision that can no longer go on: those
// whose inputs have changed since, and those that would still apply its templates. A run of the present
// revision needs none of this, since it takes up the new inputs when it resumes.
func (t *Turn) supersedeOutlived() {
	for _, run := range t.Runs {
		mayGoOn := run.Purpose == events.Operate && (run.Phase == Parked || run.Phase == Failed && !run.Handled)
		if !mayGoOn || t.Succeeded == nil || run.Inputs == nil || run.Inputs.Revision == t.Succeeded.Revision {
			continue
		}
		applies := t.hasApplyLeft(run)
		if applies || !reflect.DeepEqual(inputTree(run.Inputs), inputTree(t.Succeeded)) {
			t.supersede(run)
		}
	}
}

func (t *Turn) hasApplyLeft(run *Run) bool {
	applies := func(step *workflow.Step) bool { return step.Verb.Traits().Applies }
	return run.anyStep(func(step *Step) bool {
		definition := t.plan(run).Step(step.Name)
		return !step.Done() && (step.Traits().Applies || definition != nil && slices.ContainsFunc(definition.Steps, applies))
	}) != nil
}

func (t *Turn) failRun(run *Run, step string, cause events.Problem) {
	t.finishOnceGroups(run)
	failed := events.RunFailed{Run: run.Number, Step: step, Problem: cause}
	// A cancelled change shows as Stalled. Any other run leaves Ready alone, so what it has half done must be put right.
	halfDone := run.Purpose == events.Operate && run.HasIssued
	chosen := cause.Reason == events.ReasonRejected || cause.Reason == events.ReasonCancelled && !halfDone
	// A step whose outcome was lost may have succeeded, so a person decides what follows.
	unknown := cause.Reason == events.ReasonHistoryLost
	if plan := t.plan(run); plan != nil && !chosen && !unknown && (run.Purpose == events.Converge || run.Purpose == events.Operate) {
		for _, name := range plan.OnFailure {
			// Before its window a change has nothing to roll back, and a rollback would undo what a step's `with` has left.
			if name != planRollback || t.MayRollBack() && (run.window().Postponed == nil || !t.Converged) {
				failed.Then = append(failed.Then, name)
			}
		}
	}
	mayYetHappen := cause.Reason == events.ReasonTimeout || cause.Reason == events.ReasonObjectFailed
	failed.KeepsTrying = mayYetHappen && failed.Then == nil && run.Purpose != events.Recover && run.Purpose != events.Rollback &&
		run.Purpose != events.Operate && waitsOnObjects(run.Step(step))
	t.withdrawAll(func(pending *Pending) bool {
		return pending.Run == run.Number && (!failed.KeepsTrying || pending.Step != step)
	})
	t.emit(failed)
	t.checkpointDue = t.checkpointDue || run.Purpose != events.Teardown
}

// keepTrying goes on with the step that a failed run gave up waiting for, and resumes the run if the step completes.
func (t *Turn) keepTrying(run *Run) bool {
	step := run.Step(run.FailedStep)
	if run.Phase != Failed || !run.KeepsTrying || step == nil {
		return false
	}
	mayTry := t.mayKeepTrying(run)
	if !mayTry {
		return false
	}
	result := t.doWork(run, step)
	if !result.done() {
		return false
	}
	t.emit(events.RunResumed{Run: run.Number})
	return true
}

// followsUnfinished reports whether a step still waits for an earlier one. It looks past skipped steps: one can be skipped
// before its turn, and that must not let later steps overtake earlier ones, such as an approval.
func followsUnfinished(run *Run, step *Step) bool {
	var seen map[string]bool
	for names := step.After; len(names) > 0; names = names[1:] {
		earlier := run.Step(names[0])
		switch {
		case earlier == nil || seen[earlier.Name]:
		case !earlier.Done():
			return true
		case earlier.Phase == Skipped:
			put(&seen, earlier.Name, true)
			names = slices.Concat(names, earlier.After)
		}
	}
	return false
}
