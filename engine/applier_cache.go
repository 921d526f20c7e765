package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// applierCache keeps an applier's last result in each remote target, so that the next turn need go through only the targets
// where something differs. A target's result depends only on the fields here, its own objects and the hub's.
type applierCache struct {
	by          events.StepID
	attempt     int64
	purpose     events.Purpose
	historyLost bool
	resources   []*workflow.Resource
	excluded    []string
	targets     map[string]events.TargetState
	objects     Inventory

	// dirty holds the targets to go through again: those with a decision or a pending command, and those that are behind.
	dirty   map[string]bool
	results map[string]progress
	judged  map[string][]events.Ref
}

// maxApplierCaches covers the steps of a plan that commonly run side by side.
const maxApplierCaches = 4

// findCache returns the applier's cache. It is nil if the turn has no [Cache], if there are charts, or if the targets depend on one another.
func (a *applier) findCache() *applierCache {
	if !a.renders.kept || len(a.inputs.Targets) == 0 || a.among != nil || a.fields != nil || a.renderer.revision.Needs().Charts() || a.hubNeedsTargets() {
		return nil
	}
	i := slices.IndexFunc(a.renders.appliers, func(cached *applierCache) bool { return cached.by == a.by })
	if i < 0 {
		a.renders.appliers = keepLast(a.renders.appliers, &applierCache{by: a.by}, maxApplierCaches)
		i = len(a.renders.appliers) - 1
	}
	cached := a.renders.appliers[i]
	if slices.Contains(a.usedCaches, cached) { // a second pass would forget what the first has judged
		return nil
	}
	a.usedCaches = append(a.usedCaches, cached)
	return cached
}

// hubNeedsTargets reports whether any of the hub's resources follows or reads a remote one.
func (r *renderer) hubNeedsTargets() bool {
	return slices.ContainsFunc(r.revision.Resources, func(resource *workflow.Resource) bool {
		return resource.Targets == nil && slices.ContainsFunc(slices.Concat(resource.After, resource.ReadyWhen.Mentions(), resource.FailWhen.Mentions()), r.isRemote)
	})
}

// refresh forgets the targets that the applier must go through again, and lists them.
func (c *applierCache) refresh(a *applier) []string {
	now := applierCache{
		by: a.by, historyLost: a.HistoryLost, resources: a.resources, excluded: a.Excluded.Targets, targets: a.Targets, objects: a.Objects,
		dirty: map[string]bool{}, results: map[string]progress{}, judged: map[string][]events.Ref{},
	}
	if a.step != nil {
		now.attempt, now.purpose = a.step.Position, a.renderer.run.Purpose
	}
	for _, pending := range a.Pending { // a command's delay is not in its object's entry
		if !pending.Traits().Replies {
			now.dirty[pending.Object.Target] = true
		}
	}
	maps.Copy(now.dirty, a.Behind)
	last := *c
	*c = now
	if last.dirty == nil || last.attempt != now.attempt || last.purpose != now.purpose || last.historyLost != now.historyLost ||
		!slices.Equal(last.resources, now.resources) || !slices.Equal(last.excluded, now.excluded) || !maps.Equal(last.targets, now.targets) {
		return a.targetNames()
	}
	stale := last.dirty
	for before, after := range now.objects.Since(last.objects) {
		stale[cmp.Or(before, after).Object.Target] = true
	}
	maps.Copy(stale, now.dirty)
	if stale[events.Local] {
		return a.targetNames()
	}
	c.results, c.judged = last.results, last.judged
	for target := range stale {
		delete(c.results, target)
		delete(c.judged, target)
	}
	delete(c.results, events.Local)
	return sortedKeys(stale)
}

// wasJudged reports whether a step has decided an object's readiness in this turn, or found it in its cache.
func (t *Turn) wasJudged(ref events.Ref) bool {
	return t.judged[ref] || slices.ContainsFunc(t.usedCaches, func(cached *applierCache) bool {
		return slices.Contains(cached.judged[ref.Target], ref)
	})
}
