package engine

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Phase is how a run or a step stands.
type Phase string

// The phases of runs and steps. Only a step is Waiting (for its turn) or
// Skipped, and only a run is Parked or Superseded.
const (
	Waiting    Phase = "Pending"
	Running    Phase = "Running"
	Parked     Phase = "Parked"
	Succeeded  Phase = "Succeeded"
	Skipped    Phase = "Skipped"
	Failed     Phase = "Failed"
	Superseded Phase = "Superseded"
)

// The steps that the engine adds: the first two before a plan's own, and the others after.
const (
	stepRender    = "(render)"
	stepApprove   = "(approve)"
	stepConverge  = "(converge)"
	stepPrune     = "(prune)"
	stepTest      = "(test)"
	stepUndo      = "(undo)"
	stepUninstall = "(uninstall)"
	stepTeardown  = "(teardown)"
)

// Run is one execution of one plan.
type Run struct {
	Number  int            `json:"number"`
	Plan    string         `json:"plan"`
	Purpose events.Purpose `json:"purpose"`
	Cause   string         `json:"cause,omitempty"`
	Phase   Phase          `json:"phase"`
	Started time.Time      `json:"started"`
	Ended   time.Time      `json:"ended,omitzero"`
	// Resumed is when it was last taken up again after failing.
	Resumed time.Time `json:"resumed,omitzero"`
	// Trace is the traceparent of the record that started the run.
	Trace string `json:"trace,omitempty"`

	Inputs *events.Inputs  `json:"inputs,omitempty"`
	Args   json.RawMessage `json:"args,omitempty"`
	Then   []string        `json:"then,omitempty"`
	Steps  []Step          `json:"steps,omitempty"`
	// HasIssued means that the run has issued a command.
	HasIssued bool  `json:"effective,omitempty"`
	Reach     reach `json:"reach,omitempty"`
	// Window is nil for a run that has none.
	Window *RunWindow `json:"window,omitempty"`
	// Handles is the failure that started an onFailure plan.
	Handles *events.Failure `json:"handles,omitempty"`

	FailedStep string         `json:"failedStep,omitempty"`
	Failure    events.Problem `json:"failure,omitzero"`
	// KeepsTrying means that the failed run resumes by itself if its step completes after all.
	KeepsTrying bool `json:"patient,omitempty"`
	// Handled means that onFailure plans followed, so the run can only start over.
	Handled bool `json:"handled,omitempty"`
	// MayRemake means that a person has agreed to have deleted objects made again from the last successful inputs.
	MayRemake bool `json:"mayRemake,omitempty"`
	// OverlaysNoted means that its [events.OverlayLeft] has been recorded.
	OverlaysNoted bool `json:"overlaysNoted,omitempty"`
}

// Step is the progress of one step.
type Step struct {
	events.PlannedStep
	Phase   Phase     `json:"phase"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Problem is what it waits for, or why it failed or was skipped.
	Problem events.Problem `json:"problem,omitzero"`

	// Attempt counts from 1 for each item. Since and Position are where the present attempt began.
	// Before the first, Since is the earliest that its turn can have come.
	Attempt  int       `json:"attempt,omitempty"`
	Retries  int       `json:"retries,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Position int64     `json:"position,omitempty"`

	Approved bool `json:"approved,omitempty"`
	// Confirming lists the objects whose data an approval would give up.
	Confirming []events.Ref `json:"confirming,omitempty"`
	// Output is set for a step of a group. Those of other steps outlast their runs, in [State.Outputs].
	Output json.RawMessage `json:"output,omitempty"`
	// Work is nil for most steps, and for all that have succeeded.
	Work *StepWork `json:"work,omitempty"`
}

// StepWork is what a step has under way, if it has items, a Job, a command that
// replies, or batches. It is never changed, only replaced.
type StepWork struct {
	// Outputs has one element for each item that is done.
	Items   []json.RawMessage `json:"items,omitempty"`
	Outputs []json.RawMessage `json:"outputs,omitempty"`

	Job events.Ref `json:"job,omitzero"`
	// Reply is the final result of the attempt's command, if that is one that replies. An undo leaves one only if it fails.
	Reply *events.Result `json:"reply,omitempty"`

	// MayHaveRun is set only in a checkpoint. It means that the attempt has issued a command that must not be repeated.
	MayHaveRun bool `json:"mayHaveRun,omitempty"`
	// PodLists has the value of each pods(ID) for the present attempt. Eviction lasts for all the attempts at an item.
	PodLists         map[string]json.RawMessage `json:"podLists,omitempty"`
	Eviction         *events.Eviction           `json:"eviction,omitempty"`
	EvictionAdvanced time.Time                  `json:"evictionAdvanced,omitzero"`

	Batch     []string                  `json:"batch,omitempty"`
	Batched   []string                  `json:"batched,omitempty"`
	Tolerated map[string]events.Problem `json:"tolerated,omitempty"`

	ItemBatches itemBatches `json:"itemBatches,omitzero"`

	Group groupWork `json:"group,omitzero"`
}

