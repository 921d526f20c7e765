package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
)

// deletedHeader marks a revision as deleted, because followers do not see a purge.
const deletedHeader = "Reckon-Deleted"

func isDeleted(msg *message) bool { return msg == nil || msg.Header.Get(deletedHeader) != "" }

// unreadable reports whether a message is as good as not stored. A Workflow stores such a revision again.
func unreadable(err error) bool { return errors.Is(err, errRemoved) || errors.Is(err, ErrDamaged) }

func (s *Store) revisionSubject(hash string) string { return s.subject("revision", token(hash)) }

// PutRevision stores a workflow revision, unless one with this hash is there and whole.
func (s *Store) PutRevision(ctx context.Context, hash string, data []byte) error {
	if len(data) == 0 {
		return fmt.Errorf("revision %s is empty", hash)
	}
	return s.putOnce(ctx, s.revisionSubject(hash), data)
}

// putOnce writes to a subject whose name follows from the data, unless that is there and whole.
func (s *Store) putOnce(ctx context.Context, subject string, data []byte) error {
	for {
		last, err := s.history.get(ctx, getRequest{Last: subject})
		if err == nil && !isDeleted(last) {
			if _, err = s.history.body(ctx, last); err == nil {
				return nil
			}
		}
		if err != nil && !unreadable(err) {
			return err
		}
		var after uint64
		if last != nil {
			after = last.Sequence
		}
		_, err = s.history.writeBody(ctx, subject, guard(after), data)
		if !hasCode(err, codeWrongSequence) {
			return err
		}
	}
}

// Revision returns what was stored under a hash, or [events.ErrNotStored].
func (s *Store) Revision(ctx context.Context, hash string) ([]byte, error) {
	data, err := s.stored(ctx, s.revisionSubject(hash))
	if err != nil {
		return nil, fmt.Errorf("revision %s: %w", hash, err)
	}
	return data, nil
}

// stored is the inverse of putOnce.
func (s *Store) stored(ctx context.Context, subject string) ([]byte, error) {
	last, err := s.history.get(ctx, getRequest{Last: subject})
	var data []byte
	if err == nil && !isDeleted(last) {
		data, err = s.history.body(ctx, last)
	}
	if unreadable(err) || err == nil && data == nil {
		return nil, events.ErrNotStored
	}
	return data, err
}

// DeleteRevision removes a revision. One that is not stored is no error.
func (s *Store) DeleteRevision(ctx context.Context, hash string) error {
	subject := s.revisionSubject(hash)
	for {
		last, err := s.history.get(ctx, getRequest{Last: subject})
		if err != nil || last == nil {
			return err
		}
		if isDeleted(last) {
			return s.history.purge(ctx, subject, last.Sequence)
		}
		header := guard(last.Sequence)
		header.Set(deletedHeader, "true")
		marker, err := s.history.publish(ctx, &nats.Msg{Subject: subject, Header: header})
		if err == nil {
			return s.history.purge(ctx, subject, marker)
		}
		if !hasCode(err, codeWrongSequence) {
			return err
		}
	}
}

// FollowRevisions gives every stored revision, calls caughtUp once, and then
// gives each change until ctx ends. Data is nil for a deleted revision.
func (s *Store) FollowRevisions(ctx context.Context, each func(hash string, data []byte), caughtUp func()) error {
	r := reader{stream: s.history, subjects: []string{s.subject("revision.*")}, live: true, caughtUp: caughtUp}
	r.each = func(msg *message) error {
		hash, err := untoken(strings.TrimPrefix(msg.Subject, s.subject("revision.")))
		var data []byte
		if err == nil && !isDeleted(msg) {
			data, err = s.history.body(ctx, msg)
		}
		if unreadable(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: %w", msg.Subject, err)
		}
		each(hash, data)
		return nil
	}
	return r.run(ctx)
}

func (s *Store) collectRevisionMarkers(ctx context.Context, olderThan time.Duration, removed *int) error {
	info, err := s.history.list(ctx, "")
	if err != nil {
		return err
	}
	r := reader{stream: s.history, subjects: []string{s.subject("revision.*")}, headersOnly: true}
	r.each = func(msg *message) error {
		if !isDeleted(msg) || info.TimeStamp.Sub(msg.Time) < olderThan {
			return nil
		}
		*removed++
		return s.history.purge(ctx, msg.Subject, msg.Sequence+1)
	}
	return r.run(ctx)
}
