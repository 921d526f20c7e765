package executor

import (
	"context"

	"github.com/reckon-dev/reckon/events"
)

// Caller delivers a call to its handler.
type Caller interface {
	Call(ctx context.Context, order Order) Report
}

// call always confirms, because a handler has no fence to refuse a call that was since undone.
func (t *try) call(ctx context.Context) Report {
	if t.command.Call == nil {
		return failed(events.ReasonInvalid, "the call names no handler")
	}
	if t.Caller == nil {
		return delayed(events.ReasonNoHandler, "nobody serves the handler %q", t.command.Call.Handler)
	}
	t.mustConfirm = true
	if err := t.mayWrite(ctx); err != nil {
		return t.explain(err)
	}
	return t.Caller.Call(ctx, t.order)
}
