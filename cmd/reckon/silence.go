package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// After troublePeriod with nothing to show, a wait looks for a reason. After reminderPeriod it says how things stand.
const (
	troublePeriod  = 5 * time.Second
	reminderPeriod = 30 * time.Second
)

// silence keeps a wait with no limit from looking like a hang.
type silence struct {
	mu       sync.Mutex
	standing string
	// lastTold is when the user was last told something.
	lastTold time.Time
}

// note takes how things stand now, and whether the user has just been told something.
func (s *silence) note(standing string, told bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.standing = standing
	if told {
		s.lastTold = time.Now()
	}
}

// measure gives how long the silence has been and, if a reminder is due, calls remind and starts afresh.
func (s *silence) measure(now time.Time, remind func(standing string)) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	length := now.Sub(s.lastTold).Round(time.Second) // a tick may come a little late, and the next on time
	if length >= reminderPeriod {
		remind(s.standing)
		s.lastTold = now
	}
	return length
}

// watchSilence speaks up whenever nothing has been shown for a while, until stop is called.
func (f *instanceFlags) watchSilence(ctx context.Context, sources inspect.Sources) (quiet *silence, stop func()) {
	began := time.Now()
	quiet = &silence{lastTold: began}
	return quiet, inBackground(ctx, func(ctx context.Context) {
		told := ""
		for ticks := time.Tick(troublePeriod); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			length := quiet.measure(time.Now(), func(standing string) {
				fmt.Fprintf(f.cmd.ErrOrStderr(), "Still waiting after %s: %s\n", time.Since(began).Round(time.Second), output.Line(standing))
			})
			if length < troublePeriod {
				continue
			}
			switch trouble := sources.Trouble(ctx); {
			case trouble == nil:
				told = ""
			case trouble.Error() != told && ctx.Err() == nil:
				told = trouble.Error()
				f.warn("%s", told)
			}
		}
	})
}

// inBackground calls run in a goroutine. Stop ends its context, and waits for it to return.
func inBackground(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
