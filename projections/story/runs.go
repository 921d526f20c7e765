package story

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func (s scene) run(event events.Event) Line {
	switch e := event.(type) {
	case events.RunStarted:
		return s.ofRun(e.Run, Heading, "started").with(": ", e.Cause).with(", with ", quote(e.Args)).with("; then ", list(e.Then))
	case events.RunSucceeded:
		line := s.ofRun(e.Run, Good, "succeeded")
		if run := s.before.Run(e.Run); run != nil {
			return line.with(" in ", s.since(run.Started))
		}
		return line
	case events.RunFailed:
		line := s.ofRun(e.Run, Bad, "failed").with(" at step ", e.Step).in(e.Run, e.Step)
		if _, told := find(s.record, func(step events.StepFailed) bool { return step.Problem == e.Problem }); !told {
			line = line.because(e.Problem)
		}
		if e.KeepsTrying {
			line.Text += "; it goes on if that clears"
		}
		return line.with("; next comes ", list(e.Then))
	case events.RunSuperseded:
		if e.Withdrawn {
			return s.ofRun(e.Run, Plain, "is withdrawn, since the inputs changed back before its window")
		}
		return s.ofRun(e.Run, Plain, "was superseded")
	case events.RunParked:
		if _, awaits := find(s.record, func(awaited events.WindowAwaited) bool { return awaited.Run == e.Run }); awaits {
			return s.ofRun(e.Run, Pending, "gives way until its window").detailIf(true)
		}
		return s.ofRun(e.Run, Pending, "gives way while it waits for approval")
	case events.RunResumed:
		return s.ofRun(e.Run, Plain, "goes on")
	case events.PlanQueued:
		_, atOnce := find(s.record, func(next events.PlanDequeued) bool { return next.Plan == e.Plan })
		return say(Pending, "plan %s is queued", e.Plan).with(": ", e.Cause).detailIf(atOnce)
	case events.PlanDequeued:
		if e.Refused != "" {
			return say(Bad, "queued plan %s will not run: %s", e.Plan, e.Refused)
		}
		return detail("plan %s leaves the queue", e.Plan)
	case events.OverlayLeft:
		return say(Pending, "what plan %s set on %s stays in place", e.Plan, list(e.Resources)).in(e.Run, "")
	case events.WindowAwaited:
		return s.ofRun(e.Run, Pending, "is held back").with(": ", e.Message)
	case events.WindowPassed:
		if e.Message != "" {
			return s.ofRun(e.Run, Plain, "need not wait for its window").with(": ", e.Message)
		}
		return s.ofRun(e.Run, Plain, "is within its window")
	case events.WindowsChecked:
		if len(e.Errors) == 0 {
			return say(Plain, "every window is valid")
		}
		return say(Bad, "%s", strings.Join(slices.Sorted(maps.Values(e.Errors)), "; "))
	case events.PlanScheduled:
		return s.schedule(e)
	}
	return Line{}
}

func (s scene) ofRun(number int, tone Tone, what string) Line {
	started, _ := find(s.record, func(e events.RunStarted) bool { return e.Run == number })
	if run := s.before.Run(number); run != nil {
		started.Plan = run.Plan
	}
	if started.Plan == "" {
		return say(tone, "run %d %s", number, what).in(number, "")
	}
	return say(tone, "run %d (%s) %s", number, started.Plan, what).in(number, "")
}

func (s scene) schedule(e events.PlanScheduled) Line {
	switch {
	case e.Error != "":
		return say(Bad, "plan %s cannot be scheduled: %s", e.Plan, e.Error)
	case e.Cron == "":
		return say(Plain, "plan %s is no longer scheduled", e.Plan)
	}
	return say(Plain, "plan %s is scheduled at %q, next at %s", e.Plan, e.Cron, e.Next.UTC().Format(time.RFC3339)).
		detailIf(s.before.Schedules[e.Plan].Cron == e.Cron)
}

