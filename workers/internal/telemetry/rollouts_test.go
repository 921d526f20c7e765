package telemetry_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
)

func TestAHaltedRolloutIsCountedAndHasAnAlert(t *testing.T) {
	state := &rollout.State{
		Workflow: events.WorkflowSeen{Name: "db"}, Policy: workflow.Rollout{Waves: []workflow.Wave{{}}}, Listed: "new", Instances: map[string]*rollout.Instance{},
		RolloutCheckpoint: events.RolloutCheckpoint{Revision: "new", Failed: events.NewInstanceSet(events.ShortID("a"))},
	}
	for _, uid := range []string{"a", "b", "c"} {
		id := events.ShortID(uid)
		state.Instances[id] = &rollout.Instance{InstanceReport: events.InstanceReport{ID: id, Name: uid, Revision: "old", Latest: "new", State: events.InstanceReady}}
	}
	metrics := telemetry.NewMetrics("test")
	metrics.Measure(func(context.Context) telemetry.Readings { return telemetry.Readings{Rollouts: []*rollout.State{state}} })
	families, err := metrics.Gather()
	must(t, err)
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if name, ok := strings.CutPrefix(family.GetName(), "reckon_rollout_"); ok {
				got[name+" "+metric.GetLabel()[0].GetValue()] = metric.GetGauge().GetValue()
			}
		}
	}
	for series, want := range map[string]float64{"state Halted": 1, "state RolledOut": 0, "instances failed": 1, "instances pending": 2, "instances updated": 0} {
		if value, exists := got[series]; !exists || value != want {
			t.Errorf("%s is %v (exists: %t), want %v", series, value, exists, want)
		}
	}
	alerts, err := os.ReadFile("../../../deploy/alerts.yaml")
	must(t, err)
	if series := `reckon_rollout_state{state=~"` + string(rollout.ReasonHalted); !strings.Contains(string(alerts), series) {
		t.Errorf("no alert reads %s", series)
	}
}
