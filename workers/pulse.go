package workers

import "time"

// Pulse is how busy a worker is.
type Pulse struct {
	// Queued counts the tasks that are due and wait for their turn.
	Queued int
	// Longest is the time for which the oldest task in hand has run.
	Longest time.Duration
	// Blocked is the time since any task began, if some wait for a slot.
	Blocked time.Duration
	// Full means that no slot is left for any namespace.
	Full bool
}

// Pulse takes the worker's lock, so it also shows by not returning that the worker is stuck.
func (w *Worker) Pulse() (pulse Pulse) {
	now := w.config.Now()
	w.locked(func() {
		for _, state := range w.queue.states {
			if state.running {
				pulse.Longest = max(pulse.Longest, now.Sub(state.taken))
			} else if state.wanted != idle {
				pulse.Queued++
			}
		}
		slots := w.queue.slots
		if pulse.Queued > 0 && slots.total >= slots.most {
			pulse.Blocked, pulse.Full = now.Sub(w.lastTaken), slots.total >= 2*slots.most
		}
	})
	return pulse
}
