package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// mostForgotten bounds how long the expiry of tombstones holds up the end of a comparison.
const mostForgotten = 2000

// fetchedAtOnce is how many deletions are confirmed before any of them is published.
const fetchedAtOnce = 32

// queueReplaced says that whatever else had an object's name has left, just before that object's version.
func (c *comparison) queueReplaced(successor events.Observation) {
	name := nameOf(successor)
	for _, e := range c.log.objects[name] {
		if !e.isLeft && !e.shows(successor) {
			c.queueDifference(name.left(e.uid, e.instance, successor.ResourceVersion-1))
		}
	}
}

// endList turns to what the log has and the list has not.
func (c *comparison) endList(ctx context.Context) error {
	c.isListed = true
	// The watch has nothing to add up to the list's version, and an object that it added now would be missed here.
	if c.position < c.version {
		c.position, c.gap = c.version, true
	}
	return c.queueDeletions(ctx, c.log.names(func(e entry) bool { return c.isGone(e, c.version) || c.isDoubtful(e, c.version) }))
}

// isGone is true of an object that the list at a version lacks, unless it came after that.
func (c *comparison) isGone(e entry, listed uint64) bool {
	return !e.isLeft && !e.isListed && !c.isAfterList(e, listed)
}

// isDoubtful is true of a slower bridge's tombstone, which may hide a later object that readers still hold.
func (c *comparison) isDoubtful(e entry, listed uint64) bool {
	return e.isLeft && c.sawOtherBridge && !e.gap && !c.isAfterList(e, listed)
}

func (c *comparison) isAfterList(e entry, listed uint64) bool {
	return e.isRecent && e.version > listed && c.absence == nil
}

// queueDeletions takes a few names at a time, and judges each as it stands by then.
func (c *comparison) queueDeletions(ctx context.Context, names []objectName) error {
	if c.isCompacted && len(names) > 0 {
		c.fetchDeletions(names)
		return nil
	}
	count := min(len(names), c.config.PageSize)
	for _, name := range names[:count] {
		c.queueDeletion(name, c.version)
	}
	if count < len(names) {
		c.then(nil, func(ctx context.Context) error { return c.queueDeletions(ctx, names[count:]) })
		return nil
	}
	// The log must have all of this before it says that it has been compared.
	if err := c.flush(ctx); err != nil {
		return err
	}
	expired := c.expiredTombstones()
	if len(expired) == 0 {
		return c.finish(ctx)
	}
	c.then(func(ctx context.Context) error {
		c.forget(ctx, expired)
		return nil
	}, c.finish)
	return nil
}

// fetchDeletions asks for each name again, since a deletion needs a version at which the object is known to have left.
func (c *comparison) fetchDeletions(names []objectName) {
	count := min(len(names), fetchedAtOnce)
	c.fetch(names[:count], func(ctx context.Context, answers []page) error {
		for i, answer := range answers {
			c.queueDeletion(names[i], answer.version)
		}
		return c.queueDeletions(ctx, names[count:])
	})
}

// queueDeletion says that what had a name has left, if the list at a version lacks it.
func (c *comparison) queueDeletion(name objectName, listed uint64) {
	entries := c.log.objects[name]
	successor := slices.IndexFunc(entries, func(e entry) bool { return !e.isLeft && !c.isGone(e, listed) })
	version := listed
	if successor >= 0 {
		version = entries[successor].version - 1
	} else if c.absence != nil {
		version = c.log.newest + 1
	}
	for _, e := range entries {
		if c.isGone(e, listed) || c.isDoubtful(e, listed) && successor < 0 {
			c.queueDifference(name.left(e.uid, e.instance, version))
		}
	}
}

func (c *comparison) expiredTombstones() (expired []events.Observation) {
	now := c.config.Now()
	isExpired := func(e entry) bool { return e.isLeft && now.Sub(time.Unix(e.unixTime, 0)) >= c.config.TombstoneAge }
	names := c.log.names(isExpired)
	for _, name := range names[:min(len(names), mostForgotten)] {
		for _, e := range c.log.objects[name] {
			if isExpired(e) {
				tombstone := name.left(e.uid, e.instance, e.version)
				tombstone.Watch, tombstone.Epoch = c.source.Watch, e.epoch
				expired = append(expired, tombstone)
			}
		}
	}
	// If more remain, compare again soon. If the same ones come back, as from an agent's log, which cannot forget, that would not help.
	if len(names) > mostForgotten && expired[0].UID != c.firstForgotten {
		c.firstForgotten, c.hasMoreTombstones = expired[0].UID, true
	}
	return expired
}

// forget is housekeeping, so its failure does not fail the watch.
func (t *Tracker) forget(ctx context.Context, tombstones []events.Observation) {
	for _, tombstone := range tombstones {
		err := t.config.Log.Forget(ctx, tombstone)
		if err != nil && ctx.Err() == nil {
			t.config.Logger.WarnContext(ctx, "old tombstones could not be removed", "error", err)
		}
		if err != nil {
			return
		}
	}
}
