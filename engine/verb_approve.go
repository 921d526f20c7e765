package engine

import "github.com/reckon-dev/reckon/events"

func (s stepRunner) approve() progress {
	if s.step.Approved {
		return progress{}
	}
	if s.definition.Body == nil {
		return wait(events.ReasonApproval, "waiting for approval")
	}
	message, err := s.definition.Body.Text(s.scope())
	if err != nil {
		return s.renderer.explain(err, events.Local)
	}
	return wait(events.ReasonApproval, "waiting for approval: %s", message)
}
