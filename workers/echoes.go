package workers

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// The observation of a look's own write, its echo, is no news to the world once that has the response. But it often
// comes first. So a change during a look wakes another only at that look's end, if no response has explained it.

// mostUnexplained bounds what is remembered of one look. With more changes than that, another is surely needed.
const mostUnexplained = 32

// unexplained is a change that was observed during a look.
type unexplained struct {
	role events.Role
	ref  events.Ref
	uid  string
	// version is 0 if the object has left.
	version uint64
}

// wakeForChange asks for a look at the name that a change is about. It needs the lock.
func (c *cache) wakeForChange(change projections.Change, level priority) {
	object := change.Either()
	n, earlier := c.names[object.Instance], c.unexplained[object.Instance]
	if n == nil || !n.looking || level != urgent || len(earlier) == mostUnexplained {
		c.enqueue(object.Instance, level)
		return
	}
	seen := unexplained{role: object.Role, ref: object.Ref, uid: object.UID}
	if change.After != nil {
		seen.version = object.Version
	}
	c.unexplained[object.Instance] = append(earlier, seen)
}

// explain passes over the changes that a response has caught up with, which for version 0 says that the object has left.
// It does not if another incarnation may have to hear of them. It needs the lock.
func (l lookup) explain(key events.Key, uid string, version uint64) {
	changes, incarnations := l.cache.unexplained[key], l.cache.incarnationsOf(key)
	if len(changes) == 0 || len(incarnations) != 1 || incarnations[0].id.Incarnation != l.by || l.restores != l.cache.world.Restores() {
		return
	}
	if l.role == events.RoleInstance && uid != incarnations[0].instance.UID { // a new instance has the name
		return
	}
	l.cache.unexplained[key] = slices.DeleteFunc(changes, func(change unexplained) bool {
		return change.role == l.role && change.ref == l.ref && change.uid == uid && change.version == version
	})
}

// wakeForUnexplained is called as a look ends. It needs the lock.
func (c *cache) wakeForUnexplained(key events.Key) {
	if len(c.unexplained[key]) > 0 {
		c.enqueue(key, urgent)
	}
	delete(c.unexplained, key)
}
