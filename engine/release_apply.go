package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// applyChart renders a resource's releases if need be, and takes each a step closer to its render.
func (a *applier) applyChart(resource *workflow.Resource, target string) progress {
	rendering := a.render(resource, target)
	if !rendering.progress.done() {
		return a.tolerateInRollback(resource, target, a.requestRenders(a.renderer, rendering, a.attempt()))
	}
	var result progress
	for _, wanted := range rendering.releases {
		result = result.and(a.tolerateInRollback(resource, target, a.applyRelease(wanted)))
	}
	return result
}

func (a *applier) applyRelease(wanted wantedRelease) progress {
	items, overlaid := a.overlayChart(wanted)
	if !overlaid.done() {
		return overlaid
	}
	applyObjects := func() progress { return a.applyInOrder(items) }
	release := a.Release(wanted.id)
	if release.isAt(wanted.render) {
		return applyObjects()
	}
	if !a.Reachable(wanted.target) {
		return busy()
	}
	operator := operator{Turn: a.Turn, renderer: a.renderer, attempt: a.attempt(), id: wanted.id, render: wanted.render}
	if operation := release.Operation; operation == nil || operation.Render != wanted.render.ID || !operation.Action.Applies() {
		if shared := a.refuseSharedRelease(wanted); shared.failed() {
			return shared
		}
		operator.begin(actionFor(release, wanted.render), wanted.resource.ID, a.predecessors(wanted.resource))
	}
	result := operator.advance(applyObjects)
	if !result.done() {
		return result
	}
	return applyObjects()
}

// actionFor says what bringing a release to a render amounts to. An install lasts until one has finished.
func actionFor(release *Release, render *ChartRender) events.ReleaseAction {
	switch {
	case !release.Installed && render.HelmRevision > 0:
		return events.ReleaseTakeOver
	case !release.Installed:
		return events.ReleaseInstall
	case render.ID == release.Succeeded:
		return events.ReleaseRollback
	}
	return events.ReleaseUpgrade
}

// refuseSharedRelease fails a release that another resource asks for too, since each would keep upgrading it.
func (a *applier) refuseSharedRelease(wanted wantedRelease) progress {
	for _, other := range a.renderer.revision.Resources {
		if other.Chart == nil || other == wanted.resource || !a.goesTo(other, wanted.target) || other.Manual && !a.isApplying(other) {
			continue
		}
		if slices.ContainsFunc(a.render(other, wanted.target).releases, func(theirs wantedRelease) bool { return theirs.id == wanted.id }) {
			return fail(events.ReasonInvalid, "resources[%s] and resources[%s] are both release %s of chart %s; give each its own release",
				min(other.ID, wanted.resource.ID), max(other.ID, wanted.resource.ID), wanted.request.Release, wanted.request.Name)
		}
	}
	return progress{}
}

// applyInOrder applies a release's objects kind by kind, as Helm does. A kind waits until those before it have been applied, and not
// until they are ready: a claim may bind only once a pod mounts it.
func (a *applier) applyInOrder(items []item) progress {
	var result progress
	allApplied := true
	for i, item := range items {
		if !allApplied && item.ref.Kind != items[i-1].ref.Kind {
			break
		}
		ensured := a.tolerateInRollback(item.resource, item.ref.Target, a.ensure(item))
		result, allApplied = result.and(ensured), allApplied && (ensured.done() || a.hasLanded(item))
	}
	return result
}

func (a *applier) hasLanded(item item) bool {
	entry := a.Objects.Get(item.ref)
	return entry != nil && entry.Pending == 0 && !entry.Deleting && !entry.Gone && a.matches(entry.Applied, item)
}

// overlayChart gives a release's items, with the step's `with` laid over those that its kind and name pick.
func (a *applier) overlayChart(wanted wantedRelease) ([]item, progress) {
	if a.fields == nil {
		return wanted.items, progress{}
	}
	patch, _, err := a.fields.Manifest(with(a.scope(wanted.target), a.variables))
	if err != nil {
		return nil, a.explain(err, wanted.target)
	}
	kind, name := kube.TextAt(patch, "kind"), kube.TextAt(patch, "metadata", "name")
	items := slices.Clone(wanted.items)
	result := fail(events.ReasonInvalid, "with: release %s has no %s", wanted.request.Release, events.Ref{Kind: kind, Name: cmp.Or(name, "*")})
	for i, item := range items {
		if item.ref.Kind != kind || name != "" && item.ref.Name != name {
			continue
		}
		items[i], result = a.overlayWithinLimit(item)
		if !result.done() {
			break
		}
	}
	return items, result
}
