package projections

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// ActivePlan is the run that is under way.
type ActivePlan struct {
	Name string `json:"name"`
	Run  int    `json:"run"`
	// Step is the first that is running.
	Step    string        `json:"step,omitempty"`
	Reason  events.Reason `json:"reason,omitempty"`
	Message string        `json:"message,omitempty"`
	// Queued lists the plans that wait for their turn.
	Queued []string `json:"queued,omitempty"`
}

// ActivePlanOf returns nil for an instance at rest.
func ActivePlanOf(state *engine.State) *ActivePlan {
	run := state.Active()
	if run == nil {
		return nil
	}
	active := &ActivePlan{Name: run.Plan, Run: run.Number, Queued: append([]string(nil), run.Then...)}
	if step := currentStep(run); step != nil {
		active.Step, active.Reason, active.Message = engine.StepName(step.Name), step.Problem.Reason, step.Problem.Message
	}
	for _, other := range state.Runs {
		if other.Phase == engine.Parked {
			active.Queued = append(active.Queued, other.Plan)
		}
	}
	for _, queued := range state.Queue[:min(len(state.Queue), maxListed)] {
		active.Queued = append(active.Queued, queued.Plan)
	}
	return active
}

// currentStep returns the step that best says what a run is doing, or nil.
func currentStep(run *engine.Run) *engine.Step {
	var current *engine.Step
	rank := func(step *engine.Step) int {
		switch {
		case step == nil || step.Done() || step.HasItemsOpen():
			return 0
		case step.Phase == engine.Failed || needsAPerson(step.Problem.Reason):
			return 4
		case step.Problem.Reason != "":
			return 3
		case step.Phase == engine.Running:
			return 2
		}
		return 1
	}
	for i := range run.Steps {
		if step := &run.Steps[i]; rank(step) > rank(current) {
			current = step
		}
	}
	return current
}
