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

// Tracker keeps the log in step with one source. It starts no goroutine and
// reads only the configured clock. It is not safe for concurrent use.
//
// Its driver calls Open, then Handle for each event, and Tick whenever Due has
// come. When the watch ends or any of these fails, the driver closes the
// watch, calls Interrupt, and begins again with Open.
type Tracker struct {
	config Config
	source events.Source

	// cursor is how far the log has acknowledged, and saved is what was last stored.
	cursor, saved events.Cursor
	loaded        bool
	// owners has the instance to which each child was last published.
	owners map[objectName]events.Key
	// ahead has the versions that the log holds beyond the cursor that was resumed from.
	ahead map[objectName]uint64
	// unserved is set once the log says that the cluster lacks the kind.
	unserved bool
	// sawOtherBridge is set if another bridge has been noticed since the last comparison.
	sawOtherBridge bool
	// firstForgotten is the UID with which the last large expiry of tombstones began.
	firstForgotten string

	// cause is why the next comparison is made.
	cause Cause
	// A zero time is never.
	compareAt, replayUntil, saveAt, silentAt time.Time
}

type objectName struct{ namespace, name string }

// NewTracker makes no call to the cluster or the log.
func NewTracker(config Config, source events.Source) *Tracker {
	config = config.WithDefaults()
	config.Logger = config.Logger.With("target", source.Target, "role", source.Role, "group", source.Group, "kind", source.Kind)
	return &Tracker{config: config, source: source, cause: Started, owners: map[objectName]events.Key{}}
}

// Open starts a watch at the cursor, after a list if there is no cursor to
// resume from. The error wraps [kube.ErrNoKind] while the kind is not served.
func (t *Tracker) Open(ctx context.Context) (kube.Watcher, error) {
	if !t.loaded {
		if err := t.resume(ctx); err != nil {
			return nil, err
		}
	}
	if t.unserved && t.config.Now().Before(t.compareAt) {
		if _, err := t.config.Cluster.Resolve(ctx, kindOf(t.source)); err != nil {
			return nil, err
		}
	}
	if t.cursor.ResourceVersion == 0 || t.cause == Expired {
		if err := t.Compare(ctx); err != nil {
			return nil, err
		}
	}
	watcher, err := t.config.Cluster.Watch(ctx, queryOf(t.source), t.cursor.ResourceVersion)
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
	if t.compareDue(now) {
		watcher.Close()
		if err := t.Compare(ctx); err != nil {
			return nil, err
		}
		return t.config.Cluster.Watch(ctx, queryOf(t.source), t.cursor.ResourceVersion)
	}
	return watcher, nil
}

func (t *Tracker) resume(ctx context.Context) error {
	cursor, _, err := t.config.Log.Cursor(ctx, t.source.Watch)
	if err != nil {
		return fmt.Errorf("reading the cursor: %w", err)
	}
	t.ahead = map[objectName]uint64{}
	if cursor.ResourceVersion != 0 {
		err := t.config.Log.LastObservations(ctx, t.source.Watch, func(last events.Observation) error {
			name := objectName{last.Namespace, last.Name}
			if last.Change == events.Seen && t.source.Role == events.RoleChild {
				t.owners[name] = last.Instance
			}
			if last.Epoch == cursor.Epoch && last.ResourceVersion > cursor.ResourceVersion {
				t.ahead[name] = max(t.ahead[name], last.ResourceVersion)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("reading the last observations: %w", err)
		}
	}
	t.cursor, t.saved, t.loaded = cursor, cursor, true
	return nil
}

// Handle publishes one event, and moves the cursor past it only if that worked.
func (t *Tracker) Handle(ctx context.Context, event kube.Event) error {
	now := t.config.Now()
	t.silentAt = now.Add(t.config.Silence)
	if !t.replayUntil.IsZero() {
		t.compareAt = events.Earliest(t.replayUntil, now.Add(replayPause))
	}
	version := event.Object.Version()
	if version <= t.cursor.ResourceVersion {
		if event.Type == kube.Bookmark {
			return nil
		}
		return fmt.Errorf("the watch went back from resource version %d to %d", t.cursor.ResourceVersion, version)
	}
	// A version that the log is ahead of is not published. If etcd was restored, the log's newer version is the comparison's only evidence.
	if event.Type != kube.Bookmark && version > t.ahead[objectName{event.Object.Namespace, event.Object.Name}] {
		if err := t.publishEvent(ctx, event); err != nil {
			return err
		}
		if hook := t.config.Hooks.Published; hook != nil {
			hook(t.source.Watch, t.config.Now().Sub(now))
		}
	}
	t.cursor.ResourceVersion = version
	t.saveSoon(now)
	return nil
}

// Interrupt notes why the watch is closed: io.EOF, or any other error.
func (t *Tracker) Interrupt(err error) {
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
	return events.Earliest(t.saveAt, events.Earliest(t.compareAt, t.silentAt))
}

// Tick does what is due. If it says to reopen, the driver closes the watch and
// calls Open, without Interrupt.
func (t *Tracker) Tick(ctx context.Context) (reopen bool, err error) {
	now := t.config.Now()
	if !t.saveAt.IsZero() && !now.Before(t.saveAt) {
		if err := t.SaveCursor(ctx); err != nil {
			return false, err
		}
	}
	if t.compareDue(t.config.Now()) {
		return true, t.Compare(ctx)
	}
	// A quiet kind may get no bookmarks, so silence alone does not earn a comparison.
	return !now.Before(t.silentAt), nil
}

func (t *Tracker) compareDue(now time.Time) bool {
	return !t.compareAt.IsZero() && !now.Before(t.compareAt)
}
