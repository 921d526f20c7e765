package engine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// job runs a step's Job. It is created suspended here, and started by reconcileJobs once its UID is recorded.
func (s stepRunner) job() progress {
	entry := s.Objects.Get(s.step.work().Job)
	switch {
	case s.run.Purpose == events.Teardown && s.Deletion.Gone && (entry == nil || !entry.Job.StartIssued):
		// It may have run in records that are lost, and the checkpoint has gone with the instance.
		return fail(events.ReasonImpossible, "its Job was not started")
	case entry == nil:
		return s.createJob()
	case entry.Job.Over() && entry.Job.Failed:
		return fail(events.ReasonJobFailed, "Job %s: %s", entry.Object.Name, entry.Job.Message).about(entry.Object)
	case entry.Job.Over():
		return s.usableOutput(entry.Job.Output, entry.Job.Message, "Job "+entry.Object.Name).about(entry.Object)
	case s.Pending[entry.Pending] != nil:
		return awaitCommand(s.Pending[entry.Pending])
	case entry.Refused.Reason != "":
		return fail(entry.Refused.Reason, "Job %s: %s", entry.Object.Name, entry.Refused.Message).about(entry.Object)
	case entry.Deleting:
		return wait(events.ReasonTerminating, "Job %s: waiting for the old one to go", entry.Object.Name).about(entry.Object)
	case !entry.Job.StartIssued && (entry.Applied == nil || entry.Gone):
		return s.createJob()
	case !entry.Job.Started:
		return busy()
	}
	return awaitJob(entry)
}

// awaitJob says what a started Job is doing.
func awaitJob(entry *Entry) progress {
	var verdict events.Verdict
	if entry.Live != nil {
		verdict = entry.Live.Verdict
	}
	name := entry.Object.Name
	result := wait(events.ReasonJobRunning, "Job %s is running", name)
	switch {
	case entry.Job.Stopped:
		result = wait(events.ReasonJobRunning, "Job %s is being stopped", name)
	case verdict.Stopping():
		result = wait(events.ReasonJobRunning, "Job %s is waiting for its pods to stop: %s", name, verdict.Message)
	case verdict.Cause != "" && verdict.Unstarted:
		result = wait(events.ReasonJobPending, "Job %s cannot start: %s", name, verdict.Message)
	case verdict.Cause != "":
		result = wait(events.ReasonJobRunning, "Job %s is running, but %s", name, verdict.Message)
	}
	return result.about(entry.Object)
}

func (s stepRunner) createJob() progress {
	result := s.awaitEarlierJobs()
	if !result.done() {
		return result
	}
	scope := s.scope()
	spec, err := s.definition.Body.Eval(scope)
	metadata := map[string]any{"name": s.jobName(spec)}
	if err == nil && s.definition.Namespace != nil {
		metadata["namespace"], err = s.definition.Namespace.Text(scope)
	}
	if err != nil {
		return s.renderer.explain(err, events.Local)
	}
	manifest := map[string]any{"apiVersion": "batch/v1", "kind": jobKind.Kind, "metadata": metadata, "spec": spec}
	ref, placed := s.renderer.place(jobKind, events.Local, manifest, "steps["+s.step.Name+"]")
	if !placed.done() {
		return placed
	}
	command := events.Command{
		Verb: events.VerbApply, Run: s.id.Run, Step: s.id.Step, Object: ref, Version: jobKind.Version, As: s.renderer.userFor(ref),
		// The garbage collector would take a teardown's Job at once if the deletion were in the foreground.
		Desired: &events.Desired{Manifest: encode(manifest), Owned: s.canOwn(ref) && s.run.Purpose != events.Teardown},
	}
	if result := s.itemsWithinLimit(len(command.Desired.Manifest)); result.failed() {
		return result
	}
	if entry := s.Objects.Get(ref); entry != nil && !entry.Gone {
		command.UID = entry.UID
	}
	s.issue(events.CommandIssued{Command: command})
	return busy()
}

// jobName ends in a hash, since other kinds, incarnations and long names may share its start.
func (s stepRunner) jobName(spec any) string {
	suffix := fmt.Sprintf("-%d-%d-%s", s.run.Number, s.step.Attempt, s.jobHash())
	start := notInAnyDNS.ReplaceAllString(strings.ToLower(s.Instance.Name+"-"+s.step.Name), "-")
	return strings.Trim(start[:min(len(start), maxJobName-len(suffix)-indexLength(spec))], "-") + suffix
}

// jobHash is the same in every run and attempt.
func (s stepRunner) jobHash() string {
	return events.Digest([]any{s.Instance.Incarnation(), s.step.Name, len(s.step.work().Outputs)})[:8]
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

// usableOutput ends a step whose Job or command has succeeded. Why says why the output is unknown, if it is. If it is
// unknown or redacted, the step fails only if something reads that output, since a failure means doing the work again.
func (s stepRunner) usableOutput(output json.RawMessage, why, what string) progress {
	reads := s.outputReads()
	if why == "" && s.readsRedacted(reads, output) {
		why = "it holds a Secret's value where the workflow reads it"
	}
	if why == "" || len(reads) == 0 {
		return progress{output: output}
	}
	return fail(events.ReasonOutputLost, "%s succeeded, but its output cannot be used: %s", what, why)
}

// outputReads lists the parts of the step's output that resources and steps read.
func (s stepRunner) outputReads() document.Paths {
	own := s.definition.OutputPath(s.run.Plan)
	var reads document.Paths
	for _, path := range s.renderer.revision.Reads("outputs") {
		shared := min(len(path), len(own))
		if slices.Equal(path[:shared], own[:shared]) {
			reads = append(reads, path[shared:])
		}
	}
	return reads
}

func (s stepRunner) readsRedacted(reads document.Paths, output json.RawMessage) bool {
	read := decode(output)
	if fields, ok := read.(map[string]any); ok && !s.iterates() {
		read = reads.Project(fields)
	}
	return bytes.Contains(encode(read), []byte(events.Redacted))
}
