package e2e

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// deafFeed counts the times that the observations are read, and can drop all that come between those.
type deafFeed struct {
	workers.Feed
	isDeaf *atomic.Bool
	reads  *atomic.Int64
}

func (f deafFeed) FollowObservations(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	live := false
	return f.Feed.FollowObservations(ctx, buckets, func(observation events.Observation) {
		if !live || !f.isDeaf.Load() {
			each(observation)
		}
	}, func() {
		live = true
		caughtUp()
		f.reads.Add(1)
	})
}

func TestAResyncSkipsSettledInstancesAndStillMakesUpForALostObservation(t *testing.T) {
	t.Parallel()
	const instances = 20
	rig := servertest.Isolated(t, devcluster.Options{})
	var isDeaf atomic.Bool
	var reads, turns atomic.Int64
	rig.Start(func(config *server.Config) {
		config.Worker.ResyncPeriod, config.Worker.RecheckEvery = 100*time.Millisecond, math.MaxInt
		config.Worker.NewID = func() string {
			turns.Add(1)
			return uuid.NewString()
		}
		config.Feed = func(feed workers.Feed) workers.Feed { return deafFeed{feed, &isDeaf, &reads} }
	})
	rig.Apply(chain)
	var last servertest.Object
	for i := range instances {
		last = newChain(rig, fmt.Sprint("web", i), "1")
		last.AwaitReady()
	}
	clustertest.Eventually(t, "three resyncs with fewer turns than there are instances", func() error {
		turnsBefore, readsBefore := turns.Load(), reads.Load()
		clustertest.Eventually(t, "three resyncs", func() error { return servertest.Equal("that they are over", reads.Load() > readsBefore+3, true) })
		if taken := turns.Load() - turnsBefore; taken >= instances {
			return fmt.Errorf("there were %d", taken)
		}
		return nil
	})

	isDeaf.Store(true)
	drifted := rig.ConfigMap("web0-a")
	drifted.Patch(`{"data": {"value": "edited"}}`)
	last.Patch(`{"spec": {"value": "2"}}`)
	drifted.AwaitField("data.value", "1")
	last.AwaitField("status.last", "2")
}

// backlogFeed claims a long backlog of observations, and gives the stored ones only when it is told to go on.
type backlogFeed struct {
	workers.Feed
	started, goOn chan struct{}
}

func (backlogFeed) CountObservations(context.Context) (uint64, error) { return 1_000_000, nil }

func (f backlogFeed) FollowObservations(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	select {
	case <-f.goOn:
	case <-ctx.Done():
	}
	return f.Feed.FollowObservations(ctx, buckets, each, caughtUp)
}

// FollowRecent takes no stored observation of an instance or a child for a recent one.
func (f backlogFeed) FollowRecent(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	live := false
	return f.Feed.FollowRecent(ctx, buckets, func(observation events.Observation) {
		if live || observation.Instance == "" {
			each(observation)
		}
	}, func() {
		live = true
		caughtUp()
		close(f.started)
	})
}

func TestAChangeDoesNotWaitUntilEveryObservationHasBeenRead(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	first := rig.Start()
	rig.Apply(chain)
	edited, drifted, deleted := newChain(rig, "edited", "1"), newChain(rig, "drifted", "1"), newChain(rig, "deleted", "1")
	for _, instance := range []servertest.Object{edited, drifted, deleted} {
		instance.AwaitReady()
	}
	first.Stop()

	log := writableStore(t, rig)
	feed := backlogFeed{log, make(chan struct{}), make(chan struct{})}
	worker, ready := startBridgeOnly(t, rig)(log), make(chan struct{})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := worker.Run(t.Context(), feed, func() { close(ready) }); err != nil {
			t.Errorf("the worker failed: %v", err)
		}
	})
	<-feed.started
	edited.Patch(`{"spec": {"value": "2"}}`)
	rig.ConfigMap("drifted-a").Patch(`{"data": {"value": "edited"}}`)
	deleted.Delete()
	newChain(rig, "new", "1").AwaitReady()
	edited.AwaitField("status.last", "2")
	rig.ConfigMap("drifted-a").AwaitField("data.value", "1")
	deleted.AwaitGone()
	awaitChainGone(rig, "deleted")

	// The backlog is older than what the worker now holds.
	close(feed.goOn)
	<-ready
	edited.Patch(`{"spec": {"value": "3"}}`)
	edited.AwaitField("status.last", "3")
	if got, want := edited.History().Plans(), []string{"deploy", "deploy", "deploy"}; !slices.Equal(got, want) {
		t.Errorf("the plans were %q, want %q", got, want)
	}
}

func TestAStatusKeepsItsFieldsWhileTheObservationsAreBeingRead(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	first := rig.Start()
	rig.Apply(chain)
	web := newChain(rig, "web", "1")
	web.AwaitReady()
	// No look examines a child while a command for it is pending.
	writes := clustertest.Match{Verb: clustertest.Write, Resource: "configmaps", Name: "web-c"}
	rig.Proxy.Reset()
	rig.Proxy.Fail(writes, http.StatusServiceUnavailable)
	web.Patch(`{"spec": {"value": "2"}}`)
	clustertest.Eventually(t, "a write that fails", func() error { return servertest.Equal("that it was tried", rig.Proxy.Count(writes) > 0, true) })
	first.Stop()

	startBridgeOnly(t, rig)
	cluster, err := kubeclient.New(rig.Proxy.Config())
	if err != nil {
		t.Fatal(err)
	}
	log := writableStore(t, rig)
	feed := backlogFeed{log, make(chan struct{}), make(chan struct{})}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := server.NewLoneWorker(workers.Config{Log: log, Cluster: cluster}).Run(t.Context(), feed, func() {}); err != nil {
			t.Errorf("the worker failed: %v", err)
		}
	})
	<-feed.started
	web.Patch(`{"status": {"last": "edited"}}`, "status")
	web.AwaitField("status.last", "1")
}
