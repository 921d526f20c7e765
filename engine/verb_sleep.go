package engine

import "github.com/reckon-dev/reckon/events"

func (s stepRunner) sleep() progress {
	duration, err := s.definition.Body.Duration(s.scope())
	switch {
	case err != nil:
		return s.renderer.explain(err, events.Local)
	case !s.due(s.step.Since.Add(duration)):
		return wait(events.ReasonSleeping, "sleeping for %s", duration)
	}
	return progress{}
}
