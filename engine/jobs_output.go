package engine

import (
	"bytes"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// takeOutput ends a step whose Job has succeeded. If the output is unknown or redacted, the step fails
// only if something reads that output, since a failure means doing the work again.
func (s stepRunner) takeOutput(entry *Entry) progress {
	job, reads := entry.Job, s.outputReads()
	why := job.Message
	if why == "" && s.readsRedacted(reads, job) {
		why = "it holds a Secret's value where the workflow reads it"
	}
	if why == "" || len(reads) == 0 {
		return progress{output: job.Output}
	}
	return fail(events.ReasonOutputLost, "Job %s succeeded, but its output cannot be used: %s", entry.Object.Name, why).about(entry.Object)
}

// outputReads lists the parts of the step's output that resources and steps read.
func (s stepRunner) outputReads() document.Paths {
	own := document.Path{s.run.Plan, s.step.Name}
	var reads document.Paths
	for _, path := range s.renderer.revision.Reads("outputs") {
		shared := min(len(path), len(own))
		if slices.Equal(path[:shared], own[:shared]) {
			reads = append(reads, path[shared:])
		}
	}
	return reads
}

func (s stepRunner) readsRedacted(reads document.Paths, job Job) bool {
	read := decode(job.Output)
	if fields, ok := read.(map[string]any); ok && !s.iterates() {
		read = reads.Project(fields)
	}
	return bytes.Contains(encode(read), []byte(events.Redacted))
}
