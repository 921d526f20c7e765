package projections

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sort"

	"github.com/reckon-dev/reckon/events"
)

// World is the newest known copy of each watched object. It may lag behind the
// cluster, so an object's absence proves nothing. It is not safe for concurrent use.
type World struct {
	copies map[place]*Copy
	// byKey holds the copies of each instance's name, in the order of their places.
	byKey    map[events.Key][]*Copy
	watches  map[events.Watch]watchState
	restores int
}

type place struct {
	role events.Role
	ref  events.Ref
}

type watchState struct {
	epoch    int64
	compared bool
}

// Copy is an object at one version. With no Object, it marks that the object left at that version.
type Copy struct {
	Role    events.Role
	Ref     events.Ref
	UID     string
	Version uint64
	// Instance is the key of the instance that it is or belongs to.
	Instance events.Key
	Object   json.RawMessage
	Trace    string

	epoch int64
	// observed is false while the object is known only from a response. The bridge would then not report its deletion.
	observed bool
	// observedVersion is that of the newest observation, which decides observed.
	observedVersion uint64
	// fromResponse means that the copy came from a response, and no observation has matched it yet.
	fromResponse bool
	// confirmed means that the copy came from a response, and the bridge has since reported the same version.
	confirmed bool
	// expiring marks a tombstone or a response that the next call of Expire forgets.
	expiring bool
}

// Change is a difference in the world. Before or After is nil where there is no object.
type Change struct{ Before, After *Copy }

