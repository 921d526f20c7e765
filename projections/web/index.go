package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// urgency is the order of the list: what needs a person comes first.
var urgency = []projections.State{
	projections.Stalled, projections.Degraded, projections.Deleting, projections.Reconciling, projections.Suspended, projections.Ready, projections.Ended,
}

// row is one incarnation in brief. It is replaced, never changed.
type row struct {
	ID        events.HistoryID  `json:"id"`
	Instance  events.Instance   `json:"instance"`
	State     projections.State `json:"state"`
	Attention []events.Reason   `json:"attention,omitempty"`
	Suspended bool              `json:"suspended,omitempty"`
	Message   string            `json:"message"`
	Plan      string            `json:"plan"`
	Phase     engine.Phase      `json:"phase,omitempty"`
	Percent   int               `json:"percent"`
	Revision  string            `json:"revision,omitempty"`
	Position  int64             `json:"position"`
	Born      time.Time         `json:"born"`
	Changed   time.Time         `json:"changed"`

	searched string
}

// concern orders the rows of one state.
func (r *row) concern() int {
	switch {
	case len(r.Attention) > 0:
		return 2
	case r.Suspended:
		return 1
	}
	return 0
}

type entry struct {
	history.History
	// row is nil until it is asked for.
	row *row
}

func (e *entry) brief() *row {
	if e.row != nil {
		return e.row
	}
	standing, summary, instance := standingOf(e.State), projections.SummaryOf(e.State), e.State.Instance
	if e.Damage != nil {
		standing.State, standing.Message = projections.Stalled, "the history cannot be read: "+e.Damage.Error()
	}
	var revision string
	if e.State.Desired != nil {
		revision = e.State.Desired.Revision
	}
	e.row = &row{
		ID: e.ID, Instance: instance, State: standing.State, Attention: standing.Attention, Suspended: standing.Suspended, Message: standing.Message,
		Plan: summary.Plan, Phase: summary.Phase, Percent: summary.Percent, Revision: revision,
		Position: e.State.Position, Born: e.State.Created, Changed: e.State.Time,
		searched: strings.ToLower(strings.Join([]string{
			instance.String(), instance.Namespace, instance.Workflow, instance.UID, revision, summary.Plan, standing.Brief(), standing.Message,
		}, "\n")),
	}
	return e.row
}

// index holds the fold of every history.
type index struct {
	mu       sync.Mutex
	entries  map[events.HistoryID]*entry
	rollouts map[events.HistoryID]*rolloutEntry
	// version counts changes, so that a page can tell when to ask again.
	version int64
	// sorted has each instance's present incarnation, and is nil after a change.
	sorted []*row
}

func (x *index) change(do func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.entries == nil {
		x.entries, x.rollouts = map[events.HistoryID]*entry{}, map[events.HistoryID]*rolloutEntry{}
	}
	do()
	x.version++
	x.sorted = nil
}

func (x *index) put(state *engine.State) {
	id := state.Instance.History()
	x.change(func() { x.entries[id] = &entry{History: history.History{ID: id, State: state}} })
}

func (x *index) fold(stored events.Stored) {
	x.change(func() {
		e := x.entries[stored.History]
		if e == nil {
			e = &entry{}
			x.entries[stored.History] = e
		}
		e.Fold(stored)
		e.row = nil
	})
}

func (x *index) forget(gone map[events.HistoryID]bool) {
	if len(gone) > 0 {
		x.change(func() { maps.DeleteFunc(x.entries, func(id events.HistoryID, _ *entry) bool { return gone[id] }) })
	}
}

func (x *index) known() map[events.HistoryID]bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	ids := make(map[events.HistoryID]bool, len(x.entries))
	for id := range x.entries {
		ids[id] = true
	}
	return ids
}

func (x *index) currentVersion() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.version
}

// incarnations lists those that have had a name, the newest first.
func (x *index) incarnations(key events.Key) []*row {
	x.mu.Lock()
	defer x.mu.Unlock()
	var rows []*row
	for id, e := range x.entries {
		if id.Key == key {
			rows = append(rows, e.brief())
		}
	}
	slices.SortFunc(rows, newestFirst)
	return rows
}

func newestFirst(a, b *row) int {
	return cmp.Or(b.Born.Compare(a.Born), strings.Compare(a.ID.Incarnation, b.ID.Incarnation))
}

// present has a row for each name and workflow, and one more for each predecessor that has yet to end.
func (x *index) present() []*row {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.sorted != nil {
		return x.sorted
	}
	type name struct {
		key      events.Key
		workflow string
	}
	newest := make(map[name]*row, len(x.entries))
	for id, e := range x.entries {
		r := e.brief()
		if n := (name{id.Key, r.Instance.Workflow}); newest[n] == nil || newestFirst(r, newest[n]) < 0 {
			newest[n] = r
		}
	}
	for id, e := range x.entries {
		if e.row.State != projections.Ended || newest[name{id.Key, e.row.Instance.Workflow}] == e.row {
			x.sorted = append(x.sorted, e.row)
		}
	}
	slices.SortFunc(x.sorted, func(a, b *row) int {
		if a.State != b.State {
			return slices.Index(urgency, a.State) - slices.Index(urgency, b.State)
		}
		if order := b.concern() - a.concern(); order != 0 {
			return order
		}
		if order := cmp.Or(strings.Compare(a.Instance.Namespace, b.Instance.Namespace), a.Instance.Compare(b.Instance.Ref)); order != 0 {
			return order
		}
		return newestFirst(a, b)
	})
	return x.sorted
}
