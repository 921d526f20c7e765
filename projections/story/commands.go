package story

import (
	"fmt"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func (s scene) command(event events.Event) Line {
	switch e := event.(type) {
	case events.CommandIssued:
		return issued(e).in(e.Run, e.Step)
	case events.CommandTried:
		pending := s.pending(e.Number)
		return s.tried(pending, s.judgedResult(e)).in(pending.Run, pending.Step)
	case events.ResponseSeen:
		pending := s.pending(e.Number)
		return returned(pending.Command, events.Result{Output: e.Output}).in(pending.Run, pending.Step)
	case events.OccupantSeen:
		return detail("looked up the owner of the object that is in the way of command #%d", e.Number)
	case events.OccupantJudged:
		return detail("the object that is in the way of command #%d was judged", e.Number).with(": ", string(e.Reason))
	case events.CommandDoubted:
		pending := s.pending(e.Number)
		return say(Pending, "another worker took over %s, which may already have landed", describe(pending.Command)).in(pending.Run, pending.Step)
	case events.CommandDropped:
		pending := s.pending(e.Number)
		if _, gone := find(s.record, func(seen events.DeletionSeen) bool { return seen.Gone }); gone && pending.Adopts() {
			return say(Plain, "no longer adopting %s, since the instance has gone", pending.Object).in(pending.Run, pending.Step)
		}
		return detail("withdrew %s", describe(pending.Command)).in(pending.Run, pending.Step)
	}
	return Line{}
}

func (s scene) pending(number int64) *engine.Pending {
	if pending := s.before.Pending[number]; pending != nil {
		return pending
	}
	e, _ := find(s.record, func(e events.CommandIssued) bool { return e.Number == number })
	e.Number = number
	return &engine.Pending{Command: e.Command}
}

func subject(command events.Command) string {
	switch {
	case command.Undoes():
		return command.Subject() + " (undo)"
	case !command.Traits().Replies && command.Object.Kind == "":
		return fmt.Sprintf("command #%d", command.Number)
	}
	return command.Subject()
}

func describe(command events.Command) string {
	if command.Verb == "" {
		return subject(command)
	}
	return fmt.Sprintf("command #%d (%s %s)", command.Number, command.Verb, subject(command))
}

func issued(e events.CommandIssued) Line {
	switch {
	case e.Corrects:
		return detail("issued %s to correct drift", describe(e.Command))
	case e.Adopt != nil && !e.Traits().Replies:
		return say(Plain, "adopting %s", e.Object)
	}
	return detail("issued %s", describe(e.Command))
}

func (s scene) tried(pending *engine.Pending, result events.Result) Line {
	what := subject(pending.Command)
	problem := events.Problem{Reason: result.Reason, Message: strings.TrimPrefix(result.Message, what+": ")}
	switch result.Outcome {
	case events.Delayed:
		if result.Output != nil {
			return returned(pending.Command, result)
		}
		repeated := pending.Delay != nil && pending.Delay.Reason == result.Reason
		return say(Pending, "%s has to wait", strings.TrimSpace(string(pending.Verb)+" "+what)).because(problem).
			detailIf(repeated || result.Reason == events.ReasonHandlerBusy || result.Reason == events.ReasonCondition)
	case events.Failed:
		return say(Bad, "%s failed", strings.TrimSpace(string(pending.Verb)+" "+what)).because(problem)
	case events.Stale:
		return say(Plain, "%s was overtaken and did nothing", describe(pending.Command))
	case events.Returned:
		if pending.Traits().ForRelease {
			return chartCommandDone(pending.Command, result)
		}
		if tell := ownReplies[pending.Verb]; tell != nil {
			return tell(pending.Command, result)
		}
		return returned(pending.Command, result)
	case events.Orphaned:
		return say(Plain, "%s is kept: it was orphaned", what)
	}
	if tell := ownWords[pending.Verb]; tell != nil {
		if line := tell(pending.Command, result.Outcome); line.Text != "" {
			return line
		}
	}
	return s.changed(pending.Command, result.Outcome)
}

func returned(command events.Command, result events.Result) Line {
	line := say(Plain, "%s returned", subject(command)).with(" ", quoteOutput(result.Output))
	if result.Outcome == events.Returned {
		return line.with("; ", result.Message)
	}
	return line
}

func (s scene) changed(command events.Command, outcome events.Outcome) Line {
	entry := s.entry(command.Object)
	line := say(Plain, "%s %s", subject(command), outcome)
	switch {
	case outcome == events.Unchanged:
		return line.detailIf(true)
	case outcome == events.Deleting:
		line = say(Plain, "%s is being deleted", subject(command))
	case command.Desired != nil && command.Run == 0 && entry.UID != "":
		line = say(Good, "%s put back", subject(command))
	}
	line.Change = NewChange(command.Object, entry.Applied, command.Desired)
	// A step's Job is told of when it starts and when it finishes.
	return line.detailIf(entry.Job.Step != "")
}
