package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// defaultRecheckEvery bounds the harm of a flaw in the evidence to eight hours, at the default period.
const defaultRecheckEvery = 32

// Resync asks for a look at every name that is not known to be settled, and has each look check
// what it has cached. That makes up for any lost wake-up.
func (w *Worker) Resync() {
	w.locked(func() {
		w.world.Expire()
		w.evictRevisions()
		w.evictDictionaries()
		clear(w.scopes)
		clear(w.fetched)
		clear(w.chartKinds)
		for _, r := range w.rollouts {
			r.resync = true
		}
		for _, cached := range w.world.All(workflowWatch) {
			w.push(Task{kind: loadWorkflow, object: cached.Ref}, bulk)
		}
		w.rereadWhere(everyQuery)
		w.recheckHolds()
		w.push(Task{kind: resyncNames}, bulk)
	})
}

// resyncNames reads the heads of all the histories at once, so that a look need ask only about one that differs.
func (w *Worker) resyncNames(ctx context.Context) error {
	heads := map[*incarnation]uint64{}
	err := w.config.Log.Heads(ctx, store.Filter{Buckets: w.config.Buckets}, func(id events.HistoryID, sequence uint64) {
		w.locked(func() {
			for _, inc := range w.incarnationsOf(id.Key) {
				if inc.id == id {
					heads[inc] = sequence
				}
			}
		})
	})
	if err != nil {
		return fmt.Errorf("reading the heads of the histories: %w", err)
	}
	var keys []events.Key
	w.locked(func() {
		keys = slices.AppendSeq(slices.AppendSeq(w.world.Keys(), maps.Keys(w.names)), maps.Keys(w.settled))
	})
	slices.Sort(keys)
	w.resyncs++
	now, every := w.now(), cmp.Or(w.config.RecheckEvery, defaultRecheckEvery)
	kindsToStore := sets.New[revisionKind]()
	for _, key := range slices.Compact(keys) {
		w.locked(func() {
			for _, inc := range w.incarnationsOf(key) {
				inc.headInDoubt = inc.headInDoubt || heads[inc] != inc.sequence
			}
			// One look stores a chart's kinds for all the instances that have them.
			kindsBefore := len(kindsToStore)
			kindsToStore.Insert(w.unstoredChartKinds(key)...)
			isRechecked := (int(key.Bucket())+w.resyncs)%every == 0
			if !isRechecked && len(kindsToStore) == kindsBefore && w.isSettled(key, now) {
				return
			}
			if n := w.names[key]; n != nil {
				n.resync = true
			}
			w.enqueue(key, bulk)
		})
	}
	return nil
}
