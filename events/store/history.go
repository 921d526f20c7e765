package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
)

// recordHeader carries a record's id. Nats-Msg-Id would add nothing to the
// guard, and the server would hold every id in memory for two minutes.
const recordHeader = "Reckon-Record"

func guard(after uint64) nats.Header {
	return nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(after, 10)}}
}

// guardOf is the inverse of guard.
func guardOf(header nats.Header) uint64 {
	after, _ := strconv.ParseUint(header.Get(jetstream.ExpectedLastSubjSeqHeader), 10, 64)
	return after
}

// Append adds a record, provided that the history's last sequence is after (0
// for a new history). Otherwise it returns [events.ErrConflict].
//
// After any other error the record may yet have been stored. Appending the
// same record again is safe: if it is there, its sequence is returned.
func (s *Store) Append(ctx context.Context, id events.HistoryID, after uint64, record events.Record) (uint64, error) {
	if record.ID == "" || !id.Key.Valid() || id.Incarnation == "" {
		return 0, fmt.Errorf("appending to %+v: a record needs an id, a valid key and an incarnation", id)
	}
	record.Format = cmp.Or(record.Format, events.Format)
	data, err := events.Encode(record)
	if err != nil {
		return 0, fmt.Errorf("encoding record %d: %w", record.Position, err)
	}
	subject, header, recordID := s.historySubject(id), guard(after), token(record.ID)
	header.Set(recordHeader, recordID)
	setRetentionHeaders(header, record, data)
	sequence, err := s.history.write(ctx, subject, header, data)
	if err == nil {
		return sequence, nil
	}
	if conflict := hasCode(err, codeWrongSequence); conflict || errors.Is(err, ErrFull) {
		// An earlier try may be the very thing in the way.
		next, readErr := s.history.get(ctx, getRequest{Sequence: after + 1, Next: subject})
		switch {
		case readErr != nil:
			err = readErr
		case next != nil && next.Header.Get(recordHeader) == recordID:
			return next.Sequence, nil
		case conflict && next == nil:
			// The history is behind its writer: dropped, or the whole stream has gone back.
			return 0, cmp.Or(s.history.checkReplaced(ctx), events.ErrConflict)
		case conflict:
			return 0, events.ErrConflict
		}
	}
	return 0, fmt.Errorf("appending record %d: %w", record.Position, err)
}

func (s *stream) checkReplaced(ctx context.Context) error {
	return s.retry(ctx, func(ctx context.Context) error {
		_, err := s.verify(ctx)
		return err
	})
}

