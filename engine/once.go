package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// finishOnceSteps lets the once steps take the successes that have come, if a deletion or a request is about to end their
// run or skip them. They would otherwise run again after a retry, or if a restore of etcd brought the instance back.
func (t *Turn) finishOnceSteps() {
	interrupts := func(seen events.RequestSeen) bool {
		return seen.Request.Action == events.ActionCancel || seen.Request.Action == events.ActionSkip
	}
	if len(t.Once) == 0 || t.Deletion == nil && !slices.ContainsFunc(t.requests, interrupts) {
		return
	}
	for _, run := range t.Runs {
		if !run.Unfinished() || run.Purpose == events.Teardown {
			continue
		}
		for i := range run.Steps {
			step := &run.Steps[i]
			group, _ := run.ItemOf(step)
			if t.runsOnce(run, cmp.Or(group, step)) && t.hasSucceeded(step) {
				t.advanceStep(run, step, true)
			}
		}
		t.finishOnceGroups(run)
	}
}

// finishOnceGroups ends each once group that has no step left to do. It is for a run that is about to end, and so will not advance them.
func (t *Turn) finishOnceGroups(run *Run) {
	for i := 0; i < len(run.Steps); i++ { //nolint:intrange // a group takes the steps of its items out on the way
		group := &run.Steps[i]
		if !group.Traits().IsGroup || !t.runsOnce(run, group) || group.work().Group.Started < len(group.work().Items) {
			continue
		}
		if !slices.ContainsFunc(run.stepsUnder(group.Name), func(step *Step) bool { return !step.Done() }) {
			t.advanceGroup(run, i)
		}
	}
}

// runsOnce is true of a once step that is running.
func (s *State) runsOnce(run *Run, step *Step) bool {
	_, once := s.Once[run.Plan+"/"+step.Name]
	return once && step.Phase == Running
}

// hasSucceeded is true of a running step that has yet to take the success of its Job, or of its command that replies.
func (t *Turn) hasSucceeded(step *Step) bool {
	if step.Phase != Running {
		return false
	}
	if entry := t.Objects.Get(step.work().Job); entry != nil {
		return entry.Job.Over() && !entry.Job.Failed
	}
	return step.work().Reply != nil && step.work().Reply.Outcome != events.Failed
}
