package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
)

var (
	rolloutGauge = prometheus.NewDesc("reckon_rollout_state",
		"1 for the state that a Workflow's latest rollout is in, and 0 for the others.", []string{"workflow", "state"}, nil)
	rolloutInstancesGauge = prometheus.NewDesc("reckon_rollout_instances",
		"A Workflow's instances, by where they stand in its latest rollout.", []string{"workflow", "phase"}, nil)
)

var rolloutStates = []events.Reason{
	rollout.ReasonRolledOut, rollout.ReasonProgressing, rollout.ReasonApproval, rollout.ReasonPaused,
	rollout.ReasonWindow, rollout.ReasonSuspended, rollout.ReasonHalted, rollout.ReasonRejected,
}

func collectRollouts(states []*rollout.State, set func(gauge *prometheus.Desc, value int64, labels ...string)) {
	for _, state := range states {
		summary, workflow := rollout.Summarize(state), state.Workflow.Name
		for _, reason := range rolloutStates {
			set(rolloutGauge, int64(oneIf(reason == summary.Reason)), workflow, string(reason))
		}
		counts := summary.Counts
		for phase, count := range map[string]int{
			"updated": counts.Updated, "failed": counts.Failed, "pinned": counts.Pinned,
			"pending": counts.Total - counts.Updated - counts.Failed - counts.Pinned,
		} {
			set(rolloutInstancesGauge, int64(count), workflow, phase)
		}
	}
}
