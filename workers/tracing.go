package workers

import (
	"context"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// Tracer ties a worker's work to traces. All its strings are W3C traceparents.
type Tracer interface {
	// Deciding gives the trace for a run that the next record may start. Observed is the trace of
	// the instance's observation, unless an earlier turn had it. Started is called if a run is recorded.
	Deciding(ctx context.Context, before *engine.State, observed string) (trace string, started func())
	// Within puts calls and logs in a run's trace.
	Within(ctx context.Context, run *engine.Run) context.Context
	// Trying surrounds one try of a command.
	Trying(ctx context.Context, state *engine.State, command events.Command) (_ context.Context, trace string, tried func(events.Result))
}

// untraced is the tracer of a worker that has none.
type untraced struct{}

func (untraced) Deciding(context.Context, *engine.State, string) (string, func()) {
	return "", func() {}
}

func (untraced) Within(ctx context.Context, _ *engine.Run) context.Context { return ctx }

func (untraced) Trying(ctx context.Context, _ *engine.State, _ events.Command) (context.Context, string, func(events.Result)) {
	return ctx, "", func(events.Result) {}
}

// traceTurn gives the trace to begin a turn with, and a function to call with the turn's record once that is stored.
func (l *look) traceTurn(ctx context.Context) (trace string, end func(*events.Record)) {
	var observed, news string
	if cached := l.cachedCopy(events.RoleInstance, l.instance().Ref); cached != nil {
		observed = cached.Trace
	}
	if observed != l.inc.observed {
		news = observed
	}
	trace, started := l.config.Tracer.Deciding(ctx, l.inc.state, news)
	return trace, func(record *events.Record) {
		l.inc.observed = observed
		if record != nil && startsRun(record) {
			started()
		}
	}
}

// settleTrace leaves a turn's own trace only on a record that starts a run. Any other belongs to the run that is active.
func settleTrace(record *events.Record, before *engine.State) {
	if startsRun(record) {
		return
	}
	record.Trace = ""
	if before.Active() != nil {
		record.Trace = before.Active().Trace
	}
}

func startsRun(record *events.Record) bool {
	return slices.ContainsFunc(record.Decisions, func(decision events.Event) bool {
		_, starts := decision.(events.RunStarted)
		return starts
	})
}

// inRun puts what follows in the trace of the active run, or of one that has ended during this look.
func (l *look) inRun(ctx context.Context) context.Context {
	state := l.inc.state
	run := state.Active()
	if latest := state.Run(state.LastRun); run == nil && latest != nil && latest.Ended.After(l.since) {
		run = latest
	}
	if run == nil {
		return ctx
	}
	return l.config.Tracer.Within(ctx, run)
}
