package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
)

// probeTimeout leaves a prober that waits five seconds with a reason and not a silence.
const probeTimeout = 2 * time.Second

const (
	// stuckAfter is far beyond any task, each of whose calls has a timeout.
	stuckAfter = time.Hour
	// A worker that has started no task for this long, while some wait, is not ready; and then not healthy.
	blockedUnready   = time.Minute
	blockedUnhealthy = 10 * time.Minute
)

// Healthy reports trouble that only a restart would mend. A cluster or a NATS server that is away is not such trouble.
func (s *Server) Healthy(context.Context) error {
	if s.config.NATS.IsClosed() {
		return errors.New("the NATS connection is closed for good")
	}
	if worker := s.worker.Load(); worker != nil {
		stats := worker.Stats()
		if stats.Longest > stuckAfter {
			return fmt.Errorf("a task has been running for %s", stats.Longest.Round(time.Second))
		}
		// While other namespaces can still be served, one that hangs must not bring about a restart.
		if stats.Full {
			return checkBlocked(stats, blockedUnhealthy)
		}
	}
	return nil
}

func checkBlocked(stats workers.Stats, limit time.Duration) error {
	if stats.Blocked > limit {
		return fmt.Errorf("no progress: %d tasks wait, and none has begun for %s", stats.Queued, stats.Blocked.Round(time.Second))
	}
	return nil
}

// Ready reports why the server cannot do its work now, or nil if it can.
func (s *Server) Ready(ctx context.Context) error {
	current := s.session.Load()
	if current == nil {
		if problem := s.problem.Load(); problem != nil {
			return errors.Join(*problem, s.checkDisk())
		}
		return errors.New("connecting to JetStream and the cluster")
	}
	var problems []error
	for _, check := range []func(context.Context) error{current.checkStore, current.checkCluster} {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		problems = append(problems, check(ctx))
		cancel()
	}
	if worker := s.worker.Load(); worker == nil {
		problems = append(problems, errors.New("reading the histories"))
	} else {
		problems = append(problems, checkBlocked(worker.Stats(), blockedUnready))
	}
	return errors.Join(append(problems, current.checkOwnKinds())...)
}

// checkDisk may give the cause of another problem. It writes, so it is not for a server that works.
func (s *Server) checkDisk() error {
	if s.config.DataDir == "" {
		return nil
	}
	return bus.CheckRoom(s.config.DataDir)
}

func (s *Server) readings(ctx context.Context) telemetry.Readings {
	now, current := telemetry.Readings{Ready: s.Ready(ctx) == nil}, s.session.Load()
	if current == nil {
		return now
	}
	if view, worker := current.sources.members(), s.worker.Load(); view != nil && worker != nil {
		now.Members, now.Buckets, now.Queued, now.Standings = len(view.Members), len(view.Buckets()), worker.Stats().Queued, worker.Standings()
		now.Rollouts = worker.Rollouts()
	}
	for _, problem := range current.bridge.Problems() {
		if !errors.Is(problem, kube.ErrNoKind) {
			now.FailingWatches++
		}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	now.Streams = current.store.Usage(ctx)
	return now
}

func (s *session) checkStore(ctx context.Context) error {
	err := s.store.Check(ctx)
	if errors.Is(err, store.ErrReplaced) {
		s.end(err)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("JetStream: %w", err), s.checkDisk())
	}
	return nil
}

func (s *session) checkCluster(ctx context.Context) error {
	identity, err := kube.Identity(ctx, s.cluster)
	if err == nil && identity != s.identity {
		err = errors.New("another cluster now answers there")
		s.end(err)
	}
	if err != nil {
		return fmt.Errorf("the cluster at %s: %w", s.config.Cluster.Host, err)
	}
	return nil
}

func (s *session) sameCluster() kube.Cluster {
	return kube.Checked{Cluster: s.cluster, Check: s.checkCluster}
}
