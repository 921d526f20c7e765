package workers

import (
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// result is the outcome of one try of the command with this id.
type result struct {
	id string
	events.CommandTried
	// occupant is set if another's object was in the way.
	occupant *events.OccupantSeen
}

// learnResults tells the turn how commands have ended. It first marks as in doubt each
// one that another worker issued, since that worker may only be paused, and may still send it.
func (g *gatherer) learnResults(turn *engine.Turn) {
	for _, pending := range turn.Commands() {
		if !pending.InDoubt && !pending.OnlyAsks() && g.inc.retries[pending.ID] == nil {
			turn.Learn(events.CommandDoubted{Number: pending.Number})
		}
	}
	for _, tried := range g.inc.results {
		pending := turn.Pending[tried.Number]
		if pending == nil || pending.ID != tried.id {
			continue
		}
		if !g.isNews(pending, turn.JudgeOccupant(pending.Command, tried.Result, tried.occupant)) {
			if tried.Output != nil {
				turn.Learn(events.ResponseSeen{Number: tried.Number, Output: tried.Output})
			}
			continue
		}
		turn.Learn(tried.CommandTried)
		if tried.occupant != nil {
			turn.Learn(*tried.occupant)
		}
	}
}

// isNews reports whether a result is worth a record. A delay that only repeats the last is not.
func (g *gatherer) isNews(pending *engine.Pending, result events.Result) bool {
	last := pending.Delay
	switch {
	case result.Outcome != events.Delayed || last == nil || result.InDoubt && !pending.InDoubt:
		return true
	case result.Output != nil && pending.Response == nil:
		return true
	case result.RetryAfter >= engine.LongRetryAfter || result.RetryAfter > last.RetryAfter:
		return true
	case (last.Occupant == nil) != (result.Occupant == nil) || last.Occupant != nil && *last.Occupant != *result.Occupant:
		return true
	case last.Reason != result.Reason && (!alternates(last.Reason) || !alternates(result.Reason)):
		return true
	}
	return last.Message != result.Message && g.now().Sub(g.inc.state.Time) > rewordPeriod
}

// alternates is true of the reasons between which a slow or failing handler or server goes back and forth.
func alternates(reason events.Reason) bool {
	return slices.Contains([]events.Reason{
		events.ReasonHandlerBusy, events.ReasonHandlerRetry, events.ReasonHTTPRetry, events.ReasonNoEndpoints, events.ReasonCondition,
	}, reason)
}

// rewordPeriod bounds how often a delay is recorded again only because its wording changed.
const rewordPeriod = time.Minute

// learnStatus records the problems that writing the status has shown, so that readers of the history see them.
func (g *gatherer) learnStatus(turn *engine.Turn) {
	attempts := &g.inc.progress.attempts
	switch found := attempts.unrecorded; {
	case found == nil:
	case *found == turn.Health().Status || turn.Ended:
		attempts.unrecorded = nil
	default:
		turn.Learn(events.StatusTried{StatusProblems: *found})
	}
}
