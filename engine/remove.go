package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// removeInOrder deletes entries, each only after all that depend on it are gone. They must be
// up to date and in the inventory's order. Outside a teardown, an unreachable target is left behind.
func (t *Turn) removeInOrder(entries []*Entry, by events.StepID) progress {
	if by.Step != stepTeardown {
		entries = slices.DeleteFunc(entries, t.leaveBehind)
	}
	for len(entries) > 0 {
		var result progress
		before := t.Objects.Len()
		for _, entry := range t.withoutDependents(entries) {
			if result.status < waiting || !t.onlyAwaited(entry) {
				result = result.and(t.removeEntry(entry, by))
			}
		}
		if t.Objects.Len() == before {
			return result
		}
		for i, entry := range entries {
			entries[i] = t.Objects.Get(entry.Object)
		}
		entries = slices.DeleteFunc(entries, func(entry *Entry) bool { return entry == nil })
	}
	return progress{}
}

// onlyAwaited is true if removeEntry would do no more than say what it waits for.
func (t *Turn) onlyAwaited(entry *Entry) bool {
	return entry.Deleting && entry.Pending == 0 && entry.mayExist() && !t.Targets[entry.Object.Target].Deleted
}

func (t *Turn) leaveBehind(entry *Entry) bool {
	target := entry.Object.Target
	if t.Reachable(target) || t.Targets[target].Deleted {
		return false
	}
	if pending := t.Pending[entry.Pending]; pending != nil && !pending.Traits().Deletes {
		t.withdraw(entry)
	}
	t.deferTarget(target)
	return true
}

// withoutDependents picks the entries that no other among them depends on. A remote copy
// can be depended on only from its own cluster and the hub.
func (t *Turn) withoutDependents(entries []*Entry) []*Entry {
	needs := func(ids []string, entry *Entry) []string {
		for _, id := range t.dependenciesOf(entry) {
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
		return ids
	}
	var byAny, byHub, byTarget []string
	jobs := false
	for _, entry := range entries {
		jobs, byAny = jobs || entry.isStepJob(), needs(byAny, entry)
		if entry.Object.Target == events.Local {
			byHub = needs(byHub, entry)
		}
	}
	var free []*Entry
	for rest := entries; len(rest) > 0; {
		target, count := rest[0].Object.Target, 0
		byTarget = append(byTarget[:0], byHub...)
		for ; count < len(rest) && rest[count].Object.Target == target; count++ {
			byTarget = needs(byTarget, rest[count])
		}
		for _, entry := range rest[:count] {
			needed := slices.Contains(byTarget, entry.Resource)
			if target == events.Local {
				needed = slices.Contains(byAny, entry.Resource) || jobs && !entry.isStepJob() // a step's Job may mount anything
			}
			if !needed {
				free = append(free, entry)
			}
		}
		rest = rest[count:]
	}
	if len(free) == 0 {
		// Two revisions disagreed about the order, so the latest to be applied goes first.
		return []*Entry{slices.MaxFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.Stamp, b.Stamp) })}
	}
	return lastOfTheirReleases(free)
}

// dependenciesOf lists the resources that must outlast an object. For one that was
// found after its history was lost, only the revision knows.
func (t *Turn) dependenciesOf(entry *Entry) []string {
	if inputs := t.teardownInputs(); entry.Applied == nil && entry.After == nil && inputs != nil {
		if resource := t.revision(inputs.Revision).Resource(entry.Resource); resource != nil {
			return resource.After
		}
	}
	return entry.After
}

