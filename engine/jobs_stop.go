package engine

import (
	"reflect"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// stuckJobGrace is how long a Job that cannot start may delay a change that would not alter it. A node may be on its way.
const stuckJobGrace = 5 * time.Minute

// unstartedJob gives a running step's Job if it was last seen with no container started and may be stopped, or else nil.
func (t *Turn) unstartedJob(step *Step) *Entry {
	entry := t.Objects.Get(step.work().Job)
	if step.Phase != Running || entry == nil || entry.Job.Over() || entry.Live == nil || !entry.Live.Verdict.Unstarted || !entry.mayStop() {
		return nil
	}
	return entry
}

func (e *Entry) mayStop() bool {
	return !e.Job.Stopped && e.Pending == 0 && !e.Deleting && e.Refused.Reason == "" && e.Live.Stamp >= e.Stamp
}

// stopJob asks for a Job to end. Its step takes the outcome as usual, since it may have started meanwhile.
func (t *Turn) stopJob(entry *Entry) { t.issueOn(events.VerbStop, entry, t.stepOf(entry)) }

// stopStuckJobs stops a run's Jobs that cannot start, for when a change is waiting behind
// that run. The run then fails, and its onFailure plans follow.
func (t *Turn) stopStuckJobs(run *Run) {
	for i := range run.Steps {
		step := &run.Steps[i]
		entry := t.unstartedJob(step)
		if entry == nil || entry.Live.Verdict.Cause == "" {
			continue
		}
		stop := t.changeAlters(run, step, entry)
		if !stop {
			stop = t.awaitDeadline(step.Since.Add(stuckJobGrace))
		}
		if stop {
			t.stopJob(entry)
		}
	}
}

// changeAlters reports whether the newest inputs would give a step another Job, or none.
func (t *Turn) changeAlters(run *Run, step *Step, job *Entry) bool {
	newest := t.revision(t.Desired.Revision).Plan(run.Plan).Step(step.Name)
	if newest == nil || !newest.Verb.Traits().RunsJob {
		return true
	}
	variables := t.newStepRunner(run, step).variables(len(step.work().Outputs))
	spec, err := newest.Body.Eval(with(t.rendererFor(t.Desired, run).scope(events.Local), variables))
	if err != nil || job.Applied == nil {
		return false
	}
	applied, _ := document.Path{"spec"}.Get(decode(job.Applied.Manifest))
	return !reflect.DeepEqual(applied, decode(encode(spec)))
}
