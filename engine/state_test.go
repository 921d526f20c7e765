package engine_test

import (
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events/storedtest"
)

// A snapshot is a state as JSON, with its inventory as a list of entries. A field with no
// name in its tag would be stored under its Go name, and renaming it would lose what was stored.
func TestEveryFieldOfASnapshotIsNamedByItsTag(t *testing.T) {
	for _, field := range storedtest.Untagged(engine.State{}, engine.Entry{}) {
		t.Errorf("%s is stored, so it needs a name in a json tag", field)
	}
}
