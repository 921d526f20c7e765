package store_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

func outlines(t *testing.T, s *store.Store, watch events.Watch, after uint64) (got []events.Observation) {
	t.Helper()
	wantError(t, s.Outlines(t.Context(), watch, after, func(o events.Observation) { got = append(got, o) }), nil)
	return got
}

func TestTheHeaderAndThePayloadSayTheSame(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s := open(t, conn, store.Options{})
	for _, target := range []string{events.Local, "edge.1"} {
		watch := events.Watch{Target: target, Role: events.RoleInstance, Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
		want := seen(watch, "system:a b\r\n_~é.%41", 7)
		want.Namespace, want.Gap, want.Time, want.Trace, want.Digest = "", true, time.Now().UTC(), "00-ab-cd-01", "0123abcd"
		want.Object = json.RawMessage(`{"object":{"a":"}"}}`)
		client := must(conn.SubscribeSync(s.Subjects(watch)))
		must(s.Publish(t.Context(), want))

		var decoded events.Observation
		wantError(t, json.Unmarshal(must(client.NextMsg(deadline)).Data, &decoded), nil)
		equal(t, "the payload", decoded, want)
		var last collector[events.Observation]
		wantError(t, s.LastObservations(t.Context(), watch, last.add), nil)
		equal(t, "the observation", last.all(), []events.Observation{want})
		want.Object = nil
		equal(t, "the outline", outlines(t, s, watch, 0), []events.Observation{want})
	}
}

func TestOutlinesFetchNoObjects(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s := open(t, conn, store.Options{})
	const count, size = 300, 10_000
	batch := make([]events.Observation, count)
	for i := range batch {
		batch[i] = seen(things, fmt.Sprint("thing-", i), uint64(i+1))
		batch[i].Object = text(size)
	}
	equal(t, "the last sequence", must(s.Publish(t.Context(), batch...)), count)
	before := conn.Stats().InBytes
	got := outlines(t, s, things, 0)
	if read := conn.Stats().InBytes - before; read > count*size/10 {
		t.Errorf("it read %d bytes", read)
	}
	for i := range batch {
		batch[i].Object = nil
	}
	equal(t, "all", got, batch)
	equal(t, "after a sequence", outlines(t, s, things, count-2), batch[count-2:])
	equal(t, "after the last", len(outlines(t, s, things, count)), 0)
}

func TestALargeObjectThatIsLostHasNoOutline(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s := open(t, conn, store.Options{})
	large := seen(things, "large", 1)
	large.Object = text(200_000)
	must(s.Publish(t.Context(), large, seen(things, "small", 2)))
	equal(t, "before", len(outlines(t, s, things, 0)), 2)
	must(conn.Request("$JS.API.STREAM.PURGE.RECKON_OBSERVATIONS", []byte(`{"filter": "reckon.blob.>"}`), deadline))
	equal(t, "after", outlines(t, s, things, 0), []events.Observation{seen(things, "small", 2)})
}

func TestAnAgentsHeaderIsNotBelieved(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s := open(t, conn, store.Options{})
	remote := things
	remote.Target = "edge"
	client := must(conn.SubscribeSync(s.Subjects(remote)))
	must(s.Publish(t.Context(), seen(remote, "a", 1)))
	sent := must(client.NextMsg(deadline))
	must(conn.RequestMsg(&nats.Msg{Subject: sent.Subject, Header: sent.Header, Data: []byte("not JSON")}, deadline))
	equal(t, "the observations", len(lastDescribed(t, s, remote)), 0)
}

func TestABatchFailsIfOneOfItIsRefused(t *testing.T) {
	t.Parallel()
	s := open(t, bustest.Start(t).Connect(), store.Options{ObservationMaxBytes: 20_000})
	tooMuch := seen(things, "b", 2)
	tooMuch.Object = text(30_000)
	_, err := s.Publish(t.Context(), seen(things, "a", 1), tooMuch, seen(things, "c", 3))
	wantError(t, err, store.ErrFull)
}
