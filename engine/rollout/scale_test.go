package rollout_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
)

// BenchmarkTurn is a turn and its summary with half of 5,000 instances admitted. Workers take one in 125 ms at that size.
func BenchmarkTurn(b *testing.B) {
	state, reports := &rollout.State{}, map[string]events.InstanceReport{}
	turn := func(facts ...events.Event) *rollout.State {
		next := rollout.Begin(state, fmt.Sprint(state.Position), time.Time{})
		for _, fact := range facts {
			next.Learn(fact)
		}
		outcome, err := next.Decide()
		if err != nil {
			b.Fatal(err)
		}
		return outcome.State
	}
	var seen events.InstancesSeen
	for i := range 5000 {
		report := events.InstanceReport{ID: events.ShortID(fmt.Sprint(i)), Name: fmt.Sprint("shop-", i), Revision: "old", Latest: "new", State: events.InstanceReady}
		seen.Reports, reports[report.ID] = append(seen.Reports, report), report
	}
	state = turn(
		events.RolloutCheckpointFound{Checkpoint: events.RolloutCheckpoint{Admissions: events.Admissions{Stable: "old"}}},
		events.WorkflowSeen{Revision: "new", Policy: []byte(`{"waves": [{"percent": 50}]}`)},
		events.InstancesListed{Revision: "new", Unknown: []events.InstanceReport{{ID: seen.Reports[0].ID}}},
	)
	state = turn(seen)
	done := reports[state.MovedTo("new").IDs()[0]]
	done.Revision = "new"
	for b.Loop() {
		if updated := rollout.Summarize(turn(events.InstancesSeen{Reports: []events.InstanceReport{done}})).Counts.Updated; updated != 1 {
			b.Fatalf("%d are updated", updated)
		}
	}
}
