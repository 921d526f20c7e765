package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// rendering is what a resource comes to in one target.
type rendering struct {
	progress progress
	leftOut  bool
	items    []item
	// releases are those of a chart. They are known before its items are.
	releases []wantedRelease
	// size is in bytes. One that is over the limit has no items.
	size int
}

// item is one object that should exist.
type item struct {
	ref events.Ref
	// version is the API version to apply it in.
	version string
	// render is the id of the render that it comes from, if its source is a chart.
	render   string
	resource *workflow.Resource
	desired  *events.Desired
	// variables are item and index, under forEach.
	variables map[string]any
}

func (r *renderer) scopeOf(item item) expr.Scope {
	return with(r.scope(item.ref.Target), item.variables)
}

// onlyLocal must not be changed.
var onlyLocal = []string{events.Local}

// targetsOf lists the clusters that a resource goes to.
func (r *renderer) targetsOf(resource *workflow.Resource) []string {
	return r.targetsAmong(resource, r.targetNames())
}

// targetsAmong is targetsOf, with the remote targets limited to the given names.
func (r *renderer) targetsAmong(resource *workflow.Resource, names []string) []string {
	if resource.Targets == nil {
		return onlyLocal
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !r.goesTo(resource, name) })
}

// targetNames lists the inputs' targets, by name. The list must not be changed.
func (r *renderer) targetNames() []string {
	if r.renders.names == nil {
		for _, target := range r.inputs.Targets {
			r.renders.names = append(r.renders.names, target.Name)
		}
		slices.Sort(r.renders.names)
	}
	return r.renders.names
}

func (r *renderer) goesTo(resource *workflow.Resource, target string) bool {
	if resource.Targets == nil || target == events.Local {
		return resource.Targets == nil && target == events.Local
	}
	return r.selects(resource.Targets, target) && !r.state.Targets[target].Deleted
}

func (r *renderer) selects(selector labels.Selector, target string) bool {
	known, ok := r.target(target)
	return ok && selector.Matches(labels.Set(known.Labels))
}

func (r *renderer) render(resource *workflow.Resource, target string) rendering {
	if result := r.measure(); result.failed() {
		return rendering{progress: result}
	}
	if resource.Targets == nil {
		target = events.Local
	} else if !r.goesTo(resource, target) {
		return rendering{leftOut: target != events.Local}
	}
	key := valueKey{resource.ID, target}
	if len(resource.Refers) == 0 && resource.Chart == nil {
		known, found := r.renders.renderings[key]
		if !found {
			known = &cachedRendering{rendering: r.renderAfresh(resource, target)}
			put(&r.renders.renderings, key, known)
		}
		return known.rendering
	}
	result, known := r.rendered[key]
	if !known {
		result = r.renderCached(resource, target)
		put(&r.rendered, key, result)
	}
	return result
}

// wanted evaluates a `when`, which may be nil. It is false too if the progress is not done.
func (r *renderer) wanted(when *expr.Template, target string) (bool, progress) {
	if when == nil {
		return true, progress{}
	}
	return r.wantedIn(when, r.scope(target), target)
}

func (r *renderer) wantedIn(when *expr.Template, scope expr.Scope, target string) (bool, progress) {
	if when == nil {
		return true, progress{}
	}
	wanted, err := when.Bool(scope)
	if err != nil {
		return false, r.explain(err, target)
	}
	return wanted, progress{}
}

// leavesOut reports whether any of the named resources is left out.
func (r *renderer) leavesOut(ids []string, target string) bool {
	return slices.ContainsFunc(ids, func(id string) bool {
		resource := r.revision.Resource(id)
		return resource != nil && r.render(resource, target).leftOut
	})
}

func (r *renderer) renderAfresh(resource *workflow.Resource, target string) rendering {
	if r.leavesOut(resource.Refers, target) {
		return rendering{leftOut: true}
	}
	if wanted, result := r.wanted(resource.When, target); !wanted {
		return rendering{progress: result, leftOut: result.done()}
	}
	if _, err := resource.TimeoutIn(r.scope(target)); err != nil {
		return rendering{progress: r.explain(err, target)}
	}
	for _, kind := range resource.Kinds {
		if name := KindName(kind); slices.Contains(r.state.MissingKinds, name) {
			return rendering{progress: wait(events.ReasonMissingKind, "resources[%s]: waiting for the cluster to serve %s; install its CRD", resource.ID, name)}
		}
	}
	variables := []map[string]any{nil}
	if resource.ForEach != nil {
		list, err := resource.ForEach.List(r.scope(target))
		if err != nil {
			return rendering{progress: r.explain(err, target)}
		}
		variables = make([]map[string]any, len(list))
		for index, value := range list {
			variables[index] = expr.ItemVariables(value, index, len(list))
		}
	}
	source := sourceOf(resource.Source)
	if source == nil {
		return rendering{progress: fail(events.ReasonInvalid, "resources[%s]: this release of Reckon does not know the source %q; upgrade it", resource.ID, resource.Source)}
	}
	return source(r, resource, target, variables)
}

