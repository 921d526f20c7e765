package telemetry

import (
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// An ending is a run, or one of its steps, that a record has finished. Both are
// worked out from the history, so it does not matter which process saw them begin.
type ending struct {
	run engine.Run
	// step is nil for the run itself.
	step    *engine.Step
	outcome engine.Phase
	problem events.Problem
}

// began is when the step or the run was started, or last taken up again.
func (e ending) began() time.Time {
	began := e.run.Started
	if e.step != nil {
		began = e.step.Started
	}
	if e.run.Resumed.After(began) {
		return e.run.Resumed
	}
	return began
}

// endings folds one decision at a time, since a state forgets a run as soon as the next one starts.
func endings(before *engine.State, record *events.Record) (found []ending) {
	if !slices.ContainsFunc(record.Decisions, ends) {
		return nil
	}
	state := before.Clone()
	fold := func(facts, decisions events.List) {
		state.Position = record.Position - 1
		_ = engine.Fold(state, events.Record{Position: record.Position, Time: record.Time, Trace: record.Trace, Facts: facts, Decisions: decisions})
	}
	endStep := func(id events.StepID, outcome engine.Phase, problem events.Problem) {
		if run := state.Run(id.Run); run != nil && run.Step(id.Step) != nil && run.Step(id.Step).Phase == engine.Running {
			found = append(found, ending{*run, new(*run.Step(id.Step)), outcome, problem})
		}
	}
	endRun := func(number int, outcome engine.Phase, problem events.Problem) {
		if run := state.Run(number); run != nil && run.Unfinished() {
			for _, step := range run.Steps {
				endStep(events.StepID{Run: number, Step: step.Name}, engine.Superseded, events.Problem{})
			}
			found = append(found, ending{*run, nil, outcome, problem})
		}
	}
	fold(record.Facts, nil)
	for _, decision := range record.Decisions {
		switch e := decision.(type) {
		case events.StepSucceeded:
			endStep(e.StepID, engine.Succeeded, events.Problem{})
		case events.StepSkipped:
			endStep(e.StepID, engine.Skipped, e.Problem)
		case events.StepFailed:
			endStep(e.StepID, engine.Failed, e.Problem)
		case events.RunSucceeded:
			endRun(e.Run, engine.Succeeded, events.Problem{})
		case events.RunSuperseded:
			endRun(e.Run, engine.Superseded, events.Problem{})
		case events.RunFailed:
			endRun(e.Run, engine.Failed, e.Problem)
		}
		fold(nil, events.List{decision})
	}
	return found
}

func ends(decision events.Event) bool {
	switch decision.(type) {
	case events.StepSucceeded, events.StepSkipped, events.StepFailed, events.RunSucceeded, events.RunSuperseded, events.RunFailed:
		return true
	}
	return false
}
