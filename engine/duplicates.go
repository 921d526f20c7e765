package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// declarers lists the resources that render an object, among those that can be rendered now.
func (r *renderer) declarers(ref events.Ref) []*workflow.Resource {
	kind := events.Ref{Target: ref.Target, Group: ref.Group, Kind: ref.Kind}
	declared, known := r.declared[kind]
	if known {
		return declared[ref]
	}
	for _, resource := range r.revision.Resources {
		if !resource.MayMake(ref.Kind) || !r.goesTo(resource, ref.Target) {
			continue
		}
		for _, item := range r.render(resource, ref.Target).items {
			put(&declared, item.ref, append(declared[item.ref], resource))
		}
	}
	put(&r.declared, kind, declared)
	return declared[ref]
}

// refuseDuplicate fails an apply if another resource renders the same object, since each would keep
// undoing the other. A manual resource counts only while a step applies it.
func (a *applier) refuseDuplicate(item item) progress {
	for _, other := range a.declarers(item.ref) {
		if other == item.resource || other.Manual && !a.isApplying(other) {
			continue
		}
		return progress{status: failing, problem: duplicate(item, other)}
	}
	return progress{}
}

func duplicate(item item, other *workflow.Resource) events.Problem {
	return problem(events.ReasonInvalid, "resources[%s] and resources[%s] are both %s; give each its own name",
		min(item.resource.ID, other.ID), max(item.resource.ID, other.ID), item.ref)
}

// displaced reports, between runs, that an item's object belongs to another resource.
func (t *Turn) displaced(entry *Entry, item item) events.Problem {
	if entry != nil && entry.Resource == item.resource.ID {
		return events.Problem{}
	}
	for _, other := range t.rendererFor(t.Succeeded, nil).declarers(item.ref) {
		if other != item.resource && !other.Manual {
			return duplicate(item, other)
		}
	}
	return events.Problem{}
}

// isApplying reports whether a running step of the applier's run applies a resource.
func (a *applier) isApplying(resource *workflow.Resource) bool {
	run := a.renderer.run
	return run != nil && run.anyStep(func(step *Step) bool {
		definition := a.plan(run).Step(step.Name)
		return step.Phase == Running && definition != nil && definition.Verb.Traits().Applies && slices.Contains(definition.Resources, resource.ID)
	}) != nil
}
