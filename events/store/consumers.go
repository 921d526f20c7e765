package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
)

// workerConsumers is how many consumers a worker needs on each stream: two that follow, and two for scans.
const workerConsumers = 4

// CheckConsumers returns [ErrUnsuitable] if the streams have no room for one more
// worker's consumers. Those that follow would take all that there are, and scans would wait for ever.
func (s *Store) CheckConsumers(ctx context.Context) error {
	for _, stream := range []*stream{s.history, s.observations} {
		if err := stream.checkConsumers(ctx); err != nil {
			return fmt.Errorf("stream %s: %w", stream.name, err)
		}
	}
	return nil
}

func (s *stream) checkConsumers(ctx context.Context) error {
	// The consumers of a process that was killed take this long to go.
	deadline := time.Now().Add(consumerExpiry + s.options.Timeout)
	for {
		made, err := s.tryConsumers(ctx)
		if !hasCode(err, codeConsumerLimit) {
			err = explainRefusal(err)
			if errors.Is(err, ErrUnsuitable) {
				return err
			}
			return nil // The readers ride out any other trouble.
		}
		info, infoErr := s.list(ctx, "")
		if infoErr != nil {
			return infoErr
		}
		limit := info.Config.MaxConsumers
		if limit > 0 && limit < workerConsumers || time.Now().After(deadline) {
			return unsuitablef("it has room for %d more consumers, and each worker needs %d: raise max_consumers of the stream or the account, "+
				"or the server's default_max_consumers", made, workerConsumers)
		}
		// Workers that start together must not keep getting in each other's way.
		select {
		case <-time.After(rand.N(time.Second)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *stream) tryConsumers(ctx context.Context) (made int, err error) {
	ctx, cancel := context.WithTimeout(ctx, firstConsumerTimeout)
	defer cancel()
	for ; made < workerConsumers; made++ {
		config := consumerConfig(uuid.NewString())
		config.DeliverPolicy, config.FilterSubject = jetstream.DeliverNewPolicy, s.subject("blob.>")
		if _, err := s.js.CreateConsumer(ctx, s.name, config); err != nil {
			return made, err
		}
		defer s.deleteConsumer(config.Name)
	}
	return made, nil
}

func consumerConfig(name string) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		Name: name, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: consumerExpiry,
		// Left unset, it would take a stream's consumer_limits, and be refused for having a limit and no acknowledgements.
		MaxAckPending: -1,
	}
}

// deleteConsumer does not wait for the answer. A consumer that is left behind, as all of a reader's are, expires.
func (s *stream) deleteConsumer(name string) {
	if s.options.Agent == "" && !s.options.ReadOnly {
		_ = s.conn.PublishRequest(s.api+"CONSUMER.DELETE."+s.name+"."+name, s.conn.NewInbox(), nil)
	}
}
