package inspect

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// Group is the instances of one workflow that stand alike: in one state, for one reason, at one step.
type Group struct {
	Count    int               `json:"count"`
	Kind     string            `json:"kind"`
	Workflow string            `json:"workflow,omitempty"`
	State    projections.State `json:"state"`
	Reason   events.Reason     `json:"reason,omitempty"`
	Plan     string            `json:"plan,omitempty"`
	Step     string            `json:"step,omitempty"`
	// Message is the first instance's.
	Message   string            `json:"message,omitempty"`
	Instances []events.Instance `json:"instances"`
}

// ByCause groups reports, the largest group first, and those with nothing wrong last.
func ByCause(reports []Report) []Group {
	type cause struct {
		kind, workflow, plan, step string
		state                      projections.State
		reason                     events.Reason
	}
	var groups []Group
	index := map[cause]int{}
	for _, report := range reports {
		place, reason, message := report.Place(), report.Reason, report.Message
		if report.State == projections.Ready {
			reason, message = "", ""
		}
		if report.State == projections.Ready && len(report.Attention) > 0 {
			reason, message = report.Attention[0], report.Message
		}
		if failure, failed := report.Summary.FailedRun(report.Standing); failed && reason == projections.ReasonRunFailed {
			place = projections.Place{Plan: failure.Plan, Step: failure.Step}
		}
		key := cause{report.Instance.Kind, report.Instance.Workflow, place.Plan, workflow.DeclaredName(place.Step), report.State, reason}
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, Group{Kind: key.kind, Workflow: key.workflow, State: key.state, Reason: reason, Plan: key.plan, Step: key.step, Message: message})
		}
		group := &groups[index[key]]
		group.Count, group.Instances = group.Count+1, append(group.Instances, report.Instance)
	}
	urgency := func(group Group) int {
		if group.Reason == "" {
			return 0
		}
		return group.Count
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(urgency(b), urgency(a)) })
	return groups
}
