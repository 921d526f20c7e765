package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

func (k task) rollout(resources []*workflow.Resource, includes func(string) bool) *rollout {
	o := &rollout{Turn: k.Turn, renderer: k.r, resources: resources, includes: includes, by: k.id, step: k.step}
	if k.definition != nil {
		o.fields, o.variables = k.definition.With, k.variables(len(k.step.work().Outputs))
	}
	return o
}

func (k task) resources() []*workflow.Resource {
	resources := make([]*workflow.Resource, len(k.definition.Resources))
	for i, id := range k.definition.Resources {
		resources[i] = k.r.revision.Resource(id)
	}
	return resources
}

func (k task) narrows(target string) bool {
	selected := k.definition.Targets == nil || k.r.selects(k.definition.Targets, target)
	return selected && (!k.run.Converges() || k.Spared.includes(target))
}

func (k task) apply() progress {
	if k.definition.Batch != nil {
		return k.applyInBatches()
	}
	return k.applyStage(k.rollout(k.resources(), k.narrows))
}

// delete removes what it names even if that is retained: the step asks for it outright.
// That word does not cover a retained object inside one that it names.
func (k task) delete() progress {
	policies, entries := k.deletionPolicies(), k.toDelete()
	for _, entry := range entries {
		if policy, inner := policies.of(entry); policy == workflow.DeletionRetain && inner != nil && !slices.Contains(entries, inner) {
			return fail(events.ReasonInvalid, "%s: %s", entry.Object, wouldTakeAlong(inner.Object)).about(entry.Object)
		}
	}
	return k.removeInOrder(entries, k.id)
}

func (k task) toDelete() []*Entry {
	return k.Objects.where(func(entry *Entry) bool {
		target := entry.Object.Target
		return slices.Contains(k.definition.Resources, entry.Resource) && (target == events.Local || k.narrows(target))
	})
}

// waitUntil reads the newest self and uses, since waiting for pinned ones to change would never end.
func (k task) waitUntil() progress {
	scope := k.scope()
	if k.Desired != nil && k.Desired.Revision == k.run.Inputs.Revision {
		scope = with(scope, inputTree(k.Desired))
	}
	for id, value := range k.WaitValues {
		if k.r.revision.WaitReads(id) != nil {
			scope = with(scope, map[string]any{id: decode(value)})
		}
	}
	holds, err := k.definition.Wait.Bool(scope)
	switch {
	case err != nil:
		return k.r.explain(err, events.Local)
	case !holds:
		return wait(events.ReasonCondition, "waiting until %s", k.definition.Wait.Source())
	}
	return progress{}
}

func (k task) sleep() progress {
	duration, err := k.definition.Sleep.Duration(k.scope())
	switch {
	case err != nil:
		return k.r.explain(err, events.Local)
	case !k.due(k.step.Since.Add(duration)):
		return wait(events.ReasonSleeping, "sleeping for %s", duration)
	}
	return progress{}
}

func (k task) approve() progress {
	if k.step.Approved {
		return progress{}
	}
	if k.definition.Message == nil {
		return wait(events.ReasonApproval, "waiting for approval")
	}
	message, err := k.definition.Message.Text(k.scope())
	if err != nil {
		return k.r.explain(err, events.Local)
	}
	return wait(events.ReasonApproval, "waiting for approval: %s", message)
}
