package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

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

func collectInstances(states []*engine.State, set func(gauge *prometheus.Desc, value int64, labels ...string)) {
	byWorkflow := map[string]tally{}
	for _, state := range states {
		counts, known := byWorkflow[state.Instance.Workflow]
		if !known {
			counts = newTally()
			byWorkflow[state.Instance.Workflow] = counts
		}
		standing := projections.StandingOf(state)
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
