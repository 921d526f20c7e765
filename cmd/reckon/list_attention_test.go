package main

import (
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func TestARowThatNeedsAttentionIsNotGreen(t *testing.T) {
	report := inspect.Report{
		Standing: projections.Standing{
			State: projections.Ready, Problem: events.Problem{Message: "plan backup failed: disk full"}, Attention: []events.Reason{projections.ReasonRunFailed},
		},
		ActivePlan: &projections.ActivePlan{Name: "backup", Step: "dump"},
	}
	row := new(listPrinter).row(report, time.Now())
	if state, message := row[2], row[len(row)-1]; state.Text != "Ready" || state.Style != output.Pending || message.Text != report.Message {
		t.Errorf("the row is %+v", row)
	}
}
