package workers

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/packed"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// Worker reconciles the instances in its buckets. Its methods are safe for concurrent use.
type Worker struct {
	*cache
	config  Config
	started time.Time
	// wakeUp tells Run that there may be a task.
	wakeUp chan struct{}
	// processors has a place for each bulk look that has yet to call a port. Most never do, and with more of
	// those than there are processors, a change would wait behind them all at each of its own calls.
	processors chan struct{}
	// resyncs counts them. Only their task touches it.
	resyncs int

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
	// settled has the names that need no look, and settling the time at which each other one at rest is given a thorough one.
	settled  map[events.Key]evidence
	settling map[events.Key]time.Time
	// dictionaries go by Workflow.
	dictionaries map[string]*packed.Dictionary
}

// New returns a worker that knows nothing yet.
func New(config Config) *Worker {
	if config.Tracer == nil {
		config.Tracer = untraced{}
	}
	w := &Worker{
		config: config, wakeUp: make(chan struct{}, 1), queue: queue{states: map[Task]*taskState{}, bulkPaused: true},
		takeover: takeover{early: map[events.Key]bool{}}, failures: map[Task]backoff.BackOff{}, relisted: map[events.Key]bool{},
		processors: make(chan struct{}, runtime.GOMAXPROCS(0)), settled: map[events.Key]evidence{}, settling: map[events.Key]time.Time{}, dictionaries: map[string]*packed.Dictionary{},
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
	w.queue.spareSlots.most = w.queue.slots.most * spareSlotsPerSlot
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
		wake, err = w.visit(ctx, task)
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
	case resyncNames:
		err = w.resyncNames(ctx)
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
