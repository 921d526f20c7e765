package engine

import (
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// applyStage applies a step's resources. A stage that can reach none of its targets
// has tested nothing, so it waits for one rather than let the change go on to others.
func (k task) applyStage(o *rollout) progress {
	result := overall(o.run())
	if !result.done() || o.passedOver == "" || !k.outOfReach() || !k.othersRemain() {
		return result
	}
	target := events.Ref{Target: events.Local, Group: "reckon.dev", Kind: "Target", Name: o.passedOver}
	return wait(events.ReasonUnreachable, "none of its targets can be reached, so the others wait; %s: %s",
		target.Name, k.Targets[target.Name].WhyUnreachable()).about(target)
}

// outOfReach is true of a step that selects targets, all of them unreachable.
func (k task) outOfReach() bool {
	if k.definition.Targets == nil {
		return false
	}
	resources, some := k.resources(), false
	for _, name := range k.r.targetNames() {
		if k.takes(resources, name) {
			if some = true; k.Reachable(name) {
				return false
			}
		}
	}
	return some
}

// takes reports whether a step has anything to apply in a target.
func (k task) takes(resources []*workflow.Resource, target string) bool {
	return k.narrows(target) && slices.ContainsFunc(resources, func(resource *workflow.Resource) bool { return k.r.goesTo(resource, target) })
}

// othersRemain reports whether another target has yet to get what the step applies. One
// that is unreachable counts until its own step begins, or it would get the change untested on its return.
func (k task) othersRemain() bool {
	differs := func(item item) bool {
		entry := k.Objects.Get(item.ref)
		return entry == nil || entry.Applied == nil || entry.Applied.Base != item.desired.Base
	}
	for _, resource := range k.resources() {
		for _, target := range k.r.targetsOf(resource) {
			if target == events.Local || !k.Spared.includes(target) || !k.Reachable(target) && k.hadItsTurn(resource, target) {
				continue
			}
			if rendering := k.r.render(resource, target); !rendering.progress.done() || slices.ContainsFunc(rendering.items, differs) {
				return true
			}
		}
	}
	return false
}

// hadItsTurn reports whether a step that applies a resource in a target has begun, or been skipped.
func (k task) hadItsTurn(resource *workflow.Resource, target string) bool {
	return slices.ContainsFunc(k.plan(k.run).Steps, func(definition *workflow.Step) bool {
		step := k.run.Step(definition.Name)
		return step != nil && step.Phase != Waiting && definition.Verb == workflow.VerbApply && slices.Contains(definition.Resources, resource.ID) &&
			(definition.Targets == nil || k.r.selects(definition.Targets, target))
	})
}

// applyInBatches takes the targets a few at a time, and halts once too many have failed.
func (k task) applyInBatches() progress {
	if k.batchesItems() {
		return k.applyItemsInBatches()
	}
	batch := k.definition.Batch
	for {
		if k.step.work().Batch == nil {
			next := k.nextBatch()
			if next == nil {
				// What is left is the hub's own resources, and targets to mark as behind.
				rest := k.rollout(k.resources(), func(target string) bool { return !k.Reachable(target) && k.narrows(target) })
				rest.among = k.r.targetNames()
				return k.awaitBatch(k.applyStage(rest))
			}
			if done := len(k.step.work().Batched); done > 0 && !k.due(k.step.Since.Add(batch.Pause)) {
				return wait(events.ReasonSleeping, "pausing for %s after %d targets", batch.Pause, done)
			}
			k.emit(events.BatchStarted{StepID: k.id, Targets: next})
		}
		present := k.rollout(k.resources(), nil)
		present.among = k.step.work().Batch
		results := present.run()
		work := k.step.work()
		var failed map[string]events.Problem
		for target, result := range results {
			if results[target] = k.awaitBatch(result); results[target].failed() && target != events.Local {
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
		k.withdrawStep()
		k.emit(events.BatchFinished{StepID: k.id, Failed: failed})
	}
}

func (k task) awaitBatch(result progress) progress {
	if timeout := k.definition.Timeout; result.standing == waiting && timeout > 0 && k.due(k.step.Since.Add(timeout)) {
		return timedOut(result, timeout)
	}
	return result
}

// nextBatch passes over unreachable targets, so that each batch really tests the change.
func (k task) nextBatch() []string {
	taken := k.step.work().Batched
	if !slices.IsSorted(taken) { // a target that was passed over has returned
		taken = slices.Sorted(slices.Values(taken))
	}
	resources := k.resources()
	var next []string
	for _, name := range k.r.targetNames() {
		for len(taken) > 0 && taken[0] < name {
			taken = taken[1:]
		}
		if (len(taken) == 0 || taken[0] != name) && k.Reachable(name) && k.takes(resources, name) {
			if next = append(next, name); len(next) == k.definition.Batch.Size {
				break
			}
		}
	}
	return next
}
