package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// known reports whether a real run would read the same as the dry run's scope has.
func (d *dryRunner) known(scope expr.Scope, read expr.Read) bool {
	root, ok := scope(read.Variable)
	value, present := read.Path.Get(root)
	switch read.Variable {
	case expr.VarOutputs, expr.VarTarget:
		return false
	case expr.VarPrevious:
		return d.Plan.Name == planDeploy // which starts from nothing
	case expr.VarRun:
		return len(read.Path) > 0 && read.Path[0] != "number"
	case expr.VarIndex:
		item, _ := scope(expr.VarItem)
		return item != expr.UnknownItem
	case expr.VarItem:
		return !expr.HasPlaceholder(value) && (present || !expr.HasPlaceholder(root))
	}
	switch {
	case !ok || root == nil:
		return ok
	case d.revision.Resource(read.Variable) == nil:
		return present || !setByServer(read.Path)
	}
	manifests, isList := root.([]any)
	if !isList {
		manifests = []any{root}
	}
	return !slices.ContainsFunc(manifests, func(manifest any) bool { return !isFinal(manifest, read.Path) })
}

// isFinal reports whether a manifest fixes a value. A list or an object may yet gain defaults.
func isFinal(manifest any, path document.Path) bool {
	value, _ := path.Get(manifest)
	_, isScalar := document.ScalarText(value)
	return isScalar && !expr.HasPlaceholder(value)
}

func setByServer(path document.Path) bool {
	written := []string{"name", "namespace", "labels", "annotations"}
	return len(path) > 0 && path[0] == "status" || len(path) > 1 && path[0] == "metadata" && !slices.Contains(written, path[1])
}

// manifests stands in for a resource's live objects, if it is sure which there will be.
func (d *dryRunner) manifests(resource *workflow.Resource) (any, bool) {
	rendering := d.render(resource, anyTarget)
	if rendering.leftOut {
		return nil, resource.Targets == nil
	}
	if !rendering.progress.done() || resource.Targets != nil || d.undecided(resource) != nil {
		return nil, false
	}
	list := make([]any, len(rendering.items))
	for i, item := range rendering.items {
		list[i] = decode(item.desired.Manifest)
	}
	if resource.ForEach == nil {
		return list[0], true
	}
	return list, true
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
