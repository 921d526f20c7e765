package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// wantedRelease is a release as some inputs ask for it.
type wantedRelease struct {
	id, target string
	resource   *workflow.Resource
	request    events.ChartRequest
	key        string
	pullSecret string
	// render is nil until the request has been rendered. items are its objects.
	render *ChartRender
	items  []item
}

// renderChart gives a release for each item. Their objects are known only once a command has rendered them all.
func (r *renderer) renderChart(resource *workflow.Resource, target string, variables []map[string]any) rendering {
	var result rendering
	var unrendered progress
	ids, seen := map[string]bool{}, map[events.Ref]bool{}
	for _, each := range variables {
		wanted, evaluated := r.wantedRelease(resource, target, each)
		if !evaluated.done() {
			return rendering{progress: evaluated}
		}
		if ids[wanted.id] && r.dryRun == nil {
			return rendering{progress: fail(events.ReasonExpression, "resources[%s]: two items are both release %s; make the release depend on the item", resource.ID, wanted.request.Release)}
		}
		ids[wanted.id] = true
		if wanted.render.usable() {
			first := len(result.items)
			result = r.withChartItems(result, seen, wanted, each)
			if result.progress.failed() {
				return result
			}
			wanted.items = result.items[first:]
		} else if r.dryRun == nil {
			unrendered = unrendered.and(r.state.awaitRender(wanted))
		}
		result.releases = append(result.releases, wanted)
	}
	if !unrendered.done() {
		return rendering{progress: unrendered, releases: result.releases}
	}
	return result
}

func (r *renderer) wantedRelease(resource *workflow.Resource, target string, variables map[string]any) (wantedRelease, progress) {
	request, pullSecret, err := resource.ChartRequest(with(r.scope(target), variables), r.state.Instance.Ref)
	if err != nil {
		return wantedRelease{}, r.explain(err, target)
	}
	wanted := wantedRelease{
		id: events.Digest([]string{target, request.Namespace, request.Release, request.Name})[:12], target: target,
		resource: resource, request: request, key: request.Key(), pullSecret: pullSecret,
	}
	wanted.render = r.chooseRender(wanted)
	release := events.Ref{Target: target, Kind: "release", Namespace: request.Namespace, Name: request.Release}
	if r.dryRun.hasUnknownName(events.Ref{Name: request.Namespace}) {
		return wanted, progress{}
	}
	return wanted, r.mayPlace(release, "resources["+resource.ID+"]")
}

// chooseRender finds the render of a request, or gives nil. There may be several, since a Secret's value is no part of a
// request. A change takes the newest, unless that is out of date. All else stays with the one that last succeeded.
func (r *renderer) chooseRender(wanted wantedRelease) *ChartRender {
	release := r.state.Release(wanted.id)
	if release == nil {
		return nil
	}
	isChange := r.run != nil && (r.run.Purpose == events.Converge || r.run.Purpose == events.Operate && wanted.resource.Manual)
	if succeeded := release.Render(release.Succeeded); !isChange && succeeded != nil && succeeded.Key == wanted.key {
		return succeeded
	}
	for _, render := range slices.Backward(release.Renders) {
		// A rotation counts from the start of the next change, so that it never comes between a plan's backup and its apply.
		isOutdated := isChange && (render.Outdated || render.Rotated != nil && r.run.Number > r.state.LastRun)
		if render.Key == wanted.key && !isOutdated {
			return render
		}
	}
	return nil
}

// awaitRender is the progress of a release that has no usable render.
func (s *State) awaitRender(wanted wantedRelease) progress {
	if pending := s.pendingRender(wanted.id); pending != nil {
		return awaitCommand(pending)
	}
	if wanted.render != nil {
		return progress{status: failing, problem: wanted.render.Failure}
	}
	return wait(events.ReasonMissingValue, "chart %s %s has yet to be rendered with these values", wanted.request.Name, wanted.request.Version)
}

// withChartItems adds a release's objects to a rendering. It fails if the workflow may not make one of them, a hook or a CRD.
func (r *renderer) withChartItems(result rendering, seen map[events.Ref]bool, wanted wantedRelease, variables map[string]any) rendering {
	field := "resources[" + wanted.resource.ID + "]"
	var allowed progress
	for _, name := range wanted.render.CRDs {
		allowed = allowed.and(r.mayPlace(events.Ref{Target: wanted.target, Kind: "CustomResourceDefinition", Name: name}, field))
	}
	for _, object := range wanted.render.All() {
		allowed = allowed.and(r.mayPlace(inTarget(object.Object, wanted.target), field))
	}
	if !allowed.done() {
		return rendering{progress: allowed}
	}
	for _, object := range wanted.render.Objects {
		result = r.withItem(result, seen, r.chartItem(wanted, object, variables))
		if result.progress.failed() {
			break
		}
	}
	return result
}

// inTarget places an object of a render. The target is never the executor's to say, or an agent could name the hub.
func inTarget(ref events.Ref, target string) events.Ref {
	ref.Target = target
	return ref
}

func (r *renderer) chartItem(wanted wantedRelease, object events.ChartObject, variables map[string]any) item {
	ref := inTarget(object.Object, wanted.target)
	desired := r.desired(wanted.resource, ref, object.Keep || wanted.resource.Deletion == workflow.DeletionRetain)
	desired.Release, desired.Secrets, desired.Manifest = wanted.id, object.Secrets, encode(object.Hash)
	desired.Base = events.Digest(desired)
	desired.Manifest = object.Manifest
	return item{ref: ref, version: object.Version, resource: wanted.resource, desired: desired, variables: variables, render: wanted.render.ID}
}

// wantedReleases gives, by id, the releases that can be worked out now, whether or not they have been rendered.
func (r *renderer) wantedReleases() map[string]wantedRelease {
	if r.releases != nil || !r.revision.Needs().Charts() {
		return r.releases
	}
	releases := map[string]wantedRelease{}
	for _, resource := range r.revision.Resources {
		if resource.Chart == nil {
			continue
		}
		for _, target := range r.targetsOf(resource) {
			for _, wanted := range r.render(resource, target).releases {
				releases[wanted.id] = wanted
			}
		}
	}
	r.releases = releases
	return releases
}

// requestKeys gives the keys of all that a resource asks of its chart, if it has one.
func (r *renderer) requestKeys(id string) (keys []string) {
	if resource := r.revision.Resource(id); resource != nil && resource.Chart != nil {
		for _, target := range r.targetsOf(resource) {
			for _, wanted := range r.render(resource, target).releases {
				keys = append(keys, wanted.key)
			}
		}
	}
	return keys
}

// releaseKeeps reports whether a release that is still wanted keeps an object which is not among its items. It keeps them all
// until it has been applied in full. After that it keeps its hooks, which its objects may use, but for the Jobs and Pods of earlier renders.
func (r *renderer) releaseKeeps(entry *Entry) bool {
	wanted, isWanted := r.wantedReleases()[entry.Release]
	return isWanted && (!r.state.Release(wanted.id).isAt(wanted.render) || r.keepsHook(entry))
}

func (r *renderer) keepsHook(entry *Entry) bool {
	if !entry.IsHook() {
		return false
	}
	wanted, isWanted := r.wantedReleases()[entry.Release]
	return isWanted && (!entry.hookRuns() || !wanted.render.usable() || slices.ContainsFunc(wanted.render.Hooks, func(hook events.ChartHook) bool {
		return inTarget(hook.Object, wanted.target) == entry.Object
	}))
}
