package engine_test

import (
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func TestAReplayDecidesAgainWhichStraysAreReclaimed(t *testing.T) {
	before := &engine.State{Instance: events.Instance{UID: "web"}, Position: 1, Doubted: []string{"late"}}
	for stamp, reclaimed := range map[events.Stamp]bool{
		{Command: 1, CommandID: "lost"}:               true,
		{Command: 1, CommandID: "late"}:               false,
		{Command: 1, CommandID: "lost", Retain: true}: false,
	} {
		found := events.ObjectFound{Object: events.Ref{Target: events.Local, Kind: "ConfigMap", Name: "stray"}, UID: "stray", Stamp: stamp}
		difference, err := engine.Redecide(before, events.Record{Position: 2, Facts: events.List{found}}, nil)
		if err != nil || (difference == nil) != reclaimed {
			t.Errorf("a record that reclaims a stray with the stamp %+v replays with the difference %+v (%v)", stamp, difference, err)
		}
	}
}

func TestAReplayDecidesAgainWhatBecomesOfAStray(t *testing.T) {
	ref := events.Ref{Target: events.Local, Kind: "ConfigMap", Name: "stray"}
	record := events.Record{
		Position: 2,
		Facts:    events.List{events.StraySeen{Ownership: events.Ownership{Object: ref, UID: "stray", Stamp: events.Stamp{Command: 1, CommandID: "late"}}}},
		Decisions: events.List{events.StrayJudged{
			Object: ref, UID: "stray", Fate: events.FateDeleted, Message: "it was made by a write that arrived late (command #1), and is no longer needed",
		}},
	}
	for doubted, agrees := range map[string]bool{"late": true, "another": false} {
		before := &engine.State{Instance: events.Instance{UID: "web"}, Position: 1, Doubted: []string{doubted}}
		difference, err := engine.Redecide(before, record, nil)
		if err != nil || (difference == nil) != agrees {
			t.Errorf("with the command %q in doubt, a sweep replays with the difference %+v (%v)", doubted, difference, err)
		}
	}
}
