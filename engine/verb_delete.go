package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// delete removes what it names even if that is retained: the step asks for it outright.
// It fails if that would take along a retained object which it does not name.
func (s stepRunner) delete() progress {
	policies, entries := s.deletionPolicies(), s.toDelete()
	for _, entry := range entries {
		if policy, inner := policies.of(entry); policy == workflow.DeletionRetain && inner != nil && !slices.Contains(entries, inner) {
			return fail(events.ReasonInvalid, "%s: %s", entry.Object, wouldTakeAlong(inner.Object)).about(entry.Object)
		}
	}
	releases := s.releasesWhere(func(release *Release) bool { return s.deletes(release.Resource, release.Target) })
	isNamed := func(entry *Entry) bool { return s.deletes(entry.Resource, entry.Object.Target) }
	result := s.uninstall(s.renderer, releases, isNamed, s.attempt(), s.id)
	if result.done() {
		result = s.removeInOrder(s.toDelete(), s.id)
		s.endEmptyReleases(releases, s.id)
	}
	return result
}

func (s stepRunner) toDelete() []*Entry {
	return s.Objects.where(func(entry *Entry) bool { return s.deletes(entry.Resource, entry.Object.Target) })
}

func (s stepRunner) deletes(resource, target string) bool {
	return slices.Contains(s.definition.Resources, resource) && (target == events.Local || s.selectsTarget(target))
}
