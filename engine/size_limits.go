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

// measure checks that all the resources together are within the size limit, before any is used. It stops at the
// first that passes the limit, so that far too much costs little more than what just fits.
func (r *renderer) measure() progress {
	if r.measured {
		return r.oversized
	}
	r.measured = true
	total := 0
	for _, resource := range r.revision.Resources {
		first, copies := r.copiesOf(resource)
		total += r.render(resource, first).size * copies
		r.oversized = withinLimit("resources["+resource.ID+"]", total)
		if r.oversized.failed() {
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

// copiesOf counts a resource's targets and names the first. Only that copy is measured,
// so that a change in one target does not render the others.
func (r *renderer) copiesOf(resource *workflow.Resource) (first string, copies int) {
	if resource.Targets == nil {
		return events.Local, 1
	}
	counted, known := r.renders.copies[resource.ID]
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
		put(&r.renders.copies, resource.ID, counted)
	}
	return counted.first, counted.count
}

// itemsWithinLimit checks a step against the size limit, assuming that every item is as large as this one.
func (s stepRunner) itemsWithinLimit(size int) progress {
	return withinLimit("steps["+s.step.Name+"]", size*max(1, len(s.step.work().Items)))
}

// outputsWithinLimit fails an item whose output would take those of its step, or of its step's group, past the limit.
func (s stepRunner) outputsWithinLimit(result progress) progress {
	if !result.done() || result.output == nil {
		return result
	}
	size := len(result.output)
	for _, output := range s.step.work().Outputs {
		size += len(output)
	}
	name := s.step.Name
	if group, _ := s.run.ItemOf(s.step); group != nil && s.definition != nil && keepsOutput(s.definition) {
		name, size = group.Name, size+s.run.outputBytesOf(group)
	}
	return result.and(withinLimit("the outputs of steps["+name+"]", size))
}

// outputBytesOf is the size of the outputs of a group's items, both done and open.
func (r *Run) outputBytesOf(group *Step) (size int) {
	for _, output := range group.work().Group.Outputs {
		size += len(output)
	}
	for _, step := range r.stepsUnder(group.Name) {
		size += len(step.Output)
	}
	return size
}
