package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// bypassedApproval says how a plan would apply a change that a later plan asks approval for, or is empty if it would not.
// Every plan applies the whole of the new inputs, so the earlier plan must then ask as well.
func (r *renderer) bypassedApproval(plan *workflow.Plan, then []string) string {
	if plan == nil || r.state.Succeeded == nil {
		return ""
	}
	for _, name := range then {
		guard := r.revision.Plan(name)
		if guard == nil || !slices.ContainsFunc(guard.Steps, func(step *workflow.Step) bool { return r.asks(guard, step) }) {
			continue
		}
		change := changeTo(r.state, r.revision, r.inputs, r.revisions)
		paths, resources := change.paths(guard), change.resources(guard)
		approved := map[string]bool{}
		for _, step := range plan.Steps {
			approved[step.Name] = r.asks(plan, step) || slices.ContainsFunc(step.After, func(name string) bool { return approved[name] })
			approved[step.Name] = approved[step.Name] || step.Group != nil && approved[step.Group.Name]
			if approved[step.Name] || !step.Verb.Traits().Applies || !r.mayRun(plan, step) {
				continue
			}
			for _, id := range step.Resources {
				resource := r.revision.Resource(id)
				if change.revises(guard) || slices.Contains(resources, id) || readsAny(resource, paths) || step.With.ReadsAny(paths) {
					return fmt.Sprintf("step %s applies %s with a change that plan %s asks approval for", step.Name, id, guard.Name)
				}
			}
		}
	}
	return ""
}

func (r *renderer) asks(plan *workflow.Plan, step *workflow.Step) bool {
	return step.Verb.Traits().AsksApproval && r.mayRun(plan, step)
}

// mayRun is true unless a step is known not to run.
func (r *renderer) mayRun(plan *workflow.Plan, step *workflow.Step) bool {
	if step.Once && r.state.Once[plan.Name+"/"+step.Name] || step.Group != nil && !r.mayRun(plan, step.Group) {
		return false
	}
	wanted, result := r.wanted(step.When, events.Local)
	return wanted || !result.done()
}

// afterApproval puts the engine's own approval before all other steps.
func afterApproval(steps []events.PlannedStep) []events.PlannedStep {
	return withFirst(steps, events.PlannedStep{Name: stepApprove, Verb: string(workflow.VerbApprove)})
}

func withFirst(steps []events.PlannedStep, first events.PlannedStep) []events.PlannedStep {
	for i := range steps {
		if len(steps[i].After) == 0 {
			steps[i].After = []string{first.Name}
		}
	}
	return slices.Insert(steps, 0, first)
}

func (s stepRunner) approveAhead() progress {
	return s.confirm(s.renderer.bypassedApproval(s.plan(s.run), s.run.Then))
}

// question is what the approver of a waiting step is asked, or else why its run began.
func question(run *Run, step *Step) string {
	if _, message, found := strings.Cut(step.Problem.Message, "waiting for approval: "); found && message != "" {
		return message
	}
	return run.Cause
}

// teardownAwaitsApprover reports whether abandoning the teardown would pass over an approval.
func (t *Turn) teardownAwaitsApprover() bool {
	if t.Deletion.Orphan { // every step is skipped in any case
		return false
	}
	if run := t.Teardown(); run != nil {
		return run.anyStep(func(step *Step) bool {
			return step.Traits().AsksApproval && !step.Done() && !step.Approved || t.willAsk(run, step)
		}) != nil
	}
	return slices.ContainsFunc(t.revisions, func(known hashedRevision) bool {
		return known.revision.Plan(planDelete).AsksApproval()
	})
}
