package bridge

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	firstRetry   = 100 * time.Millisecond
	longestRetry = 10 * time.Second
	// longestKindWait is short because asking whether a kind has arrived is cheap.
	longestKindWait = 2 * time.Second
	// stableAfter is how long a watch must last to count as working.
	stableAfter = time.Second
	// lastSave bounds the attempt to store a cursor on the way out.
	lastSave = 500 * time.Millisecond
	// readAhead bounds the events that are read while others are published, and so are published together.
	readAhead = 64
)

// Bridge runs a changing set of watches. Its methods are safe for concurrent use.
type Bridge struct {
	config  Config
	changed chan struct{}

	mu       sync.Mutex
	wanted   map[events.Watch]events.Source
	problems map[events.Watch]error
}

// New returns a bridge that watches nothing yet.
func New(config Config) *Bridge {
	return &Bridge{config: config, changed: make(chan struct{}, 1), problems: map[events.Watch]error{}}
}

// Set says which watches are wanted from now on, before or during Run. Those
// that stay are not disturbed. Of two sources for one watch, the first counts.
func (b *Bridge) Set(sources []events.Source) {
	wanted := make(map[events.Watch]events.Source, len(sources))
	for _, source := range sources {
		if _, repeated := wanted[source.Watch]; !repeated {
			wanted[source.Watch] = source
		}
	}
	b.mu.Lock()
	b.wanted = wanted
	b.mu.Unlock()
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// Problems gives the watches that are failing, and why. The error wraps
// [kube.ErrNoKind] for one that waits for its kind to be served.
func (b *Bridge) Problems() map[events.Watch]error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.problems)
}

// Run keeps the wanted watches going, retrying every failure, until ctx ends.
// It then returns nil once they have stopped, and may be called again.
func (b *Bridge) Run(ctx context.Context) error {
	type loop struct {
		stop context.CancelFunc
		done chan struct{}
	}
	loops := map[events.Source]loop{}
	for {
		b.mu.Lock()
		wanted := b.wanted
		b.mu.Unlock()
		ending := ctx.Err() != nil
		if ending {
			wanted = nil
		}
		var stopping []loop
		for source, l := range loops {
			if wanted[source.Watch] != source {
				l.stop()
				stopping = append(stopping, l)
				delete(loops, source)
			}
		}
		for _, l := range stopping {
			<-l.done
		}
		if ending {
			return nil
		}
		for _, source := range wanted {
			if _, running := loops[source]; !running {
				ctx, stop := context.WithCancel(ctx)
				done := make(chan struct{})
				loops[source] = loop{stop, done}
				go func() {
					defer close(done)
					b.keepOpen(ctx, NewTracker(b.config, source))
				}()
			}
		}
		select {
		case <-b.changed:
		case <-ctx.Done():
		}
	}
}

// keepOpen opens a tracker's watch again and again.
func (b *Bridge) keepOpen(ctx context.Context, t *Tracker) {
	retry := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstRetry), backoff.WithMaxInterval(longestRetry), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		err := b.follow(ctx, t, retry.Reset)
		if err == nil || ctx.Err() != nil {
			continue
		}
		t.Interrupt(err)
		wait := pauseAfter(err, retry.NextBackOff())
		// The server answers 429 while it fills its cache of a new kind.
		if routine := errors.Is(err, io.EOF) || cannotResume(err) || apierrors.IsTooManyRequests(err); !routine || wait > stableAfter {
			b.failing(ctx, t, err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	b.mu.Lock()
	delete(b.problems, t.source.Watch)
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSave)
	defer cancel()
	_ = t.SaveCursor(ctx) // An older cursor only repeats some observations.
}

