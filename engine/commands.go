package engine

import (
	"cmp"
	"strconv"

	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/events"
)

// issue numbers a command and records it, first withdrawing any other on the same object.
func (t *Turn) issue(issued events.CommandIssued) {
	command := &issued.Command
	if entry := t.Objects.Get(command.Object); entry != nil {
		t.withdraw(entry)
		command.Cluster = entry.Cluster
		command.Adopted = entry.Adopted && command.UID == entry.UID
	}
	command.Cluster = cmp.Or(command.Cluster, t.Targets[command.Target()].Cluster)
	t.protect(command)
	command.Number = t.LastCommand + 1
	command.ID = derivedID(t.Record, strconv.FormatInt(command.Number, 10))
	t.emit(issued)
}

// commandOn makes a command about an object of the inventory. The step is zero for one outside any run.
func commandOn(verb events.Verb, entry *Entry, by events.StepID) events.Command {
	return events.Command{Verb: verb, Run: by.Run, Step: by.Step, Object: entry.Object, Version: entry.Version, UID: entry.UID, As: entry.As}
}

func (t *Turn) issueOn(verb events.Verb, entry *Entry, by events.StepID) {
	command := commandOn(verb, entry, by)
	command.KeepIfOrphaned = command.Traits().Deletes && by.Step == stepTeardown && t.wasOwned(entry) && !entry.isStepJob() && !t.Deletion.Detached
	t.issue(events.CommandIssued{Command: command})
}

func (t *Turn) withdraw(entry *Entry) {
	if t.Pending[entry.Pending] != nil {
		t.emit(events.CommandDropped{Number: entry.Pending})
	}
}

func (t *Turn) withdrawAll(match func(*Pending) bool) {
	for _, pending := range t.Commands() {
		if match(pending) {
			t.emit(events.CommandDropped{Number: pending.Number})
		}
	}
}

func derivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, encode(parts)).String()
}

// awaitCommand is the progress of a pending command.
func awaitCommand(pending *Pending) progress {
	if pending.Delay == nil {
		return busy()
	}
	object := pending.Object
	if pending.Delay.Reason == events.ReasonUnreachable { // a command about a chart has no object, and the advice needs the target
		object.Target = pending.Target()
	}
	return wait(pending.Delay.Reason, "%s: %s", pending.Subject(), pending.Delay.Message).about(object)
}

// send issues a command that replies, for the step's present attempt. awaitReply then follows it.
func (s stepRunner) send(command events.Command) progress {
	command.Run, command.Step = s.id.Run, s.id.Step
	s.issue(events.CommandIssued{Command: command})
	return busy()
}

// awaitReply is the progress of the command that the attempt has sent, if it has sent one. The reply's output is the step's.
func (s stepRunner) awaitReply() (result progress, sent bool) {
	if pending := s.awaitingReply(s.id); pending != nil {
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

// awaitingReply finds a step's pending command that replies, or nil. Reads aside, a step has at most one.
func (s *State) awaitingReply(id events.StepID) *Pending {
	for _, pending := range s.Pending {
		if pending.Run == id.Run && pending.Step == id.Step && pending.Traits().Replies && !pending.Traits().ForRelease && !pending.Traits().Reads {
			return pending
		}
	}
	return nil
}
