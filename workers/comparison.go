package workers

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// comparison is an inventory and the world's copies of the children, as they were last compared. Entries and copies
// are never changed, only replaced, so one that is still the same pointer needs no new comparison. The zero value has compared nothing.
type comparison struct {
	objects engine.Inventory
	copies  []*projections.Copy
	// revisions are those whose reads were compared.
	revisions string
	// unsettled are the objects on which the two did not agree.
	unsettled []events.Ref
}

// candidate is an object on which an inventory and the world may disagree.
type candidate struct {
	ref events.Ref
	// agreed is the entry that agreed with the world's present copy, if only the entry has changed since.
	agreed *engine.Entry
}

// candidates lists, in order, the objects whose entry or copy has been replaced since the comparison, and the unsettled ones.
func (c *comparison) candidates(objects engine.Inventory, copies []*projections.Copy) []candidate {
	var found []candidate
	for _, ref := range c.unsettled {
		found = append(found, candidate{ref: ref})
	}
	for old := c.copies; len(old) > 0 || len(copies) > 0; {
		switch {
		case len(old) > 0 && len(copies) > 0 && old[0] == copies[0]:
			old, copies = old[1:], copies[1:]
		case len(copies) == 0 || len(old) > 0 && old[0].Ref.Compare(copies[0].Ref) < 0:
			found, old = append(found, candidate{ref: old[0].Ref}), old[1:]
		default:
			if len(old) > 0 && old[0].Ref == copies[0].Ref {
				old = old[1:]
			}
			found, copies = append(found, candidate{ref: copies[0].Ref}), copies[1:]
		}
	}
	for before, after := range objects.Since(c.objects) {
		found = append(found, candidate{cmp.Or(before, after).Object, before})
	}
	// An object may be listed twice. Those with an agreed entry were added last, so they are the ones that are dropped.
	slices.SortStableFunc(found, func(a, b candidate) int { return a.ref.Compare(b.ref) })
	return slices.CompactFunc(found, func(a, b candidate) bool { return a.ref == b.ref })
}

// knownSight gives what examining the object again would give, if neither its copy nor the relevant part of its entry has changed.
func (s candidate) knownSight(entry *engine.Entry) (events.LiveState, bool) {
	switch old := s.agreed; {
	case old == nil || old.Pending != 0 || old.UID != entry.UID || old.Stamp != entry.Stamp || old.Deleting != entry.Deleting || entry.Gone:
	case old.Deleting:
		return events.LiveState{Terminating: true}, true
	case old.Live != nil:
		return *old.Live, true
	}
	return events.LiveState{}, false
}

// children lists the world's copies that bear the instance's name, in order.
func (g *gatherer) children() (copies []*projections.Copy) {
	g.locked(func() { copies = g.world.Of(events.RoleChild, g.inc.id.Key) })
	return copies
}

func copyOf(ref events.Ref, copies []*projections.Copy) *projections.Copy {
	if i, found := slices.BinarySearchFunc(copies, ref, func(cached *projections.Copy, ref events.Ref) int { return cached.Ref.Compare(ref) }); found {
		return copies[i]
	}
	return nil
}
