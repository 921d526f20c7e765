package bridge

import (
	"context"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// comparison reads the log, then the list page by page, and publishes how they differ, while the watch goes on.
// All pages show the cluster at one version, so whatever the watch publishes can be told to be before or after them.
// If etcd compacts that version, the remaining pages show a later one.
type comparison struct {
	*Tracker
	// log has only what the watch has published meanwhile, until the rest has been read.
	log *recorded
	// next is the read that the driver has yet to take.
	next *Read
	// version is the list's, and 0 until its first page.
	version uint64
	// isCompacted means that some pages are of a later version, so the list does not say when an absent object left.
	isCompacted bool
	// isListed means that every page has been published, and only deletions are left.
	isListed bool
	// absence is the error that said that the cluster lacks the kind.
	absence     error
	differences int
	// mustReopen means that the open watch is of no more use.
	mustReopen bool
	// hasMoreTombstones means that too many have expired to be forgotten at once.
	hasMoreTombstones bool
}

// Read is the slow part of one step of a comparison.
type Read struct {
	of *comparison
	// request must not touch the tracker's state, or the comparison's.
	request func(context.Context) error
	err     error
	apply   func(context.Context) error
}

// Do may be called while the tracker is in use. It publishes nothing.
func (r *Read) Do(ctx context.Context) {
	if r.request != nil {
		r.err = r.request(ctx)
	}
}

// then sets the next step. With no request, it only lets the watch's events go first.
func (c *comparison) then(request, apply func(context.Context) error) {
	c.next = &Read{of: c, request: request, apply: apply}
}

// NextRead gives each read of a comparison once, and otherwise nil.
func (t *Tracker) NextRead() (read *Read) {
	if c := t.comparison; c != nil {
		read, c.next = c.next, nil
	}
	return read
}

// Apply publishes what a read has found. If it says to reopen, the driver closes the watch and calls Open,
// without Interrupt. A kind that is not served counts as empty, and the error then wraps [kube.ErrNoKind].
func (t *Tracker) Apply(ctx context.Context, read *Read) (reopen bool, err error) {
	c := read.of
	if c != t.comparison {
		return false, nil
	}
	c.mustReopen, err = false, read.err
	if err == nil {
		err = t.flush(ctx)
	}
	if err == nil {
		err = read.apply(ctx)
	}
	if err == nil {
		err = t.flush(ctx)
	}
	if err != nil {
		t.comparison = nil
	}
	return c.mustReopen, err
}

// Compare makes a whole comparison. A watch that is open must be reopened afterwards.
func (t *Tracker) Compare(ctx context.Context) error {
	if err := t.flush(ctx); err != nil {
		return err
	}
	t.beginComparison()
	for t.comparison != nil {
		if err := t.compareInPlace(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tracker) compareInPlace(ctx context.Context) error {
	read := t.NextRead()
	read.Do(ctx)
	_, err := t.Apply(ctx, read)
	return err
}

// beginComparison reads the log first: whatever any bridge has put there is then no newer than the list.
func (t *Tracker) beginComparison() {
	c := &comparison{Tracker: t, log: newRecorded()}
	t.comparison = c
	own := t.cursor
	var log *recorded
	c.then(func(ctx context.Context) (err error) {
		log, err = readRecorded(ctx, t.config.Log, t.source.Watch)
		return err
	}, func(ctx context.Context) error {
		return c.takeLog(ctx, log, own)
	})
}

// takeLog is given the tracker's own cursor as it was before the log was read.
func (c *comparison) takeLog(ctx context.Context, log *recorded, own events.Cursor) error {
	c.sawOtherBridge = c.sawOtherBridge || (c.loaded && log.stored != c.saved)
	for name, entries := range c.log.objects {
		for _, e := range entries {
			log.put(name, e)
		}
	}
	c.log = log
	if log.epoch == 0 {
		return c.beginEpoch(ctx, "")
	}
	log.note(own.Epoch, max(own.ResourceVersion, c.position))
	for _, cursor := range []events.Cursor{log.stored, own} {
		if cursor.Epoch == log.epoch {
			log.complete = max(log.complete, cursor.ResourceVersion)
		}
	}
	if log.epoch != own.Epoch {
		c.enterEpoch()
	}
	c.noteAllAhead()
	// After a gap many objects may differ.
	c.readPage("", c.cause == Expired)
	return nil
}

// noteAllAhead keeps an open watch from overwriting what a faster bridge has published.
func (c *comparison) noteAllAhead() {
	if c.position == 0 {
		return
	}
	for name, entries := range c.log.objects {
		for _, e := range entries {
			if e.epoch == c.log.epoch {
				c.noteAhead(name, e.version)
			}
		}
	}
}

// beginEpoch starts the list again, and has all of it published. The reason is empty if the log was.
func (c *comparison) beginEpoch(ctx context.Context, reason string) error {
	c.log.note(max(c.config.Now().UnixMilli(), c.log.epoch+1, c.cursor.Epoch+1), 0)
	c.log.complete, c.isListed, c.isCompacted = 0, false, false
	c.enterEpoch()
	c.readPage("", true)
	if reason == "" {
		return nil
	}
	c.config.Logger.InfoContext(ctx, "publishing every object again in a new epoch", "reason", reason)
	// Readers ignore an old epoch once they have heard of a new one, so no successor may resume in it.
	return c.storeCursor(ctx)
}

// enterEpoch gives up the watch, which may still have events from before a restore, and all that it has said.
func (c *comparison) enterEpoch() {
	c.cursor = events.Cursor{Epoch: c.log.epoch}
	c.position, c.gap, c.mustReopen = 0, true, true
	c.ahead, c.aheadUpTo = nil, 0
	for _, entries := range c.log.objects {
		for i := range entries {
			entries[i].isRecent, entries[i].isListed = false, false
		}
	}
}

// finish says that the log agrees with the list, and lets the cursor follow the position again.
func (c *comparison) finish(ctx context.Context) error {
	compared := events.Observation{Change: events.Compared, ResourceVersion: c.version}
	if c.absence != nil {
		compared.ResourceVersion = c.log.newest
		c.position, c.ahead, c.aheadUpTo = 0, nil, 0
	}
	c.queue(compared)
	if err := c.flush(ctx); err != nil {
		return err
	}
	c.gap = false
	c.advanceCursor()
	if err := c.storeCursor(ctx); err != nil {
		return err
	}
	c.noteOwners()
	if hook := c.config.Hooks.Compared; hook != nil {
		hook(c.source.Watch, c.cause, c.differences)
	}
	pause := c.config.ComparePeriod
	if c.hasMoreTombstones {
		pause = min(pause, repairPeriods*c.config.CursorPeriod)
	}
	c.replayUntil, c.compareAt = time.Time{}, c.config.Now().Add(pause)
	c.loaded, c.sawOtherBridge, c.unserved, c.cause = true, false, c.absence != nil, Periodic
	// The watch may have been silent, or may be behind the list.
	c.comparison, c.abandoned, c.mustReopen = nil, 0, true
	return c.absence
}

func (c *comparison) noteOwners() {
	if c.source.Role != events.RoleChild {
		return
	}
	clear(c.owners)
	for name, entries := range c.log.objects {
		for _, e := range entries {
			if !e.isLeft {
				c.owners[name] = e.instance
			}
		}
	}
}
