package store

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events/bus/bustest"
)

func TestTheLeaderIsAskedWhatAReaderHasMissed(t *testing.T) {
	t.Parallel()
	s, err := Open(t.Context(), bustest.Start(t).Connect(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	// Of eight messages, the second and the sixth are in bucket 01.
	for _, bucket := range []string{"ff", "01", "ff", "ff", "ff", "01", "ff", "ff"} {
		if _, err := s.history.publish(t.Context(), &nats.Msg{Subject: s.subject("history", bucket, "default.key.uid")}); err != nil {
			t.Fatal(err)
		}
	}
	// With few subjects it asks for each of those, and with many for each message.
	for _, subjects := range [][]string{
		{s.subject("history.01.>")},
		{s.subject("history.01.>"), s.subject("history.ff.*"), s.subject("history.ff.default.key.uid.>"), s.subject("history.ff.other.*.*")},
		s.historySubjects(Filter{Buckets: []uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}),
	} {
		for after := range uint64(8) {
			for upTo := after + 1; upTo <= 8; upTo++ {
				r := reader{stream: s.history, subjects: subjects, after: after}
				want := after < 2 && upTo >= 2 || after < 6 && upTo >= 6
				if more, err := r.leaderHasMore(t.Context(), upTo); more != want || err != nil {
					t.Errorf("%s: got %t, %v; want %t", fmt.Sprint(subjects, after, upTo), more, err, want)
				}
			}
		}
	}
}
