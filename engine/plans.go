package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// The plans whose names have a meaning.
const (
	planRollback = "rollback"
	planDeploy   = "deploy"
	planUpdate   = "update"
	planDelete   = "delete"
)

// choosePlans returns the plans that take a state to new inputs, in order, and what changed.
// Earlier finds the revision of the last successful inputs.
func choosePlans(state *State, revision *workflow.Revision, inputs *events.Inputs, earlier Revisions) (plans []string, cause string) {
	change := changeTo(state, revision, inputs, earlier)
	return change.plans()
}

func (c *inputChange) plans() (plans []string, cause string) {
	last, inputs, revision := c.from, c.to, c.revision
	if last == nil {
		return []string{planDeploy}, "not yet deployed"
	}
	var causes []string
	for _, plan := range revision.Plans {
		paths := c.paths(plan)
		for _, path := range paths {
			causes = append(causes, strings.TrimPrefix(path.String(), "self."))
		}
		resources := c.resources(plan)
		for _, id := range resources {
			causes = append(causes, "resource "+id)
		}
		if len(paths)+len(resources) > 0 || c.revises(plan) {
			plans = append(plans, plan.Name)
		}
	}
	for _, resource := range revision.Resources {
		if resource.Chart != nil && last.Hash == inputs.Hash && c.renderer(inputs).hasMoved(resource, withRotations) {
			causes = append(causes, "resource "+resource.ID)
		}
	}
	switch {
	case len(causes) > 0:
		slices.Sort(causes)
		cause = strings.Join(slices.Compact(causes), ", ") + " changed"
	case last.Revision != inputs.Revision:
		cause = "the workflow changed"
	case last.Hash == inputs.Hash:
		cause = "the inputs changed back"
	default:
		cause = "an input changed"
	}
	if len(plans) == 0 {
		plans = []string{fallbackPlan(revision)}
	}
	return plans, cause
}

// fallbackPlan is the one for a change that no onChange matches.
func fallbackPlan(revision *workflow.Revision) string {
	if revision.Plan(planUpdate) != nil {
		return planUpdate
	}
	return planDeploy
}

// inputChange compares the last successful inputs with others.
type inputChange struct {
	state    *State
	from, to *events.Inputs
	// revision is that of to, and revisions finds that of from.
	revision  *workflow.Revision
	revisions Revisions
	// partial means that a checkpoint did not keep all of from. What it lacks counts as changed, so that no approval is missed.
	partial bool
	// before and after are decoded when they are first needed.
	before, after map[string]any
	renderers     map[*events.Inputs]*renderer
	// compared holds the differences of resources, by id.
	compared map[string]document.Paths
}

func changeTo(state *State, revision *workflow.Revision, inputs *events.Inputs, earlier Revisions) inputChange {
	return inputChange{state: state, from: state.Succeeded, to: inputs, revision: revision, revisions: earlier, partial: state.SucceededPartial}
}

func (c *inputChange) revises(plan *workflow.Plan) bool {
	return plan.OnRevision && (c.from.Revision != c.to.Revision || c.partial)
}

// paths lists those of a plan's onChange that have changed.
func (c *inputChange) paths(plan *workflow.Plan) (changed document.Paths) {
	for _, path := range plan.OnChange {
		if c.before == nil {
			c.before, c.after = inputTree(c.from), inputTree(c.to)
			c.revision.RenameFieldsFrom(c.revisions(c.from.Revision), c.before["self"])
		}
		was, _ := path.Get(c.before)
		is, _ := path.Get(c.after)
		unknown := c.partial && (path[0] != "self" || reflect.DeepEqual(c.before["self"], c.after["self"]))
		if unknown || !reflect.DeepEqual(was, is) {
			changed = append(changed, path)
		}
	}
	return changed
}

func inputTree(inputs *events.Inputs) map[string]any {
	tree := map[string]any{"self": decode(inputs.Self)}
	for id, value := range inputs.Uses {
		tree[id] = decode(value)
	}
	return tree
}

