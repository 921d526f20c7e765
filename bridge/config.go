package bridge

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Log is where observations and cursors are kept.
type Log interface {
	// Publish returns the highest sequence once all the observations are stored, in any order.
	Publish(ctx context.Context, observations ...events.Observation) (sequence uint64, err error)
	// Outlines gives, without their objects, the observations after a sequence or, after 0,
	// the last of each object in each bucket. It may give earlier ones before those.
	Outlines(ctx context.Context, watch events.Watch, after uint64, each func(events.Observation)) error
	SaveCursor(ctx context.Context, watch events.Watch, cursor events.Cursor) error
	Cursor(ctx context.Context, watch events.Watch) (cursor events.Cursor, found bool, err error)
	// Forget removes what is stored about an object that has left.
	Forget(ctx context.Context, tombstone events.Observation) error
}

// Config says what a bridge connects. Only Cluster and Log are required.
type Config struct {
	Cluster kube.Cluster
	Log     Log
	// Redactor needs a key if Secrets are watched in any role but reference.
	Redactor kube.Redactor
	Logger   *slog.Logger
	Now      func() time.Time
	Hooks    Hooks

	// EveryVersion publishes each version that a watch gives. By default, one that is superseded while it waits is left out.
	EveryVersion bool
	// PageSize is how many objects a comparison lists at a time. The default is 500.
	PageSize int
	// CursorPeriod is the least time between two saves of a moving cursor. The default is a second.
	CursorPeriod time.Duration
	// ComparePeriod is the most time between two comparisons. The default is 15 minutes.
	ComparePeriod time.Duration
	// Silence is how long a watch may deliver nothing before it is reopened. The default is 90 seconds.
	Silence time.Duration
	// TombstoneAge is how long the log remembers an object that has left. The default is an hour.
	TombstoneAge time.Duration
}

// Hooks let metrics be kept. Any may be nil. Different watches call them concurrently.
type Hooks struct {
	// Published reports the time from reading a change to the log's acknowledging it.
	Published func(watch events.Watch, lag time.Duration)
	// Compared reports a finished comparison and how many observations it published.
	Compared func(watch events.Watch, cause Cause, differences int)
	// Failed reports an error after which the watch is opened again.
	Failed func(watch events.Watch, err error)
}

// Cause is why the cluster is compared with the log.
type Cause string

// The causes of a comparison.
const (
	// Started is the first comparison that a process makes.
	Started Cause = "started"
	// Expired means that the watch cannot resume: 410 Gone, or a kind that was not served.
	Expired Cause = "expired"
	// Interrupted follows the end of a watch or a failure.
	Interrupted Cause = "interrupted"
	// Displaced means that the stored cursor is not the one last saved:
	// another bridge is at work, or the log was wiped or rolled back.
	Displaced Cause = "displaced"
	// Periodic is the comparison that repairs what nothing else has noticed.
	Periodic Cause = "periodic"
)

// WithDefaults gives the settings that a bridge would run with.
func (c Config) WithDefaults() Config {
	if c.Now == nil {
		c.Now = time.Now
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.PageSize = cmp.Or(c.PageSize, 500)
	c.CursorPeriod = cmp.Or(c.CursorPeriod, time.Second)
	c.ComparePeriod = cmp.Or(c.ComparePeriod, 15*time.Minute)
	c.Silence = cmp.Or(c.Silence, 90*time.Second)
	c.TombstoneAge = cmp.Or(c.TombstoneAge, time.Hour)
	return c
}

func kindOf(s events.Source) kube.Kind {
	return kube.Kind{Group: s.Group, Version: s.Version, Kind: s.Kind}
}

func queryOf(s events.Source) kube.Query {
	query := kube.Query{Kind: kindOf(s), MetadataOnly: s.Role == events.RoleReference}
	if s.Role == events.RoleChild {
		query.LabelSelector = events.LabelInstance
	}
	return query
}
