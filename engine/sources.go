package engine

import "github.com/reckon-dev/reckon/engine/workflow"

// source renders a resource in one target, with the variables of each item of its forEach. It changes nothing.
// If the objects follow from an effect, it reads that effect's recorded result from the state.
type source func(r *renderer, resource *workflow.Resource, target string, variables []map[string]any) rendering

// sourceOf gives nil for an unknown source. Each is in its own source_NAME.go.
func sourceOf(name workflow.Source) source {
	switch name {
	case workflow.SourceTemplate:
		return (*renderer).renderTemplate
	case workflow.SourceChart:
		return (*renderer).renderChart
	}
	return nil
}