// follow drives one open watch. It returns nil if the tracker wants it reopened.
func (b *Bridge) follow(ctx context.Context, t *Tracker, onStable func()) error {
	watcher, err := t.Open(ctx)
	if err != nil {
		return err
	}
	deliveries, stop := deliver(ctx, watcher)
	defer stop()
	var reads sync.WaitGroup
	defer reads.Wait()
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	done := make(chan *Read, 1)
	stable := time.After(stableAfter)
	due := time.NewTimer(0)
	defer due.Stop()
	for reopen := false; !reopen; {
		if read := t.NextRead(); read != nil {
			reads.Go(func() {
				read.Do(reading)
				done <- read
			})
		}
		due.Reset(t.Due().Sub(t.config.Now()))
		select {
		case <-ctx.Done():
			return nil
		case <-stable:
			// A comparison may yet fail as the last did.
			if t.comparison == nil {
				onStable()
				b.working(ctx, t)
			}
		case first := <-deliveries:
			changes, end := gather(first, deliveries)
			err = cmp.Or(t.Handle(ctx, changes...), end)
		case read := <-done:
			reopen, err = t.Apply(ctx, read)
		case <-due.C:
			reopen, err = t.Tick(ctx)
		}
		if err != nil {
			return err
		}
	}
	b.working(ctx, t)
	return nil
}

type delivery struct {
	event kube.Event
	err   error
}

// gather adds to a delivery those that have already come, and gives the error that ends them, if any.
func gather(next delivery, deliveries <-chan delivery) (changes []kube.Event, end error) {
	for next.err == nil {
		changes = append(changes, next.event)
		if len(deliveries) == 0 || len(changes) == readAhead {
			break
		}
		next = <-deliveries
	}
	return changes, next.err
}

// deliver reads ahead, so that decoding overlaps publishing. Stopping it closes the watch.
func deliver(ctx context.Context, watcher kube.Watcher) (deliveries <-chan delivery, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	channel := make(chan delivery, readAhead)
	var reading sync.WaitGroup
	reading.Go(func() {
		defer watcher.Close()
		for {
			event, err := watcher.Next(ctx)
			select {
			case channel <- delivery{event, err}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	})
	return channel, func() {
		cancel()
		reading.Wait()
	}
}

// failing logs each cause once, however often it repeats.
func (b *Bridge) failing(ctx context.Context, t *Tracker, err error) {
	b.mu.Lock()
	before := b.problems[t.source.Watch]
	b.problems[t.source.Watch] = err
	b.mu.Unlock()
	news := before == nil || before.Error() != err.Error()
	if errors.Is(err, kube.ErrNoKind) {
		if news {
			t.config.Logger.InfoContext(ctx, "waiting for a kind to be served")
		}
		return
	}
	if news {
		t.config.Logger.WarnContext(ctx, "a watch is failing and will be tried again", "error", err)
	}
	if hook := t.config.Hooks.Failed; hook != nil {
		hook(t.source.Watch, err)
	}
}

func (b *Bridge) working(ctx context.Context, t *Tracker) {
	b.mu.Lock()
	_, failed := b.problems[t.source.Watch]
	delete(b.problems, t.source.Watch)
	b.mu.Unlock()
	if failed {
		t.config.Logger.InfoContext(ctx, "a watch is working again")
	}
}

// longestRetryAfter keeps one absurd answer from blinding a watch for days.
const longestRetryAfter = 10 * time.Minute

// pauseAfter gives the wait before a watch is opened again, given the one that backing off calls for.
func pauseAfter(err error, backedOff time.Duration) time.Duration {
	seconds, asked := apierrors.SuggestsClientDelay(err)
	switch {
	case errors.Is(err, kube.ErrNoKind):
		return min(backedOff, longestKindWait)
	case !asked, cannotResume(err): // The list that follows is not the request that was refused.
		return backedOff
	case fillingCache(err) && backedOff < stableAfter:
		return backedOff
	}
	return max(backedOff, min(time.Duration(seconds)*time.Second, longestRetryAfter))
}

// fillingCache recognises the 429 that greets the first watch of a new kind. It is over in milliseconds, but Retry-After has whole seconds.
func fillingCache(err error) bool {
	return apierrors.IsTooManyRequests(err) && strings.Contains(err.Error(), "storage is (re)initializing")
}
