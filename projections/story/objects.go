package story

import (
	"cmp"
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
	case events.HolderSeen:
		return detail("looked up the owner of the object that is in the way of command #%d", e.Number)
	case events.HolderJudged:
		return detail("the object that is in the way of command #%d was judged", e.Number).with(": ", string(e.Reason))
	case events.CommandDoubted:
		pending := s.pending(e.Number)
		return say(Pending, "another worker took over %s, which may already have landed", describe(pending.Command)).in(pending.Run, pending.Step)
	case events.CommandDropped:
		pending := s.pending(e.Number)
		return detail("withdrew %s", describe(pending.Command)).in(pending.Run, pending.Step)
	}
	return Line{}
}

// judgedResult gives a result with the engine's reason and message, if the record has them.
func (s scene) judgedResult(tried events.CommandTried) events.Result {
	if judged, found := find(s.record, func(e events.HolderJudged) bool { return e.Number == tried.Number }); found {
		tried.Reason, tried.Message = judged.Reason, judged.Message
	}
	return tried.Result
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
	switch call := command.Call; {
	case call != nil && call.Undoing:
		return "handler " + cmp.Or(call.Undo, call.Handler) + " (undo)"
	case call != nil:
		return "handler " + call.Handler
	case command.Object.Kind == "":
		return fmt.Sprintf("command #%d", command.Number)
	}
	return command.Object.String()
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
	case e.Adopt != nil:
		return say(Plain, "adopting %s", e.Object)
	}
	return detail("issued %s", describe(e.Command))
}

