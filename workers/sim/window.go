package sim

import (
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// windowPatience is how long users will wait for a window before they skip it.
const windowPatience = 5 * time.Minute

// awaitingWindow gives the oldest run that waits for its window, or nil.
func awaitingWindow(state *engine.State) *engine.Run {
	return firstOf(state.Runs, (*engine.Run).AwaitsWindow)
}

// awaitsFarWindow is true if a run waits for a window that is far off or will never come.
func (s *simulation) awaitsFarWindow(state *engine.State) bool {
	run := awaitingWindow(state)
	return run != nil && (run.Window.Wait.Reason == events.ReasonInvalidSchedule || run.Window.Opens.After(s.now.Add(windowPatience)))
}

func skipWindow(state *engine.State) events.Request {
	return events.Request{Action: events.ActionSkip, Step: engine.StepWindow, Run: awaitingWindow(state).Number}
}

// windowOpens is when the next window opens that a run waits for, or zero if none does or the expectation is about that wait.
func (p *scenarioPlay) windowOpens() (first time.Time) {
	if e := p.Steps[p.present].Expect; e != nil && e.Reason == events.ReasonWindow {
		return first
	}
	for _, l := range p.checker.lives {
		state := p.reader.state(l.instance)
		for _, run := range state.Runs {
			if run.AwaitsWindow() && !state.Suspended && run.Window.Opens.After(p.now) {
				first = events.Earliest(first, run.Window.Opens)
			}
		}
	}
	return first
}

// nextResumption is when a rollout or a run next goes on by itself, after a wait that may take days.
func (p *scenarioPlay) nextResumption() time.Time {
	return events.Earliest(p.rolloutResumes(), p.windowOpens())
}

func isWindowSkip(request events.Request) bool {
	return request.Action == events.ActionSkip && (request.Step == "" || engine.StepIsMeant(engine.StepWindow, request.Step))
}