// Read returns a history's records with a sequence above after, from the stream's leader.
// With an error that wraps [ErrDamaged] it still returns them all, with the zero record for each that cannot be read.
func (s *Store) Read(ctx context.Context, id events.HistoryID, after uint64) ([]events.Stored, error) {
	var records []events.Stored
	var damage error
	var cache pieceCache
	err := s.history.walk(ctx, s.historySubject(id), after, func(msg *message) error {
		switch stored, err := s.decode(ctx, msg, &cache); {
		case errors.Is(err, errRemoved):
		case err == nil || errors.Is(err, ErrDamaged):
			records, damage = append(records, stored), cmp.Or(damage, err)
		default:
			return err
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading a history: %w", err)
	}
	return records, damage
}

// walk gives a subject's messages with a sequence above after, from the stream's leader.
func (s *stream) walk(ctx context.Context, subject string, after uint64, each func(*message) error) error {
	for {
		msg, err := s.get(ctx, getRequest{Sequence: after + 1, Next: subject})
		if err != nil || msg == nil {
			return err
		}
		if err := each(msg); err != nil {
			return err
		}
		after = msg.Sequence
	}
}

func (s *Store) decode(ctx context.Context, msg *message, cache *pieceCache) (stored events.Stored, err error) {
	stored.Sequence = msg.Sequence
	var data []byte
	if stored.History, err = parseHistorySubject(msg.Subject); err == nil {
		data, err = s.history.payload(ctx, msg, cache)
	}
	if err == nil {
		stored.Record, err = events.Decode(data)
		if err != nil && !errors.Is(err, events.ErrNewerFormat) {
			err = fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
	if err != nil {
		return stored, fmt.Errorf("%s, message %d on %s: %w", s.history.name, msg.Sequence, msg.Subject, err)
	}
	return stored, nil
}

func (s *Store) eachRecord(ctx context.Context, filter Filter, each func(events.Stored) error) func(*message) error {
	var cache pieceCache
	return func(msg *message) error {
		stored, err := s.decode(ctx, msg, &cache)
		switch {
		case errors.Is(err, errRemoved):
			return nil
		case err == nil || filter.Damaged && errors.Is(err, ErrDamaged):
			return permanent(each(stored))
		}
		return err
	}
}

// Head returns a history's last sequence, from the stream's leader, or 0 if it has no records.
func (s *Store) Head(ctx context.Context, id events.HistoryID) (uint64, error) {
	last, err := s.history.get(ctx, getRequest{Last: s.historySubject(id)})
	if err != nil || last == nil {
		return 0, err
	}
	return last.Sequence, nil
}

// Histories lists the histories that have records, in the order of their subjects.
func (s *Store) Histories(ctx context.Context, filter Filter) ([]events.HistoryID, error) {
	var ids []events.HistoryID
	for _, pattern := range s.historySubjects(filter) {
		info, err := s.history.list(ctx, pattern)
		if err != nil {
			return nil, fmt.Errorf("listing histories: %w", err)
		}
		for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
			id, err := parseHistorySubject(subject)
			if err != nil {
				return nil, err
			}
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Scan gives every matching record in stream order, at least those stored
// before the call. To go on without a gap or a repeat, follow after upTo.
func (s *Store) Scan(ctx context.Context, filter Filter, each func(events.Stored) error) (upTo uint64, err error) {
	r := reader{stream: s.history, subjects: s.historySubjects(filter), each: s.eachRecord(ctx, filter, each)}
	if filter.Unfinished {
		finished, err := s.finished(ctx, filter)
		if err != nil {
			return 0, err
		}
		decode := r.each
		r.each = func(msg *message) error {
			if msg.Sequence <= finished[msg.Subject] {
				return nil
			}
			return decode(msg)
		}
	}
	if err := r.run(ctx); err != nil {
		return 0, err
	}
	return max(r.after, r.end), nil
}

// Follow gives each matching record with a sequence above after, once and in
// order, until ctx ends or each returns an error.
func (s *Store) Follow(ctx context.Context, filter Filter, after uint64, each func(events.Stored) error) error {
	r := reader{stream: s.history, subjects: s.historySubjects(filter), after: after, live: true, each: s.eachRecord(ctx, filter, each)}
	return r.run(ctx)
}

// TrimBelow removes a history's records before the snapshot at sequence, with
// the pieces that only they name. It refuses a sequence that is not a snapshot of this history,
// and does nothing if that snapshot has itself been removed.
func (s *Store) TrimBelow(ctx context.Context, id events.HistoryID, sequence uint64) error {
	subject := s.historySubject(id)
	if sequence == 0 {
		return nil
	}
	msg, err := s.history.get(ctx, getRequest{Sequence: sequence})
	if err != nil || msg == nil {
		return err
	}
	err = s.eachRecord(ctx, Filter{}, func(stored events.Stored) error {
		if stored.History != id || len(stored.Record.Snapshot) == 0 {
			return fmt.Errorf("not trimming %s: message %d is not a snapshot of it", subject, sequence)
		}
		return nil
	})(msg)
	if err != nil {
		return err
	}
	if err := s.history.purge(ctx, subject, sequence); err != nil {
		return err
	}
	return s.history.trimBlobs(ctx, subject, sequence)
}

// Drop removes a history whose last sequence is upTo, with its blobs. If the
// history has grown since, it is kept whole and [events.ErrConflict] is returned.
func (s *Store) Drop(ctx context.Context, id events.HistoryID, upTo uint64) error {
	head, err := s.Head(ctx, id)
	if err != nil {
		return err
	}
	if head > upTo {
		return events.ErrConflict
	}
	subject := s.historySubject(id)
	if err := s.history.purge(ctx, subject, head+1); err != nil {
		return err
	}
	return s.history.purge(ctx, s.blobSubject(subject)+".>", head+1)
}
