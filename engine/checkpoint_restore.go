package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// workFound restores the part of a checkpoint's work that does not depend on the inputs.
func (f *folder) workFound(found events.Checkpoint) {
	for _, key := range found.Once {
		put(&f.Once, key, !slices.Contains(found.Unfinished, key))
	}
	f.OnceInDoubt, f.Overlays = maps.Clone(found.InDoubt), nil
	work := found.Work
	if work == nil {
		return
	}
	f.Queue, f.Overlays = slices.Clone(work.Queue), slices.Clone(work.Overlays)
	for _, queued := range f.Queue {
		f.accepted(queued.Request, &Run{Plan: queued.Plan})
	}
	// Detach unfinished Jobs from their steps. Otherwise they would be deleted as Jobs that no running step waits for.
	for _, entry := range f.Objects.jobsWhere(func(entry *Entry) bool { return !entry.Job.Over() }) {
		f.Objects.edit(entry.Object).Job.Step = ""
	}
	for _, kept := range work.Retained {
		if f.Objects.Get(kept.Object) == nil {
			f.Objects.put(&Entry{Object: kept.Object, UID: kept.UID, Resource: kept.Resource, Retain: true})
		}
	}
}

// accepted restores the answer to a request for a run.
func (f *folder) accepted(request string, run *Run) {
	for i := range f.Answers {
		if f.Answers[i].ID == request {
			f.Answers[i] = Answer{
				ID: request, Action: events.ActionRun, Accepted: true, Message: "plan " + run.Plan + " is queued", Run: run.Number, Phase: run.Phase,
			}
		}
	}
}

// restoreRuns takes up a checkpoint's runs where they were. If a run's inputs are no longer known, a
// converging run or a teardown is dropped so that a new one starts, and any other fails.
func (f *folder) restoreRuns(work *events.OpenWork) {
	if work == nil || f.Teardown() != nil {
		return
	}
	changing := false
	for _, saved := range work.Runs {
		run := &Run{}
		if json.Unmarshal(saved.Run, run) != nil || (run.Purpose == events.Teardown) != (f.Deletion != nil) {
			continue
		}
		changing = changing || run.Purpose == events.Converge
		if saved.Inputs == f.Desired.Hash {
			run.Inputs = f.Desired
		} else if run.Purpose != events.Converge && f.Succeeded != nil && !f.SucceededPartial && saved.Inputs == f.Succeeded.Hash {
			run.Inputs = f.Succeeded
		}
		switch {
		case run.Inputs != nil && !saved.Cut:
			f.restoreSteps(run)
		case run.Purpose == events.Teardown, run.Inputs == nil && (run.Converges() || run.Purpose == events.Recover && changing || f.Succeeded == nil):
			continue
		default:
			f.lose(run, saved.Cut)
		}
		run.OverlaysNoted = run.Phase == Failed
		f.Runs = append(f.Runs, run)
		f.accepted(saved.Request, run)
		if run.Purpose == events.Converge {
			f.Attempted = run.Inputs
		}
		if run.Converges() || run.Purpose == events.Teardown {
			f.Converging, f.Converged, f.Excluded = work.Converging, work.Converged, restoreExclusions(work.Excluded)
		}
	}
}

func (f *folder) restoreSteps(run *Run) {
	for i := range run.Steps {
		step := &run.Steps[i]
		if step.Name == run.FailedStep {
			step.Problem = run.Failure
		}
		if step.Phase == Waiting {
			step.Since = f.Time
		}
		if step.Phase != Running {
			continue
		}
		step.Started, step.Since, step.Position = f.Time, f.Time, f.Position
		switch job := step.work().Job; {
		case step.work().MayHaveRun:
			step.Phase, step.Ended, step.Problem = Failed, f.Time, unknownOutcome("its command may have run")
			continue
		case job == events.Ref{}:
		case f.Objects.Get(job) == nil || f.Objects.Get(job).UID == "":
			step.Phase, step.Ended, step.Problem = Failed, f.Time, unknownOutcome("its Job "+job.Name+" has gone")
			continue
		default:
			f.giveJob(run, step, job)
		}
		delete(f.OnceInDoubt, run.Plan+"/"+step.Name)
	}
}

func (f *folder) giveJob(run *Run, step *Step, job events.Ref) {
	entry := f.Objects.edit(job)
	entry.Run, entry.Job.Step = run.Number, run.Plan+"/"+step.Name
	step.editWork().Job = job
}

// recovered is true of a step's Job that a run has been given back after a lost history.
func (e *Entry) recovered() bool { return e.Applied == nil && e.Job.Step != "" && e.Job.StartIssued }

// lose fails a run that a checkpoint cannot restore, so that it can only start over. Cut means that it was too large to save.
func (f *folder) lose(run *Run, cut bool) {
	run.Inputs = cmp.Or(run.Inputs, f.Succeeded)
	if run.Number == 0 { // it was only queued
		f.LastRun++
		run.Number = f.LastRun
	}
	why := "its inputs have changed since"
	if cut {
		why = "it was too large for the checkpoint"
	}
	if run.Phase != Failed {
		run.Failure = problem(events.ReasonHistoryLost, "the history was lost before the run had ended, and it cannot go on, since %s", why)
	}
	run.Phase, run.Started, run.Ended, run.Steps, run.FailedStep, run.Handled, run.KeepsTrying = Failed, f.Time, f.Time, nil, "", true, false
}

