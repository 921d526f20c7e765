package rollout_test

import (
	"fmt"
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestTheCheckpointOfALargeFleetDoesNotGrowWithEachEdit(t *testing.T) {
	const size = 11_000
	s := newStage(t)
	s.apply("v1")
	for i := range size {
		name := fmt.Sprint("shop-", i)
		s.instances[name] = &events.InstanceReport{ID: events.ShortID(name), Name: name, Revision: "v1", State: events.InstanceReady}
	}
	s.play("")
	// The pause keeps each rollout from completing before the next replaces it.
	for _, revision := range []string{"v2", "v3", "v4"} {
		s.play("apply " + revision + " waves: [{size: 100%, pause: 1h}]")
		for _, instance := range s.instances {
			instance.Revision = revision
		}
		s.play("")
		kept := 0
		for _, moved := range s.status.Moved {
			kept += moved.Instances.Len()
		}
		if admitted := s.status.MovedTo(revision).Len(); admitted != size || kept != size {
			t.Fatalf("on %s, %d instances are admitted and %d admissions kept, want %d of each", revision, admitted, kept, size)
		}
	}
}
