package workers

import (
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// holdIndex is who holds what, as observed. It may lag, so it can show that a
// release is not yet worth trying but never that one is safe. It is not safe for concurrent use.
type holdIndex struct {
	// held has the objects that bear the finalizer, and users their users. Both go by the UID of the held object.
	held  map[string]events.Ref
	users map[string]map[events.Ref]controllers.User
}

func newHoldIndex() *holdIndex {
	return &holdIndex{held: map[string]events.Ref{}, users: map[string]map[events.Ref]controllers.User{}}
}

// update notes a change in an object's metadata, and returns the UIDs of the held objects that it concerns.
func (x *holdIndex) update(ref events.Ref, before, after kube.Metadata) []string {
	concerned := controllers.HeldUIDs(before)
	for _, uid := range concerned {
		drop(x.users, uid, ref)
	}
	for _, uid := range controllers.HeldUIDs(after) {
		add(x.users, uid, ref, controllers.User{Ref: ref, Metadata: after})
		concerned = append(concerned, uid)
	}
	delete(x.held, before.UID)
	if after.HasFinalizer(events.HoldFinalizer) {
		x.held[after.UID] = ref
		concerned = append(concerned, after.UID)
	}
	return concerned
}

// inUse reports whether an object has a user.
func (x *holdIndex) inUse(uid string) bool { return len(x.users[uid]) > 0 }

// usersOf lists an object's users by UID. That order is unrelated to the one in which they go, so the first tends to stay long.
func (x *holdIndex) usersOf(uid string) []controllers.User {
	return slices.SortedFunc(maps.Values(x.users[uid]), func(a, b controllers.User) int { return strings.Compare(a.UID, b.UID) })
}

// holdsChanged updates the index, and queues the releases and teardowns that the change may allow. It needs the lock.
func (w *Worker) holdsChanged(ref events.Ref, before, after kube.Metadata) {
	for _, uid := range w.holds.update(ref, before, after) {
		held, ok := w.holds.held[uid]
		if !ok || !w.owns(held.Key()) {
			continue
		}
		if !w.holds.inUse(uid) {
			w.push(Task{kind: releaseHold, object: held}, urgent)
		}
		if n := w.names[held.Key()]; n != nil && slices.ContainsFunc(n.incarnations, func(inc *incarnation) bool { return inc.state.Deletion != nil || n.looking }) {
			w.enqueue(held.Key(), urgent)
		}
	}
}

// recheckHolds queues a release of each held object that has no user. It needs the lock.
func (w *Worker) recheckHolds() {
	var unused []events.Ref
	for uid, ref := range w.holds.held {
		if !w.holds.inUse(uid) && w.owns(ref.Key()) {
			unused = append(unused, ref)
		}
	}
	slices.SortFunc(unused, events.Ref.Compare)
	for _, ref := range unused {
		w.push(Task{kind: releaseHold, object: ref}, urgent)
	}
}
