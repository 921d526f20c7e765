package workers

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// visit is a look at a name, with the unpacking before it and the packing after.
type visit struct {
	worker *Worker
	task   Task
	before evidence
	// lastRecord is the name's newest sequence before the look.
	lastRecord uint64
	// isThorough means that nobody waits for the look and nothing is under way, so it compares everything afresh.
	isThorough bool
}

func (w *Worker) visit(ctx context.Context, task Task) (time.Time, error) {
	watched, isBulk := &watchedContext{Context: ctx}, false
	w.locked(func() { isBulk = w.queue.states[task].lane == bulk })
	if isBulk {
		w.processors <- struct{}{}
		watched.first = func() { <-w.processors }
		defer watched.note()
	}
	v := w.beginVisit(task, isBulk)
	wake, err := w.lookAt(watched, task.key)
	if err == nil {
		v.end(wake, watched.asked.Load())
	}
	return wake, err
}

func (w *Worker) beginVisit(task Task, isBulk bool) visit {
	key, now := task.key, w.now()
	v, wasSettled := visit{worker: w, task: task}, false
	var incarnations []*incarnation
	w.locked(func() {
		if isBulk {
			delete(w.settling, key)
			w.world.PreferEchoes(key)
		}
		wasSettled, v.before = w.isSettled(key, now) && len(w.unstoredChartKinds(key)) == 0, w.evidenceNow(key)
		delete(w.settled, key)
		// Until then the scan may be folding them.
		if _, early := w.takeover.early[key]; early || w.takeover.done {
			incarnations = slices.Clone(w.incarnationsOf(key))
		}
		v.lastRecord = lastRecordOf(incarnations)
	})
	for _, inc := range incarnations {
		w.unpack(inc)
	}
	v.isThorough = isBulk && !slices.ContainsFunc(incarnations, (*incarnation).isBusy)
	if v.isThorough {
		for _, inc := range incarnations {
			inc.dropCaches()
		}
	}
	if hook := w.config.Hooks.Settled; hook != nil && wasSettled {
		hook()
	}
	return v
}

func lastRecordOf(incarnations []*incarnation) (sequence uint64) {
	for _, inc := range incarnations {
		sequence = max(sequence, inc.sequence)
	}
	return sequence
}

// end packs a name that a thorough look has found at rest. Any other at rest is given a time for such a look.
func (v visit) end(wake time.Time, calledPort bool) {
	w, key, now := v.worker, v.task.key, v.worker.now()
	var incarnations []*incarnation
	mayPack := false
	w.locked(func() {
		incarnations = slices.Clone(w.incarnationsOf(key))
		_, isScheduled := w.settling[key]
		switch {
		case len(incarnations) == 0 && w.world.Changed(key) == 0, !wake.IsZero() && wake.Sub(now) < nearTimer, slices.ContainsFunc(incarnations, (*incarnation).isBusy):
			delete(w.settling, key)
		case lastRecordOf(incarnations) != v.lastRecord:
			w.settling[key] = now.Add(settleAfterRecord)
		case v.isThorough && w.queue.states[v.task].wanted == idle:
			mayPack = true
			if !calledPort && !slices.ContainsFunc(incarnations, (*incarnation).rereadsAtResync) {
				v.before.wake = wake
				w.settled[key] = v.before
			}
		case !isScheduled:
			w.settling[key] = now.Add(settleAfterWaking)
		}
	})
	if mayPack {
		w.pack(key, incarnations)
	}
}

// watchedContext notices a look's first call of a port. Any call that waits for the
// outside must ask its context when to give up, so none needs to be listed here.
type watchedContext struct {
	context.Context
	asked atomic.Bool
	// first is called then, if it is set.
	first func()
}

func (c *watchedContext) Done() <-chan struct{} {
	c.note()
	return c.Context.Done()
}

func (c *watchedContext) Err() error {
	c.note()
	return c.Context.Err()
}

func (c *watchedContext) note() {
	isFirst := !c.asked.Swap(true)
	if isFirst && c.first != nil {
		c.first()
	}
}
