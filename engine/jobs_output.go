package engine

import (
	"bytes"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// takeOutput ends a step whose Job has succeeded. An output that is not what the Job wrote
// fails it only if a resource or step reads that, since failing means doing the work again.
func (k task) takeOutput(entry *Entry) progress {
	job, reads := entry.Job, k.outputReads()
	why := job.Message
	if why == "" && k.readsRedacted(reads, job) {
		why = "it holds a Secret's value where the workflow reads it"
	}
	if why == "" || len(reads) == 0 {
		return progress{output: job.Output}
	}
	return fail(events.ReasonOutputLost, "Job %s succeeded, but its output cannot be used: %s", entry.Object.Name, why).about(entry.Object)
}

// outputReads lists the parts of the step's output that resources and steps read.
func (k task) outputReads() document.Paths {
	own := document.Path{k.run.Plan, k.step.Name}
	var reads document.Paths
	for _, path := range k.r.revision.Reads("outputs") {
		shared := min(len(path), len(own))
		if slices.Equal(path[:shared], own[:shared]) {
			reads = append(reads, path[shared:])
		}
	}
	return reads
}

func (k task) readsRedacted(reads document.Paths, job Job) bool {
	read := decode(job.Output)
	if fields, ok := read.(map[string]any); ok && !k.iterates() {
		read = reads.Project(fields)
	}
	return bytes.Contains(encode(read), []byte(events.Redacted))
}
