package telemetry_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/handler"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const site = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: site}
spec:
  defines: {group: $GROUP, version: v1, kind: Site, spec: {text: string}}
  resources:
    - id: page
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {text: "${self.spec.text}"}}
    - id: mirror
      targets: {selector: {}}
      template: {apiVersion: v1, kind: Service, metadata: {name: mirror}, spec: {type: ExternalName, externalName: example.com}}
  plans:
    - name: deploy
      steps:
        - {name: write, apply: [page]}
        - {name: review, approve: {}}
        - {name: spread, apply: [mirror]}
        - {name: announce, call: {handler: announce}}
`

func TestARunIsOneTraceAcrossARestartAndIsCounted(t *testing.T) {
	r, rig := receive(t, "http/protobuf"), servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	var metrics *telemetry.Metrics
	start := func() (stop func()) {
		tracing := startTracing(t)
		metrics = telemetry.NewMetrics("test")
		server := rig.Start(func(config *server.Config) {
			config.Metrics, config.Tracing, config.Logger, config.Store.MaxBytes = metrics, tracing, telemetry.WithTraceIDs(config.Logger), 1<<30
		})
		return func() {
			server.Stop()
			tracing.Stop(t.Context())
		}
	}
	var handled atomic.Pointer[string]
	var refusing atomic.Bool
	handlers := handler.NewServer(rig.Conn, handler.Options{})
	handler.Register(handlers, "announce", func(_ context.Context, call handler.Call[any]) (bool, error) {
		if handled.Store(&call.TraceParent); refusing.Load() {
			return false, handler.GiveUp(errors.New("not today"))
		}
		return true, nil
	})
	go handlers.Run(t.Context()) //nolint:errcheck // It ends with the test.

	stop := start()
	agentMetrics := telemetry.NewAgentMetrics("test")
	agentMetrics.Measure("edge", rig.StartAgentWith("edge", agentMetrics.Instrument).Agent)
	rig.Apply(`{apiVersion: reckon.dev/v1alpha1, kind: Target, metadata: {name: edge}}`).Await(clustertest.Condition("Ready", "True"))
	rig.Apply(site)
	object := rig.Apply(`{apiVersion: $GROUP/v1, kind: Site, metadata: {name: home}, spec: {text: one}}`)
	object.AwaitCondition("Reconciling", "Approval")
	rig.Eventually("the first step's span", func() error { return r.has("", "step write") })
	stop()
	defer start()()
	object.Request(events.Request{Action: events.ActionApprove})
	object.AwaitReady()

	trace := strings.Split(object.History().State.Runs[0].Trace, "-")[1]
	const run = "observe Site > decide > run deploy"
	for _, path := range []string{
		run + " > step write > command apply > apply ConfigMap", run + " > step review",
		run + " > step spread > command apply > apply Service",
		run + " > step announce > command call", run + " > patch Site/status",
	} {
		rig.Eventually(path, func() error { return r.has(trace, path) })
	}
	if !slices.ContainsFunc(r.spans(), func(span *otlp.Span) bool {
		return span.GetName() == "command call" && *handled.Load() == fmt.Sprintf("00-%s-%x-01", trace, span.GetSpanId())
	}) {
		t.Errorf("the handler got %q, which is not the span of its command", *handled.Load())
	}
	if !regexp.MustCompile(`msg="a run ended".* outcome=succeeded .*trace_id=` + trace).MatchString(rig.Log()) {
		t.Errorf("the log does not tie the run to trace %s:\n%s", trace, rig.Log())
	}

	// The next run has a trace of its own, in which a failure and its retry are apart.
	// A worker that has yet to take the request off would meet the change in a conflict, ahead of its observation.
	object.AwaitField("metadata.annotations", nil)
	refusing.Store(true)
	object.Patch(`{"spec": {"text": "two"}}`)
	object.AwaitCondition("Reconciling", "Approval")
	object.Request(events.Request{Action: events.ActionApprove})
	object.AwaitCondition("Stalled", "not today")
	checkMetrics(t, metrics, agentMetrics)
	refusing.Store(false)
	object.Request(events.Request{Action: events.ActionRetry})
	object.AwaitReady()
	second := strings.Split(object.History().State.Runs[0].Trace, "-")[1]
	rig.Eventually("the second run's spans", func() error {
		var outcomes []string
		for _, span := range r.spans() {
			if span.GetName() == "run deploy" && hex.EncodeToString(span.GetTraceId()) == second {
				outcomes = append(outcomes, span.GetStatus().GetMessage())
			}
		}
		return errors.Join(r.has(second, run), servertest.Equal("the failures", fmt.Sprintf("%q", outcomes), `["handler \"announce\" gave up: not today" ""]`))
	})
	ids := map[string]bool{}
	for _, span := range r.spans() {
		if ids[string(span.GetSpanId())] {
			t.Errorf("span %q repeats an id", span.GetName())
		}
		ids[string(span.GetSpanId())] = true
	}
}

// has looks for a span by the end of its path from the root, in one trace or any.
func (r *receiver) has(trace, want string) error {
	byID := map[string]*otlp.Span{}
	for _, span := range r.spans() {
		if trace == "" || hex.EncodeToString(span.GetTraceId()) == trace {
			byID[string(span.GetSpanId())] = span
		}
	}
	var paths []string
	for _, span := range byID {
		path := span.GetName()
		for up := byID[string(span.GetParentSpanId())]; up != nil; up = byID[string(up.GetParentSpanId())] {
			path = up.GetName() + " > " + path
		}
		if paths = append(paths, path); strings.HasSuffix(path, want) {
			return nil
		}
	}
	return fmt.Errorf("there are only %q", paths)
}

func scrape(t *testing.T, metrics prometheus.Gatherer) string {
	t.Helper()
	endpoints, err := telemetry.Listen(t.Context(), "127.0.0.1:0", metrics)
	must(t, err)
	defer endpoints.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+endpoints.Address()+"/metrics", nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

// checkMetrics also holds the alert rules and the manual to the names that are really served.
func checkMetrics(t *testing.T, metrics *telemetry.Metrics, agentMetrics *telemetry.AgentMetrics) {
	t.Helper()
	metrics.BridgeHooks().Failed(events.Watch{Kind: "Site"}, nil)
	var config workers.Config
	telemetry.Instrument(&config, metrics, nil, slog.New(slog.DiscardHandler))
	config.Hooks.Notified("site", 2, true)
	served, byAgent := scrape(t, metrics), scrape(t, agentMetrics)
	for _, line := range []string{
		`reckon_agent_ready{target="edge"} 1`,
		`reckon_agent_command_tries_total{outcome="created",reason="",verb="apply"} 1`,
		`reckon_bridge_comparisons_total{cause="started",kind="Service",role="child"} 1`,
		`reckon_failing_watches 0`,
	} {
		if !strings.Contains(byAgent, "\n"+line+"\n") {
			t.Errorf("the agent's metrics lack %s", line)
		}
	}
	if strings.Contains(byAgent, "reckon_ready") {
		t.Error("the agent would be taken for a worker that is not ready")
	}
	for _, line := range []string{
		`reckon_runs_total{outcome="succeeded",plan="deploy",workflow="site"} 1`,
		`reckon_runs_total{outcome="failed",plan="deploy",workflow="site"} 1`,
		`reckon_step_duration_seconds_count{plan="deploy",step="review",workflow="site"} 2`,
		`reckon_command_tries_total{outcome="failed",reason="HandlerGaveUp",verb="call"} 1`,
		`reckon_instances{state="Stalled",workflow="site"} 1`,
		`reckon_stream_limit_bytes{stream="RECKON_HISTORY"} 1.073741824e+09`,
		`reckon_notices_total{outcome="sent",workflow="site"} 2`,
		`reckon_buckets 256`,
	} {
		if !strings.Contains(served, "\n"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	served += byAgent
	rules, err := os.ReadFile("../../../deploy/alerts.yaml")
	must(t, err)
	manual, err := os.ReadFile("../../../docs/telemetry.md")
	must(t, err)
	for _, name := range regexp.MustCompile(`reckon_[a-z_]+`).FindAllString(string(rules)+string(manual), -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(served) {
			t.Errorf("the alert rules or the manual name %s, which is not served", name)
		}
	}
	for _, name := range regexp.MustCompile(`# TYPE (reckon_\w+)`).FindAllStringSubmatch(served, -1) {
		if !strings.Contains(string(manual), "`"+name[1]+"`") {
			t.Errorf("the manual lacks %s", name[1])
		}
	}
}
