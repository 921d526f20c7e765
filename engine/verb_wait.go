package engine

import "github.com/reckon-dev/reckon/events"

// waitUntil reads the newest self and uses, since waiting for the run's own to change would never end.
func (s stepRunner) waitUntil() progress {
	scope := s.scope()
	if s.Desired != nil && s.Desired.Revision == s.run.Inputs.Revision {
		scope = with(scope, inputTree(s.Desired))
	}
	for id, value := range s.WaitValues {
		if s.renderer.revision.WaitReads(id) != nil {
			scope = with(scope, map[string]any{id: decode(value)})
		}
	}
	holds, err := s.definition.Body.Bool(scope)
	switch {
	case err != nil:
		return s.renderer.explain(err, events.Local)
	case !holds:
		return wait(events.ReasonCondition, "waiting until %s", s.definition.Body.Source())
	}
	return progress{}
}