// removeEntry takes one object a step closer to being gone.
func (t *Turn) removeEntry(entry *Entry, by events.StepID) progress {
	ref := entry.Object
	if t.Targets[ref.Target].Deleted {
		t.forget(entry, events.ReasonAbandoned)
		return progress{}
	}
	if !t.Reachable(ref.Target) {
		return wait(events.ReasonUnreachable, "%s: %s", ref, t.Targets[ref.Target].WhyUnreachable()).about(ref)
	}
	if pending := t.Pending[entry.Pending]; pending != nil && pending.Traits().Deletes {
		return awaitCommand(pending)
	}
	t.withdraw(entry)
	entry = t.Objects.Get(ref)
	switch {
	case !entry.mayExist() && (ref.Target == events.Local || entry.Gone || !t.resultMayBeLost(entry)):
		t.forget(entry, "")
		return progress{}
	case entry.Deleting:
		return wait(events.ReasonTerminating, "%s: waiting for it to go", ref).about(ref)
	case entry.Refused.Reason != "" && entry.RefusedDelete:
		return fail(entry.Refused.Reason, "%s: %s", ref, entry.Refused.Message).about(ref)
	}
	t.issueOn(events.VerbDelete, entry, by)
	return busy()
}

func (t *Turn) forget(entry *Entry, kept events.Reason) {
	t.withdraw(entry)
	t.emit(events.ObjectForgotten{Object: entry.Object, Kept: kept})
}

// forgetKept takes the entries that are to be kept out of the inventory, and
// returns the others. A Job first loses Reckon's finalizer.
func (t *Turn) forgetKept(entries []*Entry, by events.StepID, keep func(*Entry) events.Problem) ([]*Entry, progress) {
	var result progress
	return slices.DeleteFunc(entries, func(entry *Entry) bool {
		why := keep(entry)
		if why.Reason == "" || entry.Deleting {
			return false
		}
		pending := t.Pending[entry.Pending]
		switch {
		case !isJob(entry.Object) || entry.Job.Released || entry.UID == "" || entry.Gone || !t.Reachable(entry.Object.Target):
			t.withdraw(entry)
			if !t.Objects.Get(entry.Object).mayExist() {
				why = events.Problem{}
			}
			t.emit(events.ObjectForgotten{Object: entry.Object, Kept: why.Reason, Message: why.Message})
		case pending != nil && pending.Traits().Releases:
			result = result.and(awaitCommand(pending))
		default:
			t.issueOn(events.VerbRelease, entry, by)
			result = result.and(busy())
		}
		return true
	}), result
}

// prune removes what is no longer declared. If anything cannot be rendered, it
// cannot be known what is declared, and nothing is removed.
func (t *Turn) prune(r *renderer, by events.StepID, excluded exclusions) progress {
	declared, unknown := make(map[events.Ref]bool, t.Objects.Len()), map[valueKey]bool{}
	for _, resource := range r.revision.Resources {
		for _, target := range r.targetsOf(resource) {
			rendering := r.render(resource, target)
			if !rendering.progress.done() {
				if !resource.Manual && t.Reachable(target) && !excluded.covers(resource, target) {
					return rendering.progress
				}
				unknown[valueKey{resource.ID, target}] = true
			}
			for _, item := range rendering.items {
				// A manual object that a step failed to make would otherwise be pending for ever.
				entry := t.Objects.Get(item.ref)
				unmade := resource.Manual && by.Run != 0 && entry != nil && entry.UID == "" && entry.Pending == 0 && !entry.InDoubt
				declared[item.ref] = declared[item.ref] || !unmade
			}
		}
	}
	isExtra := func(entry *Entry) bool {
		return !declared[entry.Object] && !entry.isStepJob() && !unknown[valueKey{entry.Resource, entry.Object.Target}] && !r.releaseKeeps(entry)
	}
	leaving := t.releasesWhere(func(release *Release) bool {
		_, isWanted := r.wantedReleases()[release.ID]
		return !isWanted && !unknown[valueKey{release.Resource, release.Target}]
	})
	uninstalled := t.giveUpTakeOvers(r, leaving, isExtra, by)
	if uninstalled.done() {
		uninstalled = t.uninstallPruned(r, leaving, isExtra, by)
	}
	if !uninstalled.done() {
		return uninstalled
	}
	policies := t.deletionPolicies()
	extra, result := t.forgetKept(t.Objects.where(isExtra), by, policies.retained)
	// A change has had its approval by now. A rollback or a repair leaves such an object for the next change to ask about.
	extra = slices.DeleteFunc(extra, policies.awaitsConfirmation)
	result = result.and(t.removeInOrder(extra, by))
	t.endEmptyReleases(leaving, by)
	return result
}
