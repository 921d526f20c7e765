package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// A resumed watch first replays what it missed, so that no version is skipped.
// The comparison follows once it has paused, or has had long enough.
const (
	replayPause   = 250 * time.Millisecond
	longestReplay = 3 * time.Second
)

// mostAbandoned is how many comparisons in a row may end with their watch. The next is made with no watch open.
const mostAbandoned = 2

// Tracker keeps the log in step with one source. It starts no goroutine and
// reads only the configured clock. It is not safe for concurrent use.
//
// Its driver calls Open, then Handle with the watch's events, and Tick whenever Due has
// come. After each call it starts the [Read] that NextRead gives, if any, and goes on; once
// that is done, it calls Apply. When the watch ends or any of these fails, the driver closes
// the watch, calls Interrupt, and begins again with Open.
type Tracker struct {
	config Config
	source events.Source

	// cursor is how far the log has acknowledged, and saved is what was last stored.
	cursor, saved events.Cursor
	loaded        bool
	// position is where the watch resumes, or 0 if only a list can tell.
	position uint64
	// gap means that the position has skipped some changes. The cursor stays behind until a comparison has found them.
	gap bool
	// ahead has the versions that the log holds beyond the position, and aheadUpTo is the highest of them.
	ahead     map[objectName]uint64
	aheadUpTo uint64
	// owners has the instance to which each child was last published. It is complete once a comparison has been made.
	owners map[objectName]events.Key
	unsent unsent

	// comparison is the one under way, if any.
	comparison *comparison
	// abandoned counts the comparisons that have ended with their watch since one was finished.
	abandoned int
	// unserved is set once the log says that the cluster lacks the kind.
	unserved bool
	// sawOtherBridge is set if another bridge has been noticed since the last comparison.
	sawOtherBridge bool
	// firstForgotten is the UID with which the last large expiry of tombstones began.
	firstForgotten string

	// cause is why the next comparison is made, or the one under way.
	cause Cause
	// A zero time is never.
	compareAt, replayUntil, saveAt, silentAt time.Time
}

// NewTracker makes no call to the cluster or the log.
func NewTracker(config Config, source events.Source) *Tracker {
	config = config.WithDefaults()
	config.Logger = config.Logger.With("target", source.Target, "role", source.Role, "group", source.Group, "kind", source.Kind)
	return &Tracker{config: config, source: source, cause: Started, owners: map[objectName]events.Key{}}
}

// Open starts a watch at the cursor or, if there is none to resume from, after the first
// page of a list. The error wraps [kube.ErrNoKind] while the kind is not served.
func (t *Tracker) Open(ctx context.Context) (kube.Watcher, error) {
	if !t.loaded {
		if err := t.resume(ctx); err != nil {
			return nil, err
		}
	}
	if err := t.flush(ctx); err != nil {
		return nil, err
	}
	if t.unserved && t.config.Now().Before(t.compareAt) {
		if _, err := t.config.Cluster.Resolve(ctx, kindOf(t.source)); err != nil {
			return nil, err
		}
	}
	if err := t.findPosition(ctx); err != nil {
		return nil, err
	}
	watcher, err := t.config.Cluster.Watch(ctx, queryOf(t.source), t.position)
	if err != nil {
		return nil, fmt.Errorf("watching: %w", err)
	}
	now := t.config.Now()
	t.silentAt = now.Add(t.config.Silence)
	t.saveSoon(now)
	if t.cause == Started || t.cause == Interrupted {
		// A watch that keeps breaking must not put the comparison off for ever.
		t.replayUntil = events.Earliest(t.replayUntil, now.Add(longestReplay))
		t.compareAt = events.Earliest(t.replayUntil, now.Add(replayPause))
	}
	t.compareIfDue(now)
	return watcher, nil
}

func (t *Tracker) resume(ctx context.Context) error {
	cursor, _, err := t.config.Log.Cursor(ctx, t.source.Watch)
	if err != nil {
		return fmt.Errorf("reading the cursor: %w", err)
	}
	t.position = cursor.ResourceVersion
	if t.position != 0 {
		err := t.config.Log.Outlines(ctx, t.source.Watch, cursor.Sequence, func(later events.Observation) {
			if later.Epoch == cursor.Epoch {
				t.noteAhead(nameOf(later), later.ResourceVersion)
			}
		})
		if err != nil {
			return fmt.Errorf("reading the observations after the cursor: %w", err)
		}
	}
	t.cursor, t.saved, t.loaded = cursor, cursor, true
	t.unsent.acknowledged = cursor.Sequence
	return nil
}

