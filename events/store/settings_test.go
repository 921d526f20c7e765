package store_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

const mebibyte = 1 << 20

// configured starts a server with more settings for itself and for its one account.
func configured(t *testing.T, ofServer, ofAccount string) *nats.Conn {
	path := filepath.Join(t.TempDir(), "nats.conf")
	text := "jetstream {" + ofServer + "}\naccounts {A {users: [{user: a, password: a}], jetstream {" + ofAccount + "}}}"
	wantError(t, os.WriteFile(path, []byte(text), 0o600), nil)
	return bustest.Start(t, func(o *server.Options) { wantError(t, o.ProcessConfigFile(path), nil) }).Connect(nats.UserInfo("a", "a"))
}

func sizeLimits(t *testing.T, conn *nats.Conn) [2]int64 {
	return [2]int64{streamInfo(t, conn, "RECKON_HISTORY").Config.MaxBytes, streamInfo(t, conn, "RECKON_OBSERVATIONS").Config.MaxBytes}
}

func TestEachNATSSettingWorksOrIsNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server, account string
		options         store.Options
		refusal         string
	}{
		"small batches":        {server: "limits {max_request_batch: 7, max_ack_pending: 1, duplicate_window: 1s}"},
		"no memory":            {server: "max_memory_store: 0", account: "max_mem: 0"},
		"a required limit":     {account: "max_bytes_required: true"},
		"and a small account":  {account: "max_bytes_required: true, max_file: 100MB, store_max_stream_bytes: 30MB"},
		"enough consumers":     {account: "max_consumers: 4, max_streams: 2"},
		"no limit, if needed":  {account: "max_bytes_required: true", options: store.Options{MaxBytes: -1}, refusal: "max_bytes_required"},
		"one stream":           {account: "max_streams: 1", refusal: "max_streams"},
		"few consumers":        {account: "max_consumers: 2", refusal: "max_consumers"},
		"few by default":       {server: "limits {default_max_consumers: 1}", refusal: "default_max_consumers"},
		"a limit for a stream": {account: "store_max_stream_bytes: 30MB", options: store.Options{MaxBytes: 40 * mebibyte}, refusal: "store_max_stream_bytes"},
		"a small server":       {server: "max_file_store: 30MB", options: store.Options{MaxBytes: 40 * mebibyte}, refusal: "max_file_store"},
		"no files":             {account: "max_file: 0", options: store.Options{DefaultLimits: true}, refusal: "max_file"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, err := store.Open(t.Context(), configured(t, c.server, c.account), c.options)
			if err == nil {
				err = s.CheckConsumers(t.Context())
			}
			if c.refusal != "" {
				wantError(t, err, store.ErrUnsuitable)
				wantMention(t, err, c.refusal)
				return
			}
			wantError(t, err, nil)
			grow(t, s, history("shop", "a"), 1, 30)
			var scanned collector[events.Stored]
			must(s.Scan(t.Context(), store.Filter{}, scanned.add))
			equal(t, "scanned", positions(scanned.all()), upTo(30))
		})
	}
}

func TestAReaderThatGetsNoConsumerFailsTheCheck(t *testing.T) {
	t.Parallel()
	ctx, conn := t.Context(), configured(t, "", "max_consumers: 1")
	s, js := open(t, conn, store.Options{Timeout: 300 * time.Millisecond, Patience: deadline}), must(jetstream.New(conn))
	must(js.CreateConsumer(ctx, "RECKON_HISTORY", jetstream.ConsumerConfig{Durable: "another"}))
	scanned := make(chan error, 1)
	go func() {
		_, err := s.Scan(ctx, store.Filter{}, func(events.Stored) error { return nil })
		scanned <- err
	}()
	eventually(t, "a failed check", func() bool {
		err := s.Check(ctx)
		return err != nil && bytes.Contains([]byte(err.Error()), []byte("max_consumers"))
	})
	wantError(t, js.DeleteConsumer(ctx, "RECKON_HISTORY", "another"), nil)
	wantError(t, <-scanned, nil)
	wantError(t, s.Check(ctx), nil)
}

