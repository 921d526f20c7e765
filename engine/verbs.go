package engine

import (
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

// delete removes what it names even if that is retained: the step asks for it outright.
// That word does not cover a retained object inside one that it names.
func (s stepRunner) delete() progress {
	policies, entries := s.deletionPolicies(), s.toDelete()
	for _, entry := range entries {
		if policy, inner := policies.of(entry); policy == workflow.DeletionRetain && inner != nil && !slices.Contains(entries, inner) {
			return fail(events.ReasonInvalid, "%s: %s", entry.Object, wouldTakeAlong(inner.Object)).about(entry.Object)
		}
	}
	return s.removeInOrder(entries, s.id)
}

func (s stepRunner) toDelete() []*Entry {
	return s.Objects.where(func(entry *Entry) bool {
		target := entry.Object.Target
		return slices.Contains(s.definition.Resources, entry.Resource) && (target == events.Local || s.selectsTarget(target))
	})
}

// waitUntil reads the newest self and uses, since waiting for the run's own to change would never end.
func (s stepRunner) waitUntil() progress {
	scope := s.scope()
	if s.Desired != nil && s.Desired.Revision == s.run.Inputs.Revision {
		scope = with(scope, inputTree(s.Desired))
	}
	for id, value := range s.WaitValues {
		if s.renderer.revision.WaitReads(id) != nil {
			scope = with(scope, map[string]any{id: decode(value)})
		}
	}
	holds, err := s.definition.Wait.Bool(scope)
	switch {
	case err != nil:
		return s.renderer.explain(err, events.Local)
	case !holds:
		return wait(events.ReasonCondition, "waiting until %s", s.definition.Wait.Source())
	}
	return progress{}
}

func (s stepRunner) sleep() progress {
	duration, err := s.definition.Sleep.Duration(s.scope())
	switch {
	case err != nil:
		return s.renderer.explain(err, events.Local)
	case !s.due(s.step.Since.Add(duration)):
		return wait(events.ReasonSleeping, "sleeping for %s", duration)
	}
	return progress{}
}

func (s stepRunner) approve() progress {
	if s.step.Approved {
		return progress{}
	}
	if s.definition.Message == nil {
		return wait(events.ReasonApproval, "waiting for approval")
	}
	message, err := s.definition.Message.Text(s.scope())
	if err != nil {
		return s.renderer.explain(err, events.Local)
	}
	return wait(events.ReasonApproval, "waiting for approval: %s", message)
}
