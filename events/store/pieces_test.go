package store_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

// valueSize is that of the values below, and storedSize about what each takes up.
const (
	valueSize  = 200_000
	storedSize = valueSize * 3 / 4
)

// valueHistory is one history whose records hold large values, which are told apart by their seeds.
type valueHistory struct {
	t       *testing.T
	server  *bustest.Server
	store   *store.Store
	stream  jetstream.Stream
	id      events.HistoryID
	head    uint64
	records []events.Stored
}

func newValueHistory(t *testing.T, server *bustest.Server, options store.Options) *valueHistory {
	conn := server.Connect()
	s := open(t, conn, options)
	stream := must(must(jetstream.New(conn)).Stream(t.Context(), strings.ToUpper(s.Prefix())+"_HISTORY"))
	return &valueHistory{t: t, server: server, store: s, stream: stream, id: history("shop", "a")}
}

func values(seeds ...byte) json.RawMessage {
	var texts []string
	for _, seed := range seeds {
		texts = append(texts, noise(seed, valueSize))
	}
	return json.RawMessage("[" + strings.Join(texts, ",") + "]")
}

func inputsOf(seeds ...byte) events.Record {
	r := record(1)
	r.Facts = events.List{events.InputsChanged{Inputs: events.Inputs{Self: values(seeds...)}}}
	return r
}

func snapshotOf(seeds ...byte) events.Record {
	r := record(1)
	r.Snapshot = values(seeds...)
	return r
}

func (h *valueHistory) add(next events.Record) uint64 {
	h.head = must(h.store.Append(h.t.Context(), h.id, h.head, next))
	h.records = append(h.records, events.Stored{History: h.id, Sequence: h.head, Record: next})
	return h.head
}

func (h *valueHistory) trim(snapshot uint64) {
	h.server.AwaitReplicas()
	wantError(h.t, h.store.TrimBelow(h.t.Context(), h.id, snapshot), nil)
	for h.records[0].Sequence < snapshot {
		h.records = h.records[1:]
	}
}

func (h *valueHistory) collect() {
	h.server.AwaitReplicas()
	must(h.store.CollectBlobs(h.t.Context(), 0))
}

// want checks that every record comes back, and that the stream holds as much as so many values.
func (h *valueHistory) want(when string, copies uint64) {
	h.t.Helper()
	equal(h.t, "the records "+when, must(h.store.Read(h.t.Context(), h.id, 0)), h.records)
	held := must(h.stream.Info(h.t.Context())).State.Bytes
	if held < copies*storedSize || held > copies*storedSize+storedSize/5 {
		h.t.Fatalf("%s, the stream holds %d bytes, want %d values of %d", when, held, copies, storedSize)
	}
}

func sharedPieces(t *testing.T, server *bustest.Server, options store.Options) {
	h := newValueHistory(t, server, options)
	h.add(inputsOf(1, 1))
	h.add(inputsOf(2))
	h.add(record(1))
	h.add(inputsOf(1, 3))
	h.want("at first", 3)
	first := h.add(snapshotOf(1, 2))
	h.add(inputsOf(2, 4))
	second := h.add(snapshotOf(1))
	h.collect()
	h.want("with snapshots", 4)
	h.trim(first)
	h.want("after one trim", 3)
	h.trim(second)
	h.want("after two", 1)

	wantError(t, h.store.Drop(t.Context(), h.id, h.head), nil)
	equal(t, "messages after the drop", must(h.stream.Info(t.Context())).State.Msgs, 0)
}

func sharingIsSafe(t *testing.T, server *bustest.Server, options store.Options) {
	h := newValueHistory(t, server, options)
	h.add(inputsOf(1))
	h.add(snapshot(1, 10))
	// Another worker's trim may be about to remove the first copy.
	h.add(inputsOf(1))
	h.want("with a value from before the snapshot", 2)

	_, err := h.store.Append(t.Context(), h.id, 0, inputsOf(2, 3))
	wantError(t, err, events.ErrConflict)
	// And a collection that of a writer who lost.
	h.add(inputsOf(2))
	h.want("with a loser's value", 5)
	h.collect()
	h.want("after a collection", 2)

	// To a trim, a loser's pieces look like those of an append in progress.
	last := h.add(snapshotOf(2))
	_, err = h.store.Append(t.Context(), h.id, 0, inputsOf(4))
	wantError(t, err, events.ErrConflict)
	h.trim(last)
	h.want("with pieces that are newer than the snapshot", 2)

	h.add(snapshot(1, 10))
	h.trim(h.add(snapshotOf(2)))
	h.want("after a trim of a value with two copies", 1)
}

