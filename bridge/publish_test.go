package bridge_test

import (
	"fmt"
	"testing"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
)

// It is not parallel, because the process has one tracer provider.
func TestAChangeThatAComparisonFindsBeginsATrace(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	t.Cleanup(func() { otel.SetTracerProvider(noop.NewTracerProvider()) })
	r := newRig(t, clustertest.Shared(t), events.RoleInstance)
	r.install("")
	r.put("changed", 1)
	r.put("deleted", 1)
	// No watch is ever opened.
	tracker := bridge.NewTracker(r.config, r.source)
	must(0, tracker.Compare(t.Context()))(t)
	r.expect("Seen changed=1 (gap)", "Seen deleted=1 (gap)", "Compared")
	recorder.Reset()

	r.put("changed", 2)
	r.put("created", 1)
	r.remove("deleted")
	must(0, tracker.Compare(t.Context()))(t)
	changes := r.expect("Seen changed=2 (gap)", "Seen created=1 (gap)", "Left deleted (gap)")
	roots := map[string]string{}
	for _, span := range recorder.Ended() {
		if id := span.SpanContext(); !span.Parent().IsValid() {
			roots[fmt.Sprintf("00-%s-%s-01", id.TraceID(), id.SpanID())] = span.Name()
		}
	}
	for _, o := range changes {
		if roots[o.Trace] != "observe Thing" {
			t.Errorf("%s has the trace %q, want one of its own among %v", o.Name, o.Trace, roots)
		}
		delete(roots, o.Trace)
	}
	if compared := r.expect("Compared")[0]; compared.Trace != "" || len(roots) > 0 {
		t.Errorf("the comparison itself has the trace %q, and these belong to no change: %v", compared.Trace, roots)
	}
}
