package servertest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
)

// AwaitRollout waits until a Workflow's condition RolledOut has a reason, and some text in its message.
func (o Object) AwaitRollout(reason events.Reason, text string) {
	o.rig.t.Helper()
	o.AwaitStatus(func(status projections.Status) error {
		condition := status.Condition(rollout.ConditionRolledOut)
		if condition.Reason != string(reason) || !strings.Contains(condition.Message, text) {
			return fmt.Errorf("RolledOut is %s (%s), want %s with %q", condition.Reason, condition.Message, reason, text)
		}
		return nil
	})
}

// AwaitCounts waits until a Workflow's status.instances is as given.
func (o Object) AwaitCounts(want rollout.Counts) {
	o.rig.t.Helper()
	o.AwaitField("status.instances", map[string]int{"total": want.Total, "updated": want.Updated, "failed": want.Failed, "pinned": want.Pinned})
}

// AskRollout makes a request of a Workflow, and returns its answer once the status has one.
func (o Object) AskRollout(action events.Action) (answer engine.Answer) {
	o.rig.t.Helper()
	id := o.submit(events.Request{Action: action})
	o.AwaitStatus(func(status projections.Status) error {
		i := slices.IndexFunc(status.Requests, func(answer engine.Answer) bool { return answer.ID == id })
		if i < 0 {
			return fmt.Errorf("the request to %s has no answer", action)
		}
		answer = status.Requests[i]
		return nil
	})
	return answer
}

// replayRollouts covers the Workflows that the test applied.
func (r *Rig) replayRollouts(streams *store.Store) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.workflows))) {
		histories := map[events.HistoryID][]events.Record{}
		filter := store.Filter{Rollouts: true, Key: events.WorkflowRef(name).Key()}
		_, err := streams.Scan(context.Background(), filter, func(stored events.Stored) error {
			histories[stored.History] = append(histories[stored.History], stored.Record)
			return nil
		})
		if err != nil {
			r.t.Errorf("reading the rollouts of %s: %v", name, err)
		}
		for _, records := range histories {
			if _, difference, err := rollout.Replay(records); err != nil || difference != nil {
				text, _ := json.Marshal(difference)
				r.t.Errorf("replaying the rollouts of %s: %v %s", name, err, text)
			}
		}
	}
}
