package projections_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

var (
	children = events.Watch{Target: events.Local, Role: events.RoleChild, Kind: "ConfigMap"}
	owner    = events.Ref{Kind: "App", Name: "web"}.Key()
)

func observed(change events.Change, name, uid string, epoch int64, version uint64) events.Observation {
	observation := events.Observation{Watch: children, Change: change, Name: name, UID: uid, Epoch: epoch, ResourceVersion: version, Instance: owner}
	if change == events.Seen {
		observation.Object = json.RawMessage(fmt.Sprintf(`"%s@%d"`, uid, version))
	}
	return observation
}

func response(name, uid string, version uint64) projections.Copy {
	seen := observed(events.Seen, name, uid, 0, version)
	return projections.Copy{Role: seen.Role, Ref: seen.Ref(), UID: uid, Version: version, Instance: owner, Object: seen.Object}
}

func contents(world *projections.World) map[string]string {
	held := map[string]string{}
	for _, object := range world.Of(events.RoleChild, owner) {
		held[object.Ref.Name] = string(object.Object)
	}
	return held
}

func expect(t rapid.TB, world *projections.World, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, contents(world)); diff != "" {
		t.Fatalf("the world differs (-want +got):\n%s", diff)
	}
}

func TestAResponseThatWasEchoedDoesNotAgeOut(t *testing.T) {
	world := projections.NewWorld()
	world.Observe(observed(events.Seen, "observed", "o", 1, 1))
	world.AddResponse(world.Restores(), response("observed", "o", 1))
	world.AddResponse(world.Restores(), response("echoed", "e", 2))
	world.AddResponse(world.Restores(), response("unheard", "u", 3))
	world.Observe(observed(events.Seen, "echoed", "e", 1, 2))
	world.Expire()
	world.Expire()
	expect(t, world, map[string]string{"observed": `"o@1"`, "echoed": `"e@2"`})
}

func TestAnyDeliveryOfTheLastObservationsGivesTheSameWorld(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var delivered []events.Observation
		last, want := map[string]events.Observation{}, map[string]string{}
		for version := range uint64(rapid.IntRange(1, 30).Draw(t, "changes")) {
			name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
			next := observed(events.Seen, name, fmt.Sprint("uid", version), 1, version+1)
			if before := last[name]; before.Change == events.Seen {
				next = observed(rapid.SampledFrom([]events.Change{events.Seen, events.Left}).Draw(t, "change"), name, before.UID, 1, version+1)
			}
			if last[name], want[name] = next, string(next.Object); next.Change == events.Left {
				delete(want, name)
			}
			for range rapid.IntRange(0, 2).Draw(t, "copies") {
				delivered = append(delivered, next)
			}
		}
		for _, name := range []string{"a", "b", "c"} {
			if observation, ok := last[name]; ok {
				delivered = append(delivered, observation)
			}
		}
		world := projections.NewWorld()
		for _, observation := range rapid.Permutation(delivered).Draw(t, "order") {
			world.Observe(observation)
		}
		expect(t, world, want)
	})
}

func TestTheEchoOfAWriteChangesNothing(t *testing.T) {
	world := projections.NewWorld()
	world.Observe(observed(events.Compared, "", "", 1, 1))
	world.AddResponse(world.Restores(), response("a", "x", 5))
	for _, version := range []uint64{4, 5} {
		if changes := world.Observe(observed(events.Seen, "a", "x", 1, version)); changes != nil {
			t.Errorf("version %d changed %v", version, changes)
		}
	}
	world.MarkGone(world.Of(events.RoleChild, owner)[0])
	if changes := world.Observe(observed(events.Left, "a", "x", 1, 6)); changes != nil {
		t.Errorf("the echo of a delete changed %v", changes)
	}
	expect(t, world, map[string]string{})
}

func TestAComparisonDropsWhatTheBridgeNeverSaw(t *testing.T) {
	world := projections.NewWorld()
	world.Observe(observed(events.Seen, "published", "x", 1, 2))
	world.AddResponse(world.Restores(), response("unseen", "y", 3))
	world.AddResponse(world.Restores(), response("newer", "z", 9))
	if changes := world.Observe(observed(events.Compared, "", "", 1, 5)); len(changes) != 1 {
		t.Errorf("the comparison changed %d objects, want 1", len(changes))
	}
	expect(t, world, map[string]string{"published": `"x@2"`, "newer": `"z@9"`})
}

func TestANewEpochOverridesHigherVersions(t *testing.T) {
	world := projections.NewWorld()
	world.Observe(observed(events.Seen, "restored", "x", 1, 90))
	world.Observe(observed(events.Seen, "lost", "y", 1, 91))
	before := world.Restores()
	world.Observe(observed(events.Seen, "restored", "x", 2, 10))
	world.Observe(observed(events.Compared, "", "", 2, 11))

	world.Observe(observed(events.Seen, "lost", "y", 1, 92))
	world.AddResponse(before, response("restored", "x", 93))
	expect(t, world, map[string]string{"restored": `"x@10"`})
}

func TestADeletionInTheForegroundIsRememberedForOneObjectInOneEpoch(t *testing.T) {
	const deleted = `"deletionTimestamp":"2030-01-01T00:00:00Z"`
	world := projections.NewWorld()
	for version, step := range []struct {
		uid      string
		epoch    int64
		metadata string
		want     bool
	}{
		{"a", 1, `"finalizers":["foregroundDeletion"]`, false},
		{"a", 1, deleted + `,"labels":{"a":"foregroundDeletion"}`, false},
		{"a", 1, deleted + `,"finalizers":["foregroundDeletion"]`, true},
		{"a", 1, deleted, true},
		{"b", 1, deleted, false},
		{"b", 1, deleted + `,"finalizers":["foregroundDeletion"]`, true},
		{"b", 2, deleted, false},
	} {
		seen := observed(events.Seen, "web", step.uid, step.epoch, uint64(version+1))
		seen.Role, seen.Object = events.RoleInstance, json.RawMessage(`{"metadata":{`+step.metadata+`}}`)
		world.Observe(seen)
		if got := world.Get(seen.Role, seen.Ref()).InForeground; got != step.want {
			t.Errorf("after %+v it is %t", step, got)
		}
	}
}
