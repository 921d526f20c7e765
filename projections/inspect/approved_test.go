package inspect

import (
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func TestAnApprovedStepThatWaitsItsTurnIsNotAskedAboutAgain(t *testing.T) {
	asks := engine.Step{PlannedStep: events.PlannedStep{Name: "ask"}, Phase: engine.Running, Problem: events.Problem{Reason: events.ReasonApproval}}
	answered := asks
	answered.Approved = true
	in := new(Installation)
	report := Report{Runs: []Run{
		in.run(t.Context(), &engine.Run{Number: 2, Phase: engine.Parked, Steps: []engine.Step{answered}}),
		in.run(t.Context(), &engine.Run{Number: 3, Phase: engine.Running, Steps: []engine.Step{asks}}),
	}}
	var request events.Request
	if err := confine(&request, report); err != nil || request.Run != 3 {
		t.Errorf("the approval goes to run %d: %v", request.Run, err)
	}
}
