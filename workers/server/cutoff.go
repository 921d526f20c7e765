package server

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
)

// reachPeriod is the time between two checks that the API server answers, and how long each may take.
const reachPeriod = 5 * time.Second

// leaveIfCutOff ends the session of a member that cannot reach the API server while
// another can, so that its share moves. An outage that they all have moves nothing.
func (s *session) leaveIfCutOff(ctx context.Context) error {
	check := func() error {
		ctx, cancel := context.WithTimeout(ctx, reachPeriod)
		defer cancel()
		return s.checkCluster(ctx)
	}
	self, subject := uuid.NewString(), s.store.Prefix()+".lease.reach"
	subscription, err := s.config.NATS.Subscribe(subject, func(question *nats.Msg) {
		if string(question.Data) != self && check() == nil {
			_ = question.Respond(nil) // It is asked again.
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	anotherReaches := func() bool {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		_, err := s.config.NATS.RequestWithContext(ctx, subject, []byte(self))
		return err == nil
	}

	for failures, ticks := 0, time.Tick(reachPeriod); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if view := s.sources.members(); view == nil || len(view.Members) == 1 || check() == nil {
			failures = 0
			continue
		}
		failures++
		if failures < 2 || !anotherReaches() {
			continue
		}
		// The API server may have only just come back for everyone.
		if err := check(); err != nil {
			return fmt.Errorf("leaving its share to workers that reach the cluster: %w", err)
		}
		failures = 0
	}
}
