package telemetry_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// receiver takes OTLP over either protocol.
type receiver struct {
	collector.UnimplementedTraceServiceServer

	mu       sync.Mutex
	received []*otlp.Span
	services []string
}

func (r *receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, attribute := range resource.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				r.services = append(r.services, attribute.GetValue().GetStringValue())
			}
		}
		for _, scope := range resource.GetScopeSpans() {
			r.received = append(r.received, scope.GetSpans()...)
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (r *receiver) spans() []*otlp.Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.received)
}

func clearVariables(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

// receive points the standard variables at a new receiver.
func receive(t *testing.T, protocol string) *receiver {
	clearVariables(t)
	r := &receiver{}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	if protocol == "grpc" {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		must(t, err)
		server := grpc.NewServer()
		collector.RegisterTraceServiceServer(server, r)
		go server.Serve(listener) //nolint:errcheck // It returns only at Stop.
		t.Cleanup(server.Stop)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
		return r
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var export collector.ExportTraceServiceRequest
		body, err := io.ReadAll(request.Body)
		if err != nil || request.URL.Path != "/v1/traces" || proto.Unmarshal(body, &export) != nil {
			t.Errorf("the receiver cannot read a request to %s: %v", request.URL, err)
		}
		_, _ = r.Export(request.Context(), &export)
	}))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startTracing(t *testing.T) *telemetry.Tracing {
	return telemetry.StartTracing(t.Context(), "test", slog.New(slog.DiscardHandler))
}

func TestSpansAreExportedOverEitherProtocol(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			r := receive(t, protocol)
			t.Setenv("OTEL_SERVICE_NAME", "renamed")
			t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
			tracing := startTracing(t)
			defer tracing.Stop(t.Context())
			_, span := otel.Tracer("test").Start(t.Context(), "hello")
			span.End()
			clustertest.Eventually(t, "a span", func() error { return servertest.Equal("spans", len(r.spans()), 1) })
			if !slices.Equal(r.services, []string{"renamed"}) {
				t.Errorf("the services are %q", r.services)
			}
		})
	}
}

func TestTracingIsOffUnlessAskedForAndAMistakeIsOnlyAWarning(t *testing.T) {
	for _, c := range []struct {
		name, value   string
		traces, warns bool
	}{
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "", false, false},
		{"OTEL_SDK_DISABLED", "TRUE", false, false},
		{"OTEL_SDK_DISABLED", "yes", true, true},
		{"OTEL_TRACES_EXPORTER", "None", false, false},
		{"OTEL_TRACES_EXPORTER", "OTLP", true, false},
		{"OTEL_TRACES_EXPORTER", "otlp,", true, false},
		{"OTEL_TRACES_EXPORTER", "console, otlp", true, true},
		{"OTEL_TRACES_EXPORTER", "zipkin", true, true},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/protobuf", true, false},
		{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", true, true},
		{"OTEL_RESOURCE_ATTRIBUTES", "team=shop,", true, true},
		{"OTEL_TRACES_SAMPLER", "sometimes", true, true},
	} {
		t.Run(c.name+"="+c.value, func(t *testing.T) {
			r := receive(t, "http/protobuf")
			t.Setenv(c.name, c.value)
			var log strings.Builder
			tracing := telemetry.StartTracing(t.Context(), "test", slog.New(slog.NewTextHandler(&log, nil)))
			if tracing != nil {
				_, span := otel.Tracer("test").Start(t.Context(), "hello")
				span.End()
				tracing.Stop(t.Context())
			}
			if traces, warns := len(r.spans()) == 1, strings.Contains(log.String(), "level=WARN"); traces != c.traces || warns != c.warns || traces != (tracing != nil) {
				t.Errorf("got %d spans and the log %q, want spans: %t and a warning: %t", len(r.spans()), &log, c.traces, c.warns)
			}
		})
	}
}
