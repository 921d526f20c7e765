package telemetry

import (
	"context"
	"log/slog"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers"
)

// Instrument makes a worker keep metrics, log the end of each run, and trace, unless tracing is nil.
func Instrument(config *workers.Config, m *Metrics, tracing *Tracing, logger *slog.Logger) {
	if tracing != nil {
		config.Tracer = tracing
	}
	config.Hooks = workers.Hooks{
		Conflicted: func(events.Instance) { m.conflicts.Inc() },
		Notified: func(workflow string, notices int, sent bool) {
			m.notices.WithLabelValues(workflow, map[bool]string{true: "sent", false: "delayed"}[sent]).Add(float64(notices))
		},
		Tried: func(command events.Command, result events.Result) {
			m.commands.WithLabelValues(string(command.Verb), string(result.Outcome), string(result.Reason)).Inc()
			if result.Outcome == events.Stale {
				m.stale.Inc()
			}
		},
		Recorded: func(ctx context.Context, record events.Record, before, after *engine.State) {
			m.records.Inc()
			instance := after.Instance
			for _, fact := range record.Facts {
				if closed, ok := fact.(events.NoticeClosed); ok && closed.Dropped != "" {
					m.notices.WithLabelValues(instance.Workflow, "dropped").Inc()
				}
			}
			for _, e := range endings(before, &record) {
				tracing.send(ctx, instance, e, record.Time)
				took := record.Time.Sub(e.began())
				if e.step != nil {
					if e.outcome == engine.Succeeded || e.outcome == engine.Failed {
						m.stepTime.WithLabelValues(instance.Workflow, e.run.Plan, workflow.DeclaredName(e.step.Name)).Observe(took.Seconds())
					}
					continue
				}
				outcome := strings.ToLower(string(e.outcome))
				m.runs.WithLabelValues(instance.Workflow, e.run.Plan, outcome).Inc()
				m.runTime.WithLabelValues(instance.Workflow, e.run.Plan).Observe(took.Seconds())
				logger.InfoContext(within(ctx, &e.run), "a run ended", "instance", instance.String(), "namespace", instance.Namespace,
					"run", e.run.Number, "plan", e.run.Plan, "outcome", outcome, "took", took)
			}
		},
	}
}