// findPosition makes as much of a comparison as must come before the watch.
func (t *Tracker) findPosition(ctx context.Context) error {
	if t.abandoned >= mostAbandoned {
		return t.Compare(ctx)
	}
	if t.comparison == nil && t.cause == Expired {
		if err := t.skipToPresent(ctx); err != nil {
			return err
		}
	}
	if t.comparison == nil && (t.position == 0 || t.cause == Expired) {
		t.beginComparison()
	}
	for t.comparison != nil && t.position == 0 {
		if err := t.compareInPlace(ctx); err != nil {
			return err
		}
	}
	return nil
}

// skipToPresent gives up an expired position. The watch of a kind that is larger than a page goes
// on from the present at once, since the comparison takes long to read the log before it lists.
func (t *Tracker) skipToPresent(ctx context.Context) error {
	var present uint64
	if t.position != 0 && !t.config.EveryVersion {
		query := queryOf(t.source)
		query.MetadataOnly, query.Limit = true, t.config.PageSize
		page, err := t.config.Cluster.List(ctx, query)
		if err != nil && !errors.Is(err, kube.ErrNoKind) {
			return fmt.Errorf("listing: %w", err)
		}
		if page.Continue != "" && page.ResourceVersion >= t.position {
			present = page.ResourceVersion
		}
	}
	t.position, t.gap = present, true
	return nil
}

// Handle publishes events, and moves the cursor past them only if that worked. Changes to
// objects that have just been published may wait a moment, for Tick, in case more follow.
func (t *Tracker) Handle(ctx context.Context, changes ...kube.Event) error {
	if len(changes) == 0 {
		return nil
	}
	now := t.config.Now()
	t.silentAt = now.Add(t.config.Silence)
	if !t.replayUntil.IsZero() {
		t.compareAt = events.Earliest(t.replayUntil, now.Add(replayPause))
	}
	t.saveSoon(now)
	mayWait := !t.config.EveryVersion
	for _, event := range changes {
		if err := t.take(event); err != nil {
			return err
		}
		mayWait = mayWait && t.unsent.isInBurst(event, now)
	}
	if mayWait {
		t.advanceCursor()
		return nil
	}
	return t.flush(ctx)
}

// take moves the position past an event, and queues what it says.
func (t *Tracker) take(event kube.Event) error {
	version := event.Object.Version()
	if version <= t.position {
		if event.Type == kube.Bookmark || t.comparison != nil && t.comparison.isListed {
			return nil
		}
		return fmt.Errorf("the watch went back from resource version %d to %d", t.position, version)
	}
	// A version that the log is ahead of is not published. If etcd was restored, the log's newer version is the comparison's only evidence.
	if event.Type == kube.Bookmark || version <= t.ahead[objectName{event.Object.Namespace, event.Object.Name}] {
		t.position = version
		return nil
	}
	observation, routed := observe(t.source, event.Object)
	if routed && event.Type != kube.Deleted {
		var err error
		if observation, err = t.config.withObject(observation, event.Object); err != nil {
			return err
		}
	}
	t.position = version
	t.queueChange(event.Type, observation, routed)
	return nil
}

// Interrupt notes why the watch is closed: io.EOF, or any other error. A comparison under way is given up.
func (t *Tracker) Interrupt(err error) {
	if t.comparison != nil {
		t.comparison = nil
		t.abandoned++
	}
	switch {
	case cannotResume(err) || errors.Is(err, kube.ErrNoKind):
		t.cause = Expired
	case t.cause != Started && t.cause != Expired:
		t.cause = Interrupted
	}
}

func cannotResume(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// Due is when Tick next has something to do for an open watch.
func (t *Tracker) Due() time.Time {
	due := events.Earliest(t.silentAt, t.unsent.due())
	if t.comparison != nil {
		return due
	}
	return events.Earliest(due, events.Earliest(t.saveAt, t.compareAt))
}

// Tick does what is due. If it says to reopen, the driver closes the watch and
// calls Open, without Interrupt.
func (t *Tracker) Tick(ctx context.Context) (reopen bool, err error) {
	now := t.config.Now()
	if err := t.flush(ctx); err != nil {
		return false, err
	}
	if t.comparison == nil && !t.saveAt.IsZero() && !now.Before(t.saveAt) {
		if err := t.SaveCursor(ctx); err != nil {
			return false, err
		}
	}
	t.compareIfDue(t.config.Now())
	if t.comparison != nil {
		// Its end reopens the watch.
		t.silentAt = now.Add(t.config.Silence)
	}
	// A quiet kind may get no bookmarks, so silence alone does not earn a comparison.
	return !now.Before(t.silentAt), nil
}

func (t *Tracker) compareIfDue(now time.Time) {
	if t.comparison == nil && !t.compareAt.IsZero() && !now.Before(t.compareAt) {
		t.beginComparison()
	}
}
