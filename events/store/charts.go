package store

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// A chart's archive and the kinds that it renders are kept beneath the revisions' subjects, which every existing stream has.

const digestPrefix = "sha256:"

func (s *Store) chartSubject(digest string) string {
	return s.subject("revision", "chart", token(strings.TrimPrefix(digest, digestPrefix)))
}

// PutChart stores a chart's archive under its digest, unless it is there and whole.
func (s *Store) PutChart(ctx context.Context, digest string, archive []byte) error {
	// All the instances that waited for one fetch come here at once, and each would store its own chunks.
	_, err, _ := s.chartWrites.Do(digest, func() (any, error) { return nil, s.putOnce(ctx, s.chartSubject(digest), archive) })
	return err
}

// Chart returns the archive with a digest, or [events.ErrNotStored].
func (s *Store) Chart(ctx context.Context, wanted string) ([]byte, error) {
	data, err := s.stored(ctx, s.chartSubject(wanted))
	if err == nil && digestPrefix+digest(data) != wanted {
		err = events.ErrNotStored
	}
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", wanted, err)
	}
	return data, nil
}

// Charts lists the digests of the stored archives.
func (s *Store) Charts(ctx context.Context) ([]string, error) {
	var digests []string
	r := reader{stream: s.history, subjects: []string{s.subject("revision.chart.*")}, latest: true, headersOnly: true}
	r.each = func(msg *message) error {
		digests = append(digests, digestPrefix+strings.TrimPrefix(msg.Subject, s.subject("revision.chart.")))
		return nil
	}
	err := r.run(ctx)
	return digests, err
}

// DeleteChart removes an archive. [Store.CollectBlobs] then removes its chunks.
func (s *Store) DeleteChart(ctx context.Context, digest string) error {
	return s.history.purge(ctx, s.chartSubject(digest), math.MaxInt64)
}

// NeedsChart reports whether the history's records may name an archive.
func (o *Outline) NeedsChart(digest string) bool {
	hash := strings.TrimPrefix(digest, digestPrefix)
	return o.Needs(hash[:min(len(hash), revisionHashLength)])
}

// PutChartKind stores a kind that a chart has rendered for an instance of a revision.
func (s *Store) PutChartKind(ctx context.Context, revision string, kind events.ChartKind) error {
	data, err := json.Marshal(kind)
	if err != nil {
		return err
	}
	return s.putOnce(ctx, s.subject("revision", "kind", token(revision), events.Digest(kind)), data)
}

// FollowChartKinds gives every stored kind, calls caughtUp once, and then gives each new one until
// ctx ends. None is ever taken back: a kind counts for as long as its revision is stored.
func (s *Store) FollowChartKinds(ctx context.Context, each func(revision string, kind events.ChartKind), caughtUp func()) error {
	r := reader{stream: s.history, subjects: []string{s.subject("revision.kind.*.*")}, live: true, caughtUp: caughtUp}
	r.each = func(msg *message) error {
		var kind events.ChartKind
		if json.Unmarshal(msg.Data, &kind) == nil {
			each(s.revisionOfKind(msg.Subject), kind)
		}
		return nil
	}
	return r.run(ctx)
}

func (s *Store) revisionOfKind(subject string) string {
	revision, _, _ := strings.Cut(strings.TrimPrefix(subject, s.subject("revision.kind.")), ".")
	return revision
}

// DeleteChartKinds removes the kinds of the revisions that are unwanted.
func (s *Store) DeleteChartKinds(ctx context.Context, unwanted func(revision string) bool) error {
	r := reader{stream: s.history, subjects: []string{s.subject("revision.kind.*.*")}, latest: true, headersOnly: true}
	r.each = func(msg *message) error {
		if !unwanted(s.revisionOfKind(msg.Subject)) {
			return nil
		}
		return s.history.purge(ctx, msg.Subject, msg.Sequence+1)
	}
	return r.run(ctx)
}
