package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// failuresExpire is above the longest pause between two tries, so failures that are older than this have ended.
const failuresExpire = 20 * time.Second

// failures is a series of errors of one operation. The zero value is none.
type failures struct {
	err         error
	first, last time.Time
}

func (s *failures) note(err error) {
	now := time.Now()
	if now.Sub(s.last) > failuresExpire {
		s.first = now
	}
	s.err, s.last = err, now
}

// lasting reports whether the failures still go on, and have for at least some time.
func (s *failures) lasting(least time.Duration) bool {
	return time.Since(s.last) < failuresExpire && s.last.Sub(s.first) >= least
}

// noteAnswer keeps track of writes that get no answer. A server whose disk has
// failed gives none, and still describes the stream as if all were well. It needs the lock.
func (s *stream) noteAnswer(err error) {
	switch {
	case err == nil, hasCode(err, codeWrongSequence):
		s.unanswered = failures{}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout):
		s.unanswered.note(err)
	}
}

// noteProgress keeps track of a reader that is retrying. A nil error means that it no longer is.
func (r *reader) noteProgress(err error) {
	if err == nil && !r.failing {
		return
	}
	r.failing = err != nil
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.failingReaders, r)
		return
	}
	if r.failingReaders[r] == nil {
		r.failingReaders[r] = &failures{}
	}
	r.failingReaders[r].note(err)
}

// checkProgress fails while the stream answers questions, but cannot be written or read.
func (s *stream) checkProgress() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unanswered.lasting(0) {
		return fmt.Errorf("%s does not acknowledge writes, as when its server's disk is full or has failed: %w", s.name, s.unanswered.err)
	}
	for _, reading := range s.failingReaders {
		if reading.lasting(s.options.Timeout) {
			return fmt.Errorf("%s cannot be read: %w", s.name, reading.err)
		}
	}
	return nil
}

// Reach reports whether the leader of HISTORY answers, and the stream is the one that was opened. It does not retry.
func (s *Store) Reach(ctx context.Context) error {
	_, err := s.history.verify(ctx)
	return err
}

// Identity tells HISTORY from any other stream but a copy of it.
func (s *Store) Identity() string { return s.history.identity }