func (s scene) tried(pending *engine.Pending, result events.Result) Line {
	what := subject(pending.Command)
	problem := events.Problem{Reason: result.Reason, Message: result.Message}
	switch {
	case result.Outcome == events.Delayed:
		repeated := pending.Delay != nil && pending.Delay.Reason == result.Reason
		return say(Pending, "%s has to wait", strings.TrimSpace(string(pending.Verb)+" "+what)).because(problem).
			detailIf(repeated || result.Reason == events.ReasonHandlerBusy)
	case result.Outcome == events.Failed:
		return say(Bad, "%s failed", strings.TrimSpace(string(pending.Verb)+" "+what)).because(problem)
	case result.Outcome == events.Stale:
		return say(Plain, "%s was overtaken and did nothing", describe(pending.Command))
	case result.Outcome == events.Returned:
		return say(Plain, "%s returned", what).with(" ", quote(result.Output))
	case result.Outcome == events.Orphaned:
		return say(Plain, "%s is kept: it was orphaned", what)
	case pending.Verb == events.VerbRelease:
		return detail("%s released", what)
	case pending.Verb == events.VerbStop && result.Outcome == events.Configured:
		return say(Plain, "%s is being stopped", what)
	case pending.Verb == events.VerbStop:
		return say(Plain, "%s has started after all, and is left to finish", what)
	case pending.Verb == events.VerbUnblock && result.Outcome == events.Configured && pending.Pod != nil:
		return say(Plain, "pod %s was deleted, as it blocked the roll of %s", pending.Pod.Name, what)
	case pending.Verb == events.VerbStart:
		return say(Plain, "%s started", what)
	}
	return s.changed(pending.Command, result.Outcome)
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

func (s scene) entry(ref events.Ref) *engine.Entry {
	if entry := s.before.Objects.Get(ref); entry != nil {
		return entry
	}
	return &engine.Entry{}
}

func (s scene) object(event events.Event) Line {
	switch e := event.(type) {
	case events.ObjectSeen:
		return s.seen(e)
	case events.SourcesRotated:
		if s.entry(e.Object).Copied == nil {
			return say(Plain, "the history does not say which values %s copied, so it copies them again", e.Object)
		}
		return say(Plain, "a value that %s copies has changed", e.Object)
	case events.ObjectMissed:
		entry := s.entry(e.Object)
		if entry.Deleting {
			return s.during(say(Plain, "%s is gone", e.Object).detailIf(entry.Job.Step != ""), e.Object)
		}
		return say(Pending, "%s has disappeared", e.Object).detailIf(entry.Job.Over())
	case events.ObjectFound:
		return say(Plain, "%s was found by its stamp", e.Object)
	case events.ObjectConfirmed:
		return detail("%s is already as it should be", e.Object).in(e.Run, "")
	case events.ObjectJudged:
		return s.during(s.judged(e), e.Object)
	case events.ObjectForgotten:
		if e.Kept == "" {
			return s.during(detail("%s leaves the inventory: it does not exist", e.Object), e.Object)
		}
		return s.during(say(Plain, "%s is kept: %s", e.Object, cmp.Or(e.Message, strings.ToLower(string(e.Kept)))), e.Object)
	case events.ConfirmationAsked:
		return detail("an approval would give up the data of %d objects", len(e.Objects)).in(e.Run, e.Step)
	case events.DependentMade:
		return detail("a ConfigMap was made for the instance to own, so that orphaning shows")
	case events.RetentionSeen:
		return say(Plain, "the Workflow now retains %s", list(e.Resources))
	case events.DriftReported:
		if e.Reason == "" {
			return say(Good, "%s no longer drifts", e.Object)
		}
		return say(Bad, "drift").because(e.Problem)
	case events.JobFinished:
		if e.Failed {
			return s.during(say(Bad, "%s failed", e.Object).with(": ", e.Message), e.Object)
		}
		return s.during(say(Plain, "%s completed", e.Object).with(", but its output is unknown: ", e.Message), e.Object)
	case events.ApplyHeld:
		if e.Reason == events.ReasonNoProgress {
			return say(Bad, "%s is no longer applied", e.Object).because(e.Problem)
		}
		return say(Pending, "an apply has to wait").because(e.Problem)
	case events.WaitValuesSeen:
		return detail("read the values that its waits need")
	case events.JobExpired:
		return detail("%s has expired", e.Object)
	}
	return Line{}
}

// during puts a line about an object in the active run, and in the step that is busy with it.
func (s scene) during(line Line, ref events.Ref) Line {
	run := s.before.Active()
	if run == nil {
		return line
	}
	line.Run = run.Number
	if pending := s.before.Pending[s.entry(ref).Pending]; pending != nil {
		return line.in(pending.Run, pending.Step)
	}
	for i := range run.Steps {
		if step := &run.Steps[i]; step.Phase == engine.Running && (step.Work != nil && step.Work.Job == ref || step.Problem.Object == ref) {
			line.Step = step.Name
		}
	}
	return line
}

func (s scene) seen(e events.ObjectSeen) Line {
	was := s.entry(e.Object).Sight
	switch {
	case e.Drifted && (was == nil || !was.Drifted):
		line := say(Pending, "%s has drifted", e.Object).with(" at ", e.Field)
		if e.Unrecorded {
			return line
		}
		return line.with(": changed by ", e.Rival)
	case e.Terminating:
		return s.during(detail("%s seen terminating", e.Object), e.Object)
	case e.Verdict.Ready:
		return s.during(detail("%s seen ready", e.Object), e.Object)
	}
	return s.during(detail("%s seen", e.Object).with(": ", e.Verdict.Message), e.Object)
}

// judged is news only when readiness turns, and no step is about to say so.
func (s scene) judged(e events.ObjectJudged) Line {
	was := s.entry(e.Object).Health
	if e.Ready {
		return say(Good, "%s is ready", e.Object).detailIf(was.Reason == "")
	}
	_, waited := find(s.record, func(step events.StepWaited) bool { return step.Object == e.Object })
	_, failed := find(s.record, func(step events.StepFailed) bool { return step.Object == e.Object })
	_, missed := find(s.record, func(gone events.ObjectMissed) bool { return gone.Object == e.Object })
	line := say(Pending, "%s is not ready", e.Object)
	if e.Reason != events.ReasonNotReady {
		line = say(Bad, "%s has failed", e.Object)
	}
	return line.with(": ", e.Message).detailIf(waited || failed || missed || was.Reason == e.Reason)
}
