package workers

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// Worker looks after the instances in its buckets. Its methods are safe for concurrent use.
type Worker struct {
	config  Config
	owned   [events.Buckets]bool
	started time.Time
	// nudge tells Run that there may be a task.
	nudge chan struct{}

	// mu guards what follows, and is never held across a call to a port.
	mu        sync.Mutex
	world     *projections.World
	queue     queue
	takeover  takeover
	failures  map[Task]backoff.BackOff
	names     map[events.Key]*name
	revisions map[string]*workflow.Revision
	// surfaced holds the names of which a comparison has found a child since their last look.
	surfaced map[events.Key]bool
	// unusedRevisions are those that nothing has needed since the last resync.
	unusedRevisions map[string]bool
	scopes          map[kube.Kind]bool
	definitions     map[string]definition
	queries         queries
	holds           *holdIndex
	// workflowsListed means that the definitions have been completed from the cluster.
	workflowsListed bool
	// requests are the commands in flight beyond the one that each look may always have.
	requests shares
	// lastTaken is when a task last began.
	lastTaken time.Time
}

// New returns a worker that knows nothing yet.
func New(config Config) *Worker {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.NewID == nil {
		config.NewID = uuid.NewString
	}
	if config.Tracer == nil {
		config.Tracer = untraced{}
	}
	if config.Load == nil {
		config.Load = workflow.Load
	}
	w := &Worker{
		config: config, started: config.Now(), nudge: make(chan struct{}, 1), world: projections.NewWorld(),
		queue: queue{states: map[Task]*taskState{}, holdBulk: true}, takeover: takeover{early: map[events.Key]bool{}}, failures: map[Task]backoff.BackOff{},
		names: map[events.Key]*name{}, surfaced: map[events.Key]bool{}, revisions: map[string]*workflow.Revision{}, scopes: map[kube.Kind]bool{},
		definitions: map[string]definition{}, queries: newQueries(), holds: newHoldIndex(),
	}
	w.queue.slots.most, w.queue.tenantOf = cmp.Or(config.Concurrency, defaultConcurrency), w.tenantOfTask
	w.requests.most = borrowedCommands
	for bucket := range w.owned {
		w.owned[bucket] = config.Buckets == nil || slices.Contains(config.Buckets, uint8(bucket))
	}
	return w
}

func (w *Worker) owns(key events.Key) bool { return w.owned[key.Bucket()] }

// locked runs a function that reads or changes what the worker's tasks share.
func (w *Worker) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// push needs the lock.
func (w *Worker) push(task Task, level urgency) {
	w.queue.push(task, level)
	w.signal()
}

func (w *Worker) signal() {
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

// wake needs the lock.
func (w *Worker) wake(key events.Key, level urgency) {
	if key != "" && w.owns(key) {
		w.push(Task{kind: lookAtName, key: key}, level)
	}
}

// Next takes a task that is due and has a slot, to be passed to [Worker.Do]. If there is none,
// it gives the time of the earliest timer, which is zero if none is set.
func (w *Worker) Next() (task Task, ok bool, wake time.Time) {
	now := w.config.Now()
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
	case rereadQuery:
		err = w.reread(ctx, task.query)
	case releaseHold:
		err = w.releaseHold(ctx, task.object)
	}
	now := w.config.Now()
	w.locked(func() {
		if err == nil {
			delete(w.failures, task)
		} else {
			if w.failures[task] == nil {
				w.failures[task] = newBackOff(longestPause)
			}
			wake = events.Earliest(wake, now.Add(w.failures[task].NextBackOff()))
		}
		w.queue.finish(task, wake)
		w.signal()
	})
	if err != nil && ctx.Err() == nil {
		w.config.Logger.WarnContext(ctx, "will try again", "error", err)
	}
	return err
}

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 10 * time.Second
)

// newBackOff has no jitter, so that a simulation can be repeated. The queue's bounded concurrency spreads the retries.
func newBackOff(longest time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstPause), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0), backoff.WithRandomizationFactor(0))
}

// Resync marks everything as worth a look and distrusts what is cached, which makes up for any lost wake-up.
func (w *Worker) Resync() {
	w.locked(func() {
		w.world.Age()
		w.shedRevisions()
		clear(w.scopes)
		for _, key := range slices.Sorted(maps.Keys(w.names)) {
			w.names[key].distrust = true
			w.wake(key, bulk)
		}
		for _, held := range w.world.Select(func(*projections.Copy) bool { return true }) {
			if isWorkflow(held) {
				w.push(Task{kind: loadWorkflow, object: held.Ref}, bulk)
			}
			w.wake(held.Instance, bulk)
		}
		w.rereadWhere(func(query) bool { return true })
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
