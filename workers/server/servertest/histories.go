package servertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// History is one incarnation's records, and their fold.
type History struct {
	Records []events.Record
	State   *engine.State
}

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
	ctx, streams := context.Background(), o.rig.Store()
	ids, err := streams.Histories(ctx, store.Filter{Key: key})
	o.rig.must(err)
	var records []events.Stored
	for _, id := range ids {
		history, err := streams.Read(ctx, id, 0)
		o.rig.must(err)
		records = append(records, history...)
	}
	slices.SortFunc(records, func(a, b events.Stored) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return o.rig.fold(records)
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
	var records []events.Stored
	_, err := r.Store().Scan(context.Background(), store.Filter{}, func(stored events.Stored) error {
		records = append(records, stored)
		return nil
	})
	r.must(err)
	return slices.DeleteFunc(r.fold(records), func(history History) bool {
		instance := history.State.Instance
		return r.Bus == nil && instance.Namespace != r.NS && !slices.Contains(r.workflows, instance.Workflow)
	})
}

func (r *Rig) fold(records []events.Stored) []History {
	r.t.Helper()
	var histories []History
	index := map[events.HistoryID]int{}
	for _, stored := range records {
		i, known := index[stored.History]
		if !known {
			i, index[stored.History] = len(histories), len(histories)
			histories = append(histories, History{State: &engine.State{}})
		}
		histories[i].Records = append(histories[i].Records, stored.Record)
		r.must(engine.Fold(histories[i].State, stored.Record))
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
	loaded := map[string]*workflow.Revision{}
	revisions := func(hash string) *workflow.Revision {
		if loaded[hash] == nil {
			if data, err := streams.Revision(context.Background(), hash); err == nil {
				loaded[hash], _ = workflow.Load(data)
			}
		}
		return loaded[hash]
	}
	histories := r.Histories()
	for _, history := range histories {
		if _, difference, err := engine.Replay(history.Records, revisions); err != nil || difference != nil {
			text, _ := json.Marshal(difference)
			r.t.Errorf("replaying %s: %v %s", history.State.Instance.Ref, err, text)
		}
	}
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
