package engine

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// keptJobRuns is the number of a step's runs whose finished Jobs stay, for their logs.
	keptJobRuns = 3
	// maxJobName is the longest value of the label that Kubernetes copies a Job's name into.
	maxJobName = 63
)

var (
	jobKind     = kube.Kind{Group: "batch", Version: "v1", Kind: "Job"}
	notInAnyDNS = regexp.MustCompile(`[^a-z0-9]+`)
)

// job runs a step's Job. It is created suspended here, and started by tendJobs once its UID is recorded.
func (k task) job() progress {
	entry := k.Objects.Get(k.step.work().Job)
	switch {
	case entry == nil:
		return k.createJob()
	case entry.Job.Over() && entry.Job.Failed:
		return fail(events.ReasonJobFailed, "Job %s: %s", entry.Object.Name, entry.Job.Message).about(entry.Object)
	case entry.Job.Over():
		return k.takeOutput(entry)
	case k.Pending[entry.Pending] != nil:
		return awaitCommand(k.Pending[entry.Pending])
	case entry.Refused.Reason != "":
		return fail(entry.Refused.Reason, "Job %s: %s", entry.Object.Name, entry.Refused.Message).about(entry.Object)
	case entry.Deleting:
		return wait(events.ReasonTerminating, "Job %s: waiting for the old one to go", entry.Object.Name).about(entry.Object)
	case !entry.Job.Asked && (entry.Applied == nil || entry.Gone):
		return k.createJob()
	case !entry.Job.Started:
		return busy()
	}
	return awaitJob(entry)
}

func (k task) createJob() progress {
	if result := k.awaitEarlierJobs(); !result.done() {
		return result
	}
	scope := k.scope()
	spec, err := k.definition.Job.Eval(scope)
	metadata := map[string]any{"name": k.jobName(spec)}
	if err == nil && k.definition.Namespace != nil {
		metadata["namespace"], err = k.definition.Namespace.Text(scope)
	}
	if err != nil {
		return k.r.explain(err, events.Local)
	}
	manifest := map[string]any{"apiVersion": "batch/v1", "kind": jobKind.Kind, "metadata": metadata, "spec": spec}
	ref, placed := k.r.place(jobKind, events.Local, manifest, "steps["+k.step.Name+"]")
	if !placed.done() {
		return placed
	}
	command := events.Command{
		Verb: events.VerbApply, Run: k.id.Run, Step: k.id.Step, Object: ref, Version: jobKind.Version, As: k.r.userFor(ref),
		// The garbage collector would take a teardown's Job at once if the deletion were in the foreground.
		Desired: &events.Desired{Manifest: encode(manifest), Owned: k.CanOwn(ref) && k.run.Purpose != events.Teardown},
	}
	if result := k.itemsWithinLimit(len(command.Desired.Manifest)); result.failed() {
		return result
	}
	if entry := k.Objects.Get(ref); entry != nil && !entry.Gone {
		command.UID = entry.UID
	}
	k.issue(events.CommandIssued{Command: command})
	return busy()
}

// jobName ends in a hash, since other kinds, incarnations and long names may share its start.
func (k task) jobName(spec any) string {
	item := len(k.step.work().Outputs)
	suffix := fmt.Sprintf("-%d-%d-%s", k.run.Number, k.step.Attempt, events.Digest([]any{k.Instance.Incarnation(), k.step.Name, item})[:8])
	start := notInAnyDNS.ReplaceAllString(strings.ToLower(k.Instance.Name+"-"+k.step.Name), "-")
	return strings.Trim(start[:min(len(start), maxJobName-len(suffix)-indexLength(spec))], "-") + suffix
}

// indexLength is what an indexed Job adds to its name for its last pod's host name, which has the same limit.
func indexLength(spec any) int {
	var job struct {
		CompletionMode string `json:"completionMode"`
		Completions    int    `json:"completions"`
	}
	if json.Unmarshal(encode(spec), &job) != nil || job.CompletionMode != "Indexed" {
		return 0
	}
	return len(fmt.Sprintf("-%d", max(job.Completions-1, 0)))
}

