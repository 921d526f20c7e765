package engine

import (
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// sourceObject is one object as its source gives it, before it is placed in a namespace.
type sourceObject struct {
	kind kube.Kind
	// stage orders a resource's objects. Those of one stage are applied together, once those of every lower stage are ready.
	stage    int
	manifest map[string]any
	secrets  []events.SecretField
}

// source gives a resource's objects in one target, for one item of its forEach. It changes nothing.
// If the objects follow from an effect, it reads that effect's recorded result from the state.
type source func(state *State, resource *workflow.Resource, scope expr.Scope) ([]sourceObject, error)

// sources has a row for each source of a workflow. Each is in its own source_NAME.go.
var sources = map[workflow.Source]source{
	workflow.SourceTemplate: templateObjects,
	workflow.SourceChart:    nil, // its steps fail, as for any source that this release cannot carry out
}

// renderItems asks a resource's source for its objects, and makes an item of each.
func (r *renderer) renderItems(resource *workflow.Resource, target string, variables map[string]any) ([]item, progress) {
	objectsOf := sources[resource.Source]
	if objectsOf == nil {
		return nil, fail(events.ReasonInvalid, "resources[%s]: this release of Reckon does not know the source %q; upgrade it", resource.ID, resource.Source)
	}
	objects, err := objectsOf(r.state, resource, with(r.scope(target), variables))
	if err != nil {
		return nil, r.explain(err, target)
	}
	items := make([]item, len(objects))
	for i, object := range objects {
		ref, result := r.place(object.kind, target, object.manifest, "resources["+resource.ID+"]")
		if !result.done() {
			return nil, result
		}
		items[i] = item{
			ref: ref, version: object.kind.Version, stage: object.stage,
			resource: resource, desired: r.desired(resource, ref, object), variables: variables,
		}
	}
	return items, progress{}
}
