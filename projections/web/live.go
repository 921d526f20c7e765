package web

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/diagnose"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
)

const (
	// checkEvery is the pause between asking whether NATS and a worker are there, and before connecting again.
	checkEvery = 2 * time.Second
	// sweepEvery is how often histories that have been collected leave the list.
	sweepEvery = time.Minute
)

var errNotConnected = errors.New("not connected to NATS")

// A Connector opens the sources, of which the store must be one, and says how to close them.
type Connector func(context.Context) (sources inspect.Sources, disconnect func(), err error)

// Live shows the histories in NATS as they change, those of one namespace or, with "", of all.
// It connects again whenever the stream has been replaced. The version is that of the program.
func Live(version, namespace string, connect Connector) *Site {
	l := &live{index: &index{}, connect: connect, shown: status{Loading: true}}
	if namespace != "" {
		l.filter.Namespace = &namespace
	}
	return &Site{Namespace: namespace, version: version, index: l.index, source: l}
}

type live struct {
	index   *index
	connect Connector
	filter  store.Filter

	mu      sync.Mutex
	sources inspect.Sources
	shown   status
}

func (l *live) update(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *live) status() (shown status) {
	l.update(func() { shown = l.shown })
	shown.Now = time.Now()
	return shown
}

func (l *live) connected() (sources inspect.Sources, err error) {
	l.update(func() { sources = l.sources })
	if sources.Store == nil {
		return sources, errNotConnected
	}
	return sources, nil
}

func outOfDate(err error) string {
	return "The histories cannot be read, so this page may be out of date: " + err.Error()
}

func (l *live) follow(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := l.followOnce(ctx); err != nil {
			l.update(func() { l.sources, l.shown = inspect.Sources{}, status{Problem: outOfDate(err)} })
		}
	}, checkEvery)
}

func (l *live) followOnce(ctx context.Context) error {
	sources, disconnect, err := l.connect(ctx)
	if err != nil {
		return err
	}
	defer disconnect()
	l.update(func() { l.sources, l.shown = sources, status{Loading: true} })
	l.index.forget(l.index.known())
	l.index.change(func() { clear(l.index.rollouts) })

	reader := history.FromStore(sources.Store)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.followRollouts(ctx, reader) })
	group.Go(func() error {
		fold := func(stored events.Stored) error {
			l.index.fold(stored)
			return nil
		}
		upTo, err := reader.Scan(ctx, l.filter, fold)
		if err != nil {
			return err
		}
		l.update(func() { l.shown.Loading = false })
		return reader.Follow(ctx, l.filter, upTo, fold)
	})
	group.Go(func() error {
		return wait.PollUntilContextCancel(ctx, checkEvery, true, func(ctx context.Context) (bool, error) { return false, l.check(ctx, sources.Store) })
	})
	group.Go(func() error {
		wait.UntilWithContext(ctx, func(ctx context.Context) { l.sweep(ctx, reader) }, sweepEvery)
		return nil
	})
	return group.Wait()
}

func (l *live) check(ctx context.Context, streams *store.Store) error {
	var problem string
	switch err := streams.Check(ctx); {
	case errors.Is(err, store.ErrReplaced):
		return err
	case errors.Is(err, store.ErrFull):
		problem = "No instance can make progress: " + err.Error()
	case err != nil && !errors.Is(err, store.ErrNotPermitted):
		l.update(func() { l.shown.Problem, l.shown.NoWorker = outOfDate(err), false })
		return nil
	}
	noWorker := inspect.Sources{Store: streams}.HasNoWorker(ctx)
	l.update(func() { l.shown.Problem, l.shown.NoWorker = problem, noWorker })
	return nil
}

// sweep judges only what was known before it asked, so a new history is never taken for a dropped one.
func (l *live) sweep(ctx context.Context, reader *history.Reader) {
	gone := l.index.known()
	kept, err := reader.IDs(ctx, l.filter)
	if err != nil {
		return
	}
	for _, id := range kept {
		delete(gone, id)
	}
	l.index.forget(gone)
}

func (l *live) reader() (*history.Reader, error) {
	sources, err := l.connected()
	if err != nil {
		return nil, err
	}
	return history.FromStore(sources.Store), nil
}

func (l *live) why(ctx context.Context, state *engine.State) (projections.Cause, error) {
	sources, err := l.connected()
	if err != nil {
		return projections.Cause{}, err
	}
	found := inspect.Found{Instance: state.Instance, History: &history.History{ID: state.Instance.History(), State: state}}
	answer, err := diagnose.Why(ctx, &inspect.Installation{Sources: sources}, found, "")
	// The page already says so, above everything else.
	answer.Causes = slices.DeleteFunc(answer.Causes, func(cause projections.Cause) bool { return cause.Reason == diagnose.ReasonNoWorker })
	return answer, err
}
