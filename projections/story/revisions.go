package story

import "github.com/reckon-dev/reckon/events"

// carriedOver tells what an instance keeps across a new revision, a run's end or a lost history.
func (s scene) carriedOver(event events.Event) Line {
	switch e := event.(type) {
	case events.RevisionAdvanced:
		return say(Plain, "the new revision is taken up with no run, since it changes neither the objects nor the plan")
	case events.StepRenamed:
		if e.Handler != "" {
			return say(Plain, "step %s takes over the calls of %s that it made as %s", e.To, e.Handler, e.From)
		}
		return say(Plain, "step %s keeps what it had done as %s", e.To, e.From)
	case events.OverlayLeft:
		return say(Pending, "what plan %s set on %s stays in place", e.Plan, list(e.Resources)).in(e.Run, "")
	case events.JobRecovered:
		return say(Plain, "step %s takes up %s, which it started before the history was lost", e.Step, e.Object).in(e.Run, e.Step)
	}
	return Line{}
}