func damagedPieces(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, h := t.Context(), newValueHistory(t, server, options)
	h.add(inputsOf(1))
	equal(t, "incomplete at first", len(must(h.store.CollectBlobs(ctx, 0)).Incomplete), 0)
	wantError(t, h.stream.DeleteMsg(ctx, 1), nil)
	server.AwaitReplicas()
	equal(t, "incomplete", must(h.store.CollectBlobs(ctx, 0)).Incomplete, []events.HistoryID{h.id})
	must(server.Connect().Request(must(h.stream.GetMsg(ctx, 2)).Subject, []byte("not the piece"), deadline))
	wantError(t, h.stream.DeleteMsg(ctx, 2), nil)
	_, err := h.store.Read(ctx, h.id, 0)
	wantError(t, err, store.ErrDamaged)

	mended := h.add(snapshotOf(1))
	h.want("once the value is stored again", 1)
	h.trim(mended)
	h.collect()
	h.want("after the trim", 1)
}

func TestAPayloadThatDoesNotFitTakesNoRoomFromOthers(t *testing.T) {
	t.Parallel()
	ctx, started := t.Context(), bustest.Start(t)
	h := newValueHistory(t, started, store.Options{MaxBytes: storedSize * 5 / 2, ObservationMaxBytes: storedSize / 2})
	h.add(inputsOf(1))
	_, err := h.store.Append(ctx, h.id, h.head, inputsOf(1, 2, 3))
	wantError(t, err, store.ErrFull)
	h.want("after the refusal", 1)
	grow(t, h.store, history("other", "small"), 1, 3)
	wantError(t, h.store.Check(ctx), store.ErrFull)

	large := seen(things, "large", 1)
	large.Object = values(1)
	_, err = h.store.Publish(ctx, large)
	wantError(t, err, store.ErrFull)
	equal(t, "pieces of the observation", streamInfo(t, started.Connect(), "RECKON_OBSERVATIONS").State.Msgs, 0)

	// Each of these would fit alone.
	var appends errgroup.Group
	for seed := range byte(4) {
		appends.Go(func() error {
			_, err := h.store.Append(ctx, history("shop", fmt.Sprint("rival-", seed)), 0, inputsOf(10+seed))
			return err
		})
	}
	wantError(t, appends.Wait(), store.ErrFull)
	equal(t, "histories with pieces left over", must(h.store.CollectBlobs(ctx, 0)).Removed, 0)

	open(t, started.Connect(), store.Options{MaxBytes: 800_000, ObservationMaxBytes: -1})
	wantError(t, h.store.Check(ctx), nil)
	h.add(inputsOf(1, 2, 3))
}

func TestAChartThatDoesNotFitLeavesNoChunk(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s := open(t, conn, store.Options{MaxBytes: 600_000})
	wantError(t, s.PutChart(t.Context(), "sha256:0", make([]byte, 700_000)), store.ErrFull)
	equal(t, "messages", streamInfo(t, conn, "RECKON_HISTORY").State.Msgs, 0)
}

func TestAChartThatManyStoreAtOnceIsStoredOnce(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s := open(t, conn, store.Options{})
	var puts errgroup.Group
	for range 8 {
		puts.Go(func() error { return s.PutChart(t.Context(), "sha256:0", make([]byte, 700_000)) })
	}
	wantError(t, puts.Wait(), nil)
	equal(t, "two chunks and their owner", streamInfo(t, conn, "RECKON_HISTORY").State.Msgs, 3)
}

