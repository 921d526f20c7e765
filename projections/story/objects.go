package story

import (
	"cmp"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// judgedResult gives a result with the engine's reason and message, if the record has them.
func (s scene) judgedResult(tried events.CommandTried) events.Result {
	if judged, found := find(s.record, func(e events.OccupantJudged) bool { return e.Number == tried.Number }); found {
		tried.Reason, tried.Message = judged.Reason, judged.Message
	}
	return tried.Result
}

func (s scene) entry(ref events.Ref) *engine.Entry {
	return cmp.Or(s.before.Objects.Get(ref), &engine.Entry{})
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
	case events.StraySeen:
		return detail("%s was read, and is not in the inventory", e.Object)
	case events.StrayJudged:
		return strayJudged(e)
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
	case events.ApplyThrottled:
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
	was := s.entry(e.Object).Live
	switch {
	case e.Drifted && (was == nil || !was.Drifted):
		line := say(Pending, "%s has drifted", e.Object).with(" at ", e.Field)
		if e.ManagerUnknown {
			return line
		}
		return line.with(": changed by ", e.Manager)
	case e.Terminating:
		return s.during(detail("%s seen terminating", e.Object), e.Object)
	case e.Verdict.Ready:
		return s.during(detail("%s seen ready", e.Object), e.Object)
	}
	return s.during(detail("%s seen", e.Object).with(": ", e.Verdict.Message), e.Object)
}

// judged tells an object's readiness. It is a detail unless the readiness has changed and no step's line says so too.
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

func (s scene) health(event events.Event) Line {
	switch e := event.(type) {
	case events.ResourcesJudged:
		if e.Reason == "" {
			return detail("every resource is as declared")
		}
		// While a run is active, its own lines say what it has stopped or deleted.
		return say(Pending, "a resource is not as declared").because(e.Problem).detailIf(s.before.Active() != nil)
	case events.OutageJudged:
		switch {
		case e.Over:
			return say(Good, "%s is well again", e.Object).detailIf(e.Seconds == 0)
		case e.ReadySince.IsZero():
			return detail("%s has lost its readiness", e.Object)
		}
		return detail("%s must stay ready for %ds", e.Object, e.Seconds)
	case events.StatusTried:
		if message := cmp.Or(e.Refused, e.FieldsRefused, e.Fields); message != "" {
			return say(Bad, "the status is not written in full: %s", message)
		}
		return say(Good, "the status is written in full again")
	}
	return Line{}
}

// strayJudged does not say that anything has been done, since the record comes before the act.
func strayJudged(e events.StrayJudged) Line {
	switch e.Fate {
	case events.FateDeleted:
		return say(Plain, "deleting %s: %s", e.Object, e.Message)
	case events.FateReleased:
		return say(Plain, "taking Reckon's finalizer off %s: %s", e.Object, e.Message)
	default:
		return say(Plain, "%s is %s: %s", e.Object, e.Fate, e.Message)
	}
}
