package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// RunWindow is how a run stands with its window. It is never changed, only replaced.
type RunWindow struct {
	Passed  bool `json:"passed,omitempty"`
	Skipped bool `json:"skipped,omitempty"`
	// Wait is why its next step may not move, and Opens when that ends by itself.
	Wait  events.Problem `json:"wait,omitzero"`
	Opens time.Time      `json:"opens,omitzero"`
	// Postponed is set for a change that has never passed.
	Postponed *postponedChange `json:"postponed,omitempty"`
}

// postponedChange is what the state takes on once the change begins. Until then, repairs go by the change before it.
type postponedChange struct {
	Expected map[string]int `json:"expected,omitempty"`
	// Excluded holds the resources of the steps that have been skipped in advance.
	Excluded []string `json:"excluded,omitempty"`
}

var noWindow RunWindow

func (r *Run) window() *RunWindow { return cmp.Or(r.Window, &noWindow) }

// editWindow replaces the run's window with a copy that the caller may change.
func (r *Run) editWindow() *RunWindow {
	r.Window = new(*r.window())
	return r.Window
}

// AwaitsWindow reports whether the run has a step that would move, were it not for its window.
func (r *Run) AwaitsWindow() bool { return r.Unfinished() && r.window().Wait.Reason != "" }

// WasWithdrawn is true of a change that was superseded before it had ever passed its window.
func (r *Run) WasWithdrawn() bool { return r.Phase == Superseded && r.window().Postponed != nil }

func (f *folder) foldWindow(event events.Event) {
	switch e := event.(type) {
	case events.WindowAwaited:
		if run := f.Run(e.Run); run != nil {
			setWindowWait(run, e.Problem, e.Opens)
		}
	case events.WindowPassed:
		if run := f.Run(e.Run); run != nil {
			f.windowPassed(run, e.Skipped)
		}
	case events.WindowsChecked:
		f.editHealth().InvalidWindows = e.Errors
	case events.StepApproved:
		lapsePass(f.Run(e.Run))
	case events.RunFailed:
		lapsePass(f.Run(e.Run))
	case events.Resumed:
		lapsePass(f.Active())
	case events.StepSkipped:
		if run := f.Run(e.Run); run != nil && run.AwaitsWindow() { // the next step may be an approval
			setWindowWait(run, events.Problem{}, time.Time{})
		}
	case events.RunSuperseded:
		f.windowedRunSuperseded(e)
	}
}

// setWindowWait also tells the steps that have been waiting.
func setWindowWait(run *Run, wait events.Problem, opens time.Time) {
	window := run.editWindow()
	for i := range run.Steps {
		if step := &run.Steps[i]; window.Wait.Reason != "" && step.Problem == window.Wait {
			step.Problem = wait
		}
	}
	window.Wait, window.Opens = wait, opens
}

func (f *folder) windowPassed(run *Run, skipped bool) {
	if run.AwaitsWindow() {
		for i := range run.Steps {
			if step := &run.Steps[i]; !step.Done() && step.Since.Before(f.Time) && (step.Phase == Waiting || step.Problem == run.Window.Wait) {
				step.Since = f.Time // its timeout counts from now
			}
		}
	}
	setWindowWait(run, events.Problem{}, time.Time{})
	postponed := run.Window.Postponed
	*run.Window = RunWindow{Passed: true, Skipped: skipped}
	if postponed != nil {
		f.Runs = slices.DeleteFunc(f.Runs, func(old *Run) bool { return old.Phase == Failed })
		f.convergingStarted(run)
		f.Converging, f.Expected, f.Removed, f.Excluded = run.Number, postponed.Expected, nil, exclusions{Resources: postponed.Excluded}
	}
}

// lapsePass is for a run that a person has held up, or will. Nil stands for one that is not known.
func lapsePass(run *Run) {
	if run == nil || run.Window == nil {
		return
	}
	if run.Phase == Failed {
		setWindowWait(run, events.Problem{}, time.Time{})
	}
	run.editWindow().Passed = run.Window.Skipped
}

func (f *folder) windowedRunSuperseded(e events.RunSuperseded) {
	if run := f.Run(e.Run); run != nil && run.Window != nil {
		setWindowWait(run, events.Problem{}, time.Time{})
	}
	if e.Withdrawn {
		f.Succeeded, f.Attempted, f.SucceededPartial = f.Desired, f.Desired, false
		f.forgetConfirmations()
	}
}

// exclude has a change leave alone the resources of a step that was skipped.
func (f *folder) exclude(e events.StepSkipped) {
	run := f.Run(e.Run)
	if run == nil || run.window().Postponed == nil {
		f.Excluded.Resources = slices.Concat(f.Excluded.Resources, e.Resources)
		return
	}
	postponed := *run.Window.Postponed
	postponed.Excluded = slices.Concat(postponed.Excluded, e.Resources)
	run.editWindow().Postponed = &postponed
}
