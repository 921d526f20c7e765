package telemetry

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
)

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
