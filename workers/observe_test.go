package workers

import (
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestAChangeGoesAheadOfObjectsThatAreOnlyPublishedAgain(t *testing.T) {
	watch := events.Watch{Target: events.Local, Role: events.RoleInstance, Kind: "Widget"}
	for name, row := range map[string]struct {
		isKnown, isTakenOver, gap bool
		version                   uint64
		want                      priority
	}{
		"the same version in a new epoch":      {isKnown: true, isTakenOver: true, gap: true, version: 1, want: bulk},
		"a change that a comparison found":     {isKnown: true, isTakenOver: true, gap: true, version: 2, want: urgent},
		"a new object that a comparison found": {isTakenOver: true, gap: true, version: 1, want: urgent},
		"one that may be in the backlog":       {gap: true, version: 1, want: timed},
		"a change during the backlog":          {version: 1, want: urgent},
	} {
		w := New(Config{})
		w.takeover.done = row.isTakenOver
		seen := events.Observation{Watch: watch, Change: events.Seen, Name: "web", UID: "a", Epoch: 1, ResourceVersion: 1, Object: []byte("{}")}
		seen.Instance = seen.Ref().Key()
		if row.isKnown {
			w.world.Observe(seen)
		}
		seen.Epoch, seen.ResourceVersion, seen.Gap = 2, row.version, row.gap
		w.Observe(seen)
		if got := w.queue.state(Task{kind: lookAtName, key: seen.Instance}).wanted; got != row.want {
			t.Errorf("%s: the look has priority %d, want %d", name, got, row.want)
		}
	}
}
