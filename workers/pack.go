package workers

import (
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/packed"
	"github.com/reckon-dev/reckon/projections"
)

// packedState is a state at rest as a compressed snapshot, with the little that is needed of it between looks.
type packedState struct {
	snapshot   *packed.Bytes
	tenant     string
	standing   Standing
	revisions  []string
	chartKinds []revisionKind
}

// absentState stands in for every state that is packed.
var absentState = &engine.State{}

// Standing is how one live incarnation stands.
type Standing struct {
	Workflow  string
	State     projections.State
	Attention []events.Reason
}

func standingOf(state *engine.State) Standing {
	standing := projections.StandingOf(state)
	return Standing{state.Instance.Workflow, standing.State, standing.Attention}
}

// Standings has one for each live incarnation in the worker's buckets, in no order.
func (w *Worker) Standings() []Standing {
	var standings []Standing
	var states []*engine.State
	w.locked(func() {
		for _, n := range w.names {
			for _, inc := range n.incarnations {
				if inc.packed != nil {
					standings = append(standings, inc.packed.standing)
				} else if inc.state.Position > 0 && !inc.state.Ended {
					states = append(states, inc.state)
				}
			}
		}
	})
	for _, state := range states {
		standings = append(standings, standingOf(state))
	}
	return standings
}

// revisionsInPlay needs the lock.
func (inc *incarnation) revisionsInPlay() (hashes []string) {
	if inc.packed != nil {
		return inc.packed.revisions
	}
	for _, inputs := range inc.state.InPlay() {
		if !slices.Contains(hashes, inputs.Revision) {
			hashes = append(hashes, inputs.Revision)
		}
	}
	return hashes
}

// tenant needs the lock.
func (inc *incarnation) tenant() string {
	if inc.packed != nil {
		return inc.packed.tenant
	}
	return tenantOf(inc.state.Instance.Ref)
}

// pack holds a name in little memory until its next look. Only the task for that name may call it.
func (w *Worker) pack(key events.Key, incarnations []*incarnation) {
	for _, inc := range incarnations {
		inc.dropCaches()
		if inc.state.Position == 0 {
			continue
		}
		record, err := engine.Snapshot(inc.state, "")
		if err != nil {
			continue // it stays whole
		}
		next := &packedState{
			snapshot: w.dictionaryOf(inc.state.Instance.Workflow).Pack(record.Snapshot),
			tenant:   tenantOf(inc.state.Instance.Ref),
			standing: standingOf(inc.state), revisions: inc.revisionsInPlay(), chartKinds: chartKindsOf(inc.state),
		}
		w.locked(func() { inc.state, inc.packed = absentState, next })
	}
	w.locked(func() { w.world.Pack(key) })
}

// dropCaches forgets what only saves the next look some work.
func (inc *incarnation) dropCaches() {
	inc.baseline, inc.health, inc.progress.status, inc.engineCache, inc.targets = baseline{}, instanceHealth{}, storedStatus{}, nil, nil
}

// unpack brings back an incarnation's state. The world unpacks its own copies. Only the task for its name may call it.
func (w *Worker) unpack(inc *incarnation) {
	if inc.packed == nil {
		return
	}
	state := &engine.State{}
	if err := engine.Fold(state, events.Record{Format: events.Format, Snapshot: inc.packed.snapshot.Unpack()}); err != nil {
		inc.stale = true // the log has it too
	}
	w.locked(func() { inc.state, inc.packed = state, nil })
}

// dictionaryOf gives the one for a Workflow's states, which are much alike.
func (w *Worker) dictionaryOf(workflow string) (dictionary *packed.Dictionary) {
	w.locked(func() {
		if w.dictionaries[workflow] == nil {
			w.dictionaries[workflow] = &packed.Dictionary{}
		}
		dictionary = w.dictionaries[workflow]
	})
	return dictionary
}

// evictDictionaries forgets those of Workflows that have gone. It needs the lock.
func (w *Worker) evictDictionaries() {
	maps.DeleteFunc(w.dictionaries, func(workflow string, _ *packed.Dictionary) bool { return !w.definitionOf(workflow).exists() })
}
