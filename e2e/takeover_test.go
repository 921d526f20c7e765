package e2e

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// silentFeed keeps a server's own worker idle, so that it is only a bridge.
type silentFeed struct{ workers.Feed }

func (silentFeed) FollowHeads(ctx context.Context, _ store.Filter, _ uint64, _ func(events.HistoryID, uint64)) error {
	<-ctx.Done()
	return ctx.Err()
}

func (silentFeed) FollowObservations(ctx context.Context, _ []uint8, _ func(events.Observation), caughtUp func()) error {
	caughtUp()
	<-ctx.Done()
	return ctx.Err()
}

// startBridgeOnly returns what makes workers on a log of the test's own.
func startBridgeOnly(t testing.TB, rig *servertest.Rig) func(workers.Log) *workers.Worker {
	rig.Start(func(config *server.Config) {
		config.Feed = func(feed workers.Feed) workers.Feed { return silentFeed{feed} }
	})
	cluster, err := kubeclient.New(rig.Config())
	if err != nil {
		t.Fatal(err)
	}
	redactor, err := kube.LoadRedactor(t.Context(), cluster, server.DefaultNamespace)
	if err != nil {
		t.Fatal(err)
	}
	return func(log workers.Log) *workers.Worker {
		return server.NewLoneWorker(workers.Config{Log: log, Cluster: cluster, Redactor: redactor})
	}
}

func writableStore(t testing.TB, rig *servertest.Rig) *store.Store {
	streams, err := store.Open(t.Context(), rig.Conn, store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return streams
}

// slowLog stops a scan after its first record, until it is told to go on.
type slowLog struct {
	*store.Store
	stopped, goOn chan struct{}
}

func (l slowLog) Scan(ctx context.Context, filter store.Filter, each func(events.Stored) error) (uint64, error) {
	stop := sync.OnceFunc(func() {
		close(l.stopped)
		select {
		case <-l.goOn:
		case <-ctx.Done():
		}
	})
	return l.Store.Scan(ctx, filter, func(stored events.Stored) error {
		defer stop()
		return each(stored)
	})
}

func TestAChangeDoesNotWaitUntilEveryHistoryHasBeenRead(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	first := rig.Start()
	rig.Apply(chain)
	halfRead := newChain(rig, "half-read", "1")
	halfRead.AwaitReady()
	unread := newChain(rig, "unread", "1")
	unread.AwaitReady()
	first.Stop()

	log := slowLog{writableStore(t, rig), make(chan struct{}), make(chan struct{})}
	worker, ready := startBridgeOnly(t, rig)(log), make(chan struct{})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := worker.Run(t.Context(), log.Store, func() { close(ready) }); err != nil {
			t.Errorf("the worker failed: %v", err)
		}
	})
	<-log.stopped
	update := func(value string) {
		for _, instance := range []servertest.Object{halfRead, unread} {
			instance.Patch(`{"spec": {"value": "` + value + `"}}`)
			instance.AwaitField("status.last", value)
			instance.AwaitReady()
		}
	}
	update("2")
	newChain(rig, "new", "1").AwaitReady()

	// The rest of the scan is older than what the worker now holds.
	close(log.goOn)
	<-ready
	update("3")
	for _, instance := range []servertest.Object{halfRead, unread} {
		if got, want := instance.History().Plans(), []string{"deploy", "deploy", "deploy"}; !slices.Equal(got, want) {
			t.Errorf("the plans were %q, want %q", got, want)
		}
	}
	if got := len(worker.Standings()); got != 3 {
		t.Errorf("the worker holds %d live incarnations, want 3", got)
	}
}
