package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// mayHaveDeleteHooks is true too while the release's render has yet to be read again.
func (r *Release) mayHaveDeleteHooks() bool {
	render := r.Render(r.Deployed)
	return r.Deployed != "" && (render == nil || render.hasDeleteHooks())
}

// uninstall removes the releases that have delete hooks, each between its hooks and after all that depends on it. It leaves the
// hooks' own objects and all else to its caller. Doomed reports whether the caller would delete an entry, and by is for those deletes.
func (t *Turn) uninstall(r *renderer, releases []*Release, doomed func(*Entry) bool, at attempt, by events.StepID) progress {
	if t.Deletion != nil && t.Deletion.Gone {
		return progress{}
	}
	releases = slices.DeleteFunc(slices.Clone(releases), func(release *Release) bool {
		return !release.mayHaveDeleteHooks() || !t.Reachable(release.Target) || t.deletionPolicies().retainsResource(release.Resource)
	})
	// A resource has more predecessors than any of them has.
	slices.SortStableFunc(releases, func(a, b *Release) int { return cmp.Compare(len(b.After), len(a.After)) })
	var result progress
	for i, release := range releases {
		if !result.done() && len(release.After) < len(releases[i-1].After) {
			break
		}
		result = result.and(t.uninstallRelease(r, release, doomed, at, by))
	}
	return result
}

func (t *Turn) uninstallRelease(r *renderer, release *Release, doomed func(*Entry) bool, at attempt, by events.StepID) progress {
	remove := func(match func(*Entry) bool) progress {
		return t.removeInOrder(t.Objects.where(func(entry *Entry) bool { return match(entry) && doomed(entry) }), by)
	}
	if release.unread() != "" {
		return t.awaitLostRender(release)
	}
	operator := operator{Turn: t, renderer: r, attempt: at, id: release.ID, render: release.Render(release.Deployed)}
	if release.Operation == nil || release.Operation.Action != events.ReleaseDelete {
		dependents := remove(func(entry *Entry) bool { return slices.Contains(t.dependenciesOf(entry), release.Resource) })
		if !dependents.done() {
			return dependents
		}
		operator.begin(events.ReleaseDelete, release.Resource, release.After)
	}
	return operator.advance(func() progress {
		return remove(func(entry *Entry) bool { return entry.Release == release.ID && !entry.IsHook() })
	})
}

// uninstallPruned runs the delete hooks of the releases that a run prunes in full. If another release has taken over
// one of its objects, or some must wait for an approval, a release has not really gone, and its hooks could do harm.
func (t *Turn) uninstallPruned(r *renderer, leaving []*Release, isExtra func(*Entry) bool, by events.StepID) progress {
	run, policies := t.Run(by.Run), t.deletionPolicies()
	if run == nil || len(leaving) == 0 {
		return progress{}
	}
	leaving = slices.DeleteFunc(slices.Clone(leaving), func(release *Release) bool {
		render := release.Render(release.Deployed)
		return release.isTakingOver() || render != nil && slices.ContainsFunc(render.Objects, func(object events.ChartObject) bool {
			entry := t.Objects.Get(inTarget(object.Object, release.Target))
			return entry != nil && (!isExtra(entry) || policies.awaitsConfirmation(entry))
		})
	})
	doomed := func(entry *Entry) bool {
		return isExtra(entry) && policies.retained(entry).Reason == "" && !policies.awaitsConfirmation(entry)
	}
	return t.uninstall(r, leaving, doomed, attempt{by, run.Step(by.Step).Position}, by)
}

// endEmptyReleases forgets those of some releases that have no objects left.
func (t *Turn) endEmptyReleases(releases []*Release, by events.StepID) {
	for _, release := range releases {
		if t.Release(release.ID) != nil && !t.anyEntry(func(entry *Entry) bool { return entry.Release == release.ID }) {
			t.endRelease(t.Release(release.ID), by)
		}
	}
}

// releasesWhere lists the matching releases that have started.
func (s *State) releasesWhere(match func(*Release) bool) []*Release {
	return slices.DeleteFunc(slices.Clone(s.Releases), func(release *Release) bool { return release.Revision == 0 || !match(release) })
}

// uninstallAll is the teardown's step for delete hooks. It is apart from the last, so that a hook which cannot succeed can be skipped.
func (s stepRunner) uninstallAll() progress {
	keepData := s.whyDataStays()
	if s.Deletion.Orphan || s.Abandoned || s.renderer == nil {
		return progress{}
	}
	policies := s.deletionPolicies()
	// A hook may well delete the claims, so none runs beside data that nobody has asked to destroy.
	releases := s.releasesWhere(func(release *Release) bool {
		return !release.isTakingOver() && (keepData == "" || !s.anyEntry(func(entry *Entry) bool {
			return entry.Release == release.ID && (policies.guards(entry) || isStatefulSet(entry.Object))
		}))
	})
	doomed := func(entry *Entry) bool { return policies.keptByTeardown(entry, keepData).Reason == "" }
	return s.uninstall(s.renderer, releases, doomed, s.attempt(), events.StepID{Run: s.id.Run, Step: stepTeardown})
}

// endReleases ends a teardown whose objects are gone. It waits until the saved renders are too, unless their cluster is out of reach or refuses.
func (s stepRunner) endReleases() progress {
	for _, release := range slices.Clone(s.Releases) {
		s.endRelease(release, s.id)
	}
	s.discardUnusedRenders()
	var result progress
	for _, pending := range s.Commands() {
		target := pending.Target()
		if pending.Traits().ForRelease && s.Reachable(target) && (pending.Delay == nil || s.waitsOut(pending.Delay.Reason, target)) {
			result = result.and(awaitCommand(pending))
		}
	}
	return result
}

// waitsOut reports whether a delay in a target ends by itself, and nobody has given up on it.
// An agent that does not answer is soon either back or taken to be offline.
func (s *State) waitsOut(delay events.Reason, target string) bool {
	isBrief := delay == events.ReasonUnavailable || delay == events.ReasonUnreachable && s.Reachable(target)
	return isBrief && !s.Abandoned && !slices.Contains(s.AbandonedTargets, target)
}

// tearsDownChartsIn reports whether a teardown has a release left in a target, or has yet to delete what one has saved there.
func (s *State) tearsDownChartsIn(target string) bool {
	hasRelease := slices.ContainsFunc(s.Releases, func(release *Release) bool { return release.Target == target })
	isCleaningUp := slices.ContainsFunc(s.Commands(), func(pending *Pending) bool { return pending.Traits().ForRelease && pending.Target() == target })
	return s.Deletion != nil && (hasRelease || isCleaningUp)
}

// lastOfTheirReleases holds back a release's other objects while it has custom ones, whose finalizers only its own controller may remove.
func lastOfTheirReleases(entries []*Entry) []*Entry {
	var hasCustom map[string]bool
	for _, entry := range entries {
		if entry.Release != "" && kube.MayBeCustom(entry.Object.Group) {
			put(&hasCustom, entry.Release, true)
		}
	}
	return slices.DeleteFunc(entries, func(entry *Entry) bool { return hasCustom[entry.Release] && !kube.MayBeCustom(entry.Object.Group) })
}
