package engine

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// keptJobRuns is how many runs of a step keep their finished Jobs, so that the logs can be read.
	keptJobRuns = 3
	// maxJobName is the longest value of the label that Kubernetes copies a Job's name into.
	maxJobName = 63
)

var (
	jobKind     = kube.Kind{Group: "batch", Version: "v1", Kind: "Job"}
	notInAnyDNS = regexp.MustCompile(`[^a-z0-9]+`)
)

// awaitEarlierJobs waits for the Jobs of ended attempts to stop. Otherwise what comes
// next, such as a rollback after a timeout, would overlap them.
func (t *Turn) awaitEarlierJobs() progress {
	left := t.Objects.jobsWhere(t.leftRunning)
	for _, entry := range left {
		// No step's timeout would end such a Job, and it would be waited for without end.
		if entry.RunsUnattended() && entry.Live.Verdict.Unstarted && entry.Live.Verdict.Cause != "" && entry.mayStop() {
			t.stopJob(entry)
		}
	}
	if len(left) > 0 {
		return wait(events.ReasonTerminating, "waiting for Job %s of an earlier attempt to stop", left[0].Object.Name).about(left[0].Object)
	}
	return progress{}
}

// leftRunning is true of a step's Job that may be running although its attempt is over, or was lost with the history.
func (t *Turn) leftRunning(entry *Entry) bool {
	switch {
	case !entry.isStepJob() || !entry.Job.StartIssued || entry.Job.Over():
		return false
	case entry.Job.Step == "":
		return t.Deletion == nil && entry.RunsUnattended()
	}
	return !t.awaited(entry)
}

// RunsUnattended is true of a running Job whose step is in a part of the history that was lost.
func (e *Entry) RunsUnattended() bool {
	return e.isStepJob() && e.Job.Step == "" && e.Live != nil && e.Live.Verdict.Running
}

// awaited reports whether a running step is waiting for this Job.
func (t *Turn) awaited(entry *Entry) bool {
	run := t.Run(entry.Run)
	return run != nil && run.Unfinished() &&
		run.anyStep(func(step *Step) bool { return step.Phase == Running && step.work().Job == entry.Object }) != nil
}

// recordJobOutcomes comes before all else, since a Job may not go until its outcome is in the history.
func (t *Turn) recordJobOutcomes() {
	for _, entry := range t.Objects.jobsWhere(func(entry *Entry) bool {
		return entry.UID != "" && entry.Pending == 0 && !entry.Job.Over() && !entry.Deleting
	}) {
		live, ran := entry.Live, entry.Job.StartIssued || jobSpecOf(entry).Suspend
		switch {
		case ran && entry.Gone:
			t.emit(events.JobFinished{Object: entry.Object, Failed: true, Message: "it was deleted before its outcome was known"})
		case live != nil && (live.Verdict.Ready || live.Verdict.Failed) && (ran || !live.Terminating):
			verdict := live.Verdict
			if entry.Job.Stopped && verdict.Cause == events.ReasonPodDeleted {
				verdict.Message = "it was stopped, as it had not started and was holding up what comes next"
			}
			t.emit(events.JobFinished{Object: entry.Object, Failed: verdict.Failed, Message: verdict.Message, Output: verdict.Output, Log: verdict.Log})
		}
	}
}

type jobSpec struct {
	Suspend bool   `json:"suspend"`
	TTL     *int32 `json:"ttlSecondsAfterFinished"`
}

func jobSpecOf(entry *Entry) jobSpec { return specOf[jobSpec](entry.Applied) }

