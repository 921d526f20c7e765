package sim

import (
	"cmp"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// success is a once step's Job that has completed.
type success struct {
	step, job string
	// recorded means that a history has had its outcome, and doubtful that none can learn it any more.
	recorded, doubtful bool
}

// checkJob follows a step's Job as its controller starts and ends it.
func (c *checker) checkJob(before, after *model.Object, w *work) {
	if kube.ValueAt(before.Tree, "status", "startTime") == nil && kube.ValueAt(after.Tree, "status", "startTime") != nil {
		if earlier := c.jobs[after.Key]; earlier != nil && earlier != w {
			c.fail(deduplication, "%s ran twice", after.Key)
		}
		c.jobs[after.Key] = w
	}
	if kube.Holds(after.Tree, "Complete") && !kube.Holds(before.Tree, "Complete") {
		w.life.succeeded[w.step] = true
		c.checkOnce(after, w)
	}
}

func (c *checker) checkOnce(job *model.Object, w *work) {
	l := w.life
	if !c.anyStep(l, func(plan *workflow.Plan, step *workflow.Step) bool {
		return plan.Name+"/"+step.Name == w.step && step.Once && step.ForEach == nil
	}) {
		return
	}
	identity := cmp.Or(kube.TextAt(job.Tree, "spec", "template", "metadata", "labels", onceLabel), w.step)
	earlier := l.once[identity]
	if earlier != nil && earlier.job != job.UID && !earlier.doubtful && (earlier.step == w.step || earlier.recorded && !c.allowedBreaking) {
		c.fail(deduplication, "the once step %s of %s succeeded twice", w.step, l.key)
	}
	l.once[identity] = &success{step: w.step, job: job.UID, doubtful: w.dropped}
}

// noteOutcome notes that a history has the outcome of a Job.
func (c *checker) noteOutcome(l *life, name string) {
	for _, done := range l.once {
		if job := c.works[done.job]; job.key.Name == name && !job.dropped {
			done.recorded, done.doubtful = true, false
		}
	}
}

// doubtOutcome is for a Job that is deleted or given up. It may have succeeded just then, and is not known to have.
func (c *checker) doubtOutcome(w *work) {
	w.dropped = true
	for _, done := range w.life.once {
		if done.job == w.uid && !done.recorded {
			done.doubtful = true
		}
	}
}
