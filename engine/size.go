package engine

import (
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

func (i item) size() int {
	size := workflow.ObjectOverhead + len(i.desired.Manifest)
	for _, field := range i.desired.Secrets {
		for _, part := range field.Parts {
			size += len(part.Text)
		}
	}
	return size
}

// withinLimit fails once a size is over the limit on all that an instance renders.
func withinLimit(where string, size int) progress {
	if err := workflow.CheckRenderedSize(size); err != nil {
		return fail(events.ReasonInvalid, "%s: %v", where, err)
	}
	return progress{}
}

// measure holds all the resources together to the limit, before any of them is used. It stops at
// the first that passes it, so that what is far too large costs little more than what just fits.
func (r *renderer) measure() progress {
	if r.measured {
		return r.oversized
	}
	r.measured = true
	total := 0
	for _, resource := range r.revision.Resources {
		first, copies := r.copiesOf(resource)
		total += r.render(resource, first).size * copies
		if r.oversized = withinLimit("resources["+resource.ID+"]", total); r.oversized.failed() {
			r.values, r.rendered = nil, nil
			break
		}
	}
	return r.oversized
}

// targetCount is how many targets a resource goes to, and the first of them.
type targetCount struct {
	first string
	count int
}

// copiesOf lets one copy stand for all, so that news of one target does not render the others.
func (r *renderer) copiesOf(resource *workflow.Resource) (first string, copies int) {
	if resource.Targets == nil {
		return events.Local, 1
	}
	counted, known := r.page.copies[resource.ID]
	if !known {
		counted.first = events.Local
		for _, name := range r.targetNames() {
			if !r.selects(resource.Targets, name) {
				continue
			}
			if counted.count == 0 {
				counted.first = name
			}
			counted.count++
		}
		put(&r.page.copies, resource.ID, counted)
	}
	return counted.first, counted.count
}

// itemsWithinLimit takes what one item of a step renders to stand for each of them.
func (k task) itemsWithinLimit(size int) progress {
	return withinLimit("steps["+k.step.Name+"]", size*max(1, len(k.step.work().Items)))
}

// outputsWithinLimit fails an item whose output would take those of its step past the limit.
func (k task) outputsWithinLimit(result progress) progress {
	if !result.done() || result.output == nil {
		return result
	}
	size := len(result.output)
	for _, output := range k.step.work().Outputs {
		size += len(output)
	}
	return result.and(withinLimit("the outputs of steps["+k.step.Name+"]", size))
}
