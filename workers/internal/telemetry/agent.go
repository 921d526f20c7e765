package telemetry

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
)

// AgentMetrics are one agent's. They have names of their own wherever a sum with the workers' would mislead.
type AgentMetrics struct {
	process

	commands *prometheus.CounterVec
}

var agentReadyGauge = prometheus.NewDesc("reckon_agent_ready", "1 if this agent's /readyz would pass.", []string{"target"}, nil)

// NewAgentMetrics includes those of the process and the Go runtime.
func NewAgentMetrics(version string) *AgentMetrics {
	m := &AgentMetrics{process: newProcess(version)}
	m.commands = m.counter("reckon_agent_command_tries_total", "Tries of commands that reached this agent.", "verb", "outcome", "reason")
	return m
}

// Instrument makes an agent keep the metrics, and put its API requests in the trace of their command.
func (m *AgentMetrics) Instrument(config *fleet.AgentConfig) {
	config.Bridge.Hooks = m.BridgeHooks()
	config.Trying = func(ctx context.Context, order executor.Order) (context.Context, func(events.Result)) {
		return trace.ContextWithSpanContext(ctx, parseTrace(order.Trace)), func(result events.Result) {
			m.commands.WithLabelValues(string(order.Command.Verb), string(result.Outcome), string(result.Reason)).Inc()
		}
	}
}

// Measure says where the gauges come from. It may be called once.
func (m *AgentMetrics) Measure(target string, agent *fleet.Agent) {
	m.MustRegister(prometheus.CollectorFunc(func(into chan<- prometheus.Metric) {
		into <- prometheus.MustNewConstMetric(agentReadyGauge, prometheus.GaugeValue, oneIf(agent.Ready(context.Background()) == nil), target)
		into <- prometheus.MustNewConstMetric(failingGauge, prometheus.GaugeValue, float64(agent.FailingWatches()))
	}))
}
