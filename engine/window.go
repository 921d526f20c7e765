package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// A run starts as any other does, and may render charts and ask for approvals at once. Its other steps wait until it has passed
// its window, and it is parked meanwhile. A pass lapses if a person holds the run up before it has changed an object.

// StepWindow is what a request to skip a run's window gives as the step.
const StepWindow = "(window)"

// waitsForWindow reports whether a step may not move yet, and records why.
func (s stepRunner) waitsForWindow() bool {
	traits := s.step.Traits()
	isExempt := traits.AsksApproval || s.step.Name == stepRender || traits.IsGroup && s.step.Phase == Running
	if isExempt || !s.needsPass(s.run) || s.underWay(s.run, s.step) {
		return false
	}
	passed := s.passWindow(s.run)
	if !passed {
		s.recordWait(s.run.window().Wait)
	}
	return !passed
}

// needsPass is false of a run that has changed an object, since to leave that half done is worse than to overrun.
func (t *Turn) needsPass(run *Run) bool {
	return run.AwaitsWindow() || !run.window().Passed && !run.changedObjects() && (run.Window != nil || t.hasWindow(run))
}

// passWindow lets a run go on if it may, and otherwise records what it waits for.
func (t *Turn) passWindow(run *Run) (passed bool) {
	if !t.needsPass(run) {
		return true
	}
	next := t.nextOpening(run)
	if next.wait.Reason != "" {
		t.awaitOpening(run, next)
		return false
	}
	t.emit(events.WindowPassed{Run: run.Number})
	return true
}

func (t *Turn) awaitOpening(run *Run, next opening) {
	if !next.opens.IsZero() {
		t.wakeAt(next.opens)
	}
	if known := run.window(); known.Wait != next.wait {
		t.checkpointDue = t.checkpointDue || known.Wait.Reason == ""
		t.emit(events.WindowAwaited{Run: run.Number, Problem: next.wait, Opens: next.opens})
	}
}

// watchWindows keeps up to date what parked runs wait for. A window may open and close while another run is active.
func (t *Turn) watchWindows() {
	for _, run := range t.Runs {
		isReplaced := run.Converges() && t.Active() == nil && t.changeMayStart()
		if run.Phase != Parked || !run.AwaitsWindow() || isReplaced {
			continue
		}
		if next := t.nextOpening(run); next.wait.Reason != "" {
			t.awaitOpening(run, next)
		} else if !next.closes.IsZero() {
			t.wakeAt(next.closes)
		}
	}
}

// dueRun returns the oldest parked run whose window has opened or been skipped, or nil.
func (t *Turn) dueRun() *Run {
	for _, run := range t.Runs {
		switch {
		case run.Phase != Parked || run.Window == nil || run.Converges() && t.changeMayStart():
		case run.AwaitsWindow():
			if t.nextOpening(run).wait.Reason == "" {
				return run
			}
		case run.anyStep((*Step).awaitsApproval) == nil:
			return run
		}
	}
	return nil
}

// mayKeepTrying is false of a failed run that would begin to change objects outside its window.
func (t *Turn) mayKeepTrying(run *Run) bool {
	if !t.needsPass(run) {
		return true
	}
	next := t.nextOpening(run)
	if !next.opens.IsZero() {
		t.wakeAt(next.opens)
	}
	return next.wait.Reason == ""
}

// emitStart records the start of a run, and whether it has a window to pass.
func (t *Turn) emitStart(started events.RunStarted, inputs *events.Inputs) {
	earlier := t.lastRun(func(run *Run) bool { return run.Purpose == events.Converge })
	if t.anyWindows(inputs) {
		run := plannedRun(started)
		run.Inputs = inputs
		started.Windowed = t.hasWindow(run)
	}
	t.emit(started)
	if started.Windowed && started.Purpose == events.Converge {
		t.inheritPass(t.Run(started.Run), earlier, started.Continues)
	}
}

// inheritPass lets a change that is under way go on in its next run: that of its next plan, or
// that of an edit which has interrupted it. Earlier is the change's last run, or nil.
func (t *Turn) inheritPass(run, earlier *Run, continues bool) {
	if earlier == nil || !earlier.window().Passed && !earlier.changedObjects() {
		return
	}
	passedPlans := t.windowedPlans(earlier)
	isNew := func(plan windowedPlan) bool { return !slices.Contains(passedPlans, plan) }
	wasInterrupted := earlier.Phase == Superseded && earlier.Ended.Equal(t.Time) && earlier.changedObjects()
	if continues || wasInterrupted && !slices.ContainsFunc(t.windowedPlans(run), isNew) {
		t.emit(events.WindowPassed{Run: run.Number, Skipped: continues && earlier.window().Skipped, Message: fmt.Sprintf("run %d had begun the change", earlier.Number)})
	}
}

