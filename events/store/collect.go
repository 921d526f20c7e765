package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// Collected is what [Store.CollectBlobs] did and found.
type Collected struct {
	// Removed is for how many subjects it removed something.
	Removed int
	// Incomplete has the histories that name a piece which is not stored. That may only be an append or a trim in progress.
	Incomplete []events.HistoryID
}

// CollectBlobs removes the chunks and pieces that nothing refers to, and the markers of deleted revisions. Age is by the server's clock.
// olderThan must be well above [Options.Patience], so that no write in progress loses what it has stored.
func (s *Store) CollectBlobs(ctx context.Context, olderThan time.Duration) (Collected, error) {
	var collected Collected
	if !s.history.closed {
		if err := s.collectRevisionMarkers(ctx, olderThan, &collected.Removed); err != nil {
			return collected, fmt.Errorf("collecting deleted revisions: %w", err)
		}
	}
	for _, stream := range []*stream{s.history, s.observations} {
		if stream.closed {
			continue
		}
		if err := stream.collect(ctx, olderThan, &collected); err != nil {
			return collected, fmt.Errorf("collecting blobs in %s: %w", stream.name, err)
		}
	}
	return collected, nil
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

// unused gives those holdings that none of the owner's messages above a sequence names, and reports whether a record names a piece that is not held.
func (s *stream) unused(ctx context.Context, owner string, after uint64, held holdings) (unused holdings, lacksPiece bool, err error) {
	unused = maps.Clone(held)
	deleteUsed := func(msg *message) error {
		b, _ := blobOf(msg)
		delete(unused, s.seriesSubjects(owner, b.series))
		if s == s.history {
			return s.eachPiece(ctx, msg, func(name pieceName) {
				subject := s.pieceSubject(owner, name)
				delete(unused, subject)
				lacksPiece = lacksPiece || held[subject] == 0
			})
		}
		if hasPieces(msg) {
			delete(unused, s.seriesSubjects(owner, pieceSeries))
		}
		return nil
	}
	isHistory := strings.HasPrefix(owner, s.subject("history."))
	owners := reader{stream: s, subjects: []string{owner}, after: after, headersOnly: !isHistory, each: deleteUsed}
	if err := owners.run(ctx); err != nil {
		return nil, false, err
	}
	// The scan may have missed records that were trimmed under it. The snapshot that replaced them is later.
	err = s.walk(ctx, owner, owners.after, deleteUsed)
	return unused, lacksPiece, err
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
	unused, _, err := s.unused(ctx, owner, snapshot-1, held)
	if err != nil {
		return err
	}
	_, err = s.sweep(ctx, held, unused, func(last *message) bool { return last.Sequence < snapshot })
	return err
}

func (s *stream) collect(ctx context.Context, olderThan time.Duration, collected *Collected) error {
	info, err := s.list(ctx, s.subject("blob.>"))
	if err != nil {
		return err
	}
	for owner, held := range s.holdingsByOwner(info.State.Subjects) {
		unused, lacksPiece, err := s.unused(ctx, owner, 0, held)
		if err != nil {
			return err
		}
		if id, err := parseHistorySubject(owner); lacksPiece && err == nil {
			collected.Incomplete = append(collected.Incomplete, id)
		}
		purged, err := s.sweep(ctx, held, unused, func(last *message) bool { return info.TimeStamp.Sub(last.Time) >= olderThan })
		if err != nil {
			return err
		}
		if purged {
			collected.Removed++
		}
	}
	return nil
}

// sweep removes the holdings that are old and unused, and all but the last copy of a history's piece.
func (s *stream) sweep(ctx context.Context, held, unused holdings, isOld func(last *message) bool) (bool, error) {
	var purged atomic.Bool
	filters := slices.Collect(maps.Keys(held))
	err := inParallel(ctx, len(filters), func(i int) error {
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