// reconcileJobs starts, releases and removes Jobs, whether a step or a resource made them.
func (t *Turn) reconcileJobs() {
	jobs := t.Objects.jobsWhere(func(entry *Entry) bool { return t.Reachable(entry.Object.Target) })
	if len(jobs) == 0 {
		return
	}
	going := t.claimsBeingDeleted()
	recent := map[string][]int{}
	for _, entry := range jobs {
		if step := entry.Job.declaredStep(); !slices.Contains(recent[step], entry.Run) {
			recent[step] = append(recent[step], entry.Run)
		}
	}
	for _, entry := range jobs {
		newer := 0
		for _, run := range recent[entry.Job.declaredStep()] {
			if run > entry.Run {
				newer++
			}
		}
		switch {
		case entry.Deleting:
		case entry.needsApplyAgain() && entry.Pending == 0 && entry.Refused.Reason == "" && t.Deletion == nil:
			if !t.paused() {
				t.reapply(entry, false)
			}
		case entry.Job.Over():
			t.cleanUpJob(entry, entry.isStepJob() && newer >= keptJobRuns, entry.blocksAny(going))
		case entry.isStepJob() && entry.Job.Step != "" && !t.awaited(entry):
			t.removeEntry(entry, events.StepID{})
		case entry.Pending != 0 || entry.Live == nil || entry.Refused.Reason != "":
		case entry.Live.Terminating && entry.Live.Verdict.Running:
			if entry.mayStop() {
				t.stopJob(entry) // Reckon's finalizer keeps the garbage collector from its pods
			}
		case entry.Live.Terminating:
			t.issueOn(events.VerbDelete, entry, events.StepID{}) // it never ran, and waits only for Reckon's finalizer
		case t.mayStart(entry):
			t.issueOn(events.VerbStart, entry, t.stepOf(entry))
		}
	}
}

// needsApplyAgain is true of a resource's Job that has lost its labels, or that a restore of etcd has taken back to an earlier
// command. That may have undone its last apply, and starting or releasing it would hide that under a new stamp.
func (e *Entry) needsApplyAgain() bool {
	isSeenAfresh := !e.Job.Started && !e.Job.Released && !e.Job.Stopped // otherwise Live may be from before that command
	return isJob(e.Object) && e.Resource != "" && !e.IsHook() && e.Applied != nil && !e.Gone && e.unstamped() && isSeenAfresh
}

// declaredStep is the same for all the items of a group, whose names may differ from run to run.
func (j Job) declaredStep() string {
	plan, step, _ := strings.Cut(j.Step, "/")
	return plan + "/" + workflow.DeclaredName(step)
}

func (t *Turn) mayStart(entry *Entry) bool {
	if entry.Job.Started || entry.IsHook() || entry.Applied == nil && !entry.recovered() || jobSpecOf(entry).Suspend || t.paused() {
		return false
	}
	run := t.Run(entry.Run)
	return run != nil && (run.Phase == Running || run.KeepsTrying) || t.Converged && t.Deletion == nil
}

func (t *Turn) stepOf(entry *Entry) events.StepID {
	if !entry.isStepJob() {
		return events.StepID{}
	}
	_, step, _ := strings.Cut(entry.Job.Step, "/")
	return events.StepID{Run: entry.Run, Step: step}
}

func (t *Turn) cleanUpJob(entry *Entry, surplus, blocksClaim bool) {
	// Until its run is checkpointed, the Job itself is the evidence that it ran.
	run := t.Run(entry.Run)
	over := run == nil || !run.Unfinished()
	if entry.Pending != 0 || entry.Refused.Reason != "" {
		return
	}
	mayDelete, expired := over && !entry.Gone && !t.paused(), surplus
	if blocksClaim {
		// The run may be the one that waits for the claim. Its checkpoint has the Job's step as done.
		mayDelete, expired = !entry.Gone && !t.paused() && !t.awaited(entry), true
	}
	if ttl := jobSpecOf(entry).TTL; ttl != nil && mayDelete && !expired {
		expired = t.awaitDeadline(entry.Job.Finished.Add(time.Duration(*ttl) * time.Second))
	}
	switch {
	case entry.Gone:
		if entry.isStepJob() && over {
			t.removeEntry(entry, events.StepID{})
		}
	case mayDelete && expired:
		if !entry.Job.Expired {
			t.emit(events.JobExpired{Object: entry.Object})
		}
		t.issueOn(events.VerbDelete, entry, events.StepID{})
	case !entry.Job.Released:
		t.issueOn(events.VerbRelease, entry, events.StepID{})
	}
}

func (*folder) startIssued(entry *Entry, _ events.CommandIssued) { entry.Job.StartIssued = true }

func (*folder) jobStarted(entry *Entry, command events.Command, _ events.Result) {
	entry.Job.Started, entry.Stamp, entry.InDoubt = true, command.Number, false
}

func (*folder) jobStopped(entry *Entry, command events.Command, result events.Result) {
	entry.Job.Stopped, entry.Stamp, entry.InDoubt = result.Outcome == events.Configured, command.Number, false
}

func (*folder) jobReleased(entry *Entry, command events.Command, _ events.Result) {
	entry.Job.Released, entry.Stamp, entry.InDoubt = true, command.Number, false
}