// awaitEarlierJobs keeps what follows a Job from overlapping it, as a rollback would after a timeout.
func (t *Turn) awaitEarlierJobs() progress {
	left := t.Objects.jobsWhere(t.leftRunning)
	for _, entry := range left {
		// No step's timeout would end such a Job, and it would be waited for without end.
		if entry.RunsUnattended() && entry.Sight.Verdict.Unstarted && entry.Sight.Verdict.Cause != "" && entry.mayStop() {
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
	case !entry.isStepJob() || !entry.Job.Asked || entry.Job.Over():
		return false
	case entry.Job.Step == "":
		return t.Deletion == nil && entry.RunsUnattended()
	}
	return !t.awaited(entry)
}

// RunsUnattended is true of a running Job whose step is in a part of the history that was lost.
func (e *Entry) RunsUnattended() bool {
	return e.isStepJob() && e.Job.Step == "" && e.Sight != nil && e.Sight.Verdict.Running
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
		sight, ran := entry.Sight, entry.Job.Asked || jobSpecOf(entry).Suspend
		switch {
		case ran && entry.Gone:
			t.emit(events.JobFinished{Object: entry.Object, Failed: true, Message: "it was deleted before its outcome was known"})
		case sight != nil && (sight.Verdict.Ready || sight.Verdict.Failed) && (ran || !sight.Terminating):
			verdict := sight.Verdict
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

func jobSpecOf(entry *Entry) jobSpec {
	var manifest struct {
		Spec jobSpec `json:"spec"`
	}
	if entry.Applied != nil {
		_ = json.Unmarshal(entry.Applied.Manifest, &manifest) // the API server accepted it
	}
	return manifest.Spec
}

// tendJobs starts, releases and removes Jobs, whether a step or a resource made them.
func (t *Turn) tendJobs() {
	jobs := t.Objects.jobsWhere(func(entry *Entry) bool { return t.Reachable(entry.Object.Target) })
	recent := map[string][]int{}
	for _, entry := range jobs {
		if runs := recent[entry.Job.Step]; !slices.Contains(runs, entry.Run) {
			recent[entry.Job.Step] = append(runs, entry.Run)
		}
	}
	for _, entry := range jobs {
		newer := 0
		for _, run := range recent[entry.Job.Step] {
			if run > entry.Run {
				newer++
			}
		}
		switch {
		case entry.Deleting:
		case entry.Job.Over():
			t.tendFinishedJob(entry, entry.isStepJob() && newer >= keptJobRuns)
		case entry.isStepJob() && entry.Job.Step != "" && !t.awaited(entry):
			t.removeEntry(entry, events.StepID{})
		case entry.Pending != 0 || entry.Sight == nil || entry.Refused.Reason != "":
		case entry.Sight.Terminating && entry.Sight.Verdict.Running:
			if entry.mayStop() {
				t.stopJob(entry) // Reckon's finalizer keeps the garbage collector from its pods
			}
		case entry.Sight.Terminating:
			t.act(events.VerbDelete, entry, events.StepID{}) // it never ran, and waits only for Reckon's finalizer
		case t.mayStart(entry):
			t.act(events.VerbStart, entry, t.stepOf(entry))
		}
	}
}

func (t *Turn) mayStart(entry *Entry) bool {
	if entry.Job.Started || entry.Applied == nil && !entry.recovered() || jobSpecOf(entry).Suspend || t.paused() {
		return false
	}
	run := t.Run(entry.Run)
	return run != nil && (run.Phase == Running || run.Patient) || t.Converged && t.Deletion == nil
}

func (t *Turn) stepOf(entry *Entry) events.StepID {
	if !entry.isStepJob() {
		return events.StepID{}
	}
	_, step, _ := strings.Cut(entry.Job.Step, "/")
	return events.StepID{Run: entry.Run, Step: step}
}

func (t *Turn) tendFinishedJob(entry *Entry, surplus bool) {
	// Until its run is checkpointed, the Job itself is the evidence that it ran.
	run := t.Run(entry.Run)
	over := run == nil || !run.Unfinished()
	ttl := jobSpecOf(entry).TTL
	switch {
	case entry.Pending != 0 || entry.Refused.Reason != "":
	case entry.Gone:
		if entry.isStepJob() && over {
			t.removeEntry(entry, events.StepID{})
		}
	case over && !t.paused() && (surplus || ttl != nil && t.due(entry.Job.Finished.Add(time.Duration(*ttl)*time.Second))):
		if !entry.Job.Expired {
			t.emit(events.JobExpired{Object: entry.Object})
		}
		t.act(events.VerbDelete, entry, events.StepID{})
	case !entry.Job.Released:
		t.act(events.VerbRelease, entry, events.StepID{})
	}
}
