package history_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/history"
)

// stored puts a sample's history and revisions in a real JetStream, less the records at some positions.
func stored(t *testing.T, file *history.File, lost ...int64) *history.Reader {
	t.Helper()
	streams, err := store.Open(t.Context(), bustest.Connect(t, bustest.Start(t).URL()), store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for hash, data := range file.Revisions {
		err = errors.Join(err, streams.PutRevision(t.Context(), hash, data))
	}
	var head uint64
	for _, record := range file.Histories[0].Records {
		if err == nil && !slices.Contains(lost, record.Position) {
			head, err = streams.Append(t.Context(), file.Histories[0].ID, head, record)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return history.FromStore(streams)
}

func TestAReaderAnswersAlikeFromAFileAndFromNATS(t *testing.T) {
	file, _ := read(sample(t, "upgrade"))
	want, _ := rewrite(t, file)
	ctx, id, elsewhere := t.Context(), file.Histories[0].ID, "elsewhere"
	for name, reader := range map[string]*history.Reader{"file": history.FromFile(file), "NATS": stored(t, file)} {
		var export strings.Builder
		_, err := reader.Export(ctx, &export, file.Header, store.Filter{Key: id.Key})
		if err != nil || export.String() != want {
			t.Errorf("%s: the export differs (%v):\n%s", name, err, cmp.Diff(want, export.String()))
		}
		one, err := reader.History(ctx, id)
		if err != nil || one == nil || events.Digest(one.State) != events.Digest(file.Histories[0].State) {
			t.Fatalf("%s: one history is %+v (%v), want the file's", name, one, err)
		}
		replayer := history.Replayer{Reader: reader}
		if _, err := replayer.Replay(ctx, one.Records); err != nil {
			t.Errorf("%s: replaying finds no revision: %v", name, err)
		}
		if none, err := reader.Histories(ctx, store.Filter{Namespace: &elsewhere}); err != nil || len(none) > 0 {
			t.Errorf("%s: another namespace has %d histories (%v), want none", name, len(none), err)
		}
		if _, err := reader.Revision(ctx, "0123456789abcdef"); !errors.Is(err, events.ErrNotStored) {
			t.Errorf("%s: an unknown revision gives %v, want ErrNotStored", name, err)
		}
	}
}

func TestADamagedHistoryEndsBeforeTheDamageAndHasNoState(t *testing.T) {
	file, _ := read(sample(t, "life"))
	reader := stored(t, file, 3)
	histories, err := reader.Histories(t.Context(), store.Filter{})
	if err != nil || len(histories) != 1 {
		t.Fatalf("there are %d histories (%v), want 1", len(histories), err)
	}
	if h := histories[0]; h.Damage == nil || len(h.Records) != 2 || !h.Ended {
		t.Errorf("it has %d records, damage %v and ended %t; want 2, a gap and true", len(h.Records), h.Damage, h.Ended)
	}
	if states, err := reader.States(t.Context(), store.Filter{}); err != nil || len(states) > 0 {
		t.Errorf("there are %d states (%v), want none", len(states), err)
	}
}
