package workers

import (
	"testing"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func TestAWorkerThatTakesOverObeysRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for seconds, want := range map[int]time.Duration{0: 0, 20: 20 * time.Second, 60: 0, 3600: 58 * time.Minute} {
		state, recorded := &engine.State{}, now.Add(-2*time.Minute)
		turn := engine.Begin(state, "record", recorded, "")
		turn.Pending = map[int64]*engine.Pending{1: {Command: events.Command{Number: 1, Verb: events.VerbHTTP}}}
		turn.Learn(events.CommandTried{Number: 1, Result: events.Result{Outcome: events.Delayed, RetryAfter: seconds}})
		l := &look{gatherer: &gatherer{inc: &incarnation{state: turn.State}}}
		due := l.awaitTry(turn.Pending[1], now)
		if due != (want == 0) || !due && l.wake.Sub(now) != want {
			t.Errorf("two minutes after a Retry-After of %d s, due is %v and the next try at %v; want it in %v", seconds, due, l.wake, want)
		}
	}
}
