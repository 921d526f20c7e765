package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

// behaviours must hold on a lone server and on a cluster alike. Each gets its own prefix.
var behaviours = map[string]func(*testing.T, *bustest.Server, store.Options){
	"appends are guarded":                             appendsAreGuarded,
	"racing writers never fork a history":             racingWritersNeverFork,
	"an append whose answer is lost lands once":       lostAnswerLandsOnce,
	"a full stream refuses and recovers":              fullStreamRefuses,
	"large payloads come back whole":                  largePayloads,
	"filters select histories":                        filtersSelect,
	"a scan spans many batches":                       scanSpansBatches,
	"trimming keeps a snapshot and its blob":          trimming,
	"only unused blobs are collected":                 blobCollection,
	"a shared piece stays for as long as it is named": sharedPieces,
	"only a piece that is sure to stay is shared":     sharingIsSafe,
	"a damaged piece is stored again":                 damagedPieces,
	"revisions are stored once":                       revisions,
	"followers start from the last of each":           followObservations,
	"forgetting spares a new object":                  forgetting,
	"retention keeps versions in order":               retention,
}

func runBehaviours(t *testing.T, server *bustest.Server) {
	count := 0
	for name, test := range behaviours {
		count++
		t.Run(name, func(t *testing.T) { test(t, server, store.Options{Prefix: fmt.Sprint("p", count)}) })
	}
}

func TestLoneServer(t *testing.T) {
	t.Parallel()
	runBehaviours(t, bustest.Start(t))
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := bustest.StartCluster(t)
	runBehaviours(t, cluster.Servers[0])

	t.Run("losing the leader loses and repeats nothing", func(t *testing.T) {
		conn := cluster.Connect()
		s, id := open(t, conn, store.Options{Patience: deadline}), history("shop", "a")
		for _, name := range []string{"RECKON_HISTORY", "RECKON_OBSERVATIONS"} {
			equal(t, "replicas of "+name, streamInfo(t, conn, name).Config.Replicas, 3)
		}
		var got collector[events.Stored]
		background(t, func(ctx context.Context) error { return s.Follow(ctx, store.Filter{}, 0, got.add) })
		head := grow(t, s, id, 1, 50)
		got.await(t, 50)

		leader := cluster.Leader("RECKON_HISTORY")
		var stopping sync.WaitGroup
		stopping.Go(leader.Stop)
		for position := int64(51); position <= 300; position++ {
			head = must(s.Append(t.Context(), id, head, record(position)))
		}
		stopping.Wait()
		grow(t, s, id, 301, 310)
		equal(t, "followed", positions(got.await(t, 310)), upTo(310))
		equal(t, "read", positions(must(s.Read(t.Context(), id, 0))), upTo(310))
		eventually(t, "a passing check", func() bool { return s.Check(t.Context()) == nil })

		for _, step := range []func(*bustest.Server){(*bustest.Server).Stop, (*bustest.Server).Start} {
			for _, server := range cluster.Servers {
				step(server)
			}
		}
		grow(t, s, id, 311, 320)
		equal(t, "followed across a restart of every server", positions(got.await(t, 320)), upTo(320))
	})
}

func appendsAreGuarded(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, conn, id := t.Context(), server.Connect(), history("shop", "a")
	s := open(t, conn, options)
	equal(t, "head of nothing", must(s.Head(ctx, id)), 0)
	equal(t, "records of nothing", len(must(s.Read(ctx, id, 0))), 0)

	one, sent := record(1), conn.Stats().OutMsgs
	first := must(s.Append(ctx, id, 0, one))
	equal(t, "messages sent for an append", conn.Stats().OutMsgs-sent, 1)
	grow(t, s, history("shop", "b"), 1, 2)
	second := must(s.Append(ctx, id, first, record(2)))
	for _, after := range []uint64{0, first, second + 1} {
		_, err := s.Append(ctx, id, after, record(3))
		wantError(t, err, events.ErrConflict)
	}
	equal(t, "the same append again", must(s.Append(ctx, id, 0, one)), first)
	equal(t, "head", must(s.Head(ctx, id)), second)
	equal(t, "first record", must(s.Read(ctx, id, 0))[0], events.Stored{History: id, Sequence: first, Record: one})
	equal(t, "later records", positions(must(s.Read(ctx, id, first))), []int64{2})
}

