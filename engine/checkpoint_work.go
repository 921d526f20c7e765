package engine

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// checkpointWorkBytes bounds the runs and queued plans in a checkpoint. Beyond it they are only named.
const checkpointWorkBytes = 32 << 10

// worthSaving reports whether a checkpoint must keep a run. A converging run or a teardown need not be kept if
// it can safely start over, because it has done nothing yet or only applies and waits.
func (s *State) worthSaving(run *Run) bool {
	switch {
	case run.Purpose == events.Repair || !run.Unfinished() && run.Phase != Failed:
		return false
	case run.Purpose == events.Teardown:
	case run.Purpose != events.Converge || run.Phase == Failed || run.Number != s.Converging || run.Window != nil:
		return true
	}
	return run.HasIssued && run.anyStep(func(step *Step) bool {
		return step.Traits().HasSideEffects || step.Traits().Deletes || step.Traits().IsGroup
	}) != nil
}

// startedJob gives a step's Job once it may have run.
func (s *State) startedJob(step *Step) events.Ref {
	if entry := s.Objects.Get(step.work().Job); entry != nil && entry.Job.StartIssued {
		return entry.Object
	}
	return events.Ref{}
}

// saved returns a run as a checkpoint keeps it. What can be worked out again is left out,
// so that the checkpoint changes only when the run gets further.
func (s *State) saved(run *Run) *Run {
	saved := run.clone()
	saved.Inputs, saved.Trace = nil, ""
	for i := range saved.Steps {
		step := &saved.Steps[i]
		work := StepWork{Items: step.work().Items, Outputs: step.work().Outputs, Job: s.startedJob(step), Group: step.work().Group}
		work.Eviction, work.MayHaveRun = step.work().Eviction, s.mayHaveRun(run, step)
		step.Started, step.Ended, step.Since, step.Position, step.Work = time.Time{}, time.Time{}, time.Time{}, 0, nil
		step.Confirming = nil // what was agreed to is not saved, so it is asked again
		outlastsAttempt := work.Items != nil || work.Eviction != nil
		if step.Phase == Running && (outlastsAttempt || work.Job != events.Ref{} || work.MayHaveRun) || step.Phase == Failed && outlastsAttempt {
			step.Work = &work
		}
		if step.Phase != Failed && step.Phase != Skipped || step.Name == run.FailedStep {
			step.Problem = events.Problem{}
		}
	}
	return saved
}

func (s *State) savedRun(run, contents *Run) events.SavedRun {
	saved := events.SavedRun{Run: encode(contents)}
	if run.Inputs != nil {
		saved.Inputs = run.Inputs.Hash
	}
	for _, answer := range s.Answers {
		if answer.Action == events.ActionRun && answer.Run == run.Number {
			saved.Request = answer.ID
		}
	}
	return saved
}

// openWork gives the runs, queue and overlays that a checkpoint would keep, or nil if there are none.
func (s *State) openWork() *events.OpenWork {
	var runs []events.SavedRun
	for _, run := range s.Runs {
		if s.worthSaving(run) {
			runs = append(runs, s.savedRun(run, s.saved(run)))
		}
	}
	if runs == nil && len(s.Queue) == 0 && len(s.Overlays) == 0 {
		return nil
	}
	return &events.OpenWork{Runs: runs, Queue: slices.Clone(s.Queue), Overlays: slices.Clone(s.Overlays)}
}

// onceInDoubt gives the once steps that may have succeeded or may do so at any moment, each with the name of its Job.
func (s *State) onceInDoubt() map[string]string {
	inDoubt := maps.Clone(s.OnceInDoubt)
	for _, run := range s.Runs {
		for i := range run.Steps {
			step := &run.Steps[i]
			if len(s.Once) == 0 || step.Phase != Running || !run.Unfinished() {
				continue
			}
			key, job := run.Plan+"/"+step.Name, s.startedJob(step).Name
			done, once := s.Once[key]
			if once && !done && (job != "" || !step.Traits().RunsJob || len(step.work().Outputs) > 0) {
				put(&inDoubt, key, job)
			}
		}
	}
	return inDoubt
}

