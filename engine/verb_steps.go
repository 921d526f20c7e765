package engine

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// group is done once all its items are. [Turn.advanceGroup] takes them through their steps.
func (s stepRunner) group() progress {
	if done, total := s.step.ItemsDone(); done < total {
		return busy()
	}
	outputs := make([]json.RawMessage, len(s.step.work().Items))
	for index := range outputs {
		outputs[index] = orNull(s.step.work().Group.Outputs[index])
	}
	return progress{output: encode(outputs)}
}

// advanceGroup advances the group at a place in the run, and the steps of its items. Those are put in after it and
// taken out again, so a pointer to a step does not last.
func (t *Turn) advanceGroup(run *Run, at int) {
	group := func() *Step { return &run.Steps[at] }
	if group().Phase == Waiting {
		t.advanceStep(run, group(), false)
	}
	if group().Phase != Running {
		return
	}
	definition := t.plan(run).Step(group().Name)
	for _, item := range group().work().Group.Open {
		t.advanceItem(run, definition, item.Name)
	}
	var names []string
	for definition != nil && group().hasRoomForItem() && run.anyStep((*Step).failed) == nil {
		if names == nil {
			names = itemNames(group().work().Items)
		}
		index := group().work().Group.Started
		id := events.StepID{Run: run.Number, Step: group().Name}
		t.emit(events.ItemStarted{StepID: id, Index: index, Item: names[index], Steps: stepsOfItem(definition, names[index])})
		t.advanceItem(run, definition, names[index])
	}
	t.advanceStep(run, group(), false)
}

func (s *Step) hasRoomForItem() bool {
	work := s.work()
	return work.Group.Started < len(work.Items) && len(work.Group.Open) < max(work.Group.Parallel, 1)
}

// advanceItem moves each step of an item that may move, and finishes the item once all are done.
func (t *Turn) advanceItem(run *Run, group *workflow.Step, item string) {
	if group == nil { // only a replay against another revision can lack it
		return
	}
	steps := run.stepsOfItem(group.Name, item)
	for _, step := range steps {
		mayMove := step.Phase == Running || step.Phase == Waiting && !followsUnfinished(run, step)
		if mayMove && run.anyStep((*Step).failed) == nil {
			t.advanceStep(run, step, false)
		}
	}
	if slices.ContainsFunc(steps, func(step *Step) bool { return !step.Done() }) {
		return
	}
	finished := events.ItemFinished{StepID: events.StepID{Run: run.Number, Step: group.Name}, Item: item}
	if group.OutputIsRead {
		finished.Output = encode(itemOutputs(steps))
	}
	t.emit(finished)
}

func stepsOfItem(group *workflow.Step, item string) []events.PlannedStep {
	steps := make([]events.PlannedStep, len(group.Steps))
	for i, step := range group.Steps {
		steps[i] = events.PlannedStep{Name: workflow.NameInItem(step.Name, item), Verb: string(step.Verb)}
		for _, earlier := range step.After {
			steps[i].After = append(steps[i].After, workflow.NameInItem(earlier, item))
		}
	}
	return steps
}

// itemName allows what needs no quoting in a shell, and cannot be taken for an option.
var itemName = regexp.MustCompile(`^\w[-\w.]{0,99}$`)

// itemNames calls each item by its name, or by itself if it is a scalar. Unless that tells them all apart, each goes by its index.
func itemNames(items []json.RawMessage) []string {
	names, taken := make([]string, len(items)), map[string]bool{}
	for index, item := range items {
		switch value := decode(item).(type) {
		case string:
			names[index] = value
		case int64:
			names[index] = strconv.FormatInt(value, 10)
		default:
			names[index] = nameOf(value)
		}
		if itemName.MatchString(names[index]) {
			taken[names[index]] = true
		}
	}
	if len(taken) < len(items) {
		for index := range names {
			names[index] = strconv.Itoa(index)
		}
	}
	return names
}

func itemOutputs(steps []*Step) map[string]any {
	outputs := map[string]any{}
	for _, step := range steps {
		if _, _, name := workflow.SplitStepName(step.Name); step.Output != nil {
			outputs[name] = decode(step.Output)
		}
	}
	return outputs
}

// groupVariables gives what a step of a group sees of its item: item, index, and the outputs of the item's earlier steps.
func (s stepRunner) groupVariables() map[string]any {
	group, item := s.run.ItemOf(s.step)
	if group == nil {
		return nil
	}
	items := group.work().Items
	variables := expr.ItemVariables(decode(items[item.Index]), item.Index, len(items))
	outputs := outputTree(s.Outputs)
	ofPlan, _ := outputs[s.run.Plan].(map[string]any)
	put(&ofPlan, group.Name, any(itemOutputs(s.run.stepsOfItem(group.Name, item.Name))))
	outputs[s.run.Plan], variables[expr.VarOutputs] = ofPlan, outputs
	return variables
}

// keepsOutput reports whether a step's output is stored. Those that add up over many items are only if something reads them.
func keepsOutput(definition *workflow.Step) bool {
	traits := definition.Verb.Traits()
	addsUp := traits.IsGroup || definition.Group != nil || traits.RunsInPod && definition.ForEach != nil
	return traits.HasOutput && (definition.OutputIsRead || !addsUp)
}
