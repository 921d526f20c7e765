package engine

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// groupNotes say how a group takes its items.
func (d *dryRunner) groupNotes(group *workflow.Step, items []json.RawMessage) ([]string, error) {
	scope := d.scope(events.Local)
	notes := noteIfUnknown("for each of ", group.ForEach, scope)
	if notes == nil {
		notes = []string{fmt.Sprintf("for %d items", len(items))}
	}
	parallel, err := group.ParallelIn(scope)
	if parallel == 0 {
		return append(notes, noteIfUnknown("as many at a time as ", group.Parallel, scope)...), err
	}
	return append(notes, fmt.Sprintf("%d at a time", parallel)), err
}

// stepOfGroup renders a step for each of its group's items. It is left out only if it is for all of them.
func (d *dryRunner) stepOfGroup(step *workflow.Step) (RenderedStep, error) {
	all := RenderedStep{Name: step.Name, Verb: step.Verb, After: step.After, Resources: step.Resources, Handler: step.Handler}
	var items []json.RawMessage
	if !d.leavesOut(step.Group.Refers, events.Local) {
		_, items, _ = d.evaluateGuards(step.Group, d.scope(events.Local)) // the group has reported any failure
	}
	if len(items) == 0 {
		all.Notes = []string{"left out with " + step.Group.Name}
	}
	size := 0
	for index, item := range items {
		one, err := d.stepIn(step, with(d.scope(events.Local), expr.ItemVariables(decode(item), index, len(items))))
		if err != nil {
			return all, err
		}
		size += len(encode(one.Values))
		if err := workflow.CheckRenderedSize(size); err != nil {
			return all, fmt.Errorf("steps[%s]: %w", step.Name, err)
		}
		if index > 0 && !slices.Equal(all.Notes, one.Notes) {
			one.Notes = []string{"only for some items"}
		}
		all.Notes, all.Values = one.Notes, append(all.Values, one.Values...)
	}
	return all, nil
}
