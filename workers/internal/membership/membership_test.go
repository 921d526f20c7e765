package membership_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/internal/membership"
)

func TestEachDutyHasOneOwnerAndFewMove(t *testing.T) {
	var members []string
	previous := map[uint8]string{}
	for size := 1; size <= 8; size++ {
		newcomer := fmt.Sprint("worker-", size)
		members = append(members, newcomer)
		owners, watchers := map[uint8]string{}, 0
		for _, member := range members {
			view := membership.View{Self: member, Members: members}
			buckets := view.Buckets()
			if fair := events.Buckets / size; len(buckets) < fair/2 || len(buckets) > fair*3/2 {
				t.Errorf("%s of %d has %d buckets", member, size, len(buckets))
			}
			for _, bucket := range buckets {
				if owners[bucket] != "" || member != newcomer && previous[bucket] != member {
					t.Errorf("bucket %d went from %q to %s and %q", bucket, previous[bucket], member, owners[bucket])
				}
				owners[bucket] = member
			}
			if view.Watches(events.Watch{Target: events.Local, Role: events.RoleChild, Kind: "Pod"}) {
				watchers++
			}
		}
		if len(owners) != events.Buckets || watchers != 1 {
			t.Fatalf("%d members own %d buckets and run a watch %d times", size, len(owners), watchers)
		}
		previous = owners
	}
}

type member struct {
	view  atomic.Pointer[membership.View]
	calls atomic.Int64
	leave func()
}

func join(t testing.TB, conn *nats.Conn, period time.Duration) *member {
	t.Helper()
	log, err := store.Open(t.Context(), conn, store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m := new(member)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		err := membership.Run(ctx, log, membership.Options{Period: period}, func(view membership.View) {
			m.calls.Add(1)
			m.view.Store(&view)
		})
		if err != nil {
			t.Error(err)
		}
	})
	m.leave = func() { cancel(); running.Wait() }
	t.Cleanup(m.leave)
	return m
}

// agree waits until each of these members sees exactly these members.
func agree(t testing.TB, members ...*member) {
	t.Helper()
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(2 * time.Millisecond) {
		var ids []string
		for _, m := range members {
			if view := m.view.Load(); view != nil {
				ids = append(ids, view.Self)
			}
		}
		slices.Sort(ids)
		if len(ids) == len(members) && !slices.ContainsFunc(members, func(m *member) bool { return !slices.Equal(m.view.Load().Members, ids) }) {
			return
		}
	}
	t.Fatalf("%d members never agreed", len(members))
}

func TestJoiningAndLeavingWaitForNoPeriod(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	a := join(t, server.Connect(), time.Hour)
	agree(t, a)
	b := join(t, server.Connect(), time.Hour)
	agree(t, a, b)
	if calls := b.calls.Load(); calls != 1 {
		t.Errorf("a newcomer had %d views; its first should be whole", calls)
	}
	c, d := join(t, server.Connect(), time.Hour), join(t, server.Connect(), time.Hour)
	agree(t, a, b, c, d)
	a.leave()
	agree(t, b, c, d)

	js, _ := jetstream.New(server.Connect())
	if account, err := js.AccountInfo(t.Context()); err != nil || account.Store != 0 {
		t.Errorf("membership stored something: %+v, %v", account, err)
	}
}

func TestASilentMemberIsDroppedAndTakenBack(t *testing.T) {
	t.Parallel()
	const period = 100 * time.Millisecond
	server := bustest.Start(t)
	proxy, killed := server.Proxy(), server.Connect()
	a, b, c := join(t, server.Connect(), period), join(t, bustest.Connect(t, proxy.URL()), period), join(t, killed, period)
	agree(t, a, b, c)
	killed.Close()
	agree(t, a, b)

	thaw := proxy.Freeze()
	defer thaw()
	agree(t, a)
	thaw()
	agree(t, a, b)

	server.Restart()
	agree(t, a, b, join(t, server.Connect(), period))
}

// BenchmarkTakeover is the time from a member's end until the other has its share, with the default period.
func BenchmarkTakeover(b *testing.B) {
	for _, end := range []string{"leave", "kill"} {
		b.Run(end, func(b *testing.B) {
			server := bustest.Start(b)
			survivor := join(b, server.Connect(), 0)
			for b.Loop() {
				b.StopTimer()
				conn := server.Connect()
				other := join(b, conn, 0)
				agree(b, survivor, other)
				b.StartTimer()
				if end == "kill" {
					conn.Close()
				}
				other.leave()
				agree(b, survivor)
			}
		})
	}
}