func TestAServerThatFillsInTheMiddleOfARecordLosesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	started := bustest.Start(t, func(o *server.Options) { o.JetStreamMaxStore, o.JetStreamMaxMemory = storedSize*3/2, 1<<20 })
	h := newValueHistory(t, started, store.Options{})
	h.add(inputsOf(1))
	_, err := h.store.Append(t.Context(), h.id, h.head, inputsOf(1, 2))
	wantError(t, err, store.ErrFull)
	h.collect()
	h.want("after the refusal", 1)
	h.add(inputsOf(1))
}

func TestTrimsThatRaceWithAppendsTakeNoPieceInUse(t *testing.T) {
	t.Parallel()
	ctx, started := t.Context(), bustest.Start(t)
	h := newValueHistory(t, started, store.Options{})
	others := []*store.Store{open(t, started.Connect(), store.Options{}), open(t, started.Connect(), store.Options{})}
	h.add(inputsOf(0))
	for round := range byte(8) {
		// The value that each round's trim frees is the one that its appends bring back.
		snapshot := h.add(snapshotOf(round%2 + 1))
		var trims errgroup.Group
		for _, other := range others {
			trims.Go(func() error { return other.TrimBelow(ctx, h.id, snapshot) })
		}
		h.add(inputsOf(0, 1, 2))
		wantError(t, trims.Wait(), nil)
		equal(t, "the records", must(h.store.Read(ctx, h.id, 0)), h.records[len(h.records)-2:])
	}
	h.trim(h.add(snapshotOf(1)))
	h.want("in the end", 1)
}

func TestARecordInChunksIsReadAndTrimmed(t *testing.T) {
	t.Parallel()
	ctx, started := t.Context(), bustest.Start(t)
	h, conn := newValueHistory(t, started, store.Options{}), started.Connect()
	h.add(record(1))
	subject := must(h.stream.GetMsg(ctx, h.head)).Subject

	// This is how format 1 stored one.
	old := snapshotOf(1, 2, 3)
	old.Format = 1
	data := must(json.Marshal(old))
	hash := fmt.Sprintf("%x", sha256.Sum256(data))
	for i, chunk := range [][]byte{data[:512<<10], data[512<<10:]} {
		must(conn.Request(fmt.Sprint("reckon.blob", strings.TrimPrefix(subject, "reckon"), ".", hash, ".", i), chunk, deadline))
	}
	must(conn.RequestMsg(&nats.Msg{Subject: subject, Header: nats.Header{"Reckon-Blob": {hash + " 2 2"}}}, deadline))
	h.head = 4
	h.records = append(h.records, events.Stored{History: h.id, Sequence: h.head, Record: old})

	h.trim(h.head)
	next := h.add(snapshotOf(1))
	h.collect()
	h.want("beside one in pieces, where three values take the room of four", 5)
	h.trim(next)
	h.want("once it is trimmed", 1)
}

func TestAnyLargePayloadComesBack(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é😀", 20_000)
	payloads := []string{
		`"` + long + `"`,
		`["` + long + `\\","` + long + `\"","` + strings.Repeat(`\\\"`, 20_000) + `",""]`,
		rules(300_000),
		// The list of this one is itself too long for a message of the smaller servers.
		"[" + strings.Repeat(noise(1, 17_000)+","+rules(3000)+",", 30) + "0]",
	}
	for _, maxPayload := range []int32{0, 128 << 10, 32 << 10} {
		h := newValueHistory(t, bustest.Start(t, func(o *server.Options) { o.MaxPayload = maxPayload }), store.Options{})
		for version, payload := range payloads {
			next, observation := record(1), seen(things, "large", uint64(version))
			next.Snapshot, observation.Object = []byte(payload), []byte(payload)
			h.trim(h.add(next))
			must(h.store.Publish(t.Context(), observation))
			h.collect()
			var last collector[events.Observation]
			wantError(t, h.store.LastObservations(t.Context(), things, last.add), nil)
			equal(t, "the observation", last.all(), []events.Observation{observation})
			equal(t, "the record", must(h.store.Read(t.Context(), h.id, 0)), h.records)
		}
	}
}

