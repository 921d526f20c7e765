package engine

import (
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Risk says how some inputs could make the instance unwell although their revision starts no run, or gives nothing.
// A rollout makes an instance at risk wait its turn, or one mistyped readyWhen would degrade them all at once.
func (s *State) Risk(revisions Revisions, inputs *events.Inputs) string {
	change := newRevisionChange(s, revisions, s.Attempted, inputs)
	for _, resource := range change.after.revision.Resources {
		if ref, found := change.turnsUnready(resource); found {
			return fmt.Sprintf("%s may no longer count as ready", ref)
		}
	}
	if change.before.revision.User == change.after.revision.User {
		return ""
	}
	for _, entry := range s.Objects.Sorted() {
		if entry.Applied != nil && entry.As != change.after.userFor(entry.Object) {
			return fmt.Sprintf("%s would be applied as another user", entry.Object)
		}
	}
	return ""
}

// turnsUnready finds an object that is ready, and is not by the resource's new conditions.
func (c revisionChange) turnsUnready(resource *workflow.Resource) (ref events.Ref, found bool) {
	edits := c.after.revision.ResourceEdits(c.before.revision, resource.ID)
	isEdited := slices.Contains(edits, "readyWhen") || slices.Contains(edits, "failWhen")
	if !isEdited && !resource.ReadyWhen.ReadsAny(c.schemaChanges) && !resource.FailWhen.ReadsAny(c.schemaChanges) {
		return ref, false
	}
	items := map[events.Ref]item{}
	for _, target := range c.after.targetsOf(resource) {
		for _, rendered := range c.after.render(resource, target).items {
			items[rendered.ref] = rendered
		}
	}
	for _, entry := range c.state.Objects.Sorted() {
		if entry.Resource != resource.ID || !entry.Health.Ready || !entry.judgeable() {
			continue
		}
		judged, isRendered := items[entry.Object]
		if !isRendered {
			judged = item{ref: entry.Object, resource: resource}
		}
		if !c.after.health(entry, judged).Ready {
			return entry.Object, true
		}
	}
	return ref, false
}
