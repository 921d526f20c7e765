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
	// gracePeriod lets the tasks in hand finish at a stop, so that their commands are not left in doubt.
	gracePeriod = time.Second
	// longestTakeover is how old a change can be that the bucket's last worker never saw.
	longestTakeover = 15 * time.Second
)

// Feed tells a worker what changes. [store.Store] is one.
type Feed interface {
	FollowHeads(ctx context.Context, filter store.Filter, after uint64, each func(events.HistoryID, uint64)) error
	FollowObservations(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error
}

// Run works until ctx ends, when it returns nil, and calls ready once it has read
// all of its buckets' histories. After an error, such as [store.ErrReplaced], make a new worker.
func (w *Worker) Run(ctx context.Context, feed Feed, ready func()) error {
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		return w.follow(running, feed, sync.OnceFunc(func() {
			group.Go(func() error {
				w.defineAll(running)
				return w.dispatch(running)
			})
			group.Go(func() error {
				upTo, err := w.TakeOver(running)
				if err != nil {
					return err
				}
				ready()
				group.Go(func() error { return feed.FollowHeads(running, store.Filter{Rollouts: true}, upTo, w.NoteHead) })
				return feed.FollowHeads(running, w.share(), upTo, w.NoteHead)
			})
		}))
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// follow reads the observations again from their start in each period, which repairs any that was missed.
func (w *Worker) follow(ctx context.Context, feed Feed, caughtUp func()) error {
	for first := true; ; first = false {
		period, stop := context.WithCancel(ctx)
		live, recent := false, w.now().Add(-longestTakeover)
		var timer *time.Timer
		watched := map[events.Watch]bool{}
		err := feed.FollowObservations(period, w.config.Buckets, func(observation events.Observation) {
			watched[observation.Watch] = true
			if live || observation.Time.After(recent) {
				w.observe(observation, urgent)
			} else {
				w.observe(observation, bulk)
			}
		}, func() {
			live, timer = true, time.AfterFunc(cmp.Or(w.config.ResyncPeriod, defaultResyncPeriod), stop)
			caughtUp()
			if !first {
				w.logger.InfoContext(ctx, "resyncing")
				w.locked(func() { w.world.Retain(watched) })
				w.Resync()
			}
		})
		elapsed := period.Err() != nil
		stop()
		if timer != nil {
			timer.Stop()
		}
		if ctx.Err() != nil || !elapsed {
			return err
		}
	}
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
