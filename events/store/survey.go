package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
)

// These headers let retention be decided without reading any record.
const (
	// endedHeader is "true" on a record that ends its history or is final, and "false" on one that reopens it.
	endedHeader = "Reckon-Ended"
	// finalHeader is on a record that is [events.Record.Final].
	finalHeader = "Reckon-Final"
	// snapshotHeader is on a snapshot.
	snapshotHeader = "Reckon-Snapshot"
	// revisionsHeader lists the revisions that a record names, and the starts of the digests of its charts' archives.
	revisionsHeader = "Reckon-Revisions"
	// anyRevision stands for a list that is too long.
	anyRevision = "*"

	revisionHashLength = 16
)

// setRetentionHeaders looks for revisions in the encoded record, so that no event or snapshot
// can name one unnoticed. A user's field that looks like one only keeps more.
func setRetentionHeaders(header nats.Header, record events.Record, encoded []byte) {
	for _, event := range slices.Concat(record.Facts, record.Decisions) {
		switch event.(type) {
		case events.Ended:
			header.Set(endedHeader, "true")
		case events.ReturnSeen:
			header.Set(endedHeader, "false")
		}
	}
	if record.Final {
		// One that is appended just as its history is dropped is all that is left, and must be dropped in its turn.
		header.Set(endedHeader, "true")
		header.Set(finalHeader, "true")
	}
	if len(record.Snapshot) > 0 {
		header.Set(snapshotHeader, "true")
	}
	const mostRevisions = 64
	named := bytes.Split(encoded, []byte(`"revision":"`))[1:]
	for _, rest := range bytes.Split(encoded, []byte(`"chartArchive":"`+digestPrefix))[1:] {
		named = append(named, rest[:min(len(rest), revisionHashLength)])
	}
	var hashes []string
	for _, rest := range named {
		value, _, _ := bytes.Cut(rest, []byte(`"`))
		if len(value) != revisionHashLength || len(bytes.Trim(value, "0123456789abcdef")) > 0 || slices.Contains(hashes, string(value)) {
			continue
		}
		hashes = append(hashes, string(value))
		if len(hashes) > mostRevisions {
			hashes = []string{anyRevision}
			break
		}
	}
	if len(hashes) > 0 {
		header.Set(revisionsHeader, strings.Join(hashes, " "))
	}
}

// finished gives the last sequence of each history whose last record is final, by subject.
func (s *Store) finished(ctx context.Context, filter Filter) (map[string]uint64, error) {
	heads := map[string]uint64{}
	r := reader{stream: s.history, subjects: s.historySubjects(filter), latest: true, headersOnly: true}
	r.each = func(msg *message) error {
		delete(heads, msg.Subject)
		if msg.Header.Get(finalHeader) != "" {
			heads[msg.Subject] = msg.Sequence
		}
		return nil
	}
	return heads, r.run(ctx)
}

// Outline is what [Store.Survey] tells of one history.
type Outline struct {
	ID events.HistoryID
	// Head is the last record's sequence, and Age how long ago the server stored it.
	Head  uint64
	Age   time.Duration
	Ended bool
	// Gap means that a record does not follow the one before it. That may only be a trim in progress.
	Gap bool

	revisions []string
}

// Needs reports whether the history's records may name a revision.
func (o *Outline) Needs(revision string) bool {
	return slices.Contains(o.revisions, revision) || slices.Contains(o.revisions, anyRevision)
}

// Survey outlines every history from headers alone, the most recently written first.
func (s *Store) Survey(ctx context.Context) ([]*Outline, error) {
	info, err := s.history.list(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("surveying the histories: %w", err)
	}
	var outlines []*Outline
	bySubject := map[string]*Outline{}
	r := reader{stream: s.history, subjects: s.historySubjects(Filter{}), headersOnly: true}
	r.each = func(msg *message) error {
		outline := bySubject[msg.Subject]
		if outline == nil {
			id, err := parseHistorySubject(msg.Subject)
			if err != nil {
				return err
			}
			outline = &Outline{ID: id}
			outlines, bySubject[msg.Subject] = append(outlines, outline), outline
		}
		after := msg.Header.Get(jetstream.ExpectedLastSubjSeqHeader)
		if outline.Head > 0 && after != strconv.FormatUint(outline.Head, 10) {
			outline.Gap = true
		}
		outline.Head, outline.Age = msg.Sequence, info.TimeStamp.Sub(msg.Time)
		if ended := msg.Header.Get(endedHeader); ended != "" {
			outline.Ended = ended == "true"
		}
		for hash := range strings.FieldsSeq(msg.Header.Get(revisionsHeader)) {
			if !outline.Needs(hash) {
				outline.revisions = append(outline.revisions, strings.Clone(hash))
			}
		}
		return nil
	}
	if err := r.run(ctx); err != nil {
		return nil, fmt.Errorf("surveying the histories: %w", err)
	}
	slices.SortFunc(outlines, func(a, b *Outline) int { return cmp.Compare(b.Head, a.Head) })
	return outlines, nil
}

// Revisions lists the hashes of the stored revisions.
func (s *Store) Revisions(ctx context.Context) ([]string, error) {
	var hashes []string
	r := reader{stream: s.history, subjects: []string{s.subject("revision.*")}, latest: true, headersOnly: true}
	r.each = func(msg *message) error {
		hash, err := untoken(strings.TrimPrefix(msg.Subject, s.subject("revision.")))
		if err == nil && !isDeleted(msg) {
			hashes = append(hashes, hash)
		}
		return err
	}
	err := r.run(ctx)
	return hashes, err
}

// Watches tells how long ago each watch that has observations was last compared with its cluster.
func (s *Store) Watches(ctx context.Context) (map[events.Watch]time.Duration, error) {
	info, err := s.observations.list(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("listing the watches: %w", err)
	}
	ages := map[events.Watch]time.Duration{}
	r := reader{stream: s.observations, subjects: []string{s.subject("observed.*", everyWorker, "*.*.compared")}, latest: true}
	r.each = func(msg *message) error {
		return s.eachObservation(ctx, func(compared events.Observation) error {
			ages[compared.Watch] = info.TimeStamp.Sub(msg.Time)
			return nil
		})(msg)
	}
	return ages, r.run(ctx)
}

// DropWatch removes a watch's cursor and observations. A bridge that takes it up again starts with a list.
func (s *Store) DropWatch(ctx context.Context, watch events.Watch) error {
	// The cursor goes first, since it vouches for the rest.
	for _, subject := range []string{s.cursorSubject(watch), s.watchSubject(watch, "*", "*")} {
		if err := s.observations.purge(ctx, subject, math.MaxInt64); err != nil {
			return fmt.Errorf("dropping the observations of %s: %w", watch.Kind, err)
		}
	}
	return nil
}
