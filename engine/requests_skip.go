package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

func (t *Turn) requestSkip(request events.Request) (acceptance, error) {
	if run := t.runToSkipWindowOf(request); run != nil {
		return t.skipWindow(run, request)
	}
	has := func(run *Run) bool { return run.toSkip(request.Step) != nil }
	run := cmp.Or(t.runMeantBy(request, func(run *Run) bool { return run.Unfinished() && has(run) }), t.failedRun(request, has))
	if run == nil {
		return acceptance{}, nothingTo(strings.TrimSpace("skip "+request.Step), request)
	}
	steps := run.toSkip(request.Step)
	name := StepName(steps[0].Name)
	if len(steps) > 1 {
		name = request.Step
	}
	for _, step := range steps {
		if err := t.maySkip(run, step); err != nil {
			return acceptance{}, err
		}
	}
	switch {
	case run.Handled:
		return acceptance{}, fmt.Errorf("the onFailure plans of run %d have run, so it can only be retried from its start", run.Number)
	case run.Phase == Failed:
		if err := t.mayResume(run); err != nil {
			return acceptance{}, err
		}
	}
	for _, step := range steps {
		t.skipByRequest(run, step, problem(events.ReasonRequested, "%s", attributed("skipped", request)))
	}
	if run.Phase == Failed {
		t.emit(events.RunResumed{Run: run.Number})
	}
	return acceptance{fmt.Sprintf("step %s of run %d (%s) is skipped", name, run.Number, run.Plan), run.Number}, nil
}

// toSkip gives the step that a request means, or for GROUP/ITEM all that is left of that item. With no name it is the one that has failed or is running.
func (r *Run) toSkip(name string) []*Step {
	meant := func(step *Step) bool {
		if name == "" {
			return (step.Phase == Failed || step.Phase == Running) && !step.HasItemsOpen()
		}
		return step.isNamed(name) && !step.Done()
	}
	exact := func(step *Step) bool { return step.Name == name && meant(step) }
	failed := func(step *Step) bool { return step.Name == r.FailedStep && meant(step) }
	if step := cmp.Or(r.anyStep(exact), r.anyStep(failed), r.anyStep(meant)); step != nil {
		return []*Step{step}
	}
	if left := slices.DeleteFunc(r.stepsUnder(name), (*Step).Done); len(left) > 0 {
		return left
	}
	return nil
}

func (t *Turn) maySkip(run *Run, step *Step) error {
	asks := func(step *Step) bool {
		reason := step.Problem.Reason
		return !step.Done() && (step.Traits().AsksApproval || reason == events.ReasonApproval || reason == events.ReasonRejected)
	}
	switch {
	case step.Name == stepTeardown:
		return errors.New("the teardown itself cannot be skipped; abandon it instead")
	case asks(step):
		return fmt.Errorf("step %s needs an approval, not a skip; retry the run if it has failed, then approve", StepName(step.Name))
	case t.willAsk(run, step) || slices.ContainsFunc(run.stepsUnder(step.Name), asks):
		return fmt.Errorf("skipping all of %s would pass over an approval; skip the step of it that is in the way, or cancel the run", step.Name)
	}
	return nil
}

// willAsk is true of a group with an approve step, while it has items that have not begun.
func (t *Turn) willAsk(run *Run, group *Step) bool {
	definition := t.plan(run).Step(group.Name)
	hasMore := group.Attempt == 0 || group.work().Group.Started < len(group.work().Items)
	return definition != nil && !group.Done() && hasMore &&
		slices.ContainsFunc(definition.Steps, func(step *workflow.Step) bool { return step.Verb.Traits().AsksApproval })
}

func (t *Turn) skipByRequest(run *Run, step *Step, why events.Problem) {
	for _, inner := range slices.DeleteFunc(run.stepsUnder(step.Name), (*Step).Done) {
		t.skipByRequest(run, inner, why)
	}
	s := t.newStepRunner(run, step)
	s.withdrawStep()
	skipped := events.StepSkipped{StepID: s.id, Problem: why}
	if run.Converges() && s.definition != nil {
		if !s.outOfReach() { // the other targets still get the change, and these when they return
			skipped.Resources = s.definition.Resources
		}
		for _, inner := range s.definition.Steps {
			skipped.Resources = slices.Concat(skipped.Resources, inner.Resources)
		}
	} else if entry := t.Objects.Get(step.Problem.Object); run.Converges() && entry != nil {
		skipped.Resources = []string{entry.Resource}
	}
	t.emit(skipped)
}
