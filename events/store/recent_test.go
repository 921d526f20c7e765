package store_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

func TestFollowingTheRecentPassesOverTheBacklogButNotWhatEveryWorkerReads(t *testing.T) {
	t.Parallel()
	s := open(t, bustest.Start(t).Connect(), store.Options{})
	must(s.Publish(t.Context(), seen(maps, "shared", 1)))
	for i := range 1200 {
		must(s.Publish(t.Context(), seen(things, fmt.Sprint("thing", i), 2)))
	}
	equal(t, "the count", must(s.CountObservations(t.Context())), 1201)
	var got collector[string]
	background(t, func(ctx context.Context) error {
		return s.FollowRecent(ctx, nil, func(o events.Observation) { got.put(describe(o)) }, func() { got.put("caught up") })
	})
	got.await(t, 1002)
	must(s.Publish(t.Context(), seen(things, "new", 3)))
	all := got.await(t, 1003)
	equal(t, "the first and the last", slices.Concat(all[:2], all[1000:]),
		[]string{"Seen shared@1", "Seen thing200@2", "Seen thing1199@2", "caught up", "Seen new@3"})
}

func TestHeadsAreTheLastSequenceOfEachHistory(t *testing.T) {
	t.Parallel()
	s := open(t, bustest.Start(t).Connect(), store.Options{})
	want, got := map[events.HistoryID]uint64{}, map[events.HistoryID]uint64{}
	for position, name := range []string{"a", "b", "a"} {
		id := history("shop", name)
		want[id] = must(s.Append(t.Context(), id, want[id], record(int64(position))))
	}
	wantError(t, s.Heads(t.Context(), store.Filter{}, func(id events.HistoryID, sequence uint64) { got[id] = sequence }), nil)
	equal(t, "the heads", got, want)
}
