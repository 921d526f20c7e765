package engine

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// groupWork is how far a group has got through its items. The steps of those that are open follow it in the run, as GROUP/ITEM/STEP.
type groupWork struct {
	Parallel int `json:"parallel,omitempty"`
	// Started counts the items that have begun. Those of them that are not Open are done.
	Started int        `json:"started,omitempty"`
	Open    []OpenItem `json:"open,omitempty"`
	// Outputs goes by index.
	Outputs map[int]json.RawMessage `json:"outputs,omitempty"`
}

// OpenItem is an item of a group that has begun and is not done.
type OpenItem struct {
	Index int    `json:"index"`
	Name  string `json:"name"`
}

// InGroup reports whether the step is one of an item of a group.
func (s *Step) InGroup() bool { return strings.Contains(s.Name, "/") }

// HasItemsOpen is true of a group whose steps say more than it does about what the run is doing.
func (s *Step) HasItemsOpen() bool { return !s.Done() && len(s.work().Group.Open) > 0 }

// ItemsDone counts a group's items. Both are 0 for any other step, and before the group starts and once it has succeeded.
func (s *Step) ItemsDone() (done, total int) {
	if !s.Traits().IsGroup {
		return 0, 0
	}
	work := s.work()
	return work.Group.Started - len(work.Group.Open), len(work.Items)
}

// ItemOf finds the group and the open item that a step belongs to. The group is nil if there is none.
func (r *Run) ItemOf(step *Step) (*Step, OpenItem) {
	name, item, _ := workflow.SplitStepName(step.Name)
	if name == "" || r.Step(name) == nil {
		return nil, OpenItem{}
	}
	group := r.Step(name)
	for _, open := range group.work().Group.Open {
		if open.Name == item && open.Index >= 0 && open.Index < len(group.work().Items) {
			return group, open
		}
	}
	return nil, OpenItem{}
}

func (r *Run) stepsOfItem(group, item string) []*Step { return r.stepsUnder(group + "/" + item) }

// stepsUnder lists the steps that the run now has of a GROUP, or of a GROUP/ITEM.
func (r *Run) stepsUnder(name string) (steps []*Step) {
	prefix := name + "/"
	for i := range r.Steps {
		if strings.HasPrefix(r.Steps[i].Name, prefix) {
			steps = append(steps, &r.Steps[i])
		}
	}
	return steps
}

// StepIsMeant reports whether what a user wrote can mean a step of a run. A step of a group also
// answers to GROUP/STEP and STEP, and one of the engine's own to its name without the parentheses.
func StepIsMeant(name, written string) bool {
	_, _, short := workflow.SplitStepName(name)
	return name == written || name == "("+written+")" || short == written || workflow.DeclaredName(name) == written
}

func (f *folder) itemStarted(e events.ItemStarted) {
	run, group := f.Run(e.Run), f.step(e.StepID)
	if group.Name == "" {
		return
	}
	work := &group.editWork().Group
	work.Started, work.Open = e.Index+1, append(slices.Clip(work.Open), OpenItem{e.Index, e.Item})
	steps := make([]Step, len(e.Steps))
	for i, planned := range e.Steps {
		steps[i] = Step{PlannedStep: planned, Phase: Waiting, Since: f.Time}
	}
	end := slices.IndexFunc(run.Steps, func(step Step) bool { return step.Name == e.Step }) + 1 + len(run.stepsUnder(e.Step))
	run.Steps = slices.Insert(run.Steps, min(end, len(run.Steps)), steps...)
}

// groupItemFinished takes an item's steps out of the run. It leaves the first that was left undone for each reason,
// since that bears on whether the plan ran in full.
func (f *folder) groupItemFinished(e events.ItemFinished) {
	run, group := f.Run(e.Run), f.step(e.StepID)
	i := slices.IndexFunc(group.work().Group.Open, func(open OpenItem) bool { return open.Name == e.Item })
	if i < 0 {
		return
	}
	work := &group.editWork().Group
	if e.Output != nil {
		work.Outputs = maps.Clone(work.Outputs)
		put(&work.Outputs, work.Open[i].Index, e.Output)
	}
	work.Open = slices.Delete(slices.Clone(work.Open), i, i+1)

	reasons, kept := []events.Reason{events.ReasonLeftOut}, map[string]bool{}
	for _, step := range run.stepsUnder(e.Step) {
		if step.Phase == Skipped && !slices.Contains(reasons, step.Problem.Reason) {
			reasons, kept[step.Name] = append(reasons, step.Problem.Reason), true
		}
	}
	prefix := e.Step + "/" + e.Item + "/"
	run.Steps = slices.DeleteFunc(run.Steps, func(step Step) bool { return strings.HasPrefix(step.Name, prefix) && !kept[step.Name] })
}
