package servertest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/history"
)

// History is a [history.History] with what tests ask of one.
type History struct{ history.History }

// Events returns a history's facts or decisions of one type, in order.
func Events[E events.Event](history History) []E {
	var found []E
	for _, record := range history.Records {
		for _, event := range slices.Concat(record.Facts, record.Decisions) {
			if typed, ok := event.(E); ok {
				found = append(found, typed)
			}
		}
	}
	return found
}

// Plans lists the plan of each run.
func (h History) Plans() []string {
	var plans []string
	for _, started := range Events[events.RunStarted](h) {
		plans = append(plans, started.Plan)
	}
	return plans
}

// Histories returns those of every incarnation that has had this name, oldest first.
func (o Object) Histories() []History {
	o.rig.t.Helper()
	group := schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).Group
	key := events.Ref{Group: group, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}.Key()
	// Tests poll this. A scan would leave a consumer behind each time, and a stream takes only so many.
	ctx, reader := context.Background(), history.FromStore(o.rig.Store())
	ids, err := reader.IDs(ctx, store.Filter{Key: key})
	o.rig.must(err)
	var read []*history.History
	for _, id := range ids {
		h, err := reader.History(ctx, id)
		o.rig.must(err)
		if h != nil {
			read = append(read, h)
		}
	}
	return o.rig.undamaged(reader.Only(read...))
}

// History returns the newest incarnation's, once there is one.
func (o Object) History() (history History) {
	o.rig.t.Helper()
	o.rig.Eventually("a history of "+o.Name, func() error {
		all := o.Histories()
		if len(all) == 0 {
			return fmt.Errorf("%s has none", o.Name)
		}
		history = all[len(all)-1]
		return nil
	})
	return history
}

// Histories returns all that are in the test's namespace or of a Workflow that it applied, oldest first.
func (r *Rig) Histories() []History {
	r.t.Helper()
	return slices.DeleteFunc(r.undamaged(history.FromStore(r.Store())), func(history History) bool {
		instance := history.State.Instance
		return r.Bus == nil && instance.Namespace != r.NS && !slices.Contains(r.workflows, instance.Workflow)
	})
}

// undamaged reads every history, and fails the test if one is damaged.
func (r *Rig) undamaged(reader *history.Reader) []History {
	r.t.Helper()
	read, err := reader.Histories(context.Background(), store.Filter{})
	r.must(err)
	var histories []History
	for _, h := range read {
		r.must(h.Damage)
		histories = append(histories, History{*h})
	}
	return histories
}

// finish replays the test's histories and, if it has failed, shows them.
func (r *Rig) finish() {
	streams, err := store.Open(context.Background(), r.Conn, store.Options{ReadOnly: true})
	if err != nil {
		r.t.Errorf("the histories cannot be replayed: %v\n%s", err, r.Log())
		return
	}
	replayer := history.Replayer{Reader: history.FromStore(streams)}
	histories := r.Histories()
	for _, history := range histories {
		result, err := replayer.Replay(context.Background(), history.Records)
		if err != nil || result.Difference != nil {
			text, _ := json.Marshal(result.Difference)
			r.t.Errorf("replaying %s: %v %s", history.State.Instance.Ref, err, text)
		}
	}
	r.replayRollouts(streams)
	if r.t.Failed() {
		r.show(histories[max(0, len(histories)-shownHistories):])
	}
}

const (
	shownHistories = 4
	shownRecords   = 25
	shownLogLines  = 30
)

func (r *Rig) show(histories []History) {
	var text strings.Builder
	for _, history := range histories {
		fmt.Fprintf(&text, "\nhistory of %s:\n", history.State.Instance.Ref)
		for _, record := range history.Records[max(0, len(history.Records)-shownRecords):] {
			for _, event := range slices.Concat(record.Facts, record.Decisions) {
				fields, _ := json.Marshal(event)
				fmt.Fprintf(&text, "%3d %s %.240s\n", record.Position, events.TypeOf(event), fields)
			}
		}
	}
	lines := slices.DeleteFunc(strings.Split(r.Log(), "\n"), func(line string) bool { return r.Bus == nil && !strings.Contains(line, r.NS) })
	r.t.Logf("%s\nlog:\n%s", &text, strings.Join(lines[max(0, len(lines)-shownLogLines):], "\n"))
}
