package engine

import (
	"maps"
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/kube"
)

// The keys of the tables, in order.
var (
	StepVerbs    = slices.Sorted(maps.Keys(stepVerbs))
	CommandVerbs = slices.Sorted(maps.Keys(commandVerbs))
	Sources      = slices.Sorted(maps.Keys(sources))
)

// AddListSource adds a source for one test, which must not be parallel. Its objects are
// those under "items" in the resource's template, each with its "stage".
func AddListSource(t *testing.T) workflow.Source {
	t.Cleanup(func() { delete(sources, "list") })
	sources["list"] = func(_ *State, resource *workflow.Resource, scope expr.Scope) (objects []sourceObject, err error) {
		list, _, err := resource.Template.Manifest(scope)
		items, _ := list["items"].([]any)
		for _, item := range items {
			manifest, _ := item.(map[string]any)
			group, _ := manifest["group"].(string)
			kind, _ := manifest["kind"].(string)
			stage, _ := manifest["stage"].(int64)
			objects = append(objects, sourceObject{kind: kube.Kind{Group: group, Version: "v1", Kind: kind}, stage: int(stage), manifest: manifest})
		}
		return objects, err
	}
	return "list"
}
