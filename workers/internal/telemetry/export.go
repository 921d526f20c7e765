package telemetry

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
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

// otlpClient returns nil if the variables ask for no traces.
func otlpClient(ctx context.Context, logger *slog.Logger) otlptrace.Client {
	if slices.Contains(choices(ctx, logger, "OTEL_SDK_DISABLED", "true", "false"), "true") {
		return nil
	}
	exporters := choices(ctx, logger, "OTEL_TRACES_EXPORTER", "otlp", "none")
	hasEndpoint := os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != ""
	if wanted := slices.Contains(exporters, "otlp") || len(exporters) == 0 && hasEndpoint; !wanted {
		return nil
	}
	protocols := choices(ctx, logger, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf", "grpc")
	if len(protocols) == 0 {
		protocols = choices(ctx, logger, "OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf", "grpc")
	}
	if slices.Contains(protocols, "grpc") {
		return otlptracegrpc.NewClient()
	}
	return otlptracehttp.NewClient()
}

// choices gives the known values in a variable's list. As the OpenTelemetry
// specification says, case does not matter, and any other value is logged and ignored.
func choices(ctx context.Context, logger *slog.Logger, variable string, known ...string) []string {
	var chosen []string
	for value := range strings.SplitSeq(os.Getenv(variable), ",") {
		value = strings.ToLower(strings.TrimSpace(value))
		if slices.Contains(known, value) {
			chosen = append(chosen, value)
		} else if value != "" {
			logger.WarnContext(ctx, "ignoring a value that is not supported", "variable", variable, "value", value, "supported", strings.Join(known, ", "))
		}
	}
	return chosen
}
