package server

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/membership"
	"github.com/reckon-dev/reckon/workers/internal/network"
)

// work runs a worker on this member's buckets, and a new one whenever they change.
func (s *session) work(ctx context.Context, views <-chan membership.View) error {
	var buckets []uint8
	defer s.execs.Close()
	stop, wait, done := func() {}, func() {}, make(chan error, 1)
	defer func() {
		stop()
		wait()
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-done:
			return err
		case view := <-views:
			if buckets != nil && slices.Equal(buckets, view.Buckets()) {
				continue
			}
			stop()
			buckets = view.Buckets()
			s.config.Logger.InfoContext(ctx, "taking over", "buckets", len(buckets), "members", len(view.Members))
			stop, wait = s.startWorker(ctx, s.newWorker(buckets), len(buckets), wait, done)
		}
	}
}

// startWorker has a worker read its share while the previous one finishes the tasks in hand. Only a failure is sent to failed.
func (s *session) startWorker(ctx context.Context, worker *workers.Worker, buckets int, awaitPrevious func(), failed chan<- error) (stop, wait func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped, began := make(chan struct{}), time.Now()
	var feed workers.Feed = successorFeed{s.store, awaitPrevious}
	if s.config.Feed != nil {
		feed = s.config.Feed(feed)
	}
	go func() {
		defer close(stopped)
		defer awaitPrevious()
		defer s.worker.CompareAndSwap(worker, nil)
		err := worker.Run(ctx, feed, func() {
			s.worker.Store(worker)
			s.config.Logger.InfoContext(ctx, "took over", "buckets", buckets, "took", time.Since(began).Round(time.Millisecond))
		})
		if err != nil {
			select {
			case failed <- err:
			default:
			}
		}
	}()
	return cancel, func() { <-stopped }
}

// successorFeed holds a worker's first task back until the previous worker's last, whose commands it would otherwise find in doubt.
type successorFeed struct {
	workers.Feed
	awaitPrevious func()
}

func (f successorFeed) FollowObservations(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	return f.Feed.FollowObservations(ctx, buckets, each, f.afterPrevious(caughtUp))
}

func (f successorFeed) FollowRecent(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	return f.Feed.FollowRecent(ctx, buckets, each, f.afterPrevious(caughtUp))
}

func (f successorFeed) afterPrevious(caughtUp func()) func() {
	return func() {
		f.awaitPrevious()
		caughtUp()
	}
}

func (s *session) newWorker(buckets []uint8) *workers.Worker {
	local := &executor.Executor{Cluster: s.cluster, Redactor: s.redactor, Caller: executor.NewCaller(s.config.NATS, s.store.Prefix())}
	sender := network.New(s.cluster, s.config.Cluster)
	sender.StandIn = s.config.StandIn
	local.Sender, local.Namespace = sender, s.config.Namespace
	local.Helm = s.helm
	local.Execs = s.execs.Execs
	config := s.config.Worker
	config.Helm = s.helm
	config.Log, config.Cluster, config.Redactor = s.store, s.cluster, s.redactor
	config.Namespace, config.Logger = s.config.Namespace, s.config.Logger
	config.Executor = func(target string) workers.Executor {
		if target == events.Local {
			return fencedExecutor{execSharingExecutor{local, s.execs}, s.lease}
		}
		return fencedExecutor{s.hub.Executor(target), s.lease}
	}
	config.Schemas = func(ctx context.Context, kinds []kube.Kind) workflow.Schemas {
		return schemas.Published(ctx, s.cluster, kinds)
	}
	config.WatchProblem = s.forbiddenWatches.problem
	if len(buckets) < events.Buckets {
		config.Buckets = buckets
	}
	worker := workers.New(config)
	local.OwnKind, local.OwnsData, local.ChildKinds = worker.Defines, worker.OwnsData, worker.ChildKinds
	return worker
}

// NewLoneWorker gives a worker with no Lease, peers or agents, which carries out every command in
// config.Cluster. It is for tests and benchmarks that need a worker without a [Server].
func NewLoneWorker(config workers.Config) *workers.Worker {
	local := &executor.Executor{Cluster: config.Cluster, Redactor: config.Redactor, Helm: config.Helm, Namespace: config.Namespace}
	config.Executor = func(string) workers.Executor { return local }
	worker := workers.New(config)
	local.OwnKind = worker.Defines
	return worker
}
