package workers

import (
	"cmp"
	"time"
)

// Pulse is how busy a worker is.
type Pulse struct {
	// Queued counts the tasks that are due and wait for their turn.
	Queued int
	// Longest is the time for which the oldest task in hand has run.
	Longest time.Duration
	// Blocked is the time for which tasks in hand have taken up all the room, if others wait.
	Blocked time.Duration
}

// Pulse takes the worker's lock, so it also shows by not returning that the worker is stuck.
func (w *Worker) Pulse() (pulse Pulse) {
	now := w.config.Now()
	running, newest, timerDue := 0, time.Time{}, false
	w.locked(func() {
		// Timers become queued tasks only when there is room for one.
		next := w.queue.nextTimer()
		timerDue = !next.IsZero() && next.Before(now)
		for _, state := range w.queue.states {
			if state.running {
				pulse.Longest = max(pulse.Longest, now.Sub(state.taken))
				running++
				if state.taken.After(newest) {
					newest = state.taken
				}
			} else if state.wanted != idle {
				pulse.Queued++
			}
		}
	})
	if (pulse.Queued > 0 || timerDue) && running >= cmp.Or(w.config.Concurrency, defaultConcurrency) {
		pulse.Blocked = now.Sub(newest)
	}
	return pulse
}
