package engine

import "github.com/reckon-dev/reckon/engine/workflow"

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
