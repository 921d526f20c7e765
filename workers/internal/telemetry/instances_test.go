package telemetry_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
)

func TestWhatNeedsAttentionIsCountedAndHasAnAlert(t *testing.T) {
	deployed := func(health engine.Health) workers.Standing {
		inputs := &events.Inputs{Hash: "a"}
		standing := projections.StandingOf(&engine.State{Desired: inputs, Attempted: inputs, Succeeded: inputs, Converged: true, StoredHealth: &health})
		return workers.Standing{Workflow: "db", State: standing.State, Attention: standing.Attention}
	}
	metrics := telemetry.NewMetrics("test")
	metrics.Measure(func(context.Context) telemetry.Readings {
		return telemetry.Readings{Standings: []workers.Standing{
			deployed(engine.Health{FailingPlans: map[string]string{"backup": "disk full", "vacuum": "locked"}}),
			deployed(engine.Health{Unmet: events.Problem{Reason: events.ReasonOverridden}, Status: events.StatusProblems{Fields: "division by zero"}}),
		}}
	})
	families, err := metrics.Gather()
	must(t, err)
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if strings.HasPrefix(family.GetName(), "reckon_instances") {
				got[family.GetName()+" "+metric.GetLabel()[0].GetValue()] = metric.GetGauge().GetValue()
			}
		}
	}
	const attention = "reckon_instances_needing_attention"
	for series, want := range map[string]float64{
		"reckon_instances Ready": 1, "reckon_instances Degraded": 1, attention + " RunFailed": 1, attention + " StatusFailed": 1, attention + " Approval": 0,
	} {
		if value, exists := got[series]; !exists || value != want {
			t.Errorf("%s is %v (exists: %t), want %v", series, value, exists, want)
		}
	}
	alerts, err := os.ReadFile("../../../deploy/alerts.yaml")
	must(t, err)
	for _, reason := range projections.ConcernReasons() {
		if reason == events.ReasonWindow { // it ends by itself, at the time that its owner chose
			continue
		}
		if series := fmt.Sprintf("%s{reason=%q}", attention, reason); !strings.Contains(string(alerts), series) {
			t.Errorf("no alert reads %s", series)
		}
	}
}