var noWork StepWork

func (s *Step) work() *StepWork { return cmp.Or(s.Work, &noWork) }

// editWork replaces the step's work with a copy that the caller may change.
func (s *Step) editWork() *StepWork {
	s.Work = new(*s.work())
	return s.Work
}

// BuiltIn reports whether the engine added the step.
func (s *Step) BuiltIn() bool { return strings.HasPrefix(s.Name, "(") }

// StepName is how a step's name is shown: without the parentheses that set the engine's own apart.
func StepName(name string) string { return strings.Trim(name, "()") }

// Done reports whether later steps may go ahead.
func (s *Step) Done() bool { return s.Phase == Succeeded || s.Phase == Skipped }

func (s *Step) failed() bool { return s.Phase == Failed }

func (s *Step) isNamed(name string) bool { return StepIsMeant(s.Name, name) }

func (s *Step) awaitsApproval() bool {
	return s.Phase == Running && s.Problem.Reason == events.ReasonApproval && !s.Approved
}

// Step returns the step with a name, or nil.
func (r *Run) Step(name string) *Step {
	return r.anyStep(func(step *Step) bool { return step.Name == name })
}

// Converges reports whether the run's purpose is to bring the cluster to its inputs.
func (r *Run) Converges() bool { return r.Purpose == events.Converge || r.Purpose == events.Rollback }

// Unfinished reports whether the run is active or parked.
func (r *Run) Unfinished() bool { return r.Phase == Running || r.Phase == Parked }

func (r *Run) anyStep(match func(*Step) bool) *Step {
	for i := range r.Steps {
		if match(&r.Steps[i]) {
			return &r.Steps[i]
		}
	}
	return nil
}

func (r *Run) clone() *Run {
	clone := *r
	clone.Steps = slices.Clone(r.Steps)
	return &clone
}

// Run returns the run with a number, or nil if the state no longer holds it.
func (s *State) Run(number int) *Run {
	return s.lastRun(func(run *Run) bool { return run.Number == number })
}

// Active returns the one run that may have effects, or nil.
func (s *State) Active() *Run {
	return s.lastRun(func(run *Run) bool { return run.Phase == Running })
}

// Change returns the latest converging run unless it has succeeded or been superseded, or nil.
func (s *State) Change() *Run {
	return s.lastRun(func(run *Run) bool {
		return run.Purpose == events.Converge && (run.Unfinished() || run.Phase == Failed)
	})
}

// Teardown returns the run that ends the incarnation, or nil if it has not started.
func (s *State) Teardown() *Run {
	return s.lastRun(func(run *Run) bool { return run.Purpose == events.Teardown && run.Phase != Superseded })
}

func (s *State) lastRun(match func(*Run) bool) *Run {
	for _, run := range slices.Backward(s.Runs) {
		if match(run) {
			return run
		}
	}
	return nil
}

// exclusions are what the latest change has given up on: the resources of steps that a user skipped, and the targets and
// items whose failure a batch tolerated. Converging on them after the last step would only fail again.
type exclusions struct {
	Resources []string     `json:"resources,omitempty"`
	Targets   []string     `json:"targets,omitempty"`
	Objects   []events.Ref `json:"objects,omitempty"`
}

func (e exclusions) includes(target string) bool { return !slices.Contains(e.Targets, target) }

// covers reports whether a resource is excluded in a target. One that reads an
// excluded resource is too, since it may never render.
func (e exclusions) covers(resource *workflow.Resource, target string) bool {
	excluded := func(id string) bool { return slices.Contains(e.Resources, id) }
	return excluded(resource.ID) || slices.ContainsFunc(resource.Refers, excluded) || !e.includes(target)
}

// convergeable lists the resources that converging applies.
func (e exclusions) convergeable(revision *workflow.Revision) []*workflow.Resource {
	return slices.DeleteFunc(slices.Clone(revision.Resources), func(resource *workflow.Resource) bool {
		return resource.Manual || slices.Contains(e.Resources, resource.ID)
	})
}