func racingWritersNeverFork(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, id := t.Context(), history("shop", "a")
	var writers sync.WaitGroup
	var won atomic.Int64
	for range 4 {
		conn := server.Connect()
		writers.Go(func() {
			s := must(store.Open(ctx, conn, options))
			var head uint64
			for position := int64(0); position < 40; {
				if _, err := s.Append(ctx, id, head, record(position+1)); err == nil {
					won.Add(1)
				} else if !errors.Is(err, events.ErrConflict) {
					t.Error(err)
					return
				}
				for _, stored := range must(s.Read(ctx, id, head)) {
					head, position = stored.Sequence, stored.Record.Position
				}
			}
		})
	}
	writers.Wait()
	equal(t, "successful appends", won.Load(), 40)
	equal(t, "positions", positions(must(open(t, server.Connect(), options).Read(ctx, id, 0))), upTo(40))
}

func lostAnswerLandsOnce(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, id, proxy := t.Context(), history("shop", "a"), server.Proxy()
	direct := open(t, server.Connect(), options)
	options.Timeout = 300 * time.Millisecond
	s := open(t, bustest.Connect(t, proxy.URL(), nats.IgnoreDiscoveredServers()), options)
	head := grow(t, s, id, 1, 1)

	proxy.LoseAnswers()
	var sequence uint64
	wait := background(t, func(ctx context.Context) (err error) {
		sequence, err = s.Append(ctx, id, head, record(2))
		return err
	})
	eventually(t, "the append to land", func() bool { return must(direct.Head(ctx, id)) > head })
	// Another writer moves on, so the lost record is not even the last.
	grow(t, direct, id, 3, 3)
	proxy.Cut()

	wantError(t, wait(), nil)
	records := must(direct.Read(ctx, id, 0))
	equal(t, "positions", positions(records), upTo(3))
	equal(t, "sequence", sequence, records[1].Sequence)
}

func fullStreamRefuses(t *testing.T, server *bustest.Server, options store.Options) {
	options.MaxBytes = 50_000
	ctx, id, s := t.Context(), history("shop", "a"), open(t, server.Connect(), options)
	wantError(t, s.Check(ctx), nil)
	var head uint64
	for position := range int64(2) {
		head = must(s.Append(ctx, id, head, snapshot(position+1, 20_000)))
	}
	third := snapshot(3, 20_000)
	_, err := s.Append(ctx, id, head, third)
	wantError(t, err, store.ErrFull)
	wantError(t, s.Check(ctx), store.ErrFull)
	equal(t, "records kept", positions(must(s.Read(ctx, id, 0))), upTo(2))

	wantError(t, s.TrimBelow(ctx, id, head), nil)
	wantError(t, s.Check(ctx), nil)
	head = must(s.Append(ctx, id, head, third))

	options.MaxBytes = -1
	open(t, server.Connect(), options)
	must(s.Append(ctx, id, head, snapshot(4, 100_000)))
}

func largePayloads(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, id, s := t.Context(), history("shop", strings.Repeat("n", 253)), open(t, server.Connect(), options)
	var want []events.Stored
	var head uint64
	for i, size := range []int{64<<10 - 200, 64 << 10, 900_000, 1_500_000} {
		large := snapshot(int64(i), size)
		head = must(s.Append(ctx, id, head, large))
		want = append(want, events.Stored{History: id, Sequence: head, Record: large})
	}
	var scanned collector[events.Stored]
	must(s.Scan(ctx, store.Filter{}, scanned.add))
	equal(t, "scanned", scanned.all(), want)
	equal(t, "read", must(s.Read(ctx, id, 0)), want)

	observation := seen(things, "large", 1)
	observation.Object = text(1_500_000)
	must(s.Publish(ctx, observation))
	var last collector[events.Observation]
	wantError(t, s.LastObservations(ctx, things, last.add), nil)
	equal(t, "observations", last.all(), []events.Observation{observation})

	revision := []byte(text(1_500_000))
	wantError(t, s.PutRevision(ctx, "abc", revision), nil)
	equal(t, "revision", string(must(s.Revision(ctx, "abc"))), string(revision))
	wantError(t, s.PutRevision(ctx, "huge", make([]byte, store.MaxSize+1)), store.ErrTooLarge)
}

