package sim

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// effect is what a handler has done under one idempotency key.
type effect struct {
	life *life
	call events.Call
	// attempt names the run, step and input, which must always come with one key.
	attempt string
	undone  bool
	// unrecorded means that the record of it has been lost, and untraceable that no checkpoint can make up for that.
	unrecorded, untraceable bool
}

// handlerPort serves every handler, as one that keeps its idempotency keys would.
type handlerPort struct{ *process }

func (h handlerPort) Call(ctx context.Context, order executor.Order) executor.Report {
	report, err := call(ctx, h.process, writes, "call", phrase("the handler "+order.Command.Call.Handler), func() (executor.Report, error) {
		return executor.Report{Result: h.serve(order)}, nil
	})
	if err != nil {
		report.Result = events.Result{Outcome: events.Delayed, Reason: events.ReasonUnavailable, Message: "the handler did not answer", InDoubt: true}
	}
	return report
}

func (s *simulation) serve(order executor.Order) events.Result {
	command, call := order.Command, *order.Command.Call
	s.lastEffect = s.now
	gaveUp := events.Result{Outcome: events.Failed, Reason: events.ReasonHandlerGaveUp, Message: "the handler gave up"}
	// Two workers that try one command get the same answer.
	succeeded, answered := s.answered[command.ID]
	if answered && !succeeded {
		return gaveUp
	}
	if s.failCalls > 0 && !answered {
		s.failCalls--
		s.strike(faultHandler, "the handler %s fails", call.Handler)
		if s.random.IntN(2) == 0 {
			return events.Result{Outcome: events.Delayed, Reason: events.ReasonHandlerRetry, Message: "try again", InDoubt: true}
		}
		if l := s.checker.byID[order.Instance.Incarnation()]; call.Undoing {
			l.undoRefused = true
		}
		s.answered[command.ID] = false
		return gaveUp
	}
	s.answered[command.ID] = true
	s.tell("handler", "%s %s", call.Handler, call.Input)
	s.checker.called(order.Instance, command)
	result := events.Result{Outcome: events.Returned}
	if !call.Undoing {
		s.assumed["handlers"] = "every handler is served, and succeeds"
		step := s.checker.stepOf[command.ID]
		s.checker.byID[order.Instance.Incarnation()].succeeded[step] = true
		result.Output = json.RawMessage(s.outputOf(step))
	}
	return result
}

func (c *checker) called(instance events.Instance, command events.Command) {
	l, call := c.byID[instance.Incarnation()], *command.Call
	attempt := fmt.Sprint(command.Run, command.Step, string(call.Input))
	for _, known := range c.effects {
		switch {
		case known.call.Key == call.Key && known.life != l:
			c.fail(isolation, "two incarnations called %s with one idempotency key", call.Handler)
		case known.call.Key == call.Key:
			known.undone = known.undone || call.Undoing
			return
		}
	}
	for _, known := range c.effects {
		if known.life == l && known.attempt == attempt && !call.Undoing && !known.undone && !known.unrecorded && call.Undo != "" {
			c.fail(deduplication, "step %s of %s called %s again with another idempotency key", command.Step, l.key, call.Handler)
		}
	}
	lost := !c.ledgers.of(instance.Incarnation()).calls[call.Key] // It was on its way when its record was lost.
	c.effects = append(c.effects, &effect{life: l, call: call, attempt: attempt, undone: call.Undoing, unrecorded: lost, untraceable: lost})
}

func (s *simulation) checkCallsUndone() {
	for _, e := range s.checker.effects {
		l := e.life
		excused := l.orphaned || l.abandoned || l.skipped || e.untraceable || l.undoRefused || s.checker.object(l) != nil
		if e.call.Undo != "" && !e.undone && !excused {
			s.fail(noOrphans, "the call of %s with %s was never undone, although %s has gone", e.call.Handler, e.call.Input, l.key)
		}
	}
}

// noteCall remembers the key of a call that the history has recorded.
func (l *ledger) noteCall(command events.Command) {
	if command.Call != nil {
		l.calls[command.Call.Key] = true
	}
}
