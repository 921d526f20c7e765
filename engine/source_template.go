package engine

import (
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// renderTemplate gives one object for each item.
func (r *renderer) renderTemplate(resource *workflow.Resource, target string, variables []map[string]any) rendering {
	var result rendering
	kind, seen := resource.Kinds[0], make(map[events.Ref]bool, len(variables))
	for _, each := range variables {
		manifest, secrets, err := resource.Template.Manifest(with(r.scope(target), each))
		if err != nil {
			return rendering{progress: r.explain(err, target)}
		}
		ref, placed := r.place(kind, target, manifest, "resources["+resource.ID+"]")
		if !placed.done() {
			return rendering{progress: placed}
		}
		desired := r.desired(resource, ref, resource.Deletion == workflow.DeletionRetain)
		desired.Manifest, desired.Secrets = encode(manifest), secrets
		desired.Base = events.Digest(desired)
		result = r.withItem(result, seen, item{ref: ref, version: kind.Version, resource: resource, desired: desired, variables: each})
		if result.progress.failed() {
			break
		}
	}
	return result
}
