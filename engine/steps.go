package engine

import (
	"encoding/json"
	"fmt"
	"slices"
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

// task is a step of a run, with what is needed to evaluate it.
type task struct {
	*Turn
	run  *Run
	step *Step
	id   events.StepID
	// definition is nil for the engine's own steps, and r for a teardown with no inputs.
	definition *workflow.Step
	r          *renderer
}

func (t *Turn) task(run *Run, step *Step) task {
	k := task{Turn: t, run: run, step: step, id: events.StepID{Run: run.Number, Step: step.Name}}
	if run.Inputs != nil {
		k.r = t.renderer(run.Inputs, run)
	}
	if plan := t.plan(run); plan != nil && !step.BuiltIn() {
		if i := slices.IndexFunc(plan.Steps, func(s *workflow.Step) bool { return s.Name == step.Name }); i >= 0 {
			k.definition = plan.Steps[i]
		}
	}
	return k
}

// advanceStep takes a step as far as it can go. While a run drains, it starts no further item or attempt.
func (t *Turn) advanceStep(run *Run, step *Step, draining bool) {
	k := t.task(run, step)
	if step.Phase == Waiting && !k.begin() {
		return
	}
	for step.Phase == Running && t.due(step.Since) {
		result := k.withinTimeout(k.outputsWithinLimit(t.work(run, step)))
		if why := k.impossible(result); why != "" {
			k.withdrawStep()
			k.skip(problem(events.ReasonImpossible, "%s: %s", why, result.problem.Message))
			return
		}
		switch {
		case result.done():
			k.finishItem(result.output)
		case result.failed():
			k.retryOrFail(result.problem)
		default:
			k.announce(result.problem)
			return
		}
		if draining {
			return
		}
	}
}

// begin starts or skips a step, and reports whether it is now running.
func (k task) begin() bool {
	definition := k.definition
	if definition == nil {
		if !k.step.BuiltIn() { // only a replay against another definition can lack it
			k.skip(problem(events.ReasonLeftOut, "the plan has no such step"))
			return false
		}
		k.emit(events.StepStarted{StepID: k.id})
		return true
	}
	if why := k.reasonToSkip(); why.Reason != "" {
		k.skip(why)
		return false
	}
	wanted, items, result := k.evaluateGuards()
	switch {
	case result.standing == waiting && k.impossible(result) == "" && !k.due(k.readySince().Add(defaultTimeout)):
		k.announce(result.problem)
	case !result.done() && k.impossible(result) != "":
		k.skip(problem(events.ReasonImpossible, "%s: %s", k.impossible(result), result.problem.Message))
	case !result.done():
		k.emit(events.StepFailed{StepID: k.id, Problem: result.problem})
	case !wanted:
		k.skip(problem(events.ReasonLeftOut, "its condition does not hold"))
	default:
		k.emit(events.StepStarted{StepID: k.id, Once: definition.Once, Items: items})
		k.checkpointDue = k.checkpointDue || definition.Once
		k.settleDoubt()
	}
	return k.step.Phase == Running
}

func (k task) reasonToSkip() events.Problem {
	definition := k.definition
	if definition.Once && k.Once[k.stepKey(k.id)] {
		return problem(events.ReasonDoneBefore, "it runs only once")
	}
	if why := k.whyNotInTeardown(); why.Reason != "" {
		return why
	}
	for _, template := range []*expr.Template{definition.ForEach, definition.With, definition.Job, definition.Wait, definition.Input} {
		if template != nil && k.r.leavesOut(template.Mentions(), events.Local) {
			return problem(events.ReasonLeftOut, "it refers to a resource that is left out")
		}
	}
	return events.Problem{}
}

func (k task) evaluateGuards() (wanted bool, items []json.RawMessage, result progress) {
	scope := k.r.scope(events.Local)
	if when := k.definition.When; when != nil {
		if wanted, err := when.Bool(scope); err != nil {
			return false, nil, k.r.explain(err, events.Local)
		} else if !wanted {
			return false, nil, progress{}
		}
	}
	if forEach := k.definition.ForEach; forEach != nil {
		list, err := forEach.List(scope)
		if err != nil {
			return false, nil, k.r.explain(err, events.Local)
		}
		for _, value := range list {
			items = append(items, encode(value))
		}
	}
	return true, items, progress{}
}

// readySince is when the step's turn came.
func (k task) readySince() time.Time {
	since := k.run.Started
	for _, name := range k.step.After {
		if earlier := k.run.Step(name); earlier != nil && earlier.Ended.After(since) {
			since = earlier.Ended
		}
	}
	return since
}

// work does what a step's verb says, for its present item.
func (t *Turn) work(run *Run, step *Step) progress {
	k := t.task(run, step)
	if k.applies() {
		if result := t.awaitEarlierJobs(); !result.done() {
			return result
		}
	}
	if k.applies() || step.Name == stepPrune {
		if result := k.confirm(""); !result.done() {
			return result
		}
	}
	switch step.Name {
	case stepApprove:
		return k.approveAhead()
	case stepConverge:
		if run.Purpose == events.Rollback {
			return k.rollBack()
		}
		return overall(k.rollout(t.Spared.convergeable(k.r.revision), t.Spared.includes).run())
	case stepPrune:
		return t.prune(k.r, k.id, t.Spared)
	case stepUndo:
		return k.undoAll()
	case stepTeardown:
		return k.tearDown()
	}
	if k.definition == nil {
		return progress{}
	}
	if k.definition.Verb == workflow.VerbCall {
		return k.call()
	}
	if k.outOfItems() {
		return progress{}
	}
	switch k.definition.Verb {
	case workflow.VerbApply:
		return k.apply()
	case workflow.VerbDelete:
		return k.delete()
	case workflow.VerbJob:
		return k.job()
	case workflow.VerbWait:
		return k.waitUntil()
	case workflow.VerbSleep:
		return k.sleep()
	default:
		return k.approve()
	}
}

func (k task) applies() bool {
	return k.step.Name == stepConverge || k.step.Verb == string(workflow.VerbApply)
}

func (k task) iterates() bool { return k.definition != nil && k.definition.ForEach != nil }
func (k task) outOfItems() bool {
	return k.iterates() && len(k.step.work().Outputs) >= len(k.step.work().Items)
}

func (k task) variables(index int) map[string]any {
	if index >= len(k.step.work().Items) {
		return nil
	}
	return expr.ItemVariables(decode(k.step.work().Items[index]), index, len(k.step.work().Items))
}

func (k task) scope() expr.Scope {
	return with(k.r.scope(events.Local), k.variables(len(k.step.work().Outputs)))
}

func (k task) timeout() time.Duration {
	timeout := defaultTimeout
	switch {
	case k.step.Name == stepTeardown || k.step.Name == stepApprove || k.step.Confirming != nil && k.step.Problem.Reason == events.ReasonApproval:
		return 0
	case k.definition == nil:
	case k.definition.Batch != nil:
		return 0 // each batch has the timeout to itself
	case k.definition.Timeout > 0 || !k.cascading():
		timeout = k.definition.Timeout
	}
	// A resource's own timeout holds while it is the one being waited for.
	if entry := k.Objects.Get(k.step.Problem.Object); entry != nil && k.applies() {
		if resource := k.r.revision.Resource(entry.Resource); resource != nil && resource.Timeout > 0 {
			return resource.Timeout
		}
	}
	return timeout
}

func (k task) withinTimeout(result progress) progress {
	if result.standing != waiting {
		return result
	}
	k.announce(result.problem)
	if timeout := k.timeout(); timeout > 0 && k.due(k.step.Since.Add(timeout)) {
		return timedOut(result, timeout)
	}
	return result
}

func timedOut(result progress, timeout time.Duration) progress {
	return fail(events.ReasonTimeout, "timed out after %s: %s", timeout, result.problem.Message).about(result.problem.Object)
}

func waitsOnObjects(step *Step) bool {
	return step != nil && (step.BuiltIn() || step.Verb == string(workflow.VerbApply) || step.Verb == string(workflow.VerbDelete))
}

func (k task) announce(waitingFor events.Problem) {
	if k.step.Problem != waitingFor {
		k.emit(events.StepWaited{StepID: k.id, Problem: waitingFor})
	}
}

func (k task) skip(why events.Problem) {
	k.emit(events.StepSkipped{StepID: k.id, Problem: why})
}

func (k task) withdrawStep() {
	k.withdrawAll(func(pending *Pending) bool { return pending.Run == k.id.Run && pending.Step == k.id.Step })
}

func (k task) finishItem(output json.RawMessage) {
	hasOutput := k.definition != nil && (k.definition.Verb == workflow.VerbJob || k.definition.Verb == workflow.VerbCall)
	if k.iterates() {
		if !k.outOfItems() {
			k.emit(events.ItemFinished{StepID: k.id, Output: orNull(output)})
		}
		if !k.outOfItems() {
			return
		}
		output = encode(append([]json.RawMessage{}, k.step.work().Outputs...))
	}
	succeeded := events.StepSucceeded{StepID: k.id}
	if hasOutput {
		succeeded.Output = orNull(output)
		k.renderers = nil
	}
	k.emit(succeeded)
	k.followRenames(k.stepKey(k.id))
}

func (k task) retryOrFail(cause events.Problem) {
	hopeless := cause.Reason == events.ReasonInvalid || cause.Reason == events.ReasonExpression || cause.Reason == events.ReasonOutputLost
	if k.definition == nil || hopeless || k.step.Retries >= k.definition.Retries {
		if k.step.Attempt > 1 && !hopeless {
			cause.Message = fmt.Sprintf("failed %d times: %s", k.step.Attempt, cause.Message)
		}
		k.emit(events.StepFailed{StepID: k.id, Problem: cause})
		return
	}
	k.withdrawStep()
	pause := min(firstRetryPause<<min(k.step.Retries, 10), longestPause)
	again := problem(events.ReasonBackoff, "attempt %d failed, and will be tried again: %s", k.step.Attempt, cause.Message)
	again.Object = cause.Object
	k.emit(events.StepRetried{StepID: k.id, Problem: again, At: k.Time.Add(pause)})
}