// withItem adds an item to a rendering and to the objects seen in it, or fails the rendering.
func (r *renderer) withItem(result rendering, seen map[events.Ref]bool, item item) rendering {
	if seen[item.ref] && !r.dryRun.hasUnknownName(item.ref) {
		return rendering{progress: fail(events.ReasonExpression, "resources[%s]: two items are both %s; make the name depend on the item", item.resource.ID, item.ref)}
	}
	seen[item.ref] = true
	result.items, result.size = append(result.items, item), result.size+item.size()
	if oversized := withinLimit("resources["+item.resource.ID+"]", result.size); oversized.failed() {
		return rendering{progress: oversized, size: result.size}
	}
	return result
}

// KindName is how [events.KindsResolved] names a kind.
func KindName(kind kube.Kind) string {
	if kind.Group == "" {
		return kind.Kind
	}
	return kind.Kind + "." + kind.Group
}

// desired is how an object of a resource is to be treated. Its source adds the manifest, and then a
// Base that hashes all the other fields, so a new field must be empty by default.
func (r *renderer) desired(resource *workflow.Resource, ref events.Ref, retain bool) *events.Desired {
	desired := &events.Desired{
		Resource: resource.ID, Owned: !retain && r.state.canOwn(ref), Retain: retain,
		Replace: resource.Replace, ReportDrift: resource.ReportDrift, After: r.predecessors(resource),
	}
	for _, path := range resource.Ignore {
		desired.Ignore = append(desired.Ignore, path)
	}
	return desired
}

// place sets a manifest's namespace and returns its reference. It fails if the workflow may not make an object there.
func (r *renderer) place(kind kube.Kind, target string, manifest map[string]any, field string) (events.Ref, progress) {
	metadata, _ := manifest["metadata"].(map[string]any)
	ref := events.Ref{Target: target, Group: kind.Group, Kind: kind.Kind}
	if r.dryRun.hasUnknownPlace(kind, manifest) {
		return ref, progress{}
	}
	ref.Name, _ = metadata["name"].(string)
	if ref.Name == "" {
		return ref, fail(events.ReasonExpression, "%s: metadata.name must be text and not empty", field)
	}
	home := r.state.Instance.Namespace
	if !slices.Contains(r.state.ClusterScoped, KindName(kind)) {
		namespace, _ := metadata["namespace"].(string)
		ref.Namespace = cmp.Or(namespace, home)
		if ref.Namespace == "" {
			return ref, fail(events.ReasonInvalid, "%s: %s needs a namespace, since the instance has none", field, ref)
		}
		metadata["namespace"] = ref.Namespace
	} else {
		delete(metadata, "namespace")
	}
	return ref, r.mayPlace(ref, field)
}

// mayPlace fails if the workflow may not make an object where it is.
func (r *renderer) mayPlace(ref events.Ref, field string) progress {
	switch home := r.state.Instance.Namespace; {
	case ref == r.state.Instance.Ref:
		return fail(events.ReasonCycle, "%s: %s is the instance itself, which cannot be its own child", field, ref)
	case home == "" || ref.Namespace == home || r.revision.OtherNamespaces:
		return progress{}
	case ref.Namespace == "":
		return fail(events.ReasonInvalid, "%s: %s is cluster-scoped; set spec.otherNamespaces: true in the Workflow to allow that", field, ref)
	}
	return fail(events.ReasonInvalid, "%s: %s would be in namespace %q, not the instance's; set spec.otherNamespaces: true in the Workflow to allow that", field, ref, ref.Namespace)
}

// canOwn reports whether an object's place and kind allow it an owner reference to the instance.
func (s *State) canOwn(ref events.Ref) bool {
	home := s.Instance.Namespace
	return ref.Target == events.Local && (home == "" || ref.Namespace == home) && !ref.HoldsData()
}

// predecessors lists every resource that comes before one, however indirectly.
func (r *renderer) predecessors(resource *workflow.Resource) []string {
	ids, known := r.renders.before[resource.ID]
	if !known && len(resource.After) > 0 {
		for _, id := range resource.After {
			ids = append(append(ids, id), r.predecessors(r.revision.Resource(id))...)
		}
		slices.Sort(ids)
		ids = slices.Compact(ids)
		put(&r.renders.before, resource.ID, ids)
	}
	return ids
}

func sameDesired(a, b *events.Desired) bool {
	return a != nil && b != nil && a.Base == b.Base && bytes.Equal(a.Manifest, b.Manifest) &&
		slices.EqualFunc(a.Secrets, b.Secrets, func(x, y events.SecretField) bool {
			return x.Key == y.Key && slices.Equal(x.Parts, y.Parts)
		})
}

// expected estimates how many objects each target will have. What cannot be rendered yet counts as one.
func (r *renderer) expected() map[string]int {
	var counts map[string]int
	for _, resource := range r.revision.Resources {
		for _, target := range r.targetsOf(resource) {
			count := 1
			if resource.When != nil || resource.IsList() || len(resource.Refers) > 0 {
				if rendering := r.render(resource, target); rendering.progress.done() {
					count = len(rendering.items)
				}
			}
			if count > 0 && !resource.Manual {
				put(&counts, target, counts[target]+count)
			}
		}
	}
	return counts
}

// specOf decodes some fields of a manifest's spec. It gives the zero value if there is no manifest, or a field has another type.
func specOf[T any](desired *events.Desired) (spec T) {
	var manifest struct{ Spec T }
	if desired != nil && json.Unmarshal(desired.Manifest, &manifest) == nil {
		return manifest.Spec
	}
	return spec
}