// Either returns the newer side that exists.
func (c Change) Either() *Copy {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// NewWorld returns an empty world.
func NewWorld() *World {
	return &World{copies: map[place]*Copy{}, byKey: map[events.Key][]*Copy{}, watches: map[events.Watch]watchState{}}
}

// Observe folds one observation, which may be late or a repeat, and returns what it changed.
func (w *World) Observe(observation events.Observation) []Change {
	watch := w.watches[observation.Watch]
	if observation.Epoch < watch.epoch {
		return nil
	}
	if observation.Epoch > watch.epoch {
		if watch.epoch != 0 {
			w.restores++
		}
		watch.epoch = observation.Epoch
	}
	watch.compared = watch.compared || observation.Change == events.Compared
	w.watches[observation.Watch] = watch
	if observation.Change == events.Compared {
		return w.dropUnlisted(observation)
	}
	seen := &Copy{
		Role: observation.Role, Ref: observation.Ref(), UID: observation.UID, Version: observation.ResourceVersion,
		Instance: observation.Instance, Trace: observation.Trace, epoch: observation.Epoch, observed: true, observedVersion: observation.ResourceVersion,
	}
	if observation.Change == events.Seen {
		seen.Object = observation.Object
	}
	cached := w.copies[place{seen.Role, seen.Ref}]
	if cached != nil && !seen.replaces(cached) {
		if seen.Version >= cached.observedVersion {
			cached.observedVersion, cached.observed = seen.Version, cached.UID == seen.UID && seen.Object != nil
		}
		// The bridge has seen this very version, so it would notice a restore to before it.
		if cached.fromResponse && seen.repeats(cached) {
			cached.fromResponse, cached.confirmed = false, true
		}
		return nil
	}
	return w.replace(cached, seen)
}

// replaces reports whether an observation takes a copy's place. After a restore one version can have two
// contents, so a confirmed response gives way when that version is observed again, as it is at a resync.
func (c *Copy) replaces(cached *Copy) bool {
	return c.supersedes(cached) || cached.fromResponse && cached.expiring || cached.confirmed && c.repeats(cached)
}

func (c *Copy) supersedes(other *Copy) bool {
	switch {
	case c.epoch != other.epoch:
		return c.epoch > other.epoch
	case c.Version != other.Version:
		return c.Version > other.Version
	}
	return c.Object == nil && c.UID == other.UID
}

func (c *Copy) repeats(other *Copy) bool {
	return c.Object != nil && other.Object != nil && c.epoch == other.epoch && c.UID == other.UID && c.Version == other.Version
}

// dropUnlisted forgets the copies that a comparison does not confirm: those from an earlier
// epoch, and those that came and went without the bridge seeing them.
func (w *World) dropUnlisted(compared events.Observation) []Change {
	var changes []Change
	for at, cached := range w.copies {
		if watchOf(at) == compared.Watch && (cached.epoch < compared.Epoch || !cached.observed && cached.Version <= compared.ResourceVersion) {
			if cached.Object == nil && cached.epoch == compared.Epoch {
				continue
			}
			changes = append(changes, w.replace(cached, nil)...)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return a.Before.Ref.Compare(b.Before.Ref) })
	return changes
}

func watchOf(at place) events.Watch {
	return events.Watch{Target: at.ref.Target, Role: at.role, Group: at.ref.Group, Kind: at.ref.Kind}
}

// replace swaps one copy of an object for another. Either may be nil.
func (w *World) replace(old, next *Copy) []Change {
	change := Change{old.present(), next.present()}
	if next != nil {
		w.copies[place{next.Role, next.Ref}] = next
	} else if old != nil {
		delete(w.copies, place{old.Role, old.Ref})
	}
	if before := change.Before; before != nil && before.Instance != "" && (change.After == nil || change.After.Instance != before.Instance) {
		copies := w.byKey[before.Instance]
		i, _ := slices.BinarySearchFunc(copies, before, comparePlaces)
		w.byKey[before.Instance] = slices.Delete(copies, i, i+1)
		if len(copies) == 1 {
			delete(w.byKey, before.Instance)
		}
	}
	if after := change.After; after != nil && after.Instance != "" {
		copies := w.byKey[after.Instance]
		if i, found := slices.BinarySearchFunc(copies, after, comparePlaces); found {
			copies[i] = after
		} else {
			w.byKey[after.Instance] = slices.Insert(copies, i, after)
		}
	}
	if change.Either() == nil {
		return nil
	}
	return []Change{change}
}

func comparePlaces(a, b *Copy) int {
	if a.Role != b.Role {
		return cmp.Compare(a.Role, b.Role)
	}
	return a.Ref.Compare(b.Ref)
}

func (c *Copy) present() *Copy {
	if c == nil || c.Object == nil {
		return nil
	}
	return c
}

// Restores counts the times that a watch has started a new epoch. Read it before a request, and pass it to [World.AddResponse].
func (w *World) Restores() int { return w.restores }

// AddResponse adds the response to a write or a fresh read, so that observing the same version later
// changes nothing. It ignores a response that may be from before a restore.
func (w *World) AddResponse(restores int, response Copy) {
	at := place{response.Role, response.Ref}
	cached := w.copies[at]
	response.epoch, response.fromResponse = w.watches[watchOf(at)].epoch, true
	if cached != nil && cached.UID == response.UID {
		response.observed, response.observedVersion, response.Trace = cached.observed && cached.Object != nil, cached.observedVersion, cached.Trace
		response.fromResponse = cached.fromResponse || !response.repeats(cached)
		response.confirmed = !response.fromResponse
	}
	if restores == w.restores && (cached == nil || !cached.supersedes(&response)) {
		w.replace(cached, &response)
	}
}

// MarkGone removes a copy that a response has shown to be gone, unless a newer one has come meanwhile.
func (w *World) MarkGone(cached *Copy) {
	if cached != nil && w.copies[place{cached.Role, cached.Ref}] == cached {
		tombstone := *cached
		tombstone.Object, tombstone.fromResponse, tombstone.expiring = nil, true, false
		w.replace(cached, &tombstone)
	}
}

// Retract forgets a copy that a later response has shown to be from before a restore, unless another has come meanwhile.
func (w *World) Retract(cached *Copy) {
	if w.copies[place{cached.Role, cached.Ref}] == cached {
		w.replace(cached, nil)
	}
}

// Expire forgets the tombstones and responses that were already there at its last call. Until then, any
// observation replaces such a response, even an older one. That covers a restore of etcd to before the
// response, which starts no epoch if the bridge never saw that version.
func (w *World) Expire() {
	for _, cached := range w.copies {
		if cached.expiring {
			w.replace(cached, nil)
		}
		cached.expiring = cached.Object == nil || cached.fromResponse
	}
}

// Retain forgets every other watch, and its copies. It is for watches that have been given up.
func (w *World) Retain(watches map[events.Watch]bool) {
	for at, cached := range w.copies {
		if _, known := w.watches[watchOf(at)]; known && !watches[watchOf(at)] {
			w.replace(cached, nil)
		}
	}
	maps.DeleteFunc(w.watches, func(watch events.Watch, _ watchState) bool { return !watches[watch] })
}

// Get returns the copy of an object, or nil.
func (w *World) Get(role events.Role, ref events.Ref) *Copy {
	return w.copies[place{role, ref}].present()
}

// Of returns the copies in one role that belong to an instance's name, in the order of [events.Ref.Compare].
func (w *World) Of(role events.Role, key events.Key) []*Copy {
	copies := w.byKey[key]
	from := sort.Search(len(copies), func(i int) bool { return copies[i].Role >= role })
	to := sort.Search(len(copies), func(i int) bool { return copies[i].Role > role })
	return append([]*Copy(nil), copies[from:to]...)
}

// Select returns the copies that match, in a fixed order.
func (w *World) Select(match func(*Copy) bool) []*Copy {
	var copies []*Copy
	for _, cached := range w.copies {
		if cached.Object != nil && match(cached) {
			copies = append(copies, cached)
		}
	}
	slices.SortFunc(copies, func(a, b *Copy) int { return a.Ref.Compare(b.Ref) })
	return copies
}

// Compared reports whether a watch has been compared with its cluster.
func (w *World) Compared(watch events.Watch) bool { return w.watches[watch].compared }
