package store_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

func TestReadersLeaveAReplicaThatHasStoppedFollowing(t *testing.T) {
	t.Parallel()
	cluster := bustest.StartCluster(t)
	conn := cluster.Servers[0].Connect()
	s := open(t, conn, store.Options{Timeout: 2 * time.Second, Patience: deadline})
	id := history("shop", "one")
	grow(t, s, id, 1, 1)
	cluster.Servers[0].AwaitReplicas()
	cluster.Servers[2].Sever("$NRG.*." + streamInfo(t, conn, "RECKON_HISTORY").Cluster.RaftGroup)

	// The server chooses where a consumer goes, so followers are tried until it has chosen that replica.
	var follower *collector[events.Stored]
	eventually(t, "a follower on the severed replica", func() bool {
		follower = &collector[events.Stored]{}
		add := follower.add
		ctx, cancel := context.WithCancel(t.Context())
		wait := background(t, func(context.Context) error {
			defer cancel()
			return s.Follow(ctx, store.Filter{}, 0, add)
		})
		follower.await(t, 1)
		if cluster.Servers[2].Consumers() > 0 {
			return true
		}
		cancel()
		wantError(t, wait(), context.Canceled)
		return false
	})
	grow(t, s, id, 2, 3)

	var scans sync.WaitGroup
	for range 10 {
		scans.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			var scanned collector[events.Stored]
			if _, err := s.Scan(ctx, store.Filter{}, scanned.add); err != nil || !slices.Equal(positions(scanned.all()), upTo(3)) {
				t.Errorf("a scan gave positions %v, and error %v", positions(scanned.all()), err)
			}
		})
	}
	scans.Wait()
	equal(t, "the follower's records", positions(follower.await(t, 3)), upTo(3))
}

func TestAConnectionLeavesAServerThatHasLostItsPeers(t *testing.T) {
	t.Parallel()
	cluster := bustest.StartCluster(t)
	id := history("shop", "one")
	head := grow(t, open(t, cluster.Servers[0].Connect(), store.Options{}), id, 1, 1)
	cluster.Servers[2].Sever(">")

	conn := bustest.Connect(t, cluster.Servers[2].URL()+","+cluster.Servers[0].URL(), nats.DontRandomize())
	equal(t, "the first server", conn.ConnectedUrl(), cluster.Servers[2].URL())
	eventually(t, "the store to be read", func() bool {
		s, err := store.Open(t.Context(), conn, store.Options{ReadOnly: true, Timeout: time.Second, Patience: 2 * time.Second})
		if err != nil {
			return false
		}
		got, err := s.Head(t.Context(), id)
		return err == nil && got == head
	})
}

func TestConsumersAreNotLimitedToTheServersDefault(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t, func(options *server.Options) { options.JetStreamLimits.DefaultMaxConsumers = 1 }).Connect()
	s := open(t, conn, store.Options{})
	var caughtUp collector[bool]
	for range 3 {
		background(t, func(ctx context.Context) error {
			return s.FollowObservations(ctx, nil, func(events.Observation) {}, func() { caughtUp.put(true) })
		})
	}
	caughtUp.await(t, 3)
}

func TestAReaderWaitsForRoomUnderAnAccountsLimitOfConsumers(t *testing.T) {
	t.Parallel()
	lone := bustest.Start(t)
	lone.LimitAccount(server.JetStreamAccountLimits{MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: 1, MaxAckPending: -1})
	conn := lone.Connect()
	s := open(t, conn, store.Options{Patience: deadline})
	js := must(jetstream.New(conn))
	must(js.CreateConsumer(t.Context(), "RECKON_OBSERVATIONS", jetstream.ConsumerConfig{Durable: "other"}))
	refusals := func() uint64 { return must(js.AccountInfo(t.Context())).API.Errors }
	before := refusals()

	read := background(t, func(ctx context.Context) error {
		return s.LastObservations(ctx, things, func(events.Observation) error { return nil })
	})
	eventually(t, "the reader to be refused", func() bool { return refusals() > before })
	wantError(t, js.DeleteConsumer(t.Context(), "RECKON_OBSERVATIONS", "other"), nil)
	wantError(t, read(), nil)
}
