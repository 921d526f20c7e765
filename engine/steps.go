package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

const (
	// defaultTimeout bounds the engine's own steps, and a wait for a step's `when` or `forEach`.
	defaultTimeout  = 10 * time.Minute
	firstRetryPause = time.Second
	longestPause    = time.Minute
)

// stepRunner advances one step of a run, for one turn.
type stepRunner struct {
	*Turn
	run  *Run
	step *Step
	id   events.StepID
	// definition is nil for the engine's own steps. renderer is nil in a teardown with no inputs.
	definition *workflow.Step
	renderer   *renderer
}

func (t *Turn) newStepRunner(run *Run, step *Step) stepRunner {
	s := stepRunner{Turn: t, run: run, step: step, id: events.StepID{Run: run.Number, Step: step.Name}, definition: t.plan(run).Step(step.Name)}
	if run.Inputs != nil {
		s.renderer = t.rendererFor(run.Inputs, run)
	}
	return s
}

// advanceStep takes a step as far as it can go. If the run is draining, no further item or attempt is started.
func (t *Turn) advanceStep(run *Run, step *Step, draining bool) {
	s := t.newStepRunner(run, step)
	isHeld := s.waitsForWindow()
	if isHeld {
		return
	}
	if step.Phase == Waiting {
		s.begin()
	}
	for step.Phase == Running {
		due := t.awaitDeadline(step.Since) // a retry begins only after its pause
		if !due {
			return
		}
		result := s.withinTimeout(s.outputsWithinLimit(s.remakeSourceOf(t.doWork(run, step))))
		if why := s.impossible(result); why != "" {
			s.withdrawStep()
			s.skip(problem(events.ReasonImpossible, "%s: %s", why, result.problem.Message))
			return
		}
		switch {
		case result.done():
			s.finishItem(result.output)
		case result.failed():
			s.retryOrFail(result.problem)
		default:
			s.recordWait(result.problem)
			if s.definition != nil {
				s.rereadPods(s.definition.PodsInAttempt, result)
			}
			return
		}
		if draining {
			return
		}
	}
}

// begin starts, skips or fails a step, unless its `when` or `forEach` must wait for a value.
func (s stepRunner) begin() {
	definition := s.definition
	if s.step.BuiltIn() {
		s.emit(events.StepStarted{StepID: s.id})
		return
	}
	if why := s.reasonToSkip(); why.Reason != "" {
		s.skip(why)
		return
	}
	scope := with(s.renderer.scope(events.Local), s.sharedVariables())
	var wanted bool
	var items []json.RawMessage
	result := s.readPods(definition.Pods)
	if result.done() {
		wanted, items, result = s.renderer.evaluateGuards(definition, scope)
		result = s.remakeSourceOf(result)
	}
	started := events.StepStarted{StepID: s.id, Once: definition.Once, Items: items}
	if wanted && definition.Verb.Traits().IsGroup {
		var err error
		started.Parallel, err = definition.ParallelIn(scope)
		if err != nil {
			result = s.renderer.explain(err, events.Local)
		}
	}
	impossible, mayWait := s.impossible(result), false
	if result.status == waiting && impossible == "" {
		mayWait = !s.awaitDeadline(s.readySince().Add(defaultTimeout))
	}
	if mayWait || result.status == working {
		s.recordWait(result.problem)
		s.rereadPods(definition.Pods, result)
		return
	}
	s.stopReadingPods()
	switch {
	case impossible != "":
		s.skip(problem(events.ReasonImpossible, "%s: %s", impossible, result.problem.Message))
	case !result.done():
		s.emit(events.StepFailed{StepID: s.id, Problem: result.problem})
	case !wanted:
		s.skip(problem(events.ReasonLeftOut, "its condition does not hold"))
	default:
		s.emit(started)
		s.checkpointDue = s.checkpointDue || definition.Once
		s.settleDoubt()
	}
}

func (s stepRunner) reasonToSkip() events.Problem {
	definition := s.definition
	if definition == nil { // only a replay against another revision can lack it
		return problem(events.ReasonLeftOut, "the plan has no such step")
	}
	if definition.Once && s.Once[s.stepKey(s.id)] {
		return problem(events.ReasonDoneBefore, "it runs only once")
	}
	if why := s.whyNotInTeardown(); why.Reason != "" {
		return why
	}
	if s.renderer.leavesOut(definition.Refers, events.Local) {
		return problem(events.ReasonLeftOut, "it refers to a resource that is left out")
	}
	return events.Problem{}
}

func (r *renderer) evaluateGuards(step *workflow.Step, scope expr.Scope) (wanted bool, items []json.RawMessage, result progress) {
	wanted, result = r.wantedIn(step.When, scope, events.Local)
	if !wanted || step.ForEach == nil {
		return wanted, nil, result
	}
	list, err := step.ForEach.List(scope)
	if err != nil {
		return false, nil, r.explain(err, events.Local)
	}
	for _, value := range list {
		if object, isObject := value.(map[string]any); isObject && step.ItemReads != nil && r.dryRun == nil {
			value = step.ItemReads.Project(object)
		}
		items = append(items, encode(value))
	}
	return true, items, progress{}
}

// readySince is when the step's turn came.
func (s stepRunner) readySince() time.Time {
	since := s.run.Started
	if s.step.Since.After(since) {
		since = s.step.Since
	}
	for _, name := range s.step.After {
		if earlier := s.run.Step(name); earlier != nil && earlier.Ended.After(since) {
			since = earlier.Ended
		}
	}
	return since
}

