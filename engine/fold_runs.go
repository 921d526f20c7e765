package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

func (f *folder) foldRun(event events.Event) {
	switch e := event.(type) {
	case events.RunStarted:
		f.startRun(e)
	case events.RunSucceeded:
		f.runSucceeded(f.setPhase(e.Run, Succeeded))
	case events.RunFailed:
		f.runFailed(f.setPhase(e.Run, Failed), e)
		f.forgetScaleDowns(e.Run)
	case events.RunSuperseded:
		f.setPhase(e.Run, Superseded)
	case events.RunParked:
		f.setPhase(e.Run, Parked)
	case events.RunResumed:
		f.resumeRun(e.Run)
	case events.OverlayLeft:
		f.overlayLeft(e)
	case events.PlanQueued:
		f.Queue = append(f.Queue, e.Queued)
	case events.PlanDequeued:
		f.dequeue(e.Refused)
	}
}

// plannedRun gives a run as it starts, less what the record and the state say of it.
func plannedRun(e events.RunStarted) *Run {
	run := &Run{
		Number: e.Run, Plan: e.Plan, Purpose: e.Purpose, Cause: e.Cause, Phase: Running,
		Args: e.Args, Then: e.Then, Steps: make([]Step, len(e.Steps)),
	}
	for i, planned := range e.Steps {
		run.Steps[i] = Step{PlannedStep: planned, Phase: Waiting}
	}
	return run
}

// failureHandledBy finds the failure that an onFailure plan is for, also if that plan is started over.
func (f *folder) failureHandledBy(plan string) *events.Failure {
	if f.dequeued.Plan == plan {
		return f.dequeued.Failure
	}
	if earlier := f.lastRun(func(run *Run) bool { return run.Plan == plan && run.Handles != nil }); earlier != nil {
		return earlier.Handles
	}
	return nil
}

func (f *folder) startRun(e events.RunStarted) {
	run := plannedRun(e)
	run.Started, run.Trace = f.Time, f.trace
	if e.Purpose == events.Recover {
		run.Handles = f.failureHandledBy(e.Plan)
	}
	isPostponed := e.Windowed && e.Purpose == events.Converge && !e.Continues
	if e.Windowed {
		run.Window = &RunWindow{}
	}
	if isPostponed {
		run.Window.Postponed = &postponedChange{Expected: e.Expected}
	}
	inPlay := f.InPlay()
	if i := slices.IndexFunc(inPlay, func(inputs *events.Inputs) bool { return inputs.Hash == e.Inputs }); i >= 0 {
		run.Inputs = inPlay[i]
	}
	fresh := e.Purpose == events.Converge || e.Purpose == events.Teardown
	f.Runs = append(slices.DeleteFunc(f.Runs, func(old *Run) bool {
		isCleared := fresh && (!isPostponed || old.Converges())
		stillFailing := old.Phase == Failed && !isCleared && (old.Plan != e.Plan || old.Purpose == events.Converge || (old.Purpose == events.Repair) != (e.Purpose == events.Repair))
		return !old.Unfinished() && !stillFailing
	}), run)
	f.LastRun = e.Run
	if run.Converges() && !isPostponed {
		f.convergingStarted(run)
	}
	if e.Purpose == events.Converge {
		f.Attempted = run.Inputs
	}
	if (run.Converges() || fresh) && !e.Continues {
		if !isPostponed {
			f.Converging, f.Expected, f.Removed, f.Excluded = e.Run, e.Expected, nil, exclusions{}
		}
		f.forgetConfirmations()
	}
	for i := range f.Answers {
		if answer := &f.Answers[i]; answer.ID == e.Request {
			answer.Run, answer.Phase = e.Run, Running
		}
	}
	if e.Purpose != events.Repair { // a repair run exists to ask about the refusals
		f.clearRefusals()
	}
}

// setPhase sets a run's phase and returns the run. An unknown run gives a
// throwaway, so that an event about one changes nothing.
func (f *folder) setPhase(number int, phase Phase) *Run {
	run := f.Run(number)
	if run == nil {
		return &Run{}
	}
	run.Phase = phase
	if !run.Unfinished() {
		run.Ended = f.Time
	}
	for i := range f.Answers {
		if f.Answers[i].Run == number {
			f.Answers[i].Phase = phase
		}
	}
	return run
}

