package store

import (
	"context"
	"fmt"

	"github.com/reckon-dev/reckon/events"
)

// recentMessages is how far [Store.FollowRecent] goes back.
const recentMessages = 1000

// CountObservations tells about how many are stored.
func (s *Store) CountObservations(ctx context.Context) (uint64, error) {
	info, err := s.observations.list(ctx, "")
	if err != nil {
		return 0, fmt.Errorf("counting the observations: %w", err)
	}
	return info.State.Msgs, nil
}

// FollowRecent is [Store.FollowObservations] for a worker that cannot wait for all of them. It gives the last of those that
// every worker reads, but of the buckets' only the few that were stored most recently, before it calls caughtUp and goes on.
func (s *Store) FollowRecent(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	if err := s.checkTarget(""); err != nil {
		return err
	}
	info, err := s.observations.list(ctx, "")
	if err != nil {
		return fmt.Errorf("finding the newest observations: %w", err)
	}
	deliver := s.eachObservation(ctx, func(observation events.Observation) error {
		each(observation)
		return nil
	})
	shared := reader{stream: s.observations, subjects: s.bucketSubjects([]uint8{}), latest: true, each: deliver}
	if err := shared.run(ctx); err != nil {
		return err
	}
	after := info.State.LastSeq - min(info.State.LastSeq, recentMessages)
	recent := reader{stream: s.observations, subjects: s.bucketSubjects(buckets), after: after, live: true, caughtUp: caughtUp, each: deliver}
	return recent.run(ctx)
}

// bucketSubjects covers the observations in these buckets (nil for all), and those that every worker reads.
func (s *Store) bucketSubjects(buckets []uint8) []string {
	parts := append(bucketTokens(buckets), everyWorker)
	if buckets == nil || len(parts) > events.Buckets {
		parts = []string{"*"}
	}
	var subjects []string
	for _, part := range parts {
		subjects = append(subjects, s.subject("observed.*", part, "*.*.*"))
	}
	return subjects
}
