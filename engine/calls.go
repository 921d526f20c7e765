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
func (s stepRunner) callInProgress() (progress, bool) {
	if pending := s.pendingCall(s.id); pending != nil {
		return awaitCommand(pending), true
	}
	switch reply := s.step.work().Reply; {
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
func (s stepRunner) call() progress {
	if result, ok := s.callInProgress(); ok {
		return result
	}
	definition, index := s.definition, len(s.step.work().Outputs)
	slot := definition.Handler + "/" + definition.Name
	if index == 0 {
		s.moveCalls(s.run.Plan, definition)
		if result := s.undoUnwanted(slot); !result.done() {
			return result
		}
	}
	if s.outOfItems() {
		return progress{}
	}
	input, result := s.input(index)
	if !result.done() {
		return result
	}
	call := events.Call{
		Handler: definition.Handler, Input: input, Slot: slot, Undo: definition.Undo,
		Key: derivedID(s.Instance.Incarnation(), strconv.Itoa(s.run.Number), s.step.Name, strconv.Itoa(index), string(input)),
	}
	if i := slices.IndexFunc(s.Undo, func(made events.Call) bool { return made.Slot == slot && bytes.Equal(made.Input, input) }); i >= 0 {
		if made := s.Undo[i]; made.Result != nil {
			return progress{output: made.Result}
		}
		call.Key, call.Repeated = s.Undo[i].Key, true
	}
	return s.send(call)
}

func (s stepRunner) input(index int) (json.RawMessage, progress) {
	if s.definition.Input == nil {
		return nil, progress{}
	}
	value, err := s.definition.Input.Eval(with(s.renderer.scope(events.Local), s.variables(index)))
	if err != nil {
		return nil, s.renderer.explain(err, events.Local)
	}
	input := encode(value)
	return input, s.itemsWithinLimit(len(input))
}

func (s stepRunner) undoUnwanted(slot string) progress {
	if !slices.ContainsFunc(s.Undo, func(made events.Call) bool { return made.Slot == slot }) {
		return progress{}
	}
	count := 1
	if s.iterates() {
		count = len(s.step.work().Items)
	}
	wanted := map[string]bool{}
	for index := range count {
		input, result := s.input(index)
		if !result.done() {
			return result
		}
		wanted[string(input)] = true
	}
	for _, made := range slices.Backward(s.Undo) {
		if made.Slot == slot && !wanted[string(made.Input)] {
			return s.undo(made)
		}
	}
	return progress{}
}

// undoAll reverses every call that stands, the newest first.
func (s stepRunner) undoAll() progress {
	if len(s.Undo) == 0 || s.Deletion.Orphan {
		return progress{}
	}
	if result, ok := s.callInProgress(); ok {
		return result
	}
	return s.undo(s.Undo[len(s.Undo)-1])
}

func (s stepRunner) undo(made events.Call) progress {
	made.Handler, made.Undo, made.Undoing, made.Repeated = made.Undo, "", true, false
	return s.send(made)
}

func (s stepRunner) send(call events.Call) progress {
	s.issue(events.CommandIssued{Command: events.Command{Verb: events.VerbCall, Run: s.id.Run, Step: s.id.Step, Call: &call}})
	return busy()
}

func (f *folder) replied(pending *Pending, result events.Result) {
	call := pending.Call
	if result.Outcome == events.Stale {
		return
	}
	if !call.Undoing || result.Outcome == events.Failed {
		f.step(events.StepID{Run: pending.Run, Step: pending.Step}).editWork().Reply = &result
	}
	switch i := f.undoIndex(call.Key); {
	case call.Undoing == (result.Outcome == events.Returned): // undone, or never done
		f.forgetUndo(call.Key)
	case i >= 0 && !call.Undoing:
		f.Undo[i].Result = orNull(result.Output)
	}
}

func (f *folder) undoIndex(key string) int {
	return slices.IndexFunc(f.Undo, func(call events.Call) bool { return call.Key == key })
}

func (f *folder) forgetUndo(key string) {
	f.Undo = slices.DeleteFunc(f.Undo, func(call events.Call) bool { return call.Key == key })
}
