package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// Retention says how much of the past is kept. A zero field means that of [DefaultRetention].
type Retention struct {
	// Runs is how many of each incarnation's runs are kept.
	Runs int
	// An ended incarnation is kept until it is EndedFor old, or Ended others have ended since.
	EndedFor time.Duration
	Ended    int
	// Period is the time between two collections, and the least for which anything is kept.
	Period time.Duration
}

// DefaultRetention suits most installations.
var DefaultRetention = Retention{Runs: 100, EndedFor: 30 * 24 * time.Hour, Ended: 100_000, Period: 10 * time.Minute}

func (r Retention) withDefaults() Retention {
	r.Runs, r.Ended, r.EndedFor = cmp.Or(r.Runs, DefaultRetention.Runs), cmp.Or(r.Ended, DefaultRetention.Ended), cmp.Or(r.EndedFor, DefaultRetention.EndedFor)
	r.Period = cmp.Or(r.Period, max(min(DefaultRetention.Period, r.EndedFor), time.Second))
	return r
}

// A write in progress, or a bridge between two comparisons, must not lose anything.
const (
	blobAge = 10 * time.Minute
	// watchSilence is in comparison periods.
	watchSilence = 4
)

// collector removes what is no longer to be kept. One member does so, and two would do no harm.
type collector struct {
	*session
	// unused are the revisions that nothing needed at the last collection.
	unused map[string]bool
	// unusedCharts is the same for archives.
	unusedCharts map[string]bool
	// deleted are the latest revisions to have gone, in case a worker that was paused names one after all.
	deleted []storedRevision
}

type storedRevision struct {
	hash string
	data []byte
}

func (s *session) collect(ctx context.Context) error {
	c, keep := &collector{session: s}, s.config.Retention
	// The first comes early, or a process that is restarted often would never collect.
	for wait := keep.Period / 10; ; wait = keep.Period {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
		if view := s.sources.members(); view == nil || !view.Owns("collection") {
			continue
		}
		blobs, blobErr := s.store.CollectBlobs(ctx, blobAge)
		err := errors.Join(blobErr, c.collectHistories(ctx, blobs.Incomplete), c.collectRollouts(ctx), c.collectObservations(ctx))
		if err != nil && ctx.Err() == nil {
			s.config.Logger.WarnContext(ctx, "old data was not all removed; will try again", "error", err)
		}
	}
}

func (c *collector) collectHistories(ctx context.Context, incomplete []events.HistoryID) error {
	outlines, err := c.store.Survey(ctx)
	if err != nil {
		return err
	}
	c.reportGaps(outlines, incomplete)
	keep, ended := c.config.Retention, 0
	var kept []*store.Outline
	for _, outline := range outlines {
		if outline.Ended {
			ended++
		}
		// One that has only just ended may still have a finalizer to take off.
		if !outline.Ended || outline.Age < keep.Period || ended <= keep.Ended && outline.Age < keep.EndedFor {
			kept = append(kept, outline)
		} else if err := c.store.Drop(ctx, outline.ID, outline.Head); errors.Is(err, events.ErrConflict) {
			kept = append(kept, outline)
		} else if err != nil {
			return fmt.Errorf("dropping a history: %w", err)
		}
	}
	if dropped := len(outlines) - len(kept); dropped > 0 {
		c.config.Logger.InfoContext(ctx, "removed the histories of deleted instances", "removed", dropped, "kept", len(kept))
	}
	return errors.Join(c.collectCharts(ctx, kept), c.collectRevisions(ctx, kept))
}

// collectRollouts drops the rollout histories of Workflows that have gone. They are listed first, so none is newer than the list of Workflows.
func (c *collector) collectRollouts(ctx context.Context) error {
	histories, err := c.store.Histories(ctx, store.Filter{Rollouts: true})
	if err != nil {
		return err
	}
	workflows, err := c.sameCluster().List(ctx, kube.Query{Kind: kubenames.WorkflowKind, MetadataOnly: true})
	if err != nil {
		return fmt.Errorf("listing the Workflows: %w", err)
	}
	for _, id := range histories {
		if slices.ContainsFunc(workflows.Items, func(workflow kube.Object) bool { return workflow.UID == id.Incarnation }) {
			continue
		}
		if err := c.store.Drop(ctx, id, math.MaxInt64); err != nil {
			return fmt.Errorf("dropping a rollout history: %w", err)
		}
	}
	return nil
}

