package store

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrDamaged is wrapped by errors about a record that is stored and cannot be read.
var ErrDamaged = errors.New("damaged")

// A server passes over a message that fails its checksum, except where that is the last on its
// subject. It then says that the subject is empty, and yet holds guarded writes to that message.
// What follows makes such a message as good as lost, in a HISTORY that has no other copy of it.

func (s *stream) onlyCopy() bool { return s == s.history && s.replicas == 1 }

// lastReadable returns nil if a subject has no message that the server can read.
func (s *stream) lastReadable(ctx context.Context, subject string) (last *message, err error) {
	for from := uint64(1); ; from = last.Sequence + 1 {
		next, err := s.getOnce(ctx, getRequest{Sequence: from, Next: subject})
		if err != nil || next == nil {
			return last, err
		}
		last = next
	}
}

// publishPastDamage sends a refused message again, if all that is in its way is unreadable. It is then guarded by that.
func (s *stream) publishPastDamage(ctx context.Context, msg *nats.Msg, refusal *jetstream.APIError) (response, error) {
	_, named, _ := strings.Cut(refusal.Description, ": ")
	last, _ := strconv.ParseUint(named, 10, 64)
	expected, _ := strconv.ParseUint(msg.Header.Get(jetstream.ExpectedLastSubjSeqHeader), 10, 64)
	if last <= expected {
		return response{}, refusal
	}
	next, err := s.getOnce(ctx, getRequest{Sequence: expected + 1, Next: msg.Subject})
	if err != nil {
		return response{}, err
	}
	if next != nil {
		return response{}, refusal
	}
	header := maps.Clone(msg.Header)
	header.Set(jetstream.ExpectedLastSubjSeqHeader, named)
	return s.exchange(ctx, &nats.Msg{Subject: msg.Subject, Header: header, Data: msg.Data})
}
