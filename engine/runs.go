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
	if t.Suspended || t.Found != nil {
		return false
	}
	if run := t.Active(); run != nil {
		return t.advanceActive(run)
	}
	if next := t.nextRun(); next != nil {
		next()
		return true
	}
	if parked := t.lastRun(func(run *Run) bool { return run.Phase == Parked }); parked != nil {
		t.emit(events.RunResumed{Run: parked.Number})
		return true
	}
	return t.Change() != nil && t.bePatient(t.Change())
}

// changeWanted reports whether there are newer inputs that a run could start on.
func (t *Turn) changeWanted() bool { return t.Outdated() && t.Awaited.Reason == "" && !t.changeHeld() }

// nextRun returns what starts the most pressing run, or nil if none waits for its turn.
func (t *Turn) nextRun() func() {
	approved := t.lastRun(func(run *Run) bool {
		return run.Phase == Parked && run.anyStep(func(step *Step) bool { return step.Phase == Running && step.Approved }) != nil
	})
	switch {
	case len(t.Queue) > 0 && t.Queue[0].Purpose != events.Operate:
		return t.startQueued
	case approved != nil && (!approved.Converges() || !t.changeWanted()):
		return func() { t.emit(events.RunResumed{Run: approved.Number}) }
	case t.changeWanted():
		return func() { t.startChange("") }
	case len(t.Queue) > 0 && (t.Succeeded != nil || t.Change() != nil && t.Change().Phase == Failed):
		return t.startQueued
	}
	return nil
}

func (t *Turn) advanceActive(run *Run) bool {
	if run.Converges() && t.changeWanted() && t.interruptible(run) {
		if t.drain(run) {
			return false
		}
		t.supersede(run)
		return true
	}
	if t.brakeRun(run) {
		return run.Phase == Failed
	}
	if t.advanceSteps(run) {
		return true
	}
	if t.changeWanted() {
		t.stopStuckJobs(run)
	}
	onlyAwaitsApproval := run.anyStep((*Step).awaitsApproval) != nil &&
		run.anyStep(func(step *Step) bool { return step.Phase == Running && !step.awaitsApproval() }) == nil
	if onlyAwaitsApproval && !run.Effective && run.Purpose != events.Recover && t.nextRun() != nil {
		t.emit(events.RunParked{Run: run.Number})
		return true
	}
	return false
}

func (t *Turn) interruptible(run *Run) bool {
	plan := t.plan(run)
	return plan == nil || plan.Interruptible || !run.Effective
}

// drain advances only the steps whose Job or call is under way, and reports whether any still is.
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
	if entry := t.Objects.Get(step.work().Job); entry != nil && entry.Job.Asked || step.work().Reply != nil {
		return true
	}
	pending := t.pendingCall(events.StepID{Run: run.Number, Step: step.Name})
	return pending != nil && (pending.InDoubt || pending.Delay == nil)
}

func (t *Turn) supersede(run *Run) {
	t.withdrawRun(run)
	t.emit(events.RunSuperseded{Run: run.Number})
	t.checkpointDue = t.checkpointDue || t.Deletion == nil && len(t.Once) > 0
}

func (t *Turn) withdrawRun(run *Run) {
	t.withdrawAll(func(pending *Pending) bool { return pending.Run == run.Number })
}

// advanceSteps moves each step that may move, and reports whether the run ended.
func (t *Turn) advanceSteps(run *Run) bool {
	failed := func(step *Step) bool { return step.Phase == Failed }
	for i := range run.Steps {
		if run.anyStep(failed) != nil {
			break
		}
		if step := &run.Steps[i]; step.Phase == Running || step.Phase == Waiting && mayBegin(run, i) {
			t.advanceStep(run, step, false)
		}
	}
	if step := run.anyStep(failed); step != nil {
		if t.drain(run) {
			return false
		}
		t.failRun(run, step.Name, step.Problem)
		return true
	}
	if run.anyStep(func(step *Step) bool { return !step.Done() }) != nil {
		return false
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
		t.settled = run.Converges() && len(t.Behind) == 0
		t.tickSchedules()
	}
	t.checkpointDue = true
}

// supersedeOutlived ends the parked and failed runs that would go on with inputs that have since been
// replaced. Within one revision they take up the new inputs instead, but another revision's do not fit them.
// Nor may a run apply the templates of a revision that has been left behind.
func (t *Turn) supersedeOutlived() {
	for _, run := range t.Runs {
		mayGoOn := run.Purpose == events.Operate && (run.Phase == Parked || run.Phase == Failed && !run.Handled)
		if !mayGoOn || t.Succeeded == nil || run.Inputs == nil || run.Inputs.Revision == t.Succeeded.Revision {
			continue
		}
		applies := run.anyStep(func(step *Step) bool { return step.Verb == string(workflow.VerbApply) && !step.Done() }) != nil
		if applies || !reflect.DeepEqual(inputTree(run.Inputs), inputTree(t.Succeeded)) {
			t.supersede(run)
		}
	}
}

func (t *Turn) failRun(run *Run, step string, cause events.Problem) {
	failed := events.RunFailed{Run: run.Number, Step: step, Problem: cause}
	// A cancelled change shows as Stalled. Any other run leaves Ready alone, so what it has half done must be put right.
	halfDone := run.Purpose == events.Operate && run.Effective
	chosen := cause.Reason == events.ReasonRejected || cause.Reason == events.ReasonCancelled && !halfDone
	// A step whose outcome was lost may have succeeded, so a person decides what follows.
	unknown := cause.Reason == events.ReasonHistoryLost
	if plan := t.plan(run); plan != nil && !chosen && !unknown && (run.Purpose == events.Converge || run.Purpose == events.Operate) {
		for _, name := range plan.OnFailure {
			if name != planRollback || t.MayRollBack() {
				failed.Then = append(failed.Then, name)
			}
		}
	}
	mayYetHappen := cause.Reason == events.ReasonTimeout || cause.Reason == events.ReasonObjectFailed
	failed.Patient = mayYetHappen && failed.Then == nil && run.Purpose != events.Recover && run.Purpose != events.Rollback &&
		run.Purpose != events.Operate && waitsOnObjects(run.Step(step))
	t.withdrawAll(func(pending *Pending) bool {
		return pending.Run == run.Number && (!failed.Patient || pending.Step != step)
	})
	t.emit(failed)
	t.checkpointDue = t.checkpointDue || run.Purpose != events.Teardown
}

// bePatient keeps trying the step that a failed run gave up waiting for, and takes the run up again if it completes.
func (t *Turn) bePatient(run *Run) bool {
	step := run.Step(run.FailedStep)
	if run.Phase != Failed || !run.Patient || step == nil {
		return false
	}
	if result := t.work(run, step); !result.done() {
		return false
	}
	t.emit(events.RunResumed{Run: run.Number})
	return true
}