// collectRevisions deletes those that no Workflow and no history has named at two collections in a row.
func (c *collector) collectRevisions(ctx context.Context, histories []*store.Outline) error {
	stored, err := c.store.Revisions(ctx)
	if err != nil {
		return err
	}
	workflows, err := c.sameCluster().List(ctx, kube.Query{Kind: kubenames.WorkflowKind})
	if err != nil {
		return fmt.Errorf("listing the Workflows: %w", err)
	}
	inForce := map[string]bool{}
	for _, workflow := range workflows.Items {
		accepted := controllers.AcceptedBy(workflow)
		for _, hash := range slices.Concat([]string{accepted.Revision}, accepted.Checkpoint.Revisions(), accepted.Kept) {
			inForce[hash] = true
		}
	}
	needed := func(hash string) bool {
		return inForce[hash] || slices.ContainsFunc(histories, func(history *store.Outline) bool { return history.Needs(hash) })
	}
	var problems []error
	for _, revision := range c.deleted {
		if !slices.Contains(stored, revision.hash) && needed(revision.hash) {
			problems = append(problems, c.store.PutRevision(ctx, revision.hash, revision.data))
		}
	}
	unused := map[string]bool{}
	for _, hash := range stored {
		unused[hash] = !needed(hash)
		if unused[hash] && c.unused[hash] {
			problems = append(problems, c.deleteRevision(ctx, hash))
			delete(unused, hash)
		}
	}
	c.unused = unused
	return errors.Join(problems...)
}

func (c *collector) deleteRevision(ctx context.Context, hash string) error {
	const remembered = 32
	data, err := c.store.Revision(ctx, hash)
	if err != nil {
		return err
	}
	c.deleted = append(c.deleted[max(0, len(c.deleted)+1-remembered):], storedRevision{hash, data})
	return c.store.DeleteRevision(ctx, hash)
}

// collectObservations drops those of watches that have stopped for good, and the tombstones that an agent may not purge.
func (c *collector) collectObservations(ctx context.Context) error {
	ages, err := c.store.Watches(ctx)
	if err != nil {
		return err
	}
	targets, err := c.cluster.List(ctx, kube.Query{Kind: kubenames.TargetKind, MetadataOnly: true})
	if err != nil {
		return fmt.Errorf("listing the Targets: %w", err)
	}
	silence := watchSilence * c.config.Bridge.WithDefaults().ComparePeriod
	// An agent that is away resumes from its cursors. One that is there has dropped a silent watch.
	away := map[string]bool{}
	for _, target := range targets.Items {
		away[target.Name] = true
	}
	for watch, age := range ages {
		away[watch.Target] = away[watch.Target] && age > silence
	}
	var problems []error
	for watch, age := range ages {
		switch {
		case age > silence && !away[watch.Target] && !c.sources.needs(watch):
			problems = append(problems, c.store.DropWatch(ctx, watch))
		case watch.Target != events.Local:
			problems = append(problems, c.forgetTombstones(ctx, watch))
		}
	}
	return errors.Join(problems...)
}

func (c *collector) forgetTombstones(ctx context.Context, watch events.Watch) error {
	var old []events.Observation
	age := c.config.Bridge.WithDefaults().TombstoneAge
	err := c.store.LastObservations(ctx, watch, func(last events.Observation) error {
		if last.Change == events.Left && time.Since(last.Time) > age {
			old = append(old, last)
		}
		return nil
	})
	for _, tombstone := range old {
		if err == nil {
			err = c.store.Forget(ctx, tombstone)
		}
	}
	return err
}

func (s *session) gapSubject() string { return s.store.Prefix() + ".lease.gap" }

// reportGaps tells every member of the live histories that seem to lack a record or a piece. A worker
// that has one in memory would not otherwise read it again. A report that is lost is repeated at the next collection.
func (s *session) reportGaps(outlines []*store.Outline, incomplete []events.HistoryID) {
	for _, outline := range outlines {
		if (outline.Gap || slices.Contains(incomplete, outline.ID)) && !outline.Ended {
			_ = s.config.NATS.Publish(s.gapSubject(), kube.Encode(outline.ID))
		}
	}
}

func (s *session) subscribeToGaps(ctx context.Context) error {
	subscription, err := s.config.NATS.Subscribe(s.gapSubject(), func(report *nats.Msg) {
		var id events.HistoryID
		if worker := s.worker.Load(); worker != nil && json.Unmarshal(report.Data, &id) == nil {
			worker.NoteGap(id)
		}
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	_ = subscription.Unsubscribe() // It fails only on a closed connection.
	return nil
}
