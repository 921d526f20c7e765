package telemetry

import (
	"context"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers"
)

// Metrics are one worker's. No label names an instance, so their number does not grow with use.
type Metrics struct {
	process

	measure atomic.Pointer[func(context.Context) Readings]

	runs, commands, notices   *prometheus.CounterVec
	records, conflicts, stale prometheus.Counter
	runTime, stepTime         *prometheus.HistogramVec
}

// NewMetrics includes those of the process and the Go runtime.
func NewMetrics(version string) *Metrics {
	m := &Metrics{process: newProcess(version)}
	m.MustRegister(gauges{m})
	long := []float64{0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600}
	m.runs = m.counter("reckon_runs_total", "Runs that have ended.", "workflow", "plan", "outcome")
	m.runTime = m.histogram("reckon_run_duration_seconds", "How long runs took.", long, "workflow", "plan")
	m.stepTime = m.histogram("reckon_step_duration_seconds", "How long steps took.", long, "workflow", "plan", "step")
	m.commands = m.counter("reckon_command_tries_total", "Tries of commands.", "verb", "outcome", "reason")
	m.notices = m.counter("reckon_notices_total", "Notices that were sent to a receiver, delayed by a try that failed, or dropped.", "workflow", "outcome")
	m.stale = m.counter("reckon_stale_commands_total", "Commands refused because a later one had taken their place.").WithLabelValues()
	m.records = m.counter("reckon_records_total", "Records appended to histories.").WithLabelValues()
	m.conflicts = m.counter("reckon_append_conflicts_total", "Appends that another worker's got ahead of.").WithLabelValues()
	return m
}

// Readings is how a server stands at a scrape.
type Readings struct {
	Ready                                    bool
	Members, Buckets, Queued, FailingWatches int
	// Standings are those of the live incarnations in its buckets.
	Standings []workers.Standing
	// Rollouts are those of the Workflows in its buckets.
	Rollouts []*rollout.State
	Streams  []store.Usage
}

// Measure says where the gauges come from.
func (m *Metrics) Measure(measure func(context.Context) Readings) { m.measure.Store(&measure) }

var (
	readyGauge   = prometheus.NewDesc("reckon_ready", "1 if /readyz would pass.", nil, nil)
	membersGauge = prometheus.NewDesc("reckon_members", "Workers that this one knows of, itself included.", nil, nil)
	bucketsGauge = prometheus.NewDesc("reckon_buckets", "This worker's share of the 256 buckets.", nil, nil)
	queuedGauge  = prometheus.NewDesc("reckon_queued_tasks", "Tasks that are due and wait for their turn.", nil, nil)
	bytesGauge   = prometheus.NewDesc("reckon_stream_bytes", "The size of one copy of a stream.", []string{"stream"}, nil)
	limitGauge   = prometheus.NewDesc("reckon_stream_limit_bytes", "The size at which a stream refuses writes, if it has one.", []string{"stream"}, nil)
)

type gauges struct{ metrics *Metrics }

func (gauges) Describe(into chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{readyGauge, membersGauge, bucketsGauge, queuedGauge, failingGauge, instancesGauge, attentionGauge, rolloutGauge, rolloutInstancesGauge, bytesGauge, limitGauge} {
		into <- gauge
	}
}

func (g gauges) Collect(into chan<- prometheus.Metric) {
	var now Readings
	if measure := g.metrics.measure.Load(); measure != nil {
		now = (*measure)(context.Background())
	}
	set := func(gauge *prometheus.Desc, value int64, labels ...string) {
		into <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(value), labels...)
	}
	into <- prometheus.MustNewConstMetric(readyGauge, prometheus.GaugeValue, oneIf(now.Ready))
	set(membersGauge, int64(now.Members))
	set(bucketsGauge, int64(now.Buckets))
	set(queuedGauge, int64(now.Queued))
	set(failingGauge, int64(now.FailingWatches))
	for _, stream := range now.Streams {
		set(bytesGauge, stream.Bytes, stream.Name)
		if stream.Limit > 0 {
			set(limitGauge, stream.Limit, stream.Name)
		}
	}
	collectInstances(now.Standings, set)
	collectRollouts(now.Rollouts, set)
}

var (
	instancesGauge = prometheus.NewDesc("reckon_instances", "Instances in this worker's buckets.", []string{"workflow", "state"}, nil)
	attentionGauge = prometheus.NewDesc("reckon_instances_needing_attention",
		"Instances, in any state, that need a person's attention for a reason.", []string{"workflow", "reason"}, nil)
)

// tally counts one workflow's instances.
type tally struct {
	states    map[projections.State]int64
	attention map[events.Reason]int64
}

// newTally starts at zero the series that alerts read.
func newTally() tally {
	counts := tally{
		states:    map[projections.State]int64{projections.Ready: 0, projections.Reconciling: 0, projections.Stalled: 0, projections.Degraded: 0},
		attention: map[events.Reason]int64{},
	}
	for _, reason := range projections.ConcernReasons() {
		counts.attention[reason] = 0
	}
	return counts
}

func collectInstances(standings []workers.Standing, set func(gauge *prometheus.Desc, value int64, labels ...string)) {
	byWorkflow := map[string]tally{}
	for _, standing := range standings {
		counts, known := byWorkflow[standing.Workflow]
		if !known {
			counts = newTally()
			byWorkflow[standing.Workflow] = counts
		}
		counts.states[standing.State]++
		for _, reason := range standing.Attention {
			counts.attention[reason]++
		}
	}
	for workflow, counts := range byWorkflow {
		for state, count := range counts.states {
			set(instancesGauge, count, workflow, string(state))
		}
		for reason, count := range counts.attention {
			set(attentionGauge, count, workflow, string(reason))
		}
	}
}
