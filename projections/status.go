package projections

import (
	"cmp"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// Status is the part of an instance's status that is Reckon's.
type Status struct {
	ObservedGeneration int64       `json:"observedGeneration,omitempty"`
	Conditions         []Condition `json:"conditions,omitempty"`
	ActivePlan         *ActivePlan `json:"activePlan,omitempty"`
	Summary            Summary     `json:"summary"`
	// Requests holds the latest answers.
	Requests   []engine.Answer    `json:"requests,omitempty"`
	Checkpoint *events.Checkpoint `json:"checkpoint,omitempty"`
}

// Condition is a Kubernetes status condition.
type Condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason"`
	Message            string    `json:"message"`
	ObservedGeneration int64     `json:"observedGeneration,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}

// StatusOf gives an instance's status. The generation and the conditions' times are left for the writer to fill in.
func StatusOf(state *engine.State) Status {
	standing := StandingOf(state)
	status := Status{
		ActivePlan: ActivePlanOf(state), Summary: SummaryOf(state), Checkpoint: state.Checkpoint,
		Requests: state.Answers[max(0, len(state.Answers)-engine.RequestsPerTurn):],
	}
	status.Summary.Standing = standing.Brief()
	for _, condition := range []struct {
		name  State
		holds bool
	}{
		{Ready, standing.State == Ready},
		{Reconciling, standing.State == Reconciling || standing.State == Deleting},
		{Stalled, standing.State == Stalled},
	} {
		written := Condition{Type: string(condition.name), Status: "False", Reason: string(standing.Reason)}
		if condition.holds {
			written.Status = "True"
		}
		if condition.holds || condition.name == Ready {
			written.Message = standing.Message
		}
		status.Conditions = append(status.Conditions, written)
	}
	if standing.Degraded {
		status.Conditions = append(status.Conditions, Condition{
			Type: string(Degraded), Status: "True", Reason: string(standing.Reason), Message: standing.Message,
		})
	}
	if state.Suspended {
		status.Conditions = append(status.Conditions, Condition{
			Type: string(Suspended), Status: "True", Reason: string(reasonSuspended), Message: "nothing is changed until it is resumed",
		})
	}
	return status
}

// Condition returns the one of a type, or the zero value.
func (s Status) Condition(kind State) Condition {
	for _, condition := range s.Conditions {
		if condition.Type == string(kind) {
			return condition
		}
	}
	return Condition{}
}

// Standing undoes [StatusOf], for a reader who has no history. Terminating means that the instance is being deleted.
func (s Status) Standing(terminating bool) Standing {
	holds := func(kind State) bool { return s.Condition(kind).Status == "True" }
	ready := s.Condition(Ready)
	result := newStanding(Reconciling, events.Reason(ready.Reason), cmp.Or(ready.Message, ready.Reason))
	result.Degraded = holds(Degraded)
	switch {
	case holds(Stalled):
		result.State = Stalled
	case terminating:
		result.State = Deleting
	case holds(Ready):
		result.State = Ready
	case holds(Degraded):
		result.State = Degraded
	case holds(Suspended):
		result.State = Suspended
	}
	for _, reason := range strings.Split(s.Summary.Standing, ",")[1:] {
		result.Attention = append(result.Attention, events.Reason(reason))
	}
	return result
}
