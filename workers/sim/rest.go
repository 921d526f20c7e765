package sim

import (
	"context"
	"fmt"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers"
)

// chooseHabits varies how a worker rests. One that looks at settled names all the same shows whether a resync may skip them.
func (p *process) chooseHabits(config *workers.Config) {
	p.settles = p.habits.IntN(2) == 0
	if p.habits.IntN(2) == 0 {
		config.RecheckEvery = 1
	}
	config.Hooks.Settled = func() { p.current.settled = true }
}

// beginCall heeds the context as a real client would, which is how a worker notices a call. Nothing else runs between the start
// of a look and its first call, so if a settled name makes one, then a resync would have skipped a look that had work.
func (s *simulation) beginCall(ctx context.Context, verb string, about fmt.Stringer) {
	_ = ctx.Err()                                // Time on the real clock must not decide anything here.
	if s.current.settled && about != aRevision { // That is only compiled again.
		s.fail(convergence, "a look that a resync would have skipped asks to %s %s", verb, about)
	}
	s.current.settled = false
}

// beginCatchingUp gives a new worker the stored observations. One in four starts as it would with
// a long backlog: it has only those that every worker reads, and the rest are returned.
func (p *process) beginCatchingUp() (backlog []events.Observation) {
	if p.habits.IntN(4) > 0 {
		p.catchUp()
		return nil
	}
	for _, published := range p.log.Latest(nil) {
		if published.Instance == "" {
			p.worker.ObserveStored(published.Observation)
		} else {
			backlog = append(backlog, published.Observation)
		}
	}
	return backlog
}
