package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTimeout keeps a receiver that is away from holding up a stop.
const flushTimeout = 2 * time.Second

// StartTracing exports the process's spans as the OTEL_ variables say. It
// returns nil, which may be used as any other, if they do not ask for any.
// A mistake in them is a warning: tracing is no reason to stop the engine.
func StartTracing(ctx context.Context, version string, logger *slog.Logger) *Tracing {
	client := otlpClient(ctx, logger)
	if client == nil {
		return nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.WarnContext(ctx, "tracing is failing", "error", err) }))
	exporter, err := otlptrace.New(ctx, client)
	if err != nil {
		logger.WarnContext(ctx, "no traces are exported; check the OTEL_EXPORTER_OTLP_ variables", "error", err)
		return nil
	}
	// With an error, it still has all that could be read.
	described, err := resource.New(ctx, resource.WithHost(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "reckon"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		logger.WarnContext(ctx, "ignoring a value that is not supported", "variable", "OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(described), sdktrace.WithIDGenerator(ids{}))
	otel.SetTracerProvider(provider)
	return &Tracing{provider: provider, tracer: provider.Tracer("github.com/reckon-dev/reckon/workers")}
}

// Stop sends the spans that are still held.
func (t *Tracing) Stop(ctx context.Context) {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}

// WithTraceIDs makes a logger add trace_id and span_id to what is logged within a trace.
func WithTraceIDs(logger *slog.Logger) *slog.Logger { return slog.New(traceIDs{logger.Handler()}) }

type traceIDs struct{ slog.Handler }

func (h traceIDs) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record = record.Clone()
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h traceIDs) WithAttrs(attrs []slog.Attr) slog.Handler {
	return traceIDs{h.Handler.WithAttrs(attrs)}
}
func (h traceIDs) WithGroup(name string) slog.Handler { return traceIDs{h.Handler.WithGroup(name)} }