func (f *folder) runSucceeded(run *Run) {
	if !run.Converges() || len(run.Then) > 0 {
		return
	}
	f.Succeeded, f.Converged, f.SucceededPartial, f.Adopting = run.Inputs, true, false, false
	f.Overlays = nil
	f.releasesSucceeded()
	f.Targets = maps.Clone(f.Targets)
	maps.DeleteFunc(f.Targets, func(_ string, target events.TargetState) bool { return target.Deleted })
}

func (f *folder) runFailed(run *Run, e events.RunFailed) {
	run.FailedStep, run.Failure, run.KeepsTrying, run.Handled = e.Step, e.Problem, e.KeepsTrying, len(e.Then) > 0
	handlers := make([]events.Queued, len(e.Then))
	for i, plan := range e.Then {
		handlers[i] = events.Queued{Plan: plan, Purpose: events.Recover, Cause: fmt.Sprintf("run %d failed", e.Run)}
		if plan == planRollback {
			handlers[i].Purpose = events.Rollback
		} else {
			handlers[i].Failure = &events.Failure{Plan: run.Plan, Step: StepName(e.Step), Reason: e.Reason, Message: e.Message}
		}
	}
	f.Queue = slices.Concat(handlers, f.Queue)
}

func (f *folder) resumeRun(number int) {
	run := f.Run(number)
	if run == nil {
		return
	}
	wasFailed := run.Phase == Failed
	if step := run.Step(run.FailedStep); step != nil && step.failed() && asksToRemake(run.Failure) { // a skip has ended the step by now
		run.MayRemake = true
	}
	f.setPhase(number, Running)
	run.FailedStep, run.Failure, run.KeepsTrying = "", events.Problem{}, false
	if run.Purpose == events.Operate && f.Succeeded != nil && run.Inputs != nil && run.Inputs.Revision == f.Succeeded.Revision {
		run.Inputs = f.Succeeded // another run may have changed them meanwhile
	}
	if !wasFailed {
		return
	}
	run.Resumed, run.OverlaysNoted = f.Time, false
	for i := range run.Steps {
		switch step := &run.Steps[i]; {
		case step.Attempt == 0 && !step.Done() && !f.format1: // its when and forEach have yet to give a result
			step.Phase, step.Problem, step.Since, step.Ended, step.Work = Waiting, events.Problem{}, f.Time, time.Time{}, nil
		case step.Phase == Failed || step.Phase == Running:
			f.doubtAnswered(events.StepID{Run: number, Step: step.Name}, false)
			work := step.editWork()
			step.Retries, work.Batch, work.Batched, work.Tolerated, work.ItemBatches = 0, nil, nil, nil, itemBatches{}
			f.beginAttempt(step, step.Attempt+1)
		}
	}
	f.clearRefusals()
}

func (f *folder) dequeue(refused string) {
	if len(f.Queue) == 0 {
		return
	}
	for i := range f.Answers {
		if answer := &f.Answers[i]; refused != "" && answer.ID == f.Queue[0].Request {
			answer.Accepted, answer.Message = false, refused
		}
	}
	f.dequeued, f.Queue = f.Queue[0], f.Queue[1:]
}