func TestDefaultLimitsFollowTheVolumeAndYieldToTheUser(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	open(t, conn, store.Options{})
	equal(t, "streams of the last release", sizeLimits(t, conn), [2]int64{-1, -1})
	for _, step := range []struct {
		what    string
		options store.Options
		want    [2]int64
	}{
		{"an upgrade", store.Options{Volume: 80 * mebibyte}, [2]int64{40 * mebibyte, 10 * mebibyte}},
		{"a larger volume", store.Options{Volume: 160 * mebibyte}, [2]int64{80 * mebibyte, 20 * mebibyte}},
		{"a fuller volume", store.Options{Volume: 8 * mebibyte}, [2]int64{80 * mebibyte, 20 * mebibyte}},
		{"flags", store.Options{Volume: 160 * mebibyte, MaxBytes: 5 * mebibyte, ObservationMaxBytes: -1}, [2]int64{5 * mebibyte, -1}},
		{"flags left out again", store.Options{Volume: 320 * mebibyte}, [2]int64{5 * mebibyte, -1}},
	} {
		step.options.DefaultLimits = true
		open(t, conn, step.options)
		equal(t, "limits after "+step.what, sizeLimits(t, conn), step.want)
	}
}

func TestDefaultLimitsAreAShareOfWhatAnExternalServerAllows(t *testing.T) {
	t.Parallel()
	small := func(o *server.Options) { o.JetStreamMaxStore = 300 * mebibyte }
	for name, conn := range map[string]*nats.Conn{"a lone server": bustest.Start(t, small).Connect(), "a cluster": bustest.StartCluster(t, small).Connect()} {
		open(t, conn, store.Options{DefaultLimits: true})
		equal(t, "limits on "+name, sizeLimits(t, conn), [2]int64{128 * mebibyte, 32 * mebibyte})
	}
}

func TestAStreamRestoredWithoutItsLimitGetsOneThatSuitsTheServer(t *testing.T) {
	t.Parallel()
	small := func(o *server.Options) { o.JetStreamMaxStore = 300 * mebibyte }
	for name, c := range map[string]struct {
		servers      []*bustest.Server
		volume, want int64
	}{
		"a lone server": {[]*bustest.Server{bustest.Start(t, small)}, 0, 128 * mebibyte},
		"a cluster":     {bustest.StartCluster(t, small).Servers, 0, 128 * mebibyte},
		"a volume":      {[]*bustest.Server{bustest.Start(t, small)}, 40 * mebibyte, 20 * mebibyte},
	} {
		conn := c.servers[0].Connect()
		ctx, js, id := t.Context(), must(jetstream.New(conn)), history("shop", "a")
		grow(t, open(t, conn, store.Options{DefaultLimits: true, Volume: 400 * mebibyte}), id, 1, 3)
		config := streamInfo(t, conn, "RECKON_HISTORY").Config
		config.MaxBytes = -1
		must(js.UpdateStream(ctx, config))
		wantError(t, js.DeleteStream(ctx, "RECKON_OBSERVATIONS"), nil)
		// One server answers for all, and the others may free the space later.
		for _, member := range c.servers {
			eventually(t, "the old limits to be freed", func() bool { return member.ReservedBytes() == 0 })
		}

		s := open(t, conn, store.Options{DefaultLimits: true, Volume: c.volume})
		equal(t, "limits on "+name, sizeLimits(t, conn), [2]int64{c.want, c.want / 4})
		equal(t, "records on "+name, positions(must(s.Read(ctx, id, 0))), upTo(3))
	}
}

func TestOnlyTheLastThreeObservationsOfALargeObjectTakeUpSpace(t *testing.T) {
	t.Parallel()
	const size = 600_000
	for _, agent := range []string{"", events.Local} {
		ctx, conn := t.Context(), bustest.Start(t).Connect()
		s := open(t, conn, store.Options{ObservationMaxBytes: 5 * size})
		bridge := open(t, conn, store.Options{Agent: agent})
		var published []events.Observation
		for version := range uint64(20) {
			observation := seen(things, "large", version)
			observation.Object = []byte(noise(byte(version), size))
			must(bridge.Publish(ctx, observation))
			published = append(published, observation)
		}
		equal(t, "blobs collected while they are in use", must(s.CollectBlobs(ctx, 0)).Removed, 0)
		var kept, last collector[events.Observation]
		wantError(t, s.Observations(ctx, store.Selection{}, kept.add), nil)
		equal(t, "kept", kept.all(), published[17:])
		wantError(t, bridge.LastObservations(ctx, things, last.add), nil)
		equal(t, "the last", last.all(), published[19:])
		held := streamInfo(t, conn, "RECKON_OBSERVATIONS").State.Bytes
		equal(t, "less than three uncompressed versions", held < 3*size, true)

		for version := range uint64(3) {
			must(bridge.Publish(ctx, seen(things, "large", 20+version)))
		}
		must(s.CollectBlobs(ctx, 0))
		equal(t, "messages once it is small", streamInfo(t, conn, "RECKON_OBSERVATIONS").State.Msgs, 3)
	}
}

