package projections

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/packed"
)

// World is the newest known copy of each watched object. It may lag behind the
// cluster, so an object's absence proves nothing. It is not safe for concurrent use.
type World struct {
	watches  map[events.Watch]*watched
	byKey    map[events.Key]keyed
	restores int
	// serials counts the changes.
	serials uint64
}

// watched is what the world has of one watch.
type watched struct {
	events.Watch
	copies map[objectName]*Copy
	epoch  int64
	// observed is false while it has only responses.
	observed, compared bool
	dictionary         packed.Dictionary
}

type objectName struct{ namespace, name string }

func nameOf(ref events.Ref) objectName { return objectName{ref.Namespace, ref.Name} }

// keyed is what belongs to one instance's name.
type keyed struct {
	// copies are in the order of their places.
	copies []*Copy
	// changed is the serial of their last change.
	changed uint64
}

// NewWorld returns an empty world.
func NewWorld() *World {
	return &World{watches: map[events.Watch]*watched{}, byKey: map[events.Key]keyed{}}
}

func watchOf(role events.Role, ref events.Ref) events.Watch {
	return events.Watch{Target: ref.Target, Role: role, Group: ref.Group, Kind: ref.Kind}
}

// watch finds or adds one.
func (w *World) watch(id events.Watch) *watched {
	watch := w.watches[id]
	if watch == nil {
		watch = &watched{Watch: id, copies: map[objectName]*Copy{}}
		w.watches[id] = watch
	}
	return watch
}

// find may give a tombstone, or a copy that is packed.
func (w *World) find(role events.Role, ref events.Ref) (*watched, *Copy) {
	watch := w.watches[watchOf(role, ref)]
	if watch == nil {
		return nil, nil
	}
	return watch, watch.copies[nameOf(ref)]
}

// Observe folds one observation, which may be late or a repeat, and returns what it changed.
func (w *World) Observe(observation events.Observation) []Change {
	watch := w.watch(observation.Watch)
	if observation.Epoch < watch.epoch {
		return nil
	}
	if observation.Epoch > watch.epoch && watch.epoch != 0 {
		w.restores++
	}
	watch.epoch, watch.observed = observation.Epoch, true
	if observation.Change == events.Compared {
		watch.compared = true
		return w.dropUnlisted(watch, observation)
	}
	seen := Copy{
		Role: observation.Role, Ref: observation.Ref(), UID: observation.UID, Version: observation.ResourceVersion,
		Instance: observation.Instance, Trace: observation.Trace, epoch: observation.Epoch, observed: true, observedVersion: observation.ResourceVersion,
	}
	if observation.Change == events.Seen {
		seen.Object = observation.Object
	}
	cached := watch.copies[nameOf(seen.Ref)]
	if cached == nil || seen.replaces(cached) {
		return w.replace(watch, cached, new(seen))
	}
	if seen.Version >= cached.observedVersion {
		cached.observedVersion, cached.observed = seen.Version, cached.UID == seen.UID && seen.exists()
	}
	// The bridge has seen this very version, so it would notice a restore to before it.
	if cached.fromResponse && seen.repeats(cached) {
		cached.fromResponse, cached.echo = false, new(seen)
	}
	return nil
}

// dropUnlisted forgets the copies that a comparison does not confirm: those from an earlier
// epoch, and those that came and went without the bridge seeing them.
func (w *World) dropUnlisted(watch *watched, compared events.Observation) []Change {
	var changes []Change
	for _, cached := range watch.copies {
		if cached.epoch < compared.Epoch || cached.exists() && !cached.observed && cached.Version <= compared.ResourceVersion {
			changes = append(changes, w.replace(watch, cached, nil)...)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return a.Before.Ref.Compare(b.Before.Ref) })
	return changes
}

// replace swaps one copy of an object for another. Either may be nil.
func (w *World) replace(watch *watched, old, next *Copy) []Change {
	w.serials++
	if next != nil {
		// All the copies of a watch share its strings.
		next.Role, next.Ref.Target, next.Ref.Group, next.Ref.Kind = watch.Role, watch.Target, watch.Group, watch.Kind
		next.noteForeground(old)
		next.serial, watch.copies[nameOf(next.Ref)] = w.serials, next
	} else if old != nil {
		delete(watch.copies, nameOf(old.Ref))
	}
	change := Change{old.present(), next.present()}
	if before := change.Before; before != nil && before.Instance != "" && (change.After == nil || change.After.Instance != before.Instance) {
		copies := w.byKey[before.Instance].copies
		i, _ := slices.BinarySearchFunc(copies, before, comparePlaces)
		w.byKey[before.Instance] = keyed{slices.Delete(copies, i, i+1), w.serials}
		if len(copies) == 1 {
			delete(w.byKey, before.Instance)
		}
	}
	if after := change.After; after != nil && after.Instance != "" {
		copies := w.byKey[after.Instance].copies
		if i, found := slices.BinarySearchFunc(copies, after, comparePlaces); found {
			copies[i] = after
		} else {
			copies = slices.Insert(copies, i, after)
		}
		w.byKey[after.Instance] = keyed{copies, w.serials}
	}
	if change.Either() == nil {
		return nil
	}
	return []Change{change}
}

// Restores counts the times that a watch has started a new epoch. Read it before a request, and pass it to [World.AddResponse].
func (w *World) Restores() int { return w.restores }