func (s scene) step(event events.Event) Line {
	switch e := event.(type) {
	case events.StepStarted:
		line := ofStep(e.StepID, Plain, "started").detailIf(true)
		if len(e.Items) > 0 {
			line.Text += fmt.Sprintf(", with %d items", len(e.Items))
		}
		return line
	case events.StepWaited:
		return s.waited(e)
	case events.StepApproved:
		return ofStep(e.StepID, Good, "is approved")
	case events.StepRetried:
		return ofStep(e.StepID, Bad, "pauses for "+Duration(e.At.Sub(s.record.Time))).because(e.Problem)
	case events.ItemStarted:
		return ofStep(e.StepID, Plain, fmt.Sprintf("takes item %d: %s", e.Index+1, e.Item))
	case events.ItemFinished:
		if e.Item != "" {
			return ofStep(e.StepID, Good, "finished item "+e.Item)
		}
		return ofStep(e.StepID, Plain, "finished an item").with(": ", quote(e.Output)).detailIf(true)
	case events.StepSucceeded:
		return ofStep(e.StepID, Good, "succeeded").with(" in ", s.since(s.stepBefore(e.StepID).Started)).
			with(": ", quoteOutput(e.Output)).detailIf(builtIn(e.StepID))
	case events.StepSkipped:
		return ofStep(e.StepID, Plain, "is skipped").because(e.Problem)
	case events.StepFailed:
		if strings.HasPrefix(e.Message, "failed ") || strings.HasPrefix(e.Message, "timed out ") {
			return ofStep(e.StepID, Bad, e.Message)
		}
		return ofStep(e.StepID, Bad, "failed").because(e.Problem)
	case events.StepRenamed:
		if e.Handler != "" {
			return say(Plain, "step %s takes over the calls of %s that it made as %s", e.To, e.Handler, e.From)
		}
		return say(Plain, "step %s keeps what it had done as %s", e.To, e.From)
	case events.JobRecovered:
		return say(Plain, "step %s takes up %s, which it started before the history was lost", e.Step, e.Object).in(e.Run, e.Step)
	case events.BatchStarted:
		if e.Objects != nil {
			names := make([]string, len(e.Objects))
			for i, object := range e.Objects {
				names[i] = object.String()
			}
			return ofStep(e.StepID, Plain, "takes a batch of items").with(": ", list(names))
		}
		return ofStep(e.StepID, Plain, "takes a batch of targets").with(": ", list(e.Targets))
	case events.BatchFinished:
		if len(e.FailedObjects) > 0 {
			return ofStep(e.StepID, Bad, "finished a batch, tolerating a failure").because(e.FailedObjects[0])
		}
		if len(e.Failed) > 0 {
			return ofStep(e.StepID, Bad, "finished a batch, tolerating failures in "+list(slices.Sorted(maps.Keys(e.Failed))))
		}
		return ofStep(e.StepID, Plain, "finished a batch").detailIf(true)
	}
	return Line{}
}

// waited tells what a step waits for. It is a detail if that is the same as before, or another line says it.
func (s scene) waited(e events.StepWaited) Line {
	if e.Reason == "" {
		return ofStep(e.StepID, Plain, "waits for its commands").detailIf(true)
	}
	was := s.stepBefore(e.StepID).Problem
	_, delayed := find(s.record, func(tried events.CommandTried) bool {
		return tried.Outcome == events.Delayed && s.judgedResult(tried).Reason == e.Reason
	})
	line := ofStep(e.StepID, Pending, "waits").because(e.Problem)
	for _, opening := range []string{"waiting ", "sleeping ", "pausing "} {
		if strings.HasPrefix(e.Message, opening) {
			line = ofStep(e.StepID, Pending, "is "+e.Message)
		}
	}
	isToldOtherwise := delayed || e.Reason == events.ReasonWindow || e.Reason == events.ReasonTerminating || e.Reason == events.ReasonRestarting
	return line.detailIf(isToldOtherwise || was.Reason == e.Reason && was.Object == e.Object)
}

func (s scene) stepBefore(id events.StepID) *engine.Step {
	if run := s.before.Run(id.Run); run != nil {
		if step := run.Step(id.Step); step != nil {
			return step
		}
	}
	return &engine.Step{}
}

func ofStep(id events.StepID, tone Tone, what string) Line {
	return say(tone, "step %s %s", id.Step, what).in(id.Run, id.Step)
}

func builtIn(id events.StepID) bool { return strings.HasPrefix(id.Step, "(") }
