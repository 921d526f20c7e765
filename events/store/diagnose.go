package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
)

// Diagnose has a worker ask a target's agent why an object there is stuck, and returns the answer. Nothing is stored.
func (s *Store) Diagnose(ctx context.Context, ref events.Ref) ([]byte, error) {
	question, err := json.Marshal(ref)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	reply, err := s.request(ctx, &nats.Msg{Subject: s.subject("hub", token(ref.Target), "diagnose"), Data: question})
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, errors.New("no worker answers")
	case err != nil && !errors.Is(err, ErrNotPermitted) && ctx.Err() != nil:
		return nil, errors.New("no answer came in time")
	case err != nil:
		return nil, err
	}
	return reply.Data, nil
}