// doWork takes a running step's present item as far as it can go.
func (t *Turn) doWork(run *Run, step *Step) progress {
	s := t.newStepRunner(run, step)
	if s.definition != nil {
		result := s.readPods(s.definition.PodsInAttempt)
		if !result.done() {
			return result
		}
	}
	if _, result := s.limits(); !result.done() {
		return result
	}
	if s.applies() {
		result := t.awaitEarlierJobs()
		if !result.done() {
			return result
		}
	}
	if s.applies() || step.Name == stepPrune {
		result := s.confirm("")
		if !result.done() {
			return result
		}
	}
	switch step.Name {
	case stepRender:
		return s.renderAhead()
	case stepTest:
		return s.testCharts()
	case stepUninstall:
		return s.uninstallAll()
	case stepApprove:
		return s.approveAhead()
	case stepConverge:
		if run.Purpose == events.Rollback {
			return s.rollBack()
		}
		return overall(s.newApplier(t.Excluded.convergeable(s.renderer.revision), t.Excluded.includes).run())
	case stepPrune:
		return t.prune(s.renderer, s.id, t.Excluded)
	case stepUndo:
		return s.undoAll()
	case stepTeardown:
		return s.tearDown()
	}
	if s.definition == nil {
		return progress{}
	}
	return s.advanceVerb()
}

func (s stepRunner) applies() bool {
	return s.step.Name == stepConverge || s.step.Traits().Applies
}

// iterates is true of a step that does its own work for each item, as a group does not.
func (s stepRunner) iterates() bool {
	return s.definition != nil && s.definition.ForEach != nil && !s.definition.Verb.Traits().IsGroup
}

func (s stepRunner) outOfItems() bool {
	return s.iterates() && len(s.step.work().Outputs) >= len(s.step.work().Items)
}

// sharedVariables are those that a step has beside the run's, whichever of its own items it is at.
func (s stepRunner) sharedVariables() map[string]any {
	variables := s.groupVariables()
	if s.definition != nil {
		for _, id := range s.definition.Pods {
			put(&variables, expr.PodsVariable(id), s.podsValue(id))
		}
	}
	return variables
}

func (s stepRunner) variables(index int) map[string]any {
	variables, items := s.sharedVariables(), s.step.work().Items
	if index >= len(items) {
		return variables
	}
	own := expr.ItemVariables(decode(items[index]), index, len(items))
	if variables == nil {
		return own
	}
	maps.Copy(variables, own)
	return variables
}

func (s stepRunner) scope() expr.Scope {
	return with(s.renderer.scope(events.Local), s.variables(len(s.step.work().Outputs)))
}

func waitsOnObjects(step *Step) bool {
	return step != nil && (step.BuiltIn() || step.Traits().Applies || step.Traits().Deletes)
}

func (s stepRunner) recordWait(waitingFor events.Problem) {
	if s.step.Problem != waitingFor {
		s.emit(events.StepWaited{StepID: s.id, Problem: waitingFor})
	}
}

func (s stepRunner) skip(why events.Problem) {
	s.emit(events.StepSkipped{StepID: s.id, Problem: why})
}

func (s stepRunner) withdrawStep() {
	s.withdrawAll(func(pending *Pending) bool { return pending.Run == s.id.Run && pending.Step == s.id.Step })
}

func (s stepRunner) finishItem(output json.RawMessage) {
	s.stopReadingPods()
	if s.definition != nil && !keepsOutput(s.definition) {
		output = nil
	}
	if s.iterates() {
		if !s.outOfItems() {
			s.emit(events.ItemFinished{StepID: s.id, Output: orNull(output)})
		}
		if !s.outOfItems() {
			return
		}
		output = encode(append([]json.RawMessage{}, s.step.work().Outputs...))
	}
	succeeded := events.StepSucceeded{StepID: s.id}
	if s.definition != nil && keepsOutput(s.definition) {
		succeeded.Output = orNull(output)
		s.renderers = nil
	}
	s.emit(succeeded)
	s.followRenames(s.stepKey(s.id))
}

func (s stepRunner) retryOrFail(cause events.Problem) {
	s.stopReadingPods()
	hopeless := cause.Reason == events.ReasonInvalid || cause.Reason == events.ReasonExpression || cause.Reason == events.ReasonOutputLost || asksToRemake(cause)
	if namesDeletedPod(s.definition, cause) {
		hopeless, cause.Message = true, cause.Message+"; a retry starts the plan over with the present pods, and a skip goes on without this one"
	}
	limits, _ := s.limits()
	if hopeless || s.step.Retries >= limits.Retries {
		if s.step.Attempt > 1 && !hopeless {
			cause.Message = fmt.Sprintf("failed %d times: %s", s.step.Attempt, cause.Message)
		}
		s.emit(events.StepFailed{StepID: s.id, Problem: cause})
		return
	}
	pause := min(firstRetryPause<<min(s.step.Retries, 10), longestPause)
	if pending := s.awaitingReply(s.id); pending != nil {
		pause = max(pause, pending.QuietUntil(s.Time).Sub(s.Time))
	}
	s.withdrawStep()
	again := problem(events.ReasonBackoff, "attempt %d failed, and will be tried again: %s", s.step.Attempt, cause.Message)
	again.Object = cause.Object
	s.emit(events.StepRetried{StepID: s.id, Problem: again, At: s.Time.Add(pause)})
}