func TestEachKeptObservationHasItsPieces(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"", events.Local} {
		ctx, conn := t.Context(), bustest.Start(t).Connect()
		s := open(t, conn, store.Options{})
		var published []events.Observation
		for version, seeds := range [][]byte{{1, 2}, {1, 3}, {4, 1}, {1}, {1, 5, 6}, {6, 1}, {1, 7}} {
			observation := seen(things, "large", uint64(version))
			observation.Object = values(seeds...)
			// A bridge that has just started knows nothing of the earlier ones.
			bridge, sent := open(t, conn, store.Options{Agent: agent}), conn.Stats().OutBytes
			must(bridge.Publish(ctx, observation))
			sent = conn.Stats().OutBytes - sent
			if version > 0 && sent > uint64(len(seeds)-1)*storedSize+storedSize/5 {
				t.Errorf("version %d sent %d bytes, and so the value that stayed", version, sent)
			}
			published = append(published, observation)
			var kept, last collector[events.Observation]
			wantError(t, s.Observations(ctx, store.Selection{}, kept.add), nil)
			equal(t, "kept", kept.all(), published[max(0, version-2):])
			wantError(t, bridge.LastObservations(ctx, things, last.add), nil)
			equal(t, "the last", last.all(), published[version:])
		}
	}
}

func TestABridgesOwnStreamHasPlainJSON(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s, observation := open(t, conn, store.Options{ObservationsOnly: true, ObservationVersions: -1}), seen(things, "large", 1)
	observation.Object = values(1)
	stream := must(must(jetstream.New(conn)).Stream(t.Context(), "RECKON_OBSERVATIONS"))
	var read events.Observation
	wantError(t, json.Unmarshal(must(stream.GetMsg(t.Context(), must(s.Publish(t.Context(), observation)))).Data, &read), nil)
	equal(t, "the observation", read, observation)
}

func TestAListThatIsWrongIsDamage(t *testing.T) {
	t.Parallel()
	ctx, started := t.Context(), bustest.Start(t)
	h, conn := newValueHistory(t, started, store.Options{}), started.Connect()
	subject := must(h.stream.GetMsg(ctx, h.add(record(1)))).Subject
	encoder := must(zstd.NewWriter(nil))
	// Each list gives a valid record, with this many spaces after it.
	const start = `{"format":2}`
	spaces := func(count int) string {
		piece := bytes.Repeat([]byte(" "), count)
		digest := fmt.Sprintf("%.16x", sha256.Sum256(piece))
		must(conn.Request("reckon.blob"+strings.TrimPrefix(subject, "reckon")+".piece."+digest, encoder.EncodeAll(piece, nil), deadline))
		return `"` + digest + `"`
	}
	list := func(format int, pieces string) string {
		return fmt.Sprintf(`{"format":%d,"sections":[{"text":%q},{"pieces":[%s]}]}`, format, start, pieces)
	}
	const most = 64 << 10
	repeated := strings.Repeat(spaces(most)+",", store.MaxSize/most) + spaces(most)
	for name, c := range map[string]struct {
		spaces int
		list   string
		want   error
	}{
		"a right one":          {most, list(2, spaces(most)), nil},
		"a piece too large":    {most + 1, list(2, spaces(most+1)), store.ErrDamaged},
		"a payload too large":  {store.MaxSize + most, list(2, repeated), store.ErrDamaged},
		"more than it says":    {most, list(2, repeated), store.ErrDamaged},
		"less than it says":    {11, list(2, spaces(10)), store.ErrDamaged},
		"a wildcard as a name": {10, list(2, `"*"`), store.ErrDamaged},
		"not JSON":             {0, "{", store.ErrDamaged},
		"a newer format":       {10, list(events.Format+1, spaces(10)), events.ErrNewerFormat},
	} {
		after := must(h.store.Head(ctx, h.id))
		header := nats.Header{"Reckon-Pieces": {fmt.Sprint(len(start) + c.spaces)}}
		must(conn.RequestMsg(&nats.Msg{Subject: subject, Header: header, Data: []byte(c.list)}, deadline))
		t.Run(name, func(t *testing.T) {
			_, err := h.store.Read(ctx, h.id, after)
			wantError(t, err, c.want)
		})
	}
}
