package workers

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

const (
	defaultConcurrency  = 32
	defaultResyncPeriod = 15 * time.Minute
	// commandsAtOnce bounds the commands of one look that are in flight.
	commandsAtOnce = 16
	// borrowedCommands bounds one tenant's commands in flight, not counting the first of each look.
	borrowedCommands = 32
	// A look that has waited for someone else's server for yieldAfter moves to a spare slot. One
	// that hangs for instances in every namespace would otherwise take all the slots.
	yieldAfter        = time.Second
	spareSlotsPerSlot = 16
	// gracePeriod lets the tasks in hand finish at a stop, so that their commands are not left in doubt.
	gracePeriod = time.Second
	// longestBacklog is the most stored observations that a new worker reads before its first look.
	longestBacklog = 10_000
	// headStart is for the changes that were waiting. As the reading of a long backlog begins, the server holds up new observations.
	headStart    = 500 * time.Millisecond
	settlePeriod = 5 * time.Second
)

// Feed tells a worker what changes. [store.Store] is one.
type Feed interface {
	FollowHeads(ctx context.Context, filter store.Filter, after uint64, each func(events.HistoryID, uint64)) error
	FollowObservations(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error
	CountObservations(ctx context.Context) (uint64, error)
	FollowRecent(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error
}

// Run works until ctx ends, when it returns nil, and calls ready once it has read
// all of its buckets' histories. After an error, such as [store.ErrReplaced], make a new worker.
func (w *Worker) Run(ctx context.Context, feed Feed, ready func()) error {
	group, running := errgroup.WithContext(ctx)
	r := &run{Worker: w, feed: feed, group: group, ready: ready}
	group.Go(func() error { return r.follow(running) })
	group.Go(func() error {
		for sleep(running, settlePeriod) {
			w.Settle()
		}
		return nil
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// run is one call of [Worker.Run].
type run struct {
	*Worker
	feed        Feed
	group       *errgroup.Group
	ready       func()
	dispatching sync.Once
}

// follow reads the observations again from their start in each period, which repairs any that was
// missed. Each reader goes on until the next has caught up, so no change waits for that.
func (r *run) follow(ctx context.Context) error {
	stop := r.catchUpAtStart(ctx)
	for sleep(ctx, cmp.Or(r.config.ResyncPeriod, defaultResyncPeriod)) {
		stopPrevious := stop
		stop = r.catchUp(ctx, r.feed.FollowObservations, func(watched map[events.Watch]bool) {
			stopPrevious()
			r.logger.InfoContext(ctx, "resyncing")
			r.locked(func() { r.world.Retain(watched) })
			r.Resync()
		})
	}
	return nil
}

// catchUpAtStart lets changes go ahead of a long backlog. Their looks read from the cluster whatever the world still lacks.
func (r *run) catchUpAtStart(ctx context.Context) (stop func()) {
	// Without a count the worker only starts later.
	if backlog, _ := r.feed.CountObservations(ctx); backlog > longestBacklog {
		stopRecent := r.catchUp(ctx, r.feed.FollowRecent, func(map[events.Watch]bool) { r.startTasks(ctx) })
		defer stopRecent()
		sleep(ctx, headStart)
	}
	return r.catchUp(ctx, r.feed.FollowObservations, func(map[events.Watch]bool) {
		r.startTasks(ctx)
		r.group.Go(func() error { return r.followHeads(ctx) })
	})
}

type follower func(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error

// catchUp starts a reader, and waits until it has caught up or ctx has ended. The reader calls caughtUp with the watches that it has met.
func (r *run) catchUp(ctx context.Context, follow follower, caughtUp func(watched map[events.Watch]bool)) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	current, live, watched := make(chan struct{}), false, map[events.Watch]bool{}
	r.group.Go(func() error {
		err := follow(ctx, r.config.Buckets, func(observation events.Observation) {
			if live {
				r.Observe(observation)
				return
			}
			r.ObserveStored(observation)
			watched[observation.Watch] = true
		}, func() {
			live = true
			caughtUp(watched)
			close(current)
		})
		if ctx.Err() != nil {
			return nil // it was stopped
		}
		return err
	})
	select {
	case <-current:
	case <-ctx.Done():
	}
	return stop
}

func (r *run) startTasks(ctx context.Context) {
	r.dispatching.Do(func() {
		r.group.Go(func() error {
			r.defineAll(ctx)
			return r.dispatch(ctx)
		})
	})
}

func (r *run) followHeads(ctx context.Context) error {
	upTo, err := r.TakeOver(ctx)
	if err != nil {
		return err
	}
	r.ready()
	r.group.Go(func() error { return r.feed.FollowHeads(ctx, store.Filter{Rollouts: true}, upTo, r.NoteHead) })
	return r.feed.FollowHeads(ctx, r.share(), upTo, r.NoteHead)
}

// dispatch starts a goroutine for each task that is due and has a slot.
func (w *Worker) dispatch(ctx context.Context) error {
	working, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer func() {
		deadline := time.AfterFunc(gracePeriod, func() { abort(nil) })
		tasks.Wait()
		deadline.Stop()
		abort(nil)
	}()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil && working.Err() == nil {
		task, ok, wake := w.Next()
		if ok {
			tasks.Go(func() {
				if err := w.Do(working, task); errors.Is(err, store.ErrReplaced) {
					abort(err)
					w.signal()
				}
			})
			continue
		}
		timer.Stop()
		if !wake.IsZero() {
			timer.Reset(wake.Sub(w.now()))
		}
		select {
		case <-w.wakeUp:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(working)
}

// inParallel calls do for each index below count. It never waits for a slot: it works on the caller's
// goroutine, and adds a helper whenever it can borrow a slot for the tenant from the pool.
func (w *Worker) inParallel(pool *shares, tenant string, count int, do func(index int)) {
	var next atomic.Int64
	var helpers sync.WaitGroup
	take := func() int { return int(next.Add(1)) - 1 }
	for index, borrowed := take(), 0; index < count; index = take() {
		for borrowed < min(commandsAtOnce-1, count-1-index) {
			allowed := w.borrow(pool, tenant)
			if !allowed {
				break
			}
			borrowed++
			helpers.Go(func() {
				for index := take(); index < count; index = take() {
					do(index)
				}
				w.locked(func() { pool.release(tenant) })
			})
		}
		do(index)
	}
	helpers.Wait()
}

// callOut makes a call to someone else's server, and yields the look's slot if that takes long.
func (l *look) callOut(call func()) {
	if l.config.Parallel != nil { // the simulator, whose runs must not depend on the real clock
		call()
		return
	}
	w, task, isWaiting := l.worker, Task{kind: lookAtName, key: l.inc.id.Key}, true
	timer := time.AfterFunc(yieldAfter, func() {
		w.locked(func() {
			if isWaiting {
				w.queue.yield(task)
			}
		})
		w.signal()
	})
	call()
	timer.Stop()
	w.locked(func() { isWaiting = false })
}
