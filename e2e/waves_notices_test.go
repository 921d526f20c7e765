package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestARolloutTellsOfItsApprovalItsHaltAndItsEnd(t *testing.T) {
	t.Parallel()
	var told callLog
	var isUp atomic.Bool
	url := mockServer(t, func(w http.ResponseWriter, r *http.Request) {
		var event struct{ ID, Type, Kind, Message string }
		_ = json.NewDecoder(r.Body).Decode(&event) // the test misses what it lacks
		switch {
		case !isUp.Load():
			w.WriteHeader(http.StatusNotFound)
		case event.Kind == "Workflow":
			told.add(event.ID + " " + event.Type + ": " + event.Message)
		}
	})
	k := &kiosks{Rig: servertest.Isolated(t, devcluster.Options{}), t: t, kind: definesKiosk}
	first := k.Start()
	k.policy, k.notify = `waves: [{approve: {message: "Go on?"}}]`, `{http: {url: "`+url+`"}}`
	awaitTold := func(count int, texts ...string) (id string) {
		t.Helper()
		k.Eventually("a notice", func() error { return servertest.Equal("the count", len(told.all()), count) })
		last := told.all()[count-1]
		for _, text := range texts {
			if !strings.Contains(last, k.Expand(text)) {
				t.Errorf("notice %d is %q, want %q in it", count, last, text)
			}
		}
		return strings.Fields(last)[0]
	}
	k.apply("one")
	k.create("one", "a", "b")

	k.apply("bad")
	k.workflow.AwaitRollout(rollout.ReasonApproval, "a notice cannot be sent: notify[0]")
	isUp.Store(true)
	awaitTold(1, "Approval: wave 1 of revision", "Go on?\nnext: reckon approve workflow/kiosk-$NS 1 --run 2")
	k.workflow.AskRollout(events.ActionApprove)
	halt := awaitTold(2, "Failed: the rollout of revision", "became Stalled", "reckon retry workflow/kiosk-$NS --run 2")

	first.Kill()
	k.Bus.Wipe()
	k.Start()
	if again := awaitTold(3, "has halted"); again != halt {
		t.Errorf("after a wipe the halt has the id %s, and it had %s", again, halt)
	}
	k.apply("one")
	awaitTold(4, "Recovered: revision")
}