// progressDigest hashes what a checkpoint says of work under way. It is empty at rest.
func progressDigest(work *events.OpenWork, inDoubt map[string]string) string {
	if work == nil && len(inDoubt) == 0 {
		return ""
	}
	return events.Digest([]any{work, sortedKeys(inDoubt)})
}

// saveWork adds to a checkpoint how far the once steps and the runs have got.
func (f *folder) saveWork(checkpoint *events.Checkpoint) {
	if len(checkpoint.Once) > 0 {
		checkpoint.Unfinished = slices.DeleteFunc(slices.Clone(checkpoint.Once), func(key string) bool { return f.Once[key] })
	}
	work := f.openWork()
	checkpoint.InDoubt, checkpoint.Work = f.onceInDoubt(), work
	f.SavedWorkHash = progressDigest(work, checkpoint.InDoubt)
	if work == nil {
		return
	}
	work.Converging, work.Converged = f.Converging, f.Converged
	if excluded := encode(f.Excluded); string(excluded) != "{}" {
		work.Excluded = excluded
	}
	for entry := range f.Objects.All() {
		if entry.Retain && !entry.IsHook() && entry.UID != "" && !entry.Gone && !entry.Deleting && entry.Object.Target == events.Local {
			work.Retained = append(work.Retained, events.SavedObject{Object: entry.Object, UID: entry.UID, Resource: entry.Resource})
		}
	}
	if len(encode(work)) > checkpointWorkBytes {
		f.cut(work)
	}
}

// cut shrinks open work that is too large. Of runs, and of queued plans with arguments, it keeps only the names.
func (f *folder) cut(work *events.OpenWork) {
	work.Runs, work.Queue, work.Excluded, work.Retained = nil, nil, nil, nil
	name := func(run *Run) {
		saved := f.savedRun(run, &Run{Number: run.Number, Plan: run.Plan, Purpose: run.Purpose, Phase: run.Phase, Failure: run.Failure})
		saved.Cut = true
		work.Runs = append(work.Runs, saved)
	}
	for _, run := range f.Runs {
		if f.worthSaving(run) {
			name(run)
		}
	}
	for _, queued := range f.Queue {
		if len(queued.Args) > 0 {
			name(&Run{Plan: queued.Plan, Purpose: queued.Purpose, Phase: Waiting})
		} else {
			work.Queue = append(work.Queue, events.Queued{Plan: queued.Plan, Purpose: queued.Purpose, Request: queued.Request, Failure: queued.Failure})
		}
	}
}

// progressed reports whether the turn did something that must not be done twice, and that the last
// checkpoint lacks. Creating a Job does not count, since it is created suspended.
func (t *Turn) progressed() bool {
	matters := func(decision events.Event) bool {
		switch e := decision.(type) {
		case events.CommandIssued:
			return e.Run != 0 && !e.Traits().Reads && (e.Desired == nil || e.Desired.Resource != "")
		case events.WindowPassed, events.PlanQueued, events.ItemStarted:
			return true
		case events.PlanDequeued, events.RunStarted, events.RunResumed, events.RunSuperseded:
			return t.SavedWorkHash != ""
		case events.StepSucceeded:
			return t.Once[t.stepKey(e.StepID)]
		}
		return false
	}
	return slices.ContainsFunc(t.record.Decisions, matters) && progressDigest(t.openWork(), t.onceInDoubt()) != t.SavedWorkHash
}

// restoreExclusions ignores what does not parse, since anyone may have edited a checkpoint.
func restoreExclusions(data json.RawMessage) (excluded exclusions) {
	if json.Unmarshal(data, &excluded) != nil {
		return exclusions{}
	}
	return excluded
}