func filtersSelect(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, s := t.Context(), open(t, server.Connect(), options)
	a, b, global, odd := history("shop", "a"), history("shop", "b"), history("", "c"), history("a.b *>_~%\r\né", "d")
	for _, id := range []events.HistoryID{a, b, global, odd} {
		grow(t, s, id, 1, 1)
	}
	for name, test := range map[string]struct {
		filter store.Filter
		want   []events.HistoryID
	}{
		"all":            {store.Filter{}, []events.HistoryID{a, b, global, odd}},
		"namespace":      {store.Filter{Namespace: new("shop")}, []events.HistoryID{a, b}},
		"cluster-scoped": {store.Filter{Namespace: new("")}, []events.HistoryID{global}},
		"odd namespace":  {store.Filter{Namespace: &odd.Namespace}, []events.HistoryID{odd}},
		"no wildcards":   {store.Filter{Namespace: new("*")}, nil},
		"key":            {store.Filter{Key: b.Key}, []events.HistoryID{b}},
		"buckets":        {store.Filter{Buckets: []uint8{a.Key.Bucket(), global.Key.Bucket(), a.Key.Bucket()}}, []events.HistoryID{a, global}},
		"no buckets":     {store.Filter{Buckets: []uint8{}}, nil},
	} {
		var scanned []events.HistoryID
		must(s.Scan(ctx, test.filter, func(stored events.Stored) error {
			scanned = append(scanned, stored.History)
			return nil
		}))
		equal(t, "scan of "+name, scanned, test.want)
		equal(t, "list of "+name, set(must(s.Histories(ctx, test.filter))), set(test.want))
	}
}

func set(ids []events.HistoryID) map[events.HistoryID]int {
	counts := map[events.HistoryID]int{}
	for _, id := range ids {
		counts[id]++
	}
	return counts
}

func scanSpansBatches(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, id, s := t.Context(), history("shop", "a"), open(t, server.Connect(), options)
	// Exactly one batch by count, and then more than one by bytes.
	head := grow(t, s, id, 1, 1024)
	var got collector[events.Stored]
	equal(t, "end of the scan", must(s.Scan(ctx, store.Filter{}, got.add)), head)
	equal(t, "positions", positions(got.all()), upTo(1024))
	for position := int64(1025); position <= 1180; position++ {
		head = must(s.Append(ctx, id, head, snapshot(position, 60_000)))
	}
	got = collector[events.Stored]{}
	end := must(s.Scan(ctx, store.Filter{}, got.add))
	equal(t, "positions", positions(got.all()), upTo(1180))

	last := grow(t, s, id, 1181, 1181)
	var heads collector[string]
	background(t, func(ctx context.Context) error {
		return s.FollowHeads(ctx, store.Filter{}, end, func(id events.HistoryID, sequence uint64) { heads.put(fmt.Sprint(id, sequence)) })
	})
	equal(t, "heads", heads.await(t, 1), []string{fmt.Sprint(id, last)})

	calls := 0
	_, err := s.Scan(ctx, store.Filter{}, func(events.Stored) error {
		calls++
		return context.DeadlineExceeded
	})
	wantError(t, err, context.DeadlineExceeded)
	equal(t, "calls after the caller's own error", calls, 1)
}

func trimming(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, conn, id, other := t.Context(), server.Connect(), history("shop", "a"), history("shop", "b")
	s := open(t, conn, options)
	messages := func() uint64 { return streamInfo(t, conn, strings.ToUpper(options.Prefix)+"_HISTORY").State.Msgs }
	foreign := must(s.Append(ctx, other, 0, snapshot(1, 10)))
	must(s.Append(ctx, id, 0, snapshot(1, 600_000)))
	plain := grow(t, s, id, 2, 2)
	kept := must(s.Append(ctx, id, plain, snapshot(3, 600_000)))
	head := grow(t, s, id, 4, 4)

	for _, sequence := range []uint64{plain, foreign} {
		if s.TrimBelow(ctx, id, sequence) == nil {
			t.Fatalf("trimmed below %d, which is not this history's snapshot", sequence)
		}
	}
	wantError(t, errors.Join(s.TrimBelow(ctx, id, 0), s.TrimBelow(ctx, id, head+9)), nil)
	wantError(t, s.Drop(ctx, id, kept), events.ErrConflict)
	equal(t, "untouched", positions(must(s.Read(ctx, id, 0))), upTo(4))

	wantError(t, s.TrimBelow(ctx, id, kept), nil)
	equal(t, "trimmed", positions(must(s.Read(ctx, id, 0))), []int64{3, 4})
	equal(t, "three records, and the first, the repeated and the last piece of one", messages(), 6)

	wantError(t, errors.Join(s.Drop(ctx, id, head), s.Drop(ctx, id, head)), nil)
	equal(t, "the other history's record", messages(), 1)
	_, err := s.Append(ctx, id, head, record(5))
	wantError(t, err, events.ErrConflict)
	must(s.Append(ctx, id, 0, record(1)))
}

