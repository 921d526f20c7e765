package projections

import (
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// PostponedChange returns a change that only waits for its window while the objects follow the last successful
// inputs, or nil. The instance then stands as its objects do, so that nobody is paged for a wait that was planned.
func PostponedChange(state *engine.State) *engine.Run {
	change := state.Change()
	if change == nil || !awaitsOpening(change) || !state.Converged || state.SucceededPartial {
		return nil
	}
	return change
}

// windowStanding is that of an instance whose change waits for its window, and is not just postponed.
func windowStanding(state *engine.State, change *engine.Run) Standing {
	wait := change.Window.Wait
	if wait.Reason == events.ReasonWindow {
		return newStanding(Reconciling, wait.Reason, windowMessage(state, change))
	}
	return newStanding(Stalled, wait.Reason, windowMessage(state, change))
}

func windowMessage(state *engine.State, run *engine.Run) string {
	message := placeIn(run, nil) + ": " + run.Window.Wait.Message
	if state.Suspended {
		message += ", and for the instance to be resumed"
	}
	return message
}

// ClosedWindow is a run that waits for its window to open.
type ClosedWindow struct {
	Plan    string `json:"plan"`
	Run     int    `json:"run"`
	Message string `json:"message"`
}

func awaitsOpening(run *engine.Run) bool {
	return run.AwaitsWindow() && run.Window.Wait.Reason == events.ReasonWindow
}

func closedWindowsOf(state *engine.State) (closed []ClosedWindow) {
	for _, run := range state.Runs {
		if awaitsOpening(run) && len(closed) < maxListed {
			closed = append(closed, ClosedWindow{run.Plan, run.Number, run.Window.Wait.Message})
		}
	}
	return closed
}

// windowConcerns tells of each run that waits for its window. One that waits for something else has a concern about that.
func windowConcerns(state *engine.State) (concerns []Concern) {
	for _, run := range state.Runs {
		if awaitsOpening(run) {
			concerns = append(concerns, Concern{events.ReasonWindow, windowMessage(state, run), placeIn(run, nil)})
		}
	}
	return concerns
}

func invalidWindows(state *engine.State) (concerns []Concern) {
	for _, plan := range sortedKeys(state.Health().InvalidWindows) {
		concerns = append(concerns, Concern{events.ReasonInvalidSchedule, state.Health().InvalidWindows[plan], plan + "/window"})
	}
	return concerns
}

// windowFindings gives one finding in place of those of the steps that wait for the run's window.
func windowFindings(state *engine.State, run *engine.Run, ofSteps []finding) []finding {
	if !run.AwaitsWindow() {
		return ofSteps
	}
	others := slices.DeleteFunc(ofSteps, func(found finding) bool {
		return found.step == nil || found.problem == run.Window.Wait || found.step.HasItemsOpen()
	})
	return append(others, finding{text: windowMessage(state, run), problem: run.Window.Wait, run: run})
}

// skipWindow is the command that lets a run go on at once.
func (x *explainer) skipWindow(state *engine.State, found finding) string {
	name := engine.StepName(engine.StepWindow)
	if found.run.Step(name) != nil { // the plan's own step of that name would be taken
		name = engine.StepWindow
	}
	return x.about("skip", state, found, name)
}
