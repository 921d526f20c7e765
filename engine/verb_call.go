package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// call treats a call that has an undo like a resource: made once for each
// input, and undone when that input is no longer wanted.
func (s stepRunner) call() progress {
	if result, sent := s.awaitReply(); sent {
		return result
	}
	definition, index := s.definition, len(s.step.work().Outputs)
	slot := definition.Handler + "/" + definition.Name
	if index == 0 {
		s.moveCalls(s.run.Plan, definition)
		result := s.undoUnwanted(slot)
		if !result.done() {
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
	return s.send(events.Command{Verb: events.VerbCall, Call: &call})
}

func (s stepRunner) input(index int) (json.RawMessage, progress) {
	if s.definition.Body == nil {
		return nil, progress{}
	}
	value, err := s.definition.Body.Eval(with(s.renderer.scope(events.Local), s.variables(index)))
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

// undoAll reverses every call that has not been undone, the newest first.
func (s stepRunner) undoAll() progress {
	if len(s.Undo) == 0 || s.Deletion.Orphan {
		return progress{}
	}
	if result, sent := s.awaitReply(); sent {
		return result
	}
	return s.undo(s.Undo[len(s.Undo)-1])
}

func (s stepRunner) undo(made events.Call) progress {
	made.Handler, made.Undo, made.Undoing, made.Repeated = made.Undo, "", true, false
	return s.send(events.Command{Verb: events.VerbCall, Call: &made})
}

func (f *folder) undoIndex(key string) int {
	return slices.IndexFunc(f.Undo, func(call events.Call) bool { return call.Key == key })
}

func (f *folder) forgetUndo(key string) {
	f.Undo = slices.DeleteFunc(f.Undo, func(call events.Call) bool { return call.Key == key })
}

// moveCalls gives a step the calls that it made under a former name, so that they are not made again.
func (t *Turn) moveCalls(plan string, step *workflow.Step) {
	for _, former := range step.Formerly {
		renamed := events.StepRenamed{From: former, To: plan + "/" + step.Name, Handler: step.Handler}
		from, to := slotsOf(renamed)
		if from != to && slices.ContainsFunc(t.Undo, func(made events.Call) bool { return made.Slot == from }) {
			t.emit(renamed)
			t.checkpointDue = true
		}
	}
}

func slotsOf(e events.StepRenamed) (from, to string) {
	_, from, _ = strings.Cut(e.From, "/")
	_, to, _ = strings.Cut(e.To, "/")
	return e.Handler + "/" + from, e.Handler + "/" + to
}

// callIssued notes a call that has an undo before it is tried, since it may take effect with no reply.
func (f *folder) callIssued(_ *Entry, e events.CommandIssued) {
	if call := e.Call; call != nil && call.Undo != "" && !call.Undoing && f.undoIndex(call.Key) < 0 {
		f.Undo = append(f.Undo, *call)
	}
}

// callDropped forgets the undo of a call that is known never to have been made.
func (f *folder) callDropped(pending *Pending) {
	if call := pending.Call; call != nil && !pending.InDoubt && !call.Undoing && !call.Repeated {
		f.forgetUndo(call.Key)
	}
}

func (f *folder) callFinished(_ *Entry, command events.Command, result events.Result) {
	call := cmp.Or(command.Call, &events.Call{})
	returned := result.Outcome == events.Returned
	switch i := f.undoIndex(call.Key); {
	case call.Undoing && returned, !call.Undoing && !returned: // undone, or never done
		f.forgetUndo(call.Key)
	case i >= 0 && !call.Undoing:
		f.Undo[i].Result = orNull(result.Output)
	}
}
