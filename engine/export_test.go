package engine

import (
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
)

// The keys of the tables, in order.
var (
	StepVerbs    = slices.Sorted(maps.Keys(stepVerbs))
	CommandVerbs = slices.Sorted(maps.Keys(commandVerbs))
)

// KnowsSource reports whether the engine can render a source.
func KnowsSource(source workflow.Source) bool { return sourceOf(source) != nil }
