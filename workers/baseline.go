package workers

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// baseline is an inventory and the world's copies of the children, as they were last compared. Entries and copies are
// never changed, only replaced, so one that is still the same pointer need not be compared again. The zero value has nothing.
type baseline struct {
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

// candidates lists, in order, the objects whose entry or copy has been replaced since the baseline, and the unsettled ones.
func (b *baseline) candidates(objects engine.Inventory, copies []*projections.Copy) []candidate {
	var found []candidate
	for _, ref := range b.unsettled {
		found = append(found, candidate{ref: ref})
	}
	for old := b.copies; len(old) > 0 || len(copies) > 0; {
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
	for before, after := range objects.Since(b.objects) {
		found = append(found, candidate{cmp.Or(before, after).Object, before})
	}
	// An object may be listed twice. Those with an agreed entry were added last, so they are the ones that are dropped.
	slices.SortStableFunc(found, func(x, y candidate) int { return x.ref.Compare(y.ref) })
	return slices.CompactFunc(found, func(x, y candidate) bool { return x.ref == y.ref })
}

// knownState gives what examining the object again would give, if neither its copy nor the relevant part of its entry has changed.
func (s candidate) knownState(entry *engine.Entry) (events.LiveState, bool) {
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
