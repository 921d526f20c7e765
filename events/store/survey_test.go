package store_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

func ending(position int64, final bool) events.Record {
	r := record(position)
	r.Decisions, r.Final = events.List{events.Ended{}}, final
	return r
}

func add(t testing.TB, s *store.Store, id events.HistoryID, records ...events.Record) {
	t.Helper()
	for _, r := range records {
		must(s.Append(t.Context(), id, must(s.Head(t.Context(), id)), r))
	}
}

func TestASurveyTellsWhichHistoriesHaveEndedAndWhatTheyNeed(t *testing.T) {
	t.Parallel()
	const first, second = "0123456789abcdef", "fedcba9876543210"
	s := open(t, bustest.Start(t).Connect(), store.Options{})
	inputs, large, reopening, crowded := record(1), record(1), record(2), record(1)
	inputs.Facts = events.List{events.InputsChanged{Inputs: events.Inputs{Revision: first}}}
	large.Snapshot = json.RawMessage(`{"pad":` + string(text(600<<10)) + `,"desired":{"revision":"` + second + `"}}`)
	reopening.Facts = events.List{events.ReturnSeen{}}
	for i := range 100 {
		crowded.Facts = append(crowded.Facts, events.InputsChanged{Inputs: events.Inputs{Revision: fmt.Sprintf("%016x", i)}})
	}
	add(t, s, history("a", "ended"), inputs, ending(2, true), record(3))
	add(t, s, history("a", "live"), large)
	add(t, s, history("a", "reopened"), ending(1, true), reopening)
	add(t, s, history("a", "crowded"), crowded)

	var got [][3]bool
	for _, outline := range must(s.Survey(t.Context())) {
		got = append(got, [3]bool{outline.Ended, outline.Needs(first), outline.Needs(second)})
	}
	equal(t, "ended and needs, newest first", got, [][3]bool{{false, true, true}, {false, false, false}, {false, false, true}, {true, true, false}})
}

func TestARecordThatOutlivesTheDropOfItsHistoryHasEndedToo(t *testing.T) {
	t.Parallel()
	s, late := open(t, bustest.Start(t).Connect(), store.Options{}), record(9)
	late.Decisions, late.Final = events.List{events.StrayJudged{Fate: events.FateReleased}}, true
	add(t, s, history("a", "dropped"), late)
	equal(t, "ended", must(s.Survey(t.Context()))[0].Ended, true)
}

func TestAScanOfTheUnfinishedPassesOverOnlyWhatEndsInAFinalRecord(t *testing.T) {
	t.Parallel()
	s := open(t, bustest.Start(t).Connect(), store.Options{})
	add(t, s, history("a", "finished"), record(1), ending(2, true))
	add(t, s, history("b", "in-doubt"), record(1), ending(2, false))
	add(t, s, history("c", "reopened"), ending(1, true), record(2))
	counts := map[string]int{}
	must(s.Scan(t.Context(), store.Filter{Unfinished: true}, func(stored events.Stored) error {
		counts[stored.History.Namespace]++
		return nil
	}))
	equal(t, "records by namespace", counts, map[string]int{"b": 2, "c": 2})
}

func TestALimitThatWouldEraseRecordsIsRefused(t *testing.T) {
	t.Parallel()
	conn, id := bustest.Start(t).Connect(), history("a", "thing")
	s := open(t, conn, store.Options{})
	add(t, s, id, record(1), incompressible(1, 400<<10), incompressible(2, 400<<10), incompressible(3, 400<<10))
	_, err := store.Open(t.Context(), conn, store.Options{MaxBytes: 1 << 20})
	wantError(t, err, store.ErrUnsuitable)
	open(t, conn, store.Options{MaxBytes: 2 << 20})
	equal(t, "records", len(must(s.Read(t.Context(), id, 0))), 4)
}

func TestHistoriesStayWithTheirFirstCluster(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	wantError(t, open(t, conn, store.Options{}).Bind(t.Context(), "one"), nil)
	wantError(t, open(t, conn, store.Options{}).Bind(t.Context(), "one"), nil)
	wantError(t, open(t, conn, store.Options{}).Bind(t.Context(), "another"), store.ErrUnsuitable)
	wantError(t, open(t, conn, store.Options{Prefix: "other"}).Bind(t.Context(), "another"), nil)
}

// BenchmarkPassOverEnded is what kept histories add to a takeover: here 10,000, of eight 1 kB records each.
func BenchmarkPassOverEnded(b *testing.B) {
	s := open(b, bustest.Start(b).Connect(), store.Options{})
	for i := range 10_000 {
		id, head := history("a", fmt.Sprint(i)), uint64(0)
		for position := range int64(8) {
			r := snapshot(position, 1000)
			r.Final = position == 7
			head = must(s.Append(b.Context(), id, head, r))
		}
	}
	for b.Loop() {
		must(s.Scan(b.Context(), store.Filter{Unfinished: true}, func(stored events.Stored) error {
			return fmt.Errorf("it read %v", stored.History)
		}))
	}
}
