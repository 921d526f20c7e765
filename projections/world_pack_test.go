package projections_test

import (
	"encoding/json"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

func TestPackingChangesNothingThatIsSeen(t *testing.T) {
	world := projections.NewWorld()
	for _, name := range []string{"kept", "gone", "retracted", "edited"} {
		world.Observe(observed(events.Seen, name, name, 1, 1))
	}
	handedOut, changed := world.Of(events.RoleChild, owner), world.Changed(owner)
	world.Pack(owner)
	if changes := world.Observe(observed(events.Seen, "kept", "kept", 1, 1)); changes != nil || world.Changed(owner) != changed {
		t.Errorf("packing and a repeat counted as a change: %v", changes)
	}
	world.Expire()
	world.Expire()
	world.MarkGone(handedOut[1])
	world.Retract(handedOut[3])
	changes := world.Observe(observed(events.Seen, "edited", "edited", 1, 2))
	if len(changes) != 1 || string(changes[0].Before.Object) != `"edited@1"` || world.Changed(owner) == changed {
		t.Errorf("an edit of a packed copy gave %+v", changes)
	}
	if got := string(handedOut[2].Object); got != `"kept@1"` {
		t.Errorf("a copy that had been handed out now has %q", got)
	}
	expect(t, world, map[string]string{"kept": `"kept@1"`, "edited": `"edited@2"`})
}

func TestAResponseGivesWayToItsEchoSoThatAResyncFindsNoChange(t *testing.T) {
	world := projections.NewWorld()
	world.Observe(observed(events.Seen, "early", "early", 1, 2))
	for _, name := range []string{"early", "late", "unheard"} {
		answer := response(name, name, 2)
		answer.Object = json.RawMessage(`"answer"`)
		world.AddResponse(world.Restores(), answer)
	}
	world.Observe(observed(events.Seen, "late", "late", 1, 2))
	expect(t, world, map[string]string{"early": `"answer"`, "late": `"answer"`, "unheard": `"answer"`})
	world.PreferEchoes(owner)
	world.Pack(owner)
	for _, name := range []string{"early", "late"} {
		if changes := world.Observe(observed(events.Seen, name, name, 1, 2)); changes != nil {
			t.Errorf("observing %s again gave %+v", name, changes)
		}
	}
	expect(t, world, map[string]string{"early": `"early@2"`, "late": `"late@2"`, "unheard": `"answer"`})
}