// AddResponse adds the response to a write or a fresh read, so that observing the same version later
// changes nothing. It ignores a response that may be from before a restore.
func (w *World) AddResponse(restores int, response Copy) {
	watch := w.watch(watchOf(response.Role, response.Ref))
	cached := watch.copies[nameOf(response.Ref)]
	response.epoch, response.fromResponse = watch.epoch, true
	if cached != nil && cached.UID == response.UID {
		response.observed, response.observedVersion, response.Trace = cached.observed && cached.exists(), cached.observedVersion, cached.Trace
		response.fromResponse = cached.fromResponse || !response.repeats(cached)
		if !response.fromResponse {
			response.echo = cmp.Or(cached.echo, cached)
		}
	}
	if restores == w.restores && (cached == nil || !cached.supersedes(&response)) {
		w.replace(watch, cached, &response)
	}
}

// MarkGone removes a copy that a response has shown to be gone, unless a newer one has come meanwhile.
func (w *World) MarkGone(cached *Copy) {
	if cached == nil {
		return
	}
	if watch, current := w.find(cached.Role, cached.Ref); current != nil && current.serial == cached.serial {
		tombstone := *current
		tombstone.Object, tombstone.packed, tombstone.echo, tombstone.fromResponse, tombstone.expiring = nil, nil, nil, true, false
		w.replace(watch, current, &tombstone)
	}
}

// Retract forgets a copy that a later response has shown to be from before a restore, unless another has come meanwhile.
func (w *World) Retract(cached *Copy) {
	if watch, current := w.find(cached.Role, cached.Ref); current != nil && current.serial == cached.serial {
		w.replace(watch, current, nil)
	}
}

// Expire forgets the tombstones and responses that were already there at its last call. Until then, any
// observation replaces such a response, even an older one. That covers a restore of etcd to before the
// response, which starts no epoch if the bridge never saw that version.
func (w *World) Expire() {
	for _, watch := range w.watches {
		for _, cached := range watch.copies {
			if cached.expiring {
				w.replace(watch, cached, nil)
			}
			cached.expiring = !cached.exists() || cached.fromResponse
		}
	}
}

// Retain forgets every other watch that has been observed, and its copies. It is for watches that have been given up.
func (w *World) Retain(watches map[events.Watch]bool) {
	for id, watch := range w.watches {
		if watches[id] || !watch.observed && len(watch.copies) > 0 {
			continue
		}
		for _, cached := range watch.copies {
			w.replace(watch, cached, nil)
		}
		delete(w.watches, id)
	}
}

// PreferEchoes replaces the responses that belong to an instance's name with the observations
// of the same versions, which a resync would otherwise take for changes.
func (w *World) PreferEchoes(key events.Key) {
	for _, cached := range slices.Clone(w.byKey[key].copies) {
		if cached.echo != nil && cached.echo.Instance == key {
			w.replace(w.watches[watchOf(cached.Role, cached.Ref)], cached, new(*cached.echo))
		}
	}
}

// Pack compresses the copies that belong to an instance's name. Each is unpacked when it is next handed out.
func (w *World) Pack(key events.Key) {
	copies := w.byKey[key].copies
	for i, cached := range copies {
		if cached.packed != nil || cached.echo != nil {
			continue
		}
		// Whoever was handed the old one may still be reading it.
		watch, next := w.watches[watchOf(cached.Role, cached.Ref)], *cached
		next.Object, next.packed = nil, watch.dictionary.Pack(cached.Object)
		copies[i], watch.copies[nameOf(next.Ref)] = &next, &next
	}
}

// Changed gives a number that stays the same for as long as the copies of an instance's name do. It is 0 if there are none.
func (w *World) Changed(key events.Key) uint64 { return w.byKey[key].changed }

// Get returns the copy of an object, or nil.
func (w *World) Get(role events.Role, ref events.Ref) *Copy {
	_, cached := w.find(role, ref)
	return cached.present()
}

// Of returns the copies in one role that belong to an instance's name, in the order of [events.Ref.Compare].
func (w *World) Of(role events.Role, key events.Key) []*Copy {
	copies := slices.Clone(w.inRole(role, key))
	for i, cached := range copies {
		copies[i] = cached.present()
	}
	return copies
}

func (w *World) inRole(role events.Role, key events.Key) []*Copy {
	copies := w.byKey[key].copies
	from := sort.Search(len(copies), func(i int) bool { return copies[i].Role >= role })
	to := sort.Search(len(copies), func(i int) bool { return copies[i].Role > role })
	return copies[from:to]
}

// Instance identifies the instance that has a name, and leaves it packed. The UID is empty if there is none.
func (w *World) Instance(key events.Key) (ref events.Ref, uid string) {
	if copies := w.inRole(events.RoleInstance, key); len(copies) > 0 {
		return copies[0].Ref, copies[0].UID
	}
	return events.Ref{}, ""
}

// Keys lists, in order, the names that have any copy.
func (w *World) Keys() []events.Key { return slices.Sorted(maps.Keys(w.byKey)) }

// All returns the copies that a watch has, in the order of [events.Ref.Compare].
func (w *World) All(id events.Watch) []*Copy {
	var copies []*Copy
	if watch := w.watches[id]; watch != nil {
		for _, cached := range watch.copies {
			if cached.exists() {
				copies = append(copies, cached.present())
			}
		}
	}
	slices.SortFunc(copies, comparePlaces)
	return copies
}

// Compared reports whether a watch has been compared with its cluster.
func (w *World) Compared(id events.Watch) bool {
	watch := w.watches[id]
	return watch != nil && watch.compared
}
