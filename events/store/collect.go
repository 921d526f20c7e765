package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// CollectBlobs removes the chunks and pieces that nothing refers to, and the markers of deleted revisions,
// and returns for how many subjects it removed something. Age is by the server's clock.
// olderThan must be well above [Options.Patience], so that no write in progress loses what it has stored.
func (s *Store) CollectBlobs(ctx context.Context, olderThan time.Duration) (int, error) {
	removed := 0
	if !s.history.closed {
		if err := s.collectRevisionMarkers(ctx, olderThan, &removed); err != nil {
			return removed, fmt.Errorf("collecting deleted revisions: %w", err)
		}
	}
	for _, stream := range []*stream{s.history, s.observations} {
		if stream.closed {
			continue
		}
		if err := stream.collect(ctx, olderThan, &removed); err != nil {
			return removed, fmt.Errorf("collecting blobs in %s: %w", stream.name, err)
		}
	}
	return removed, nil
}

// holdings is what is stored beneath one subject's messages: how many messages match
// each filter that is purged as one. That is a piece of a history, or else a whole series.
type holdings map[string]uint64

// holdingsByOwner takes the counts of messages on the subjects of chunks and pieces.
func (s *stream) holdingsByOwner(subjects map[string]uint64) map[string]holdings {
	owners := map[string]holdings{}
	for subject, count := range subjects {
		tokens := strings.Split(strings.TrimPrefix(subject, s.subject("blob.")), ".")
		if len(tokens) < 4 {
			continue
		}
		owner, series := s.subject(tokens[:len(tokens)-2]...), tokens[len(tokens)-2]
		if owners[owner] == nil {
			owners[owner] = holdings{}
		}
		if s != s.history || series != pieceSeries {
			subject = s.seriesSubjects(owner, series)
		}
		owners[owner][subject] += count
	}
	return owners
}

func (s *stream) seriesSubjects(owner, series string) string {
	return s.blobSubject(owner) + "." + series + ".*"
}

// unused gives those holdings that none of the owner's messages above a sequence names.
func (s *stream) unused(ctx context.Context, owner string, after uint64, held holdings) (holdings, error) {
	unused := maps.Clone(held)
	deleteUsed := func(msg *message) error {
		b, _ := blobOf(msg)
		delete(unused, s.seriesSubjects(owner, b.series))
		if s == s.history {
			return s.eachPiece(ctx, msg, func(name pieceName) { delete(unused, s.pieceSubject(owner, name)) })
		}
		if hasPieces(msg) {
			delete(unused, s.seriesSubjects(owner, pieceSeries))
		}
		return nil
	}
	isHistory := strings.HasPrefix(owner, s.subject("history."))
	owners := reader{stream: s, subjects: []string{owner}, after: after, headersOnly: !isHistory, each: deleteUsed}
	if err := owners.run(ctx); err != nil {
		return nil, err
	}
	// The scan may have missed records that were trimmed under it. The snapshot that replaced them is later.
	return unused, s.walk(ctx, owner, owners.after, deleteUsed)
}

// trimBlobs removes the chunks and pieces that are older than a snapshot and that the history no longer names.
// An append in progress has stored its own after the snapshot, and shares only what the history names.
func (s *stream) trimBlobs(ctx context.Context, owner string, snapshot uint64) error {
	info, err := s.list(ctx, s.blobSubject(owner)+".*.*")
	if err != nil || len(info.State.Subjects) == 0 {
		return err
	}
	held := s.holdingsByOwner(info.State.Subjects)[owner]
	// A replica may still have the records before the snapshot.
	_, err = s.sweep(ctx, owner, snapshot-1, held, func(last *message) bool { return last.Sequence < snapshot })
	return err
}

func (s *stream) collect(ctx context.Context, olderThan time.Duration, removed *int) error {
	info, err := s.list(ctx, s.subject("blob.>"))
	if err != nil {
		return err
	}
	for owner, held := range s.holdingsByOwner(info.State.Subjects) {
		purged, err := s.sweep(ctx, owner, 0, held, func(last *message) bool { return info.TimeStamp.Sub(last.Time) >= olderThan })
		if err != nil {
			return err
		}
		if purged {
			*removed++
		}
	}
	return nil
}

// sweep removes the holdings that are old and unused above a sequence, and all but the last copy of a history's piece.
func (s *stream) sweep(ctx context.Context, owner string, after uint64, held holdings, isOld func(last *message) bool) (bool, error) {
	unused, err := s.unused(ctx, owner, after, held)
	if err != nil {
		return false, err
	}
	var purged atomic.Bool
	filters := slices.Collect(maps.Keys(held))
	err = inParallel(ctx, len(filters), func(i int) error {
		filter := filters[i]
		isUnused, hasCopies := unused[filter] > 0, held[filter] > 1 && !strings.HasSuffix(filter, "*")
		if !isUnused && !hasCopies {
			return nil
		}
		last, err := s.get(ctx, getRequest{Last: filter})
		if err != nil || last == nil {
			return err
		}
		below := last.Sequence
		if isUnused && isOld(last) {
			below++
		} else if !hasCopies {
			return nil
		}
		purged.Store(true)
		return s.purge(ctx, filter, below)
	})
	return purged.Load(), err
}
