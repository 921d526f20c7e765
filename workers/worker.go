package workers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// Worker reconciles the instances in its buckets. Its methods are safe for concurrent use.
type Worker struct {
	*cache
	config  Config
	started time.Time
	// wakeUp tells Run that there may be a task.
	wakeUp chan struct{}

	// The cache's lock guards what follows.
	queue    queue
	takeover takeover
	failures map[Task]backoff.BackOff
	// relisted holds the names for which a relist has found a child since their last look.
	relisted map[events.Key]bool
	// requests are the commands in flight beyond the one that each look may always have.
	requests shares
	// lastTaken is when a task last began.
	lastTaken time.Time
}

// New returns a worker that knows nothing yet.
func New(config Config) *Worker {
	if config.Tracer == nil {
		config.Tracer = untraced{}
	}
	w := &Worker{
		config: config, wakeUp: make(chan struct{}, 1), queue: queue{states: map[Task]*taskState{}, bulkPaused: true},
		takeover: takeover{early: map[events.Key]bool{}}, failures: map[Task]backoff.BackOff{}, relisted: map[events.Key]bool{},
	}
	w.cache = newCache(config.readPorts(), func(task Task, level priority) {
		w.queue.push(task, level)
		w.signal()
	})
	w.listUsers = func(ctx context.Context, kind kube.Kind, held kube.Metadata) ([]controllers.User, error) {
		return w.holdController("").Users(ctx, kind, held)
	}
	w.started = w.now()
	w.queue.slots.most, w.queue.tenantOf = cmp.Or(config.Concurrency, defaultConcurrency), w.tenantOfTask
	w.requests.most = borrowedCommands
	for bucket := range w.owned {
		w.owned[bucket] = config.Buckets == nil || slices.Contains(config.Buckets, uint8(bucket))
	}
	return w
}

func (w *Worker) signal() {
	select {
	case w.wakeUp <- struct{}{}:
	default:
	}
}

// Next takes a task that is due and has a slot, to be passed to [Worker.Do]. If there is none,
// it gives the time of the earliest timer, which is zero if none is set.
func (w *Worker) Next() (task Task, ok bool, wake time.Time) {
	now := w.now()
	w.locked(func() {
		task, ok = w.queue.pop(now)
		wake = w.queue.nextTimer()
		if ok {
			w.lastTaken = now
		}
	})
	return task, ok, wake
}

// Do carries out a task. One that fails is logged and comes again after a pause.
func (w *Worker) Do(ctx context.Context, task Task) error {
	var wake time.Time
	var err error
	switch task.kind {
	case lookAtName:
		wake, err = w.lookAt(ctx, task.key)
	case loadWorkflow:
		wake, err = w.loadWorkflow(ctx, task.object.Name)
	case tendRollout:
		wake, err = w.tendRollout(ctx, task.object.Name)
	case rereadQuery:
		err = w.reread(ctx, task.query)
	case sendNotices:
		wake = w.sendNotices(ctx, task.object.Name, task.receiver)
	case releaseHold:
		err = w.releaseHold(ctx, task.object)
	}
	now := w.now()
	w.locked(func() {
		if err == nil {
			delete(w.failures, task)
		} else {
			if w.failures[task] == nil {
				w.failures[task] = newBackOff()
			}
			wake = events.Earliest(wake, now.Add(w.failures[task].NextBackOff()))
		}
		w.queue.finish(task, wake)
		w.signal()
	})
	if err != nil && ctx.Err() == nil {
		w.logger.WarnContext(ctx, "will try again", "error", err)
	}
	return err
}

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 10 * time.Second
)

// newBackOff has no jitter, so that a simulation can be repeated. The queue's bounded concurrency spreads the retries.
func newBackOff() backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstPause), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longestPause), backoff.WithMaxElapsedTime(0), backoff.WithRandomizationFactor(0))
}

// Resync asks for a look at everything, and has each look check what it has cached. That makes up for any lost wake-up.
func (w *Worker) Resync() {
	w.locked(func() {
		w.world.Expire()
		w.evictRevisions()
		clear(w.scopes)
		clear(w.fetched)
		clear(w.chartKinds)
		for _, r := range w.rollouts {
			r.resync = true
		}
		for _, key := range slices.Sorted(maps.Keys(w.names)) {
			w.names[key].resync = true
			w.enqueue(key, bulk)
		}
		for _, cached := range w.world.Select(func(*projections.Copy) bool { return true }) {
			if isWorkflow(cached) {
				w.push(Task{kind: loadWorkflow, object: cached.Ref}, bulk)
			}
			w.enqueue(cached.Instance, bulk)
		}
		w.rereadWhere(everyQuery)
		w.recheckHolds()
	})
}

// States returns the state of each live incarnation in the worker's buckets. They must not be changed.
func (w *Worker) States() []*engine.State {
	var states []*engine.State
	w.locked(func() {
		for _, key := range slices.Sorted(maps.Keys(w.names)) {
			for _, inc := range w.names[key].incarnations {
				if inc.state.Position > 0 && !inc.state.Ended {
					states = append(states, inc.state)
				}
			}
		}
	})
	return states
}

// Stats is how busy a worker is.
type Stats struct {
	// Queued counts the tasks that are due and wait for their turn.
	Queued int
	// Longest is the time for which the oldest task in hand has run.
	Longest time.Duration
	// Blocked is the time since any task began, if some wait for a slot.
	Blocked time.Duration
	// Full means that no slot is left for any namespace.
	Full bool
}

// Stats takes the worker's lock, so a call that never returns shows that the worker is deadlocked.
func (w *Worker) Stats() (stats Stats) {
	now := w.now()
	w.locked(func() {
		for _, state := range w.queue.states {
			if state.running {
				stats.Longest = max(stats.Longest, now.Sub(state.taken))
			} else if state.wanted != idle {
				stats.Queued++
			}
		}
		slots := w.queue.slots
		if stats.Queued > 0 && slots.total >= slots.most {
			stats.Blocked, stats.Full = now.Sub(w.lastTaken), slots.total >= 2*slots.most
		}
	})
	return stats
}
