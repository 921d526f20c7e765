package sim

import (
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// noteHeld keeps track of whether each hold of an instance has only ever meant one object.
func (c *checker) noteHeld(l *life, instance *model.Object) {
	for _, use := range l.revision.Uses {
		key, named := useKey(c.hub.Cluster, use, instance.Tree)
		if !use.Hold || use.Optional || !named {
			continue
		}
		uid := ""
		if used := c.hub.Find(key); used != nil {
			uid = used.UID
		}
		if l.held == nil {
			l.held = map[string]string{}
		}
		if earlier, seen := l.held[use.ID]; seen && earlier != uid {
			uid = ""
		}
		l.held[use.ID] = uid
	}
}

// checkHolds fails if a held object goes, or Reckon leaves it free to, while something
// that was made with it remains, and its user is there to hold it.
func (c *checker) checkHolds(change model.Change) {
	how := "went"
	// A release takes away an object that has no other finalizer left.
	released := c.acting != nil && change.Before != nil && change.Before.HasFinalizer(events.HoldFinalizer) &&
		(change.After == nil || !change.After.HasFinalizer(events.HoldFinalizer))
	switch {
	case change.Before == nil, change.Actor == userActor && change.Before.Terminating():
		return
	case change.After == nil:
	case released:
		how = "lost its hold"
	default:
		return
	}
	for _, l := range c.lives {
		instance := c.object(l)
		if instance == nil || l.recovering || l.abandoned || !slices.Contains(slices.Collect(maps.Values(l.held)), change.Before.UID) {
			continue
		}
		if own := c.works[instance.UID]; released && (own != nil && own.stripped || instance.Labels[controllers.HoldLabel(change.Before.UID, l.revision.Name)] == "") {
			continue // Only its label could have told the release of it.
		}
		for _, object := range c.hub.Objects() {
			if w := c.works[object.UID]; w != nil && w.life == l && !w.stray && !c.mayRemain(w) {
				c.fail(holds, "%s %s while %s, which holds it, still had %s", change.Before.Key, how, l.key, object.Key)
			}
		}
	}
}
