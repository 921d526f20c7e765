package bridge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// Compare lists the source, publishes how it differs from the log, and moves
// the cursor to the list. A watch that is open must be reopened afterwards. A
// kind that is not served counts as empty, and the error then wraps [kube.ErrNoKind].
func (t *Tracker) Compare(ctx context.Context) error {
	// The log is read first: whatever another bridge has put there is then no newer than the list.
	log, err := t.readRecorded(ctx)
	if err != nil {
		return err
	}
	cluster, err := t.listEnough(ctx, log)
	if err != nil {
		return err
	}
	hadEpoch, reason := log.epoch != 0, t.whyNewEpoch(log, cluster)
	if reason != "" {
		if hadEpoch {
			t.config.Logger.InfoContext(ctx, "publishing every object again in a new epoch", "reason", reason)
		}
		log.epoch = max(t.config.Now().UnixMilli(), log.epoch+1, t.cursor.Epoch+1)
	}
	// Until the comparison is through, there is nowhere to resume from.
	t.cursor.Epoch, t.cursor.ResourceVersion, t.unserved = log.epoch, 0, false
	if reason != "" && hadEpoch {
		// Readers ignore an old epoch once they have heard of a new one, so no successor may resume in it.
		if err := t.storeCursor(ctx); err != nil {
			return err
		}
	}
	differences, err := t.publishDifferences(ctx, log, cluster)
	if err != nil {
		return err
	}
	if err := t.finishComparison(ctx, log, cluster, differences); err != nil {
		return err
	}
	t.forgetTombstones(ctx, log, cluster)
	return cluster.unserved
}

// whyNewEpoch says why the list cannot be published in the log's epoch, or nothing if it can.
func (t *Tracker) whyNewEpoch(log *recorded, cluster listing) string {
	if log.epoch == 0 {
		return "the log is empty"
	}
	if cluster.unserved == nil && cluster.version < log.newest {
		return fmt.Sprintf("the cluster went back from resource version %d to %d", log.newest, cluster.version)
	}
	for _, object := range cluster.objects {
		if reason := log.contradiction(object.seen); reason != "" {
			return object.seen.Ref().String() + " " + reason
		}
		// Two bridges that want different API versions would outbid each other's epochs for ever.
		if object.altered && t.cause != Displaced {
			return object.seen.Ref().String() + " has other content at the same version"
		}
	}
	return ""
}

// publishDifferences publishes deletions first, so that each comes before the object that has taken its name.
func (t *Tracker) publishDifferences(ctx context.Context, log *recorded, cluster listing) (count int, err error) {
	present := cluster.byName()
	for _, e := range log.entries() {
		successor, taken := present[objectName{e.Namespace, e.Name}]
		superseded := e.Change == events.Seen && (!taken || successor.UID != e.UID || successor.Instance != e.Instance)
		// A slower bridge's tombstone may hide a later object that readers still hold.
		doubtful := e.Change == events.Left && t.sawOtherBridge && !e.Gap && !taken
		if !superseded && !doubtful {
			continue
		}
		left := events.Observation{Change: events.Left, Namespace: e.Namespace, Name: e.Name, UID: e.UID, Instance: e.Instance, Gap: true}
		switch {
		case taken:
			left.ResourceVersion = successor.ResourceVersion - 1
		case cluster.unserved != nil:
			left.ResourceVersion = log.newest + 1
		default:
			left.ResourceVersion = cluster.version
		}
		if err := t.publish(ctx, left); err != nil {
			return count, err
		}
		count++
	}
	for _, object := range cluster.objects {
		if !log.lacks(object) {
			continue
		}
		seen := object.seen
		seen.Gap = true
		if err := t.publish(ctx, seen); err != nil {
			return count, err
		}
		count++
	}
	return count, nil
}

func (t *Tracker) finishComparison(ctx context.Context, log *recorded, cluster listing, differences int) error {
	compared := events.Observation{Change: events.Compared, ResourceVersion: cluster.version}
	if cluster.unserved != nil {
		compared.ResourceVersion = log.newest
	}
	if err := t.publish(ctx, compared); err != nil {
		return err
	}
	if t.source.Role == events.RoleChild {
		clear(t.owners)
		for _, object := range cluster.objects {
			t.owners[objectName{object.seen.Namespace, object.seen.Name}] = object.seen.Instance
		}
	}
	t.cursor.ResourceVersion, t.ahead = cluster.version, nil
	if err := t.storeCursor(ctx); err != nil {
		return err
	}
	if hook := t.config.Hooks.Compared; hook != nil {
		hook(t.source.Watch, t.cause, differences)
	}
	t.loaded, t.sawOtherBridge, t.unserved, t.cause = true, false, cluster.unserved != nil, Periodic
	t.replayUntil, t.compareAt = time.Time{}, t.config.Now().Add(t.config.ComparePeriod)
	return nil
}

// mostForgotten bounds how long expiry holds up a watch.
const mostForgotten = 2000

// forgetTombstones is housekeeping, so its failure does not fail the watch.
func (t *Tracker) forgetTombstones(ctx context.Context, log *recorded, cluster listing) {
	now, present := t.config.Now(), cluster.byName()
	expired := slices.DeleteFunc(log.entries(), func(e *entry) bool {
		successor, taken := present[objectName{e.Namespace, e.Name}]
		overwritten := taken && successor.Instance.Bucket() == e.Instance.Bucket()
		return e.Change != events.Left || overwritten || now.Sub(e.Time) < t.config.TombstoneAge
	})
	for _, e := range expired[:min(len(expired), mostForgotten)] {
		if err := t.config.Log.Forget(ctx, e.Observation); err != nil {
			t.config.Logger.WarnContext(ctx, "old tombstones could not be removed", "error", err)
			return
		}
	}
	// If more remain, compare again soon. If the same ones come back, as from an agent's log, which cannot forget, that would not help.
	if len(expired) > mostForgotten && expired[0].UID != t.firstForgotten {
		t.firstForgotten = expired[0].UID
		t.compareAt = events.Earliest(t.compareAt, now.Add(repairPeriods*t.config.CursorPeriod))
	}
}
