package engine

import "github.com/reckon-dev/reckon/events"

func (s stepRunner) sleep() progress {
	duration, err := s.definition.Body.Duration(s.scope())
	if err != nil {
		return s.renderer.explain(err, events.Local)
	}
	return s.pauseFor(duration, "sleeping for %s", duration)
}
