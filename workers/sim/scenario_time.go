package sim

import (
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

const (
	// maxJumps bounds the timers that one step of a scenario waits for, since a schedule may keep an instance busy for ever.
	maxJumps = 2000
	// longestOvershoot is how late a timer may fire in a long wait.
	longestOvershoot = time.Minute
	// grace is how long an expectation may take to come true once no run is under way. It outlasts a probation.
	grace = 3 * time.Minute
)

// jump lets time pass until the next timer and what follows from it. It reports false if there is none up to the
// limit, where zero is no limit.
func (p *scenarioPlay) jump(limit, idleSince time.Time) bool {
	next := p.nextTimer(false)
	if resumes := p.nextResumption(); !resumes.IsZero() && limit.IsZero() && !p.anyRunningStep(p.hasDeadline) {
		next = resumes // A window may be days away, with nothing but routine before it.
	}
	if p.failure != nil || next.IsZero() || !limit.IsZero() && next.After(limit) {
		return false
	}
	// A worker polls for some things every few seconds, and a long wait would be mostly that.
	p.now = later(next, p.now.Add(min(p.now.Sub(idleSince)/8, longestOvershoot)))
	p.awaitQuiet()
	return true
}

// passTime jumps from timer to timer for as long as there is reason to.
func (p *scenarioPlay) passTime(limit time.Time, goOn func() bool) {
	idleSince, position := p.now, p.recordCount()
	for jumps := 0; jumps < maxJumps && goOn() && p.jump(limit, idleSince); jumps++ {
		if p.recordCount() != position {
			idleSince, position = p.now, p.recordCount()
		}
	}
}

func (p *scenarioPlay) recordCount() int { return len(p.reader.links) }

// awaitPauses lets Reckon get as far as it can without a step timing out.
func (p *scenarioPlay) awaitPauses() {
	p.awaitQuiet()
	p.passTime(time.Time{}, func() bool { return p.isPausing("") })
}

// awaitExpected lets every run go on to its end, timeouts included, so that a notRun cannot pass by being early.
// Only an expectation that is about a wait stops the clock during one.
func (p *scenarioPlay) awaitExpected(e *scenario.Expectation) {
	holds := func() bool { return len(p.compare(e)) == 0 }
	state := projections.State(e.State)
	isAboutWait := e.Reason != "" || state == projections.Reconciling || state == projections.Deleting
	isUnderWay := func() bool {
		isThere := isAboutWait && !p.isPausing(e.Reason) && holds()
		return !isThere && (p.anyRunningStep(p.hasDeadline) || !p.nextResumption().IsZero())
	}
	p.awaitQuiet()
	p.passTime(time.Time{}, isUnderWay)
	p.passTime(p.patienceFor(e), func() bool { return !holds() })
	p.passTime(time.Time{}, isUnderWay)
}

// patienceFor is long enough for the next tick of each scheduled plan that is expected to run.
func (p *scenarioPlay) patienceFor(e *scenario.Expectation) time.Time {
	until := p.now
	for _, name := range e.Ran {
		if plan, _ := splitStep(name); !p.ran(name) {
			until = later(until, p.state().Schedules[plan].Next)
		}
	}
	return until.Add(grace)
}

// isPausing reports whether a step sleeps or waits to be tried again, unless that is the reason given.
func (p *scenarioPlay) isPausing(except events.Reason) bool {
	return p.anyRunningStep(func(_ *engine.Run, step *engine.Step) bool { return isPause(step) && step.Problem.Reason != except })
}

func isPause(step *engine.Step) bool {
	return step.Problem.Reason == events.ReasonSleeping || step.Problem.Reason == events.ReasonBackoff
}

// anyRunningStep looks at every instance, since the scenario's may wait for another.
func (p *scenarioPlay) anyRunningStep(matches func(*engine.Run, *engine.Step) bool) bool {
	for _, l := range p.checker.lives {
		state := p.reader.state(l.instance)
		run := state.Active()
		if run == nil || state.Suspended && state.Deletion == nil {
			continue
		}
		for i := range run.Steps {
			step := &run.Steps[i]
			isWaiting := step.Phase == engine.Running || step.Phase == engine.Waiting && step.Problem.Reason != ""
			if isWaiting && matches(run, step) {
				return true
			}
		}
	}
	return false
}

// hasDeadline reports whether time alone will end a step's wait.
func (p *scenarioPlay) hasDeadline(run *engine.Run, step *engine.Step) bool {
	definition := p.definitionOf(run, step)
	switch {
	case isPause(step), step.Phase == engine.Waiting:
		return true
	case step.Problem.Reason == events.ReasonApproval:
		return definition != nil && definition.Verb.Traits().AsksApproval && definition.MayTimeOut()
	case definition == nil:
		return run.Purpose != events.Teardown
	}
	return definition.MayTimeOut()
}

// definitionOf gives nil for one of the engine's own steps.
func (p *scenarioPlay) definitionOf(run *engine.Run, step *engine.Step) *workflow.Step {
	if run.Inputs == nil || step.BuiltIn() {
		return nil
	}
	return p.suite.revision(run.Inputs.Revision).Plan(run.Plan).Step(step.Name)
}

// rolloutResumes is when a pause ends or a window opens for a new revision, or zero if no rollout waits for that.
func (p *scenarioPlay) rolloutResumes() (first time.Time) {
	for _, known := range p.reader.rollouts {
		if until := rollout.Summarize(known.state).Until; until.After(p.now) {
			first = events.Earliest(first, until)
		}
	}
	return first
}
