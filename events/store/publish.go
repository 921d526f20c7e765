package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
)

// publishesAtOnce bounds the observations that are sent and not yet acknowledged.
const publishesAtOnce = 128

// isSmall reports whether the observation of an object of some size is surely one message.
func (s *Store) isSmall(objectSize int) bool {
	const restOfObservation = 4 << 10
	return objectSize+restOfObservation < min(largePayload, s.observations.inlineLimit())
}

// Publish stores observations, possibly twice, and returns the highest sequence once JetStream has acknowledged
// them all. After a fault they may be stored out of order, so no two should be about one object.
func (s *Store) Publish(ctx context.Context, observations ...events.Observation) (highest uint64, err error) {
	for batch := range slices.Chunk(observations, publishesAtOnce) {
		messages, areSmall := make([]*nats.Msg, len(batch)), true
		for i, observation := range batch {
			if messages[i], err = s.observationMessage(observation); err != nil {
				return 0, err
			}
			areSmall = areSmall && s.isSmall(len(observation.Object))
		}
		if areSmall && len(batch) > 1 {
			if sequence, stored := s.observations.publishTogether(ctx, messages); stored {
				highest = sequence
				continue
			}
		}
		for i, msg := range messages {
			if highest, err = s.observations.write(ctx, msg.Subject, msg.Header, msg.Data); err != nil {
				return 0, fmt.Errorf("publishing an observation of %s: %w", batch[i].Ref(), err)
			}
		}
	}
	return highest, nil
}

// observationMessage puts the object last in the payload, as it is.
func (s *Store) observationMessage(observation events.Observation) (*nats.Msg, error) {
	if err := s.checkTarget(observation.Target); err != nil {
		return nil, err
	}
	observation.Format = cmp.Or(observation.Format, events.Format)
	header, object := nats.Header{outlineHeader: {writeOutline(&observation)}}, observation.Object
	observation.Object = nil
	data, err := jsonv1.Marshal(&observation)
	if err != nil {
		return nil, fmt.Errorf("encoding an observation of %s: %w", observation.Ref(), err)
	}
	if len(object) > 0 {
		data = slices.Concat(data[:len(data)-len("}")], []byte(`,"object":`), object, []byte("}"))
	}
	return &nats.Msg{Subject: s.observationSubject(observation), Header: header, Data: data}, nil
}

// publishTogether sends every message before it waits for any answer. Each needs its own, since JetStream may store one
// without the one before it. It does not retry or explain, and reports false unless all were stored.
func (s *stream) publishTogether(ctx context.Context, messages []*nats.Msg) (highest uint64, stored bool) {
	if s.writable() != nil || !s.conn.IsConnected() {
		return 0, false
	}
	inbox, answers := s.conn.NewInbox(), make(chan *nats.Msg, len(messages))
	subscription, err := s.conn.ChanSubscribe(inbox, answers)
	if err != nil {
		return 0, false
	}
	defer func() { _ = subscription.Unsubscribe() }()
	for _, msg := range messages {
		msg.Reply = inbox
		if len(msg.Subject) > maxSubject || s.conn.PublishMsg(msg) != nil {
			return 0, false
		}
	}
	timeout := time.NewTimer(s.options.Timeout)
	defer timeout.Stop()
	for range messages {
		select {
		case reply := <-answers:
			sequence := acknowledged(reply.Data)
			if sequence == 0 {
				return 0, false
			}
			highest = max(highest, sequence)
		case <-timeout.C:
			return 0, false
		case <-ctx.Done():
			return 0, false
		}
	}
	return highest, s.noteWrite(highest, 0, nil) == nil
}