// withdraws reports whether inputs return to the last successful ones from a change that never passed its window.
func (s *State) withdraws(inputs *events.Inputs) bool {
	change := s.Change()
	return change != nil && change.window().Postponed != nil && s.Converged && !s.owesRotation() &&
		s.Succeeded != nil && s.Succeeded.Hash == inputs.Hash && s.Attempted != nil && s.Attempted.Hash != inputs.Hash
}

// owesRotation is true while a chart has yet to be given a Secret's new value. That is a change, although the inputs do not show it.
func (s *State) owesRotation() bool {
	return slices.ContainsFunc(s.Releases, func(release *Release) bool {
		render := release.Render(release.Succeeded)
		return render != nil && (render.Outdated || render.Rotated != nil)
	})
}

// withdrawChange ends such a change with no run after it, since even a run with no steps would undo what a step's `with` has left.
func (t *Turn) withdrawChange() {
	if t.Outdated() && t.withdraws(t.Desired) {
		t.withdrawRun(t.Change())
		t.emit(events.RunSuperseded{Run: t.Change().Number, Withdrawn: true})
		t.checkpointDue = true
	}
}

// checkWindows reports a window that cannot be used as soon as it is written, and not only when some run needs it.
func (t *Turn) checkWindows() {
	if t.Desired == nil || t.Desired == t.before.Desired {
		return
	}
	var invalid map[string]string
	for _, plan := range t.revision(t.Desired.Revision).Plans {
		if plan.Window == nil {
			continue
		}
		if _, wrong := t.windowOf(windowedPlan{plan, t.Desired}); wrong.Reason != "" {
			put(&invalid, plan.Name, wrong.Message)
		}
	}
	if !maps.Equal(invalid, t.Health().InvalidWindows) {
		t.emit(events.WindowsChecked{Errors: invalid})
	}
}

// runToSkipWindowOf finds the run that a skip means, if it means a window. With no step, it does so only if no other run is active.
func (t *Turn) runToSkipWindowOf(request events.Request) *Run {
	return t.runMeantBy(request, func(run *Run) bool {
		if request.Step == "" {
			return run.AwaitsWindow() && (request.Run != 0 || request.Plan != "" || t.Active() == nil)
		}
		isMeant := request.Step == StepWindow || request.Step == StepName(StepWindow) && run.Step(request.Step) == nil
		return isMeant && run.Unfinished() && t.needsPass(run)
	})
}

func (t *Turn) skipWindow(run *Run, request events.Request) (acceptance, error) {
	other := t.runMeantBy(request, func(other *Run) bool { return other != run && other.AwaitsWindow() })
	switch {
	case other != nil:
		return acceptance{}, fmt.Errorf("runs %d (%s) and %d (%s) both wait for a window; name one", other.Number, other.Plan, run.Number, run.Plan)
	case t.paused():
		return acceptance{}, errors.New("the instance is suspended; resume it first")
	}
	t.emit(events.WindowPassed{Run: run.Number, Skipped: true, Message: attributed("skipped", request)})
	return acceptance{fmt.Sprintf("run %d (%s) goes on outside its window", run.Number, run.Plan), run.Number}, nil
}

// windowNote ends the answer to a request that lets a run start or go on while its window is closed.
func (t *Turn) windowNote(request events.Request, accepted acceptance) string {
	run := t.Run(accepted.run)
	if request.Action == events.ActionRun && request.Plan != planRollback {
		run = &Run{Plan: request.Plan, Purpose: events.Operate, Phase: Running, Inputs: t.Succeeded, Number: t.LastRun + 1}
	}
	if run == nil || !run.Unfinished() || request.Action == events.ActionReject || run.window().Passed || !t.hasWindow(run) {
		return ""
	}
	switch wait := t.nextOpening(run).wait; {
	case wait.Reason == "":
		return ""
	case run.changedObjects():
		return "; its window is closed, but it has already changed objects, so it goes on now"
	case wait.Reason == events.ReasonWindow:
		return "; it is " + wait.Message + ", unless you skip the window"
	default:
		return "; " + wait.Message
	}
}

func formatOpening(at time.Time) string { return at.Format("Monday " + time.RFC3339) }
