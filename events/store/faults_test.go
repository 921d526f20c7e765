package store_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

func TestFollowersMissNothingAcrossFaults(t *testing.T) {
	t.Parallel()
	ctx, nats, id := t.Context(), bustest.Start(t), history("shop", "a")
	conn, proxy := nats.Connect(), nats.Proxy()
	writer, follower := open(t, conn, store.Options{}), open(t, bustest.Connect(t, proxy.URL()), store.Options{})
	var records collector[events.Stored]
	background(t, func(ctx context.Context) error { return follower.Follow(ctx, store.Filter{}, 0, records.add) })
	observed, _ := followDescribed(t, follower, nil)
	want, last := observed.await(t, 1)[:1:1], int64(0)
	write := func() {
		grow(t, writer, id, last+1, last+5)
		last += 5
		must(writer.Publish(ctx, seen(things, "a", uint64(last))))
		want = append(want, describe(seen(things, "a", uint64(last))))
	}
	for _, fault := range []func(){
		write,
		func() { proxy.LoseAnswers(); write(); proxy.Cut() },
		func() { nats.Restart(); write() },
		func() {
			stream := must(must(jetstream.New(conn)).Stream(ctx, "RECKON_HISTORY"))
			for name := range stream.ConsumerNames(ctx).Name() {
				wantError(t, stream.DeleteConsumer(ctx, name), nil)
			}
			write()
		},
	} {
		fault()
		equal(t, "records", positions(records.await(t, int(last))), upTo(last))
		equal(t, "observations", observed.await(t, len(want)), want)
	}
}

func TestAnUnreachableServerFailsTheCheckUntilItReturns(t *testing.T) {
	t.Parallel()
	ctx, nats, id := t.Context(), bustest.Start(t), history("shop", "a")
	s := open(t, nats.Connect(), store.Options{Patience: 200 * time.Millisecond})
	nats.Stop()
	eventually(t, "a failing check", func() bool { return s.Check(ctx) != nil })
	if _, err := s.Append(ctx, id, 0, record(1)); err == nil || errors.Is(err, events.ErrConflict) {
		t.Fatalf("an append with no server gave %v", err)
	}
	nats.Start()
	eventually(t, "a passing check", func() bool { return s.Check(ctx) == nil })
	must(s.Append(ctx, id, 0, record(1)))
}

func TestAServerWithNoRoomIsFull(t *testing.T) {
	t.Parallel()
	nats := bustest.Start(t, func(o *server.Options) { o.JetStreamMaxStore, o.JetStreamMaxMemory = 1<<20, 1<<20 })
	s := open(t, nats.Connect(), store.Options{})
	var head uint64
	var err error
	for position := int64(1); err == nil && position < 20; position++ {
		head, err = s.Append(t.Context(), history("shop", "a"), head, incompressible(position, 200_000))
	}
	wantError(t, err, store.ErrFull)
	wantError(t, s.Check(t.Context()), store.ErrFull)
}

func TestReplacedStreamsAreNoticed(t *testing.T) {
	t.Parallel()
	id := history("shop", "a")
	for name, replace := range map[string]func(t *testing.T, nats *bustest.Server, restore func()){
		"wiped": func(_ *testing.T, nats *bustest.Server, _ func()) { nats.Wipe() },
		"wiped and refilled": func(t *testing.T, nats *bustest.Server, _ func()) {
			nats.Wipe()
			grow(t, open(t, nats.Connect(), store.Options{}), history("shop", "b"), 1, 20)
		},
		"rolled back": func(_ *testing.T, _ *bustest.Server, restore func()) { restore() },
		"rolled back and overtaken": func(t *testing.T, nats *bustest.Server, restore func()) {
			restore()
			grow(t, open(t, nats.Connect(), store.Options{}), history("shop", "b"), 1, 20)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nats := bustest.Start(t)
			proxy := nats.Proxy()
			conn := bustest.Connect(t, proxy.URL())
			s := open(t, conn, store.Options{})
			grow(t, s, id, 1, 2)
			restore := nats.Backup()
			head := grow(t, s, id, 3, 4)
			var got collector[events.Stored]
			wait := background(t, func(ctx context.Context) error { return s.Follow(ctx, store.Filter{}, 0, got.add) })
			got.await(t, 4)
			writer := open(t, conn, store.Options{})
			must(writer.Scan(t.Context(), store.Filter{}, func(events.Stored) error { return nil }))

			thaw := proxy.Freeze()
			defer thaw()
			replace(t, nats, restore)
			thaw()

			wantError(t, wait(), store.ErrReplaced)
			equal(t, "followed", positions(got.all()), upTo(4))
			wantError(t, s.Check(t.Context()), store.ErrReplaced)
			_, err := writer.Append(t.Context(), id, head, record(5))
			wantError(t, err, store.ErrReplaced)
			wantError(t, open(t, conn, store.Options{}).Check(t.Context()), nil)
		})
	}
}