func (f *folder) foldStep(event events.Event) {
	switch e := event.(type) {
	case events.StepStarted:
		step := f.step(e.StepID)
		step.Started = f.Time
		if e.Items != nil {
			work := step.editWork()
			work.Items, work.Group.Parallel = e.Items, e.Parallel
		}
		pods := step.work().PodLists // its when and its first attempt see the same
		f.beginAttempt(step, 1)
		if pods != nil && !step.Traits().IsGroup {
			step.editWork().PodLists = pods
		}
		if e.Once {
			put(&f.Once, f.stepKey(e.StepID), false)
		}
	case events.StepWaited:
		f.step(e.StepID).Problem = e.Problem
	case events.StepApproved:
		step := f.step(e.StepID)
		step.Approved = true
		if run := f.Run(e.Run); run != nil && run.Phase == Parked {
			step.Problem.Message = "approved, and waiting for its turn"
		}
		f.confirmed(e.StepID)
	case events.StepRetried:
		step := f.step(e.StepID)
		f.beginAttempt(step, step.Attempt+1)
		step.Retries, step.Since, step.Problem = step.Retries+1, e.At, e.Problem
	case events.ItemStarted:
		f.itemStarted(e)
	case events.ItemFinished:
		if e.Item != "" {
			f.groupItemFinished(e)
			return
		}
		step := f.step(e.StepID)
		work := step.editWork()
		work.Outputs = append(slices.Clip(work.Outputs), e.Output)
		step.Retries, work.Batched, work.ItemBatches.Done, work.Eviction = 0, nil, 0, nil
		f.beginAttempt(step, 1)
	case events.StepSucceeded:
		f.stepSucceeded(e)
	case events.StepSkipped:
		f.doubtAnswered(e.StepID, true)
		f.endStep(e.StepID, Skipped, e.Problem)
		f.exclude(e)
	case events.StepFailed:
		f.endStep(e.StepID, Failed, e.Problem)
	case events.StepRenamed:
		f.stepRenamed(e)
	case events.JobRecovered:
		f.jobRecovered(e)
	case events.BatchStarted:
		step := f.step(e.StepID)
		work := step.editWork()
		work.Batch, work.ItemBatches.Present, step.Since, step.Position = e.Targets, e.Objects, f.Time, f.Position
	case events.BatchFinished:
		step := f.step(e.StepID)
		work := step.editWork()
		// A target that went out of reach has tested nothing, so it joins a later batch if it returns.
		tested := slices.DeleteFunc(slices.Clone(work.Batch), func(target string) bool { return !f.Reachable(target) })
		work.Batched, work.Batch, step.Since = slices.Concat(work.Batched, tested), nil, f.Time
		work.ItemBatches, work.Tolerated = work.ItemBatches.finished(e.FailedObjects), maps.Clone(work.Tolerated)
		for target, problem := range e.Failed {
			put(&work.Tolerated, target, problem)
		}
	}
}

// step finds a step. An unknown one gives a throwaway, so that an event about one changes nothing.
func (f *folder) step(id events.StepID) *Step {
	if run := f.Run(id.Run); run != nil {
		if step := run.Step(id.Step); step != nil {
			return step
		}
	}
	return &Step{}
}

func (f *folder) stepKey(id events.StepID) string {
	if run := f.Run(id.Run); run != nil {
		return run.Plan + "/" + id.Step
	}
	return ""
}

func (f *folder) beginAttempt(step *Step, attempt int) {
	step.Phase, step.Attempt, step.Since, step.Position = Running, attempt, f.Time, f.Position
	step.Problem, step.Approved, step.Confirming = events.Problem{}, false, nil
	if step.Work != nil {
		work := step.editWork()
		work.Job, work.Reply, work.PodLists, work.MayHaveRun = events.Ref{}, nil, nil, false
	}
}

func (f *folder) stepSucceeded(e events.StepSucceeded) {
	step := f.endStep(e.StepID, Succeeded, events.Problem{})
	if run := f.Run(e.Run); run != nil && run.Converges() {
		f.Excluded.Targets = slices.Concat(f.Excluded.Targets, sortedKeys(step.work().Tolerated))
		f.Excluded.Objects = slices.Concat(f.Excluded.Objects, step.work().ItemBatches.Tolerated)
	}
	step.Work = nil
	key := f.stepKey(e.StepID)
	if _, once := f.Once[key]; once {
		f.Once[key] = true
	}
	if step.InGroup() {
		step.Output = e.Output
	} else if e.Output != nil {
		put(&f.Outputs, key, e.Output)
	}
}

func (f *folder) endStep(id events.StepID, phase Phase, problem events.Problem) *Step {
	step := f.step(id)
	step.Phase, step.Ended, step.Problem = phase, f.Time, problem
	return step
}