// start begins a run. Inputs are nil only for the teardown of an instance that never had any.
func (t *Turn) start(started events.RunStarted, inputs *events.Inputs) {
	started.Run = t.LastRun + 1
	var revision *workflow.Revision
	if inputs != nil {
		started.Inputs, revision = inputs.Hash, t.revision(inputs.Revision)
	}
	if plan := planOf(revision, started.Plan, started.Purpose); plan != nil && (started.Purpose != events.Converge || !t.takesBack(revision, inputs)) {
		if started.Args == nil {
			started.Args, _ = planArguments(revision, plan.Name, nil) // a plan that starts by itself has defaults for all
		}
		for _, step := range plan.Steps {
			if step.Group == nil {
				started.Steps = append(started.Steps, events.PlannedStep{Name: step.Name, Verb: string(step.Verb), After: step.After})
			}
		}
	}
	switch started.Purpose {
	case events.Teardown:
		started.Steps = append(started.Steps, events.PlannedStep{Name: stepUndo})
		if slices.ContainsFunc(t.Releases, (*Release).mayHaveDeleteHooks) {
			started.Steps = append(started.Steps, events.PlannedStep{Name: stepUninstall})
		}
		started.Steps = append(started.Steps, events.PlannedStep{Name: stepTeardown})
	case events.Converge, events.Rollback:
		r := newRenderer(t.State, revision, t.revision, inputs, &Run{Number: started.Run, Plan: started.Plan, Purpose: started.Purpose, Args: started.Args}, t.cache)
		if len(started.Then) == 0 {
			started.Steps = append(started.Steps, events.PlannedStep{Name: stepConverge}, events.PlannedStep{Name: stepPrune})
		}
		if r.bypassedApproval(revision.Plan(started.Plan), started.Then) != "" || t.losesData(r, started) {
			started.Steps = afterApproval(started.Steps)
		}
		if !started.Continues {
			started.Expected = r.expected()
		}
		if !started.Continues && started.Purpose == events.Converge {
			started.Steps = r.afterRendering(started.Steps)
		}
	case events.Operate, events.Recover:
		if started.Plan == workflow.PlanTest && revision.Needs().Charts() {
			started.Steps = append(started.Steps, events.PlannedStep{Name: stepTest})
		}
	case events.Repair:
	}
	t.emitStart(started, inputs)
}

// takesBack reports whether inputs return to the last successful ones from a change that had no effect, as when a typo is
// corrected while it waits for approval. There is then nothing to migrate or approve, so the run skips its plan's steps.
func (s *State) takesBack(revision *workflow.Revision, inputs *events.Inputs) bool {
	change := s.Run(s.Converging)
	if change == nil || change.Purpose != events.Converge || change.HasIssued || !s.Converged || s.SucceededPartial || s.HistoryLost {
		return false
	}
	return s.Succeeded != nil && s.Succeeded.Hash == inputs.Hash && s.Attempted != nil && s.Attempted.Hash != inputs.Hash &&
		len(s.Overlays) == 0 && !slices.ContainsFunc(revision.Resources, readsItsRun)
}

func planOf(revision *workflow.Revision, name string, purpose events.Purpose) *workflow.Plan {
	if revision == nil || purpose == events.Rollback || purpose == events.Repair {
		return nil
	}
	return revision.Plan(name)
}

// plan returns a run's definition, or nil if it has no steps but the engine's own.
func (t *Turn) plan(run *Run) *workflow.Plan {
	if run.Inputs == nil {
		return nil
	}
	return planOf(t.revision(run.Inputs.Revision), run.Plan, run.Purpose)
}

func (t *Turn) startChange(cause string) {
	plans, changed := choosePlans(t.State, t.revision(t.Desired.Revision), t.Desired, t.revision)
	if sources := t.rotatedSources(); sources != "" && !t.Outdated() {
		changed = "the secret value " + sources + " changed"
	}
	for _, run := range t.Runs {
		if (run.Converges() || run.Purpose == events.Repair) && run.Phase == Parked {
			t.supersede(run)
		} else if run.Phase == Failed {
			t.withdrawRun(run)
		}
	}
	t.start(events.RunStarted{Plan: plans[0], Purpose: events.Converge, Cause: cmp.Or(cause, changed), Then: rest(plans)}, t.Desired)
}

func rest(plans []string) []string {
	if len(plans) < 2 {
		return nil
	}
	return plans[1:]
}

// startQueued starts the first plan in the queue, or refuses it if it no longer can run.
func (t *Turn) startQueued() {
	queued, inputs := t.Queue[0], t.Succeeded
	if queued.Purpose == events.Recover && (inputs == nil || t.revision(inputs.Revision).Plan(queued.Plan) == nil) {
		inputs = t.Attempted
	}
	started := events.RunStarted{Plan: queued.Plan, Purpose: queued.Purpose, Cause: queued.Cause, Request: queued.Request}
	var err error
	switch {
	case inputs == nil:
		err = fmt.Errorf("plan %q cannot run, since no deploy has succeeded yet", queued.Plan)
	case queued.Purpose != events.Rollback:
		started.Args, err = t.argumentsFor(inputs, queued.Plan, queued.Args)
		err = cmp.Or(err, t.undoesHalfDone(queued, inputs))
	}
	if err != nil {
		t.emit(events.PlanDequeued{Plan: queued.Plan, Refused: err.Error()})
		return
	}
	if change := t.Change(); queued.Purpose == events.Rollback && change != nil {
		t.withdrawRun(change) // one that timed out may still be trying
	}
	t.emit(events.PlanDequeued{Plan: queued.Plan})
	t.start(started, inputs)
}

func planArguments(revision *workflow.Revision, name string, given map[string]string) ([]byte, error) {
	plan := revision.Plan(name)
	if plan == nil {
		var names []string
		for _, plan := range revision.Plans {
			if plan.Name != planDelete {
				names = append(names, plan.Name)
			}
		}
		return nil, fmt.Errorf("there is no plan %q; the plans are %s", name, strings.Join(names, ", "))
	}
	args, err := plan.Args(given)
	if err != nil || len(args) == 0 {
		return nil, err
	}
	return encode(args), nil
}