func unknownOutcome(why string) events.Problem {
	return problem(events.ReasonHistoryLost,
		"it had started when the history was lost, and %s; retry runs it again, and skip takes it as done", why)
}

// LostRun returns a requested, scheduled or onFailure run that failed because the history was lost, or nil. It
// stalls the instance, and keeps changes waiting, until a person retries, skips or cancels it.
func (s *State) LostRun() *Run { return s.lastRun((*Run).lost) }

func (r *Run) lost() bool {
	return r.Phase == Failed && r.Failure.Reason == events.ReasonHistoryLost && (r.Purpose == events.Operate || r.Purpose == events.Recover)
}

// settleDoubt deals with a once step that a lost run had started. The step takes over that run's
// Job or else fails, so that it never runs twice unless a person asks.
func (s stepRunner) settleDoubt() {
	name, inDoubt := s.OnceInDoubt[s.stepKey(s.id)]
	if !inDoubt {
		s.recoverLostJob()
		return
	}
	jobs := s.Objects.jobsWhere(func(entry *Entry) bool { return entry.isStepJob() && entry.Object.Name == name && entry.UID != "" })
	if len(jobs) == 0 || s.iterates() {
		s.emit(events.StepFailed{StepID: s.id, Problem: unknownOutcome("nothing shows that it succeeded")})
		return
	}
	s.emit(events.JobRecovered{StepID: s.id, Object: jobs[0].Object})
}

// recoverLostJob gives a once step its Job of a lost run that no checkpoint names, as when a restore of etcd takes back a deletion.
func (s stepRunner) recoverLostJob() {
	if !s.HistoryLost || !s.definition.Once || s.iterates() {
		return
	}
	// A Job that was found by its stamp has only its name to tell its step, and that does not say which plan made it.
	ambiguous := slices.ContainsFunc(s.revision(s.run.Inputs.Revision).Plans, func(plan *workflow.Plan) bool {
		return plan.Name != s.run.Plan && slices.ContainsFunc(plan.Steps, func(other *workflow.Step) bool { return other.Name == s.step.Name })
	})
	jobs := s.Objects.jobsWhere(func(entry *Entry) bool {
		job := entry.Job
		own := job.Step == s.stepKey(s.id) || entry.isStepJob() && job.Step == "" && !ambiguous && strings.HasSuffix(entry.Object.Name, s.jobHash())
		return own && job.StartIssued && !job.Failed && !job.Stopped && entry.UID != "" && entry.Pending == 0 && !entry.Deleting
	})
	if len(jobs) > 0 {
		s.emit(events.JobRecovered{StepID: s.id, Object: jobs[0].Object})
	}
}

func (f *folder) jobRecovered(e events.JobRecovered) {
	if run := f.Run(e.Run); run != nil {
		f.giveJob(run, f.step(e.StepID), e.Object)
		delete(f.OnceInDoubt, f.stepKey(e.StepID))
	}
}

// doubtAnswered records a person's answer about a once step whose outcome was lost. A
// skip says that it is done, and a retry that it is not.
func (f *folder) doubtAnswered(id events.StepID, done bool) {
	key := f.stepKey(id)
	failure := f.step(id).Problem
	if _, inDoubt := f.OnceInDoubt[key]; inDoubt && failure.Reason == events.ReasonHistoryLost && !asksToRemake(failure) {
		delete(f.OnceInDoubt, key)
		put(&f.Once, key, done)
	}
}

// dismissLost cancels a [State.LostRun].
func (t *Turn) dismissLost(request events.Request) (acceptance, error) {
	run := t.runMeantBy(request, (*Run).lost)
	if run == nil {
		return acceptance{}, nothingTo("cancel", request)
	}
	t.supersede(run)
	return acceptance{fmt.Sprintf("run %d (%s) is cancelled", run.Number, run.Plan), run.Number}, nil
}

// mayStartOver refuses to start a plan anew if it, or the arguments that it was given, are no longer there.
func (t *Turn) mayStartOver(run *Run) error {
	if t.Succeeded == nil {
		return errors.New("no deploy has succeeded yet")
	}
	if run.Purpose == events.Rollback {
		return nil
	}
	revision := t.revision(t.Succeeded.Revision)
	if t.SucceededPartial && revision.AsksApproval() {
		return fmt.Errorf("the inputs of run %d were lost with the history, and the present ones have not been approved; cancel it, and run plan %s anew once the change is through", run.Number, run.Plan)
	}
	defaults, err := planArguments(revision, run.Plan, nil)
	switch {
	case revision.Plan(run.Plan) == nil:
		return err
	case run.Args == nil && (err != nil || defaults != nil):
		return fmt.Errorf("the arguments of run %d are not known; run plan %s anew", run.Number, run.Plan)
	}
	return nil
}