func blobCollection(t *testing.T, server *bustest.Server, options store.Options) {
	options.ObservationVersions = 1
	ctx, id, s := t.Context(), history("shop", "a"), open(t, server.Connect(), options)
	must(s.Append(ctx, id, 0, snapshot(1, 600_000)))
	_, err := s.Append(ctx, id, 0, snapshotOf(1))
	wantError(t, err, events.ErrConflict)
	observation := seen(things, "large", 1)
	for range 2 {
		observation.Object = text(600_000)
		must(s.Publish(ctx, observation))
	}
	wantError(t, errors.Join(s.PutRevision(ctx, "kept", text(600_000)), s.PutRevision(ctx, "old", text(600_000)), s.DeleteRevision(ctx, "old")), nil)

	server.AwaitReplicas()
	equal(t, "young blobs collected", must(s.CollectBlobs(ctx, time.Hour)).Removed, 0)
	equal(t, "a loser's, a revision's and its marker; a superseded observation's went with it", must(s.CollectBlobs(ctx, 0)).Removed, 3)
	server.AwaitReplicas()
	equal(t, "left to collect", must(s.CollectBlobs(ctx, 0)).Removed, 0)
	equal(t, "records", positions(must(s.Read(ctx, id, 0))), upTo(1))
	must(s.Revision(ctx, "kept"))
	var last collector[events.Observation]
	wantError(t, s.LastObservations(ctx, things, last.add), nil)
	equal(t, "observations", last.all(), []events.Observation{observation})
}

func revisions(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, s := t.Context(), open(t, server.Connect(), options)
	_, err := s.Revision(ctx, "a")
	wantError(t, err, events.ErrNotStored)
	wantError(t, errors.Join(s.PutRevision(ctx, "a", []byte("one")), s.PutRevision(ctx, "a", []byte("ignored"))), nil)

	var got collector[string]
	background(t, func(ctx context.Context) error {
		return s.FollowRevisions(ctx, func(hash string, data []byte) { got.put(fmt.Sprintf("%s=%s %t", hash, data, data == nil)) }, func() { got.put("caught up") })
	})
	got.await(t, 2)
	wantError(t, errors.Join(s.DeleteRevision(ctx, "a"), s.DeleteRevision(ctx, "a"), s.DeleteRevision(ctx, "never")), nil)
	_, err = s.Revision(ctx, "a")
	wantError(t, err, events.ErrNotStored)
	wantError(t, s.PutRevision(ctx, "a", []byte("again")), nil)
	equal(t, "followed", got.await(t, 4), []string{"a=one false", "caught up", "a= true", "a=again false"})
}

func TestUnreadableRecordsAreNamed(t *testing.T) {
	t.Parallel()
	ctx, conn := t.Context(), bustest.Start(t).Connect()
	s, newer, damaged := open(t, conn, store.Options{}), history("shop", "newer"), history("shop", "damaged")
	future := record(1)
	future.Format = events.Format + 1
	must(s.Append(ctx, newer, 0, future))
	_, err := s.Read(ctx, newer, 0)
	wantError(t, err, events.ErrNewerFormat)
	_, err = s.Scan(ctx, store.Filter{}, func(events.Stored) error { return nil })
	wantError(t, err, events.ErrNewerFormat)

	sequence := must(s.Append(ctx, damaged, 0, snapshot(1, 600_000)))
	wantError(t, must(must(jetstream.New(conn)).Stream(ctx, "RECKON_HISTORY")).DeleteMsg(ctx, sequence-1), nil)
	if _, err = s.Read(ctx, damaged, 0); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Fatalf("reading a record without its blob gave %v", err)
	}
}

func BenchmarkAppend(b *testing.B) {
	setups := []struct {
		name    string
		connect func(*testing.B) *nats.Conn
	}{
		{"embedded", func(b *testing.B) *nats.Conn {
			embedded := must(bus.Embed(b.Context(), bus.EmbedOptions{DataDir: b.TempDir()}))
			b.Cleanup(embedded.Close)
			return embedded.Conn()
		}},
		{"lone", func(b *testing.B) *nats.Conn { return bustest.Start(b).Connect() }},
		{"cluster", func(b *testing.B) *nats.Conn { return bustest.StartCluster(b).Connect() }},
	}
	for _, setup := range setups {
		for _, writers := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/writers=%d", setup.name, writers), func(b *testing.B) {
				s := open(b, setup.connect(b), store.Options{})
				var done atomic.Int64
				var group sync.WaitGroup
				b.ReportAllocs()
				b.ResetTimer()
				for writer := range writers {
					group.Go(func() {
						id, head := history("shop", fmt.Sprint(writer)), uint64(0)
						for done.Add(1) <= int64(b.N) {
							head = must(s.Append(b.Context(), id, head, snapshot(1, 230)))
						}
					})
				}
				group.Wait()
				b.StopTimer()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "appends/s")
			})
		}
	}
}
