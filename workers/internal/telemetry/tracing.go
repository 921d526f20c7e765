package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// Tracing makes one trace for each run. A run may outlast many processes, so
// no process holds its span open: the ids of a run's and a step's spans follow
// from the history, and whoever records the end sends the span.
type Tracing struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

// Deciding implements workers.Tracer.
func (t *Tracing) Deciding(ctx context.Context, before *engine.State, observed string) (string, func()) {
	parent := trace.ContextWithSpanContext(ctx, parseTrace(observed))
	if slices.ContainsFunc(before.Runs, func(run *engine.Run) bool {
		return parseTrace(run.Trace).TraceID() == parseTrace(observed).TraceID()
	}) {
		parent = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	// Unless it starts a run, this span is never ended, and so never sent.
	deciding, span := t.tracer.Start(parent, "decide", trace.WithSpanKind(trace.SpanKindConsumer))
	return traceParent(deciding), func() { span.End() }
}

// Within implements workers.Tracer.
func (t *Tracing) Within(ctx context.Context, run *engine.Run) context.Context {
	return within(ctx, run)
}

func within(ctx context.Context, run *engine.Run) context.Context {
	return trace.ContextWithSpanContext(ctx, spanOf(run, ""))
}

// Trying implements workers.Tracer.
func (t *Tracing) Trying(ctx context.Context, state *engine.State, command events.Command) (context.Context, string, func(events.Result)) {
	// A command outside any step, such as a Job's release or a drift correction, goes where ctx says, or has a trace of its own.
	parent := trace.SpanContextFromContext(ctx)
	if run := state.Run(command.Run); run != nil && run.Step(command.Step) != nil {
		parent = spanOf(run, command.Step)
	}
	name, attributes := "command "+string(command.Verb), append(describe(state.Instance), attribute.Int64("reckon.command", command.Number))
	sort, subject := command.ActsOn()
	attributes = append(attributes, attribute.String("reckon."+sort, subject))
	ctx, span := t.tracer.Start(trace.ContextWithSpanContext(ctx, parent), name, trace.WithAttributes(attributes...))
	return ctx, traceParent(ctx), func(result events.Result) {
		span.SetAttributes(attribute.String("reckon.outcome", string(result.Outcome)), attribute.String("reckon.reason", string(result.Reason)))
		if result.Outcome == events.Failed || result.InDoubt && result.Reason != events.ReasonHandlerBusy {
			span.SetStatus(codes.Error, result.Message)
		}
		span.End()
	}
}

// send exports the span of what has ended.
func (t *Tracing) send(ctx context.Context, instance events.Instance, e ending, at time.Time) {
	if t == nil || !parseTrace(e.run.Trace).IsValid() {
		return
	}
	name, parent, own := "run "+e.run.Plan, parseTrace(e.run.Trace), spanOf(&e.run, "")
	attributes := append(describe(instance), attribute.Int("reckon.run", e.run.Number), attribute.String("reckon.outcome", string(e.outcome)))
	if e.step != nil {
		name, parent, own = "step "+e.step.Name, own, spanOf(&e.run, e.step.Name)
		attributes = append(attributes, attribute.String("reckon.verb", e.step.Verb), attribute.Int("reckon.attempt", e.step.Attempt))
	} else {
		attributes = append(attributes, attribute.String("reckon.cause", e.run.Cause))
	}
	ctx = context.WithValue(trace.ContextWithSpanContext(ctx, parent), chosenID{}, own.SpanID())
	_, span := t.tracer.Start(ctx, name, trace.WithTimestamp(e.began()), trace.WithAttributes(attributes...))
	if e.outcome == engine.Failed {
		span.SetStatus(codes.Error, cmp.Or(e.problem.Message, string(e.problem.Reason)))
	}
	span.End(trace.WithTimestamp(at))
}

func describe(instance events.Instance) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("reckon.workflow", instance.Workflow), attribute.String("reckon.instance", instance.String()),
		attribute.String("reckon.uid", instance.UID), attribute.String("k8s.namespace.name", instance.Namespace),
	}
}

// spanOf gives the span of a run's step, or of the run. One that is taken up again after a failure has new spans.
func spanOf(run *engine.Run, step string) trace.SpanContext {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d %s", run.Trace, run.Number, run.Resumed.UnixMilli(), step))
	return parseTrace(run.Trace).WithSpanID(trace.SpanID(sum[:]))
}

func parseTrace(traceParent string) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceParent}))
}

func traceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// chosenID is the context key of the id that the next span must have.
type chosenID struct{}

// ids are random, unless one is chosen.
type ids struct{}

func (g ids) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id, g.NewSpanID(ctx, id)
}

func (ids) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	id, chosen := ctx.Value(chosenID{}).(trace.SpanID)
	if !chosen {
		_, _ = rand.Read(id[:])
	}
	return id
}
