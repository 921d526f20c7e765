package bridge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// recorded is what the log says about a source.
type recorded struct {
	// stored is the cursor as it was just before the observations were read.
	stored events.Cursor
	// epoch is the highest known, and 0 if the log has nothing.
	epoch int64
	// complete is the version up to which the log should hold every change of that epoch.
	complete uint64
	// newest is the highest version of that epoch that was known before the list.
	newest uint64
	// objects has several entries for a child that has moved between buckets.
	objects map[objectName][]entry
}

// entry is what a comparison needs of a last observation.
type entry struct {
	uid, digest string
	instance    events.Key
	epoch       int64
	version     uint64
	// unixTime is when it was observed, in seconds.
	unixTime    int64
	isLeft, gap bool
	// isRecent means that it was published during the comparison, so it may be newer than the list.
	isRecent bool
	// isListed means that the list has shown the same object.
	isListed bool
}

func entryOf(o events.Observation, isRecent bool) entry {
	return entry{
		uid: o.UID, digest: o.Digest, instance: o.Instance, epoch: o.Epoch, version: o.ResourceVersion,
		unixTime: o.Time.Unix(), isLeft: o.Change == events.Left, gap: o.Gap, isRecent: isRecent,
	}
}

// shows reports whether the entry has the observed object, at any version.
func (e entry) shows(seen events.Observation) bool {
	return !e.isLeft && e.uid == seen.UID && e.instance == seen.Instance
}

func newRecorded() *recorded { return &recorded{objects: map[objectName][]entry{}} }

// readRecorded reads the cursor before the observations, so that they hold all that it has passed.
func readRecorded(ctx context.Context, log Log, watch events.Watch) (*recorded, error) {
	r := newRecorded()
	var err error
	if r.stored, _, err = log.Cursor(ctx, watch); err != nil {
		return nil, fmt.Errorf("reading the cursor: %w", err)
	}
	r.note(r.stored.Epoch, r.stored.ResourceVersion)
	err = log.Outlines(ctx, watch, 0, func(last events.Observation) {
		r.note(last.Epoch, last.ResourceVersion)
		if last.Change != events.Compared {
			r.put(nameOf(last), entryOf(last, false))
		}
	})
	if err != nil {
		return nil, fmt.Errorf("reading the last observations: %w", err)
	}
	return r, nil
}

func (r *recorded) note(epoch int64, version uint64) {
	if epoch > r.epoch {
		r.epoch, r.newest = epoch, 0
	}
	if epoch == r.epoch {
		r.newest = max(r.newest, version)
	}
}

// put replaces the entry that has the same subject in the log.
func (r *recorded) put(name objectName, e entry) {
	entries := r.objects[name]
	i := slices.IndexFunc(entries, func(earlier entry) bool { return earlier.instance.Bucket() == e.instance.Bucket() })
	if i < 0 {
		r.objects[name] = append(entries, e)
	} else {
		entries[i] = e
	}
}

// names gives those that have a matching entry, in an order that depends on nothing else.
func (r *recorded) names(match func(entry) bool) (names []objectName) {
	for name, entries := range r.objects {
		if slices.ContainsFunc(entries, match) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, objectName.compare)
	return names
}

// isKnown reports whether the comparison has made sure of a name, or published it.
func (r *recorded) isKnown(name objectName) bool {
	return slices.ContainsFunc(r.objects[name], func(e entry) bool { return e.isRecent || e.isListed })
}

// has reports whether the log's last word on a listed object is this very observation, or one that has overtaken it.
func (r *recorded) has(seen events.Observation) bool {
	return r.hasOvertaken(seen) || slices.ContainsFunc(r.objects[nameOf(seen)], func(e entry) bool {
		return e.shows(seen) && e.epoch == r.epoch && e.version == seen.ResourceVersion
	})
}

// hasOvertaken reports whether the watch has published something later than a listed object.
func (r *recorded) hasOvertaken(seen events.Observation) bool {
	return slices.ContainsFunc(r.objects[nameOf(seen)], func(e entry) bool {
		return e.isRecent && (e.version > seen.ResourceVersion || e.isLeft && e.version == seen.ResourceVersion)
	})
}

// contradiction says why an object, read after the log was, cannot come from
// the same past. Readers would take it for old news, so it needs a new epoch.
func (r *recorded) contradiction(seen events.Observation) string {
	entries := r.objects[nameOf(seen)]
	if len(entries) == 0 && seen.ResourceVersion <= r.complete {
		return "is unknown but older than the cursor"
	}
	for _, e := range entries {
		switch {
		case e.epoch != r.epoch || e.isRecent:
		case e.isLeft && (seen.ResourceVersion <= e.version || (seen.UID == e.uid && seen.Role != events.RoleChild)):
			return "was recorded as deleted"
		case seen.ResourceVersion < e.version:
			return "is older than its last observation"
		case seen.ResourceVersion == e.version && !e.shows(seen):
			return "is another object at the same version"
		}
	}
	return ""
}

// isAltered reports whether the log has other content at a listed object's version. So it seems to, if it is in format 1, which has no digests.
func (r *recorded) isAltered(seen events.Observation) bool {
	return slices.ContainsFunc(r.objects[nameOf(seen)], func(e entry) bool {
		return e.shows(seen) && e.epoch == r.epoch && e.version == seen.ResourceVersion && !strings.HasPrefix(e.digest, seen.Digest)
	})
}