func TestALastMessageThatTheServerCannotReadIsAsGoodAsLost(t *testing.T) {
	t.Parallel()
	ctx, id, external := t.Context(), history("shop", "a"), bustest.Start(t)
	s := open(t, external.Connect(), store.Options{})
	wantError(t, errors.Join(s.Bind(ctx, "the-cluster"), s.PutRevision(ctx, "abc", []byte("the-revision"))), nil)
	grow(t, s, id, 1, 3)
	grow(t, s, history("shop", "b"), 7, 7)
	external.Stop()
	path := must(filepath.Glob(filepath.Join(external.Dir(), "jetstream/*/streams/RECKON_HISTORY/msgs/1.blk")))[0]
	block := must(os.ReadFile(path))
	for _, text := range []string{"the-cluster", "the-revision", `"position":3`} {
		block[bytes.Index(block, []byte(text))] ^= 1
	}
	wantError(t, os.WriteFile(path, block, 0o600), nil)
	external.Start()

	s = open(t, external.Connect(), store.Options{})
	wantError(t, errors.Join(s.Bind(ctx, "the-cluster"), s.PutRevision(ctx, "abc", []byte("the-revision"))), nil)
	equal(t, "the revision", string(must(s.Revision(ctx, "abc"))), "the-revision")
	left := must(s.Read(ctx, id, 0))
	equal(t, "what is left", positions(left), upTo(2))
	_, err := s.Append(ctx, id, left[0].Sequence, record(2))
	wantError(t, err, events.ErrConflict)
	grow(t, s, id, 3, 4)
	equal(t, "the history", positions(must(s.Read(ctx, id, 0))), upTo(4))

	wantError(t, s.TrimBelow(ctx, id, must(s.Append(ctx, id, must(s.Head(ctx, id)), snapshot(4, 1)))), nil)
	equal(t, "trimmed", positions(must(s.Read(ctx, id, 0))), []int64{4})
}

func TestARevisionThatHasLostAChunkIsStoredAgain(t *testing.T) {
	t.Parallel()
	ctx, conn, data := t.Context(), bustest.Start(t).Connect(), text(mebibyte)
	s := open(t, conn, store.Options{})
	wantError(t, s.PutRevision(ctx, "abc", data), nil)
	wantError(t, must(must(jetstream.New(conn)).Stream(ctx, "RECKON_HISTORY")).DeleteMsg(ctx, 1), nil)
	if _, err := s.Revision(ctx, "abc"); !errors.Is(err, events.ErrNotStored) {
		t.Fatalf("with a chunk missing, got %v", err)
	}
	wantError(t, s.PutRevision(ctx, "abc", data), nil)
	equal(t, "the revision", must(s.Revision(ctx, "abc")), data)
}

func TestALimitThatAWorkerLeftOnTrialIsHalvedByTheNext(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t, func(o *server.Options) { o.JetStreamMaxStore = 256 * mebibyte }).Connect()
	js := must(jetstream.New(conn))
	open(t, conn, store.Options{})
	wantError(t, js.DeleteStream(t.Context(), "RECKON_OBSERVATIONS"), nil)
	config := streamInfo(t, conn, "RECKON_HISTORY").Config
	config.MaxBytes, config.Metadata["reckon.dev/default-max-bytes"] = 256*mebibyte, "trial"
	must(js.UpdateStream(t.Context(), config))
	for range 2 {
		open(t, conn, store.Options{DefaultLimits: true})
		equal(t, "limits", sizeLimits(t, conn), [2]int64{128 * mebibyte, 32 * mebibyte})
	}
}

func TestWorkersThatStartTogetherAllGetLimitsThatSuitTheServer(t *testing.T) {
	t.Parallel()
	cluster := bustest.StartCluster(t, func(o *server.Options) { o.JetStreamMaxStore = 256 * mebibyte })
	var conns []*nats.Conn
	for _, member := range cluster.Servers {
		conns = append(conns, member.Connect())
	}
	openTogether := func() [2]int64 {
		var workers errgroup.Group
		for _, conn := range slices.Concat(conns, conns) {
			workers.Go(func() error {
				_, err := store.Open(t.Context(), conn, store.Options{DefaultLimits: true})
				return err
			})
		}
		wantError(t, workers.Wait(), nil)
		return sizeLimits(t, conns[0])
	}
	equal(t, "limits of new streams", openTogether(), [2]int64{128 * mebibyte, 32 * mebibyte})
	for range 5 {
		config := streamInfo(t, conns[0], "RECKON_HISTORY").Config
		config.MaxBytes = -1
		must(must(jetstream.New(conns[0])).UpdateStream(t.Context(), config))
		if limit := openTogether()[0]; limit <= 0 || limit > 64*mebibyte {
			t.Fatalf("after a restore the limit is %d", limit)
		}
	}
}
