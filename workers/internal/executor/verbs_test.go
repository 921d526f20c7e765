package executor

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestEveryVerbHasAnEffect(t *testing.T) {
	if got := slices.Sorted(maps.Keys(effects)); !slices.Equal(got, events.Verbs()) {
		t.Errorf("effects has %v, and the verbs are %v", got, events.Verbs())
	}
}

func TestAnUnknownVerbFailsItsCommand(t *testing.T) {
	result := new(Executor).Execute(t.Context(), Order{Command: events.Command{Verb: "teleport"}}, nil).Result
	if result.Outcome != events.Failed || !strings.Contains(result.Message, `"teleport"`) {
		t.Errorf("got %+v, want a failure that names the verb", result)
	}
}
