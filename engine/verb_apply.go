package engine

import (
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

func (s stepRunner) newApplier(resources []*workflow.Resource, includes func(string) bool) *applier {
	a := &applier{Turn: s.Turn, renderer: s.renderer, resources: resources, includes: includes, by: s.id, step: s.step}
	if s.definition != nil {
		a.fields, a.variables = s.definition.With, s.variables(len(s.step.work().Outputs))
	}
	return a
}

func (s stepRunner) resources() []*workflow.Resource {
	resources := make([]*workflow.Resource, len(s.definition.Resources))
	for i, id := range s.definition.Resources {
		resources[i] = s.renderer.revision.Resource(id)
	}
	return resources
}

func (s stepRunner) selectsTarget(target string) bool {
	selected := s.definition.Targets == nil || s.renderer.selects(s.definition.Targets, target)
	return selected && (!s.run.Converges() || s.Excluded.includes(target))
}

func (s stepRunner) apply() progress {
	if s.definition.Batch != nil {
		return s.applyInBatches()
	}
	return s.applyToTargets(s.newApplier(s.resources(), s.selectsTarget))
}

// applyToTargets applies a step's resources. A step that can reach none of its targets has tested
// nothing, so it waits for one before the change goes on to other targets.
func (s stepRunner) applyToTargets(a *applier) progress {
	result := overall(a.run())
	if !result.done() || a.firstUnreachable == "" || !s.outOfReach() || !s.othersRemain() {
		return result
	}
	target := events.Ref{Target: events.Local, Group: "reckon.dev", Kind: "Target", Name: a.firstUnreachable}
	return wait(events.ReasonUnreachable, "none of its targets can be reached, so the others wait; %s: %s",
		target.Name, s.Targets[target.Name].WhyUnreachable()).about(target)
}

// outOfReach is true of a step that selects targets, all of them unreachable.
func (s stepRunner) outOfReach() bool {
	if s.definition.Targets == nil {
		return false
	}
	resources := s.resources()
	selected := func(name string) bool { return s.takes(resources, name) }
	reachable := func(name string) bool { return s.Reachable(name) && selected(name) }
	return slices.ContainsFunc(s.renderer.targetNames(), selected) && !slices.ContainsFunc(s.renderer.targetNames(), reachable)
}

// takes reports whether a step has anything to apply in a target.
func (s stepRunner) takes(resources []*workflow.Resource, target string) bool {
	return s.selectsTarget(target) && slices.ContainsFunc(resources, func(resource *workflow.Resource) bool { return s.renderer.goesTo(resource, target) })
}

// othersRemain reports whether some target has yet to get what the step applies. An unreachable target counts until
// its own step begins, since it would otherwise get the change untested when it returns.
func (s stepRunner) othersRemain() bool {
	differs := func(item item) bool {
		entry := s.Objects.Get(item.ref)
		return entry == nil || entry.Applied == nil || entry.Applied.Base != item.desired.Base
	}
	for _, resource := range s.resources() {
		for _, target := range s.renderer.targetsOf(resource) {
			if target == events.Local || !s.Excluded.includes(target) || !s.Reachable(target) && s.hadItsTurn(resource, target) {
				continue
			}
			if rendering := s.renderer.render(resource, target); !rendering.progress.done() || slices.ContainsFunc(rendering.items, differs) {
				return true
			}
		}
	}
	return false
}

// hadItsTurn reports whether a step that applies a resource in a target has begun, or been skipped.
func (s stepRunner) hadItsTurn(resource *workflow.Resource, target string) bool {
	return slices.ContainsFunc(s.plan(s.run).Steps, func(definition *workflow.Step) bool {
		step := s.run.Step(definition.Name)
		return step != nil && step.Phase != Waiting && definition.Verb.Traits().Applies && slices.Contains(definition.Resources, resource.ID) &&
			(definition.Targets == nil || s.renderer.selects(definition.Targets, target))
	})
}

// applyInBatches takes the targets a few at a time, and halts once too many have failed.
func (s stepRunner) applyInBatches() progress {
	if s.batchesItems() {
		return s.applyItemsInBatches()
	}
	batch := s.definition.Batch
	for {
		if s.step.work().Batch == nil {
			next := s.nextBatch()
			if next == nil {
				// What is left is the hub's own resources, and targets to mark as behind.
				rest := s.newApplier(s.resources(), func(target string) bool { return !s.Reachable(target) && s.selectsTarget(target) })
				rest.among = s.renderer.targetNames()
				return s.awaitBatch(s.applyToTargets(rest))
			}
			pause := s.pauseBetweenBatches(len(s.step.work().Batched), "targets")
			if !pause.done() {
				return pause
			}
			s.emit(events.BatchStarted{StepID: s.id, Targets: next})
		}
		present := s.newApplier(s.resources(), nil)
		present.among = s.step.work().Batch
		results := present.run()
		work := s.step.work()
		var failed map[string]events.Problem
		for target, result := range results {
			results[target] = s.awaitBatch(result)
			if results[target].failed() && target != events.Local {
				put(&failed, target, results[target].problem)
				delete(results, target)
			}
		}
		if count := len(work.Tolerated) + len(failed); count > batch.MaxFailures {
			first := failed[slices.Min(slices.Collect(maps.Keys(failed)))]
			return fail(events.ReasonBatchFailed, "halted with %d of %d targets failed (maxFailures is %d): %s",
				count, len(work.Batched)+len(work.Batch), batch.MaxFailures, first.Message).about(first.Object)
		}
		if result := overall(results); !result.done() {
			return result
		}
		s.withdrawStep()
		s.emit(events.BatchFinished{StepID: s.id, Failed: failed})
	}
}

// pauseBetweenBatches is done at once before the first batch.
func (s stepRunner) pauseBetweenBatches(done int, unit string) progress {
	if done == 0 {
		return progress{}
	}
	return s.pauseFor(s.definition.Batch.Pause, "pausing for %s after %d %s", s.definition.Batch.Pause, done, unit)
}

func (s stepRunner) awaitBatch(result progress) progress {
	limits, _ := s.limits()
	return s.failAfter(limits.Timeout, result)
}

// nextBatch picks the next targets, or nil. It passes over unreachable ones, so that each batch really tests the change.
func (s stepRunner) nextBatch() []string {
	taken := s.step.work().Batched
	if !slices.IsSorted(taken) { // a target that was passed over has returned
		taken = slices.Sorted(slices.Values(taken))
	}
	resources := s.resources()
	var next []string
	for _, name := range s.renderer.targetNames() {
		for len(taken) > 0 && taken[0] < name {
			taken = taken[1:]
		}
		if (len(taken) == 0 || taken[0] != name) && s.Reachable(name) && s.takes(resources, name) {
			next = append(next, name)
			if len(next) == s.definition.Batch.Size {
				break
			}
		}
	}
	return next
}
