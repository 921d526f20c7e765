package workers

import (
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

const (
	// settleAfterRecord is how long a name stays whole after its last record, since another change often follows.
	settleAfterRecord = 10 * time.Second
	// settleAfterWaking is how long it does if it is woken for nothing, so that a child whose status keeps changing costs little.
	settleAfterWaking = 5 * time.Minute
	// A name whose timer is this near is not worth packing.
	nearTimer = time.Minute
)

// evidence is what a look rested on that found nothing to do, compared everything afresh, and called no port.
// Such a look depends only on memory and the time, so another would find nothing either until the evidence no longer holds.
// TestTheEvidenceCoversAllThatALookReads fails if the worker's memory gains a field that this does not account for.
type evidence struct {
	// copies is [projections.World.Changed], and workflows is [cache.workflowChanges].
	copies, workflows uint64
	// restores is [projections.World.Restores]. One may have taken away the dependent, which no watch shows.
	restores int
	// answers is the serial of the queries. None of the name's answers may have changed since.
	answers uint64
	// wake is the look's timer, or zero.
	wake time.Time
}

// evidenceNow needs the lock.
func (w *Worker) evidenceNow(key events.Key) evidence {
	return evidence{copies: w.world.Changed(key), workflows: w.workflowChanges, restores: w.world.Restores(), answers: w.queries.serials}
}

// isSettled reports whether a look at a name would find nothing to do. It needs the lock.
func (w *Worker) isSettled(key events.Key, now time.Time) bool {
	known, settled := w.settled[key]
	present := w.evidenceNow(key)
	isSame := known.copies == present.copies && known.workflows == present.workflows && known.restores == present.restores
	if !settled || !isSame || !known.wake.IsZero() && !now.Before(known.wake) {
		return false
	}
	return !slices.ContainsFunc(w.incarnationsOf(key), func(inc *incarnation) bool {
		return inc.knownHead > inc.sequence || inc.gapReported || inc.headInDoubt || w.queries.changedSince(inc, known.answers)
	})
}

// unstoredChartKinds lists those that a look at a packed name would store, as it does once after each resync. It needs the lock.
func (w *Worker) unstoredChartKinds(key events.Key) (kinds []revisionKind) {
	for _, inc := range w.incarnationsOf(key) {
		if inc.packed != nil {
			kinds = append(kinds, inc.packed.chartKinds...)
		}
	}
	return slices.DeleteFunc(kinds, func(kind revisionKind) bool { return w.chartKinds[kind] })
}

// isBusy is true of an incarnation that is not at rest, or whose looks read more of the worker's memory than the evidence covers.
func (inc *incarnation) isBusy() bool {
	state := inc.state
	return state.Active() != nil || len(state.Pending) > 0 || len(inc.results) > 0 || state.Deletion != nil || len(state.Notices().Unsent) > 0
}

// rereadsAtResync is true of an incarnation that remembers something of the cluster which no watch keeps current.
func (inc *incarnation) rereadsAtResync() bool {
	return inc.checkpointConfigMap != nil || inc.dependent == dependentAbsent
}

// Settle asks for a thorough look at each name that has been at rest for long enough. Call it every few seconds.
func (w *Worker) Settle() {
	now := w.now()
	w.locked(func() {
		var due []events.Key
		for key, at := range w.settling {
			if !now.Before(at) {
				due = append(due, key)
			}
		}
		slices.Sort(due)
		for _, key := range due {
			w.enqueue(key, bulk)
		}
	})
}
