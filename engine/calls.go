package engine

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/events"
)

func (t *Turn) pendingCall(id events.StepID) *Pending {
	for _, pending := range t.Pending { // a step has at most one
		if pending.Call != nil && pending.Run == id.Run && pending.Step == id.Step {
			return pending
		}
	}
	return nil
}

// callInProgress reports on the step's pending call, or its reply.
func (k task) callInProgress() (progress, bool) {
	if pending := k.pendingCall(k.id); pending != nil {
		return awaitCommand(pending), true
	}
	switch reply := k.step.work().Reply; {
	case reply == nil:
		return progress{}, false
	case reply.Outcome == events.Failed:
		return fail(reply.Reason, "%s", reply.Message), true
	default:
		return progress{output: reply.Output}, true
	}
}

// call treats a call that has an undo like a resource: made once for each
// input, and undone when that input is no longer wanted.
func (k task) call() progress {
	if result, ok := k.callInProgress(); ok {
		return result
	}
	definition, index := k.definition, len(k.step.work().Outputs)
	slot := definition.Handler + "/" + definition.Name
	if index == 0 {
		k.moveCalls(k.run.Plan, definition)
		if result := k.undoUnwanted(slot); !result.done() {
			return result
		}
	}
	if k.outOfItems() {
		return progress{}
	}
	input, result := k.input(index)
	if !result.done() {
		return result
	}
	call := events.Call{
		Handler: definition.Handler, Input: input, Slot: slot, Undo: definition.Undo,
		Key: derivedID(k.Instance.Incarnation(), strconv.Itoa(k.run.Number), k.step.Name, strconv.Itoa(index), string(input)),
	}
	if i := slices.IndexFunc(k.Undo, func(made events.Call) bool { return made.Slot == slot && bytes.Equal(made.Input, input) }); i >= 0 {
		if made := k.Undo[i]; made.Result != nil {
			return progress{output: made.Result}
		}
		call.Key, call.Repeated = k.Undo[i].Key, true
	}
	return k.send(call)
}

func (k task) input(index int) (json.RawMessage, progress) {
	if k.definition.Input == nil {
		return nil, progress{}
	}
	value, err := k.definition.Input.Eval(with(k.r.scope(events.Local), k.variables(index)))
	if err != nil {
		return nil, k.r.explain(err, events.Local)
	}
	input := encode(value)
	return input, k.itemsWithinLimit(len(input))
}

func (k task) undoUnwanted(slot string) progress {
	if !slices.ContainsFunc(k.Undo, func(made events.Call) bool { return made.Slot == slot }) {
		return progress{}
	}
	count := 1
	if k.iterates() {
		count = len(k.step.work().Items)
	}
	wanted := map[string]bool{}
	for index := range count {
		input, result := k.input(index)
		if !result.done() {
			return result
		}
		wanted[string(input)] = true
	}
	for _, made := range slices.Backward(k.Undo) {
		if made.Slot == slot && !wanted[string(made.Input)] {
			return k.undo(made)
		}
	}
	return progress{}
}

// undoAll reverses every call that stands, the newest first.
func (k task) undoAll() progress {
	if len(k.Undo) == 0 || k.Deletion.Orphan {
		return progress{}
	}
	if result, ok := k.callInProgress(); ok {
		return result
	}
	return k.undo(k.Undo[len(k.Undo)-1])
}

func (k task) undo(made events.Call) progress {
	made.Handler, made.Undo, made.Undoing, made.Repeated = made.Undo, "", true, false
	return k.send(made)
}

func (k task) send(call events.Call) progress {
	k.issue(events.CommandIssued{Command: events.Command{Verb: events.VerbCall, Run: k.id.Run, Step: k.id.Step, Call: &call}})
	return busy()
}
