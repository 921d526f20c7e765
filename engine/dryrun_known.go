package engine

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// variable gives a dry run's value of a variable, or false if the renderer's own will do.
func (d *dryRunner) variable(name string) (any, bool) {
	switch name {
	case expr.VarOutputs, expr.VarTarget:
		return expr.Unknown, true
	case expr.VarPrevious:
		// A deploy plan with no previous instance is the first.
		return expr.Unknown, d.Previous == nil && d.run.Plan != planDeploy
	case expr.VarRun:
		run := runValue(d.run)
		run["number"], run["failure"] = expr.Unknown, expr.Unknown
		return run, true
	}
	if _, isPods := expr.PodsOf(name); isPods {
		return expr.Unknown, true
	}
	if resource := d.revision.Resource(name); resource != nil {
		return d.manifests(resource), true
	}
	return nil, false
}

// withServerFields gives an object from a file, or a list of them, with placeholders for what a cluster would add.
func withServerFields(value any) any {
	if list, isList := value.([]any); isList {
		marked := make([]any, len(list))
		for i, object := range list {
			marked[i] = withServerFields(object)
		}
		return marked
	}
	object, _ := value.(map[string]any)
	written, _ := object["metadata"].(map[string]any)
	metadata := map[string]any{}
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "ownerReferences", "finalizers", "managedFields"} {
		metadata[name] = expr.Unknown
	}
	maps.Copy(metadata, written)
	status := map[string]any{expr.Unknown: expr.Unknown}
	if given, ok := object["status"].(map[string]any); ok {
		maps.Copy(status, given)
	}
	marked := maps.Clone(object)
	marked["metadata"], marked["status"] = metadata, status
	return marked
}

// markOpen marks, in place, each object in a manifest that may gain fields in a cluster. That is all but plain maps,
// such as a ConfigMap's data. Labels and annotations are maps that others add to.
func markOpen(value any, s *schema.Schema) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			markOpen(item, s.Element())
		}
	case map[string]any:
		for name, field := range value {
			property, _ := s.Field(name)
			if name == "labels" || name == "annotations" {
				property = nil
			}
			markOpen(field, property)
		}
		if s == nil || s.AdditionalProperties == nil {
			value[expr.Unknown] = expr.Unknown
		}
	}
}

// manifests stands in for a resource's live objects, if it is sure which there will be.
func (d *dryRunner) manifests(resource *workflow.Resource) any {
	rendering := d.render(resource, anyTarget)
	switch {
	case resource.Targets != nil:
		return expr.Unknown
	case rendering.leftOut:
		return nil
	case !rendering.progress.done() || resource.Chart != nil || d.undecided(resource) != nil:
		return expr.Unknown
	}
	list := make([]any, len(rendering.items))
	for i, item := range rendering.items {
		list[i] = decode(item.desired.Manifest)
		object, _ := list[i].(map[string]any)
		markOpen(object, d.Schemas[kube.Kind((&unstructured.Unstructured{Object: object}).GroupVersionKind())])
	}
	if resource.ForEach == nil && len(list) == 1 {
		return list[0]
	}
	return list
}

// hasUnknownName is true of an object that could not be placed, or whose name is not known. It is false outside a dry run.
func (d *dryRunner) hasUnknownName(ref events.Ref) bool {
	return d != nil && (ref.Name == "" || expr.HasPlaceholder(ref.Name))
}

// hasUnknownPlace reports whether only a cluster could say which namespace an object lands in. It is false outside a dry run.
func (d *dryRunner) hasUnknownPlace(kind kube.Kind, manifest map[string]any) bool {
	if d == nil {
		return false
	}
	metadata, isObject := manifest["metadata"].(map[string]any)
	mayBeClusterScoped := d.Schemas[kind] == nil && d.state.Instance.Namespace == "" && metadata["namespace"] == nil
	return !isObject || mayBeClusterScoped || expr.HasPlaceholder(metadata["namespace"])
}
