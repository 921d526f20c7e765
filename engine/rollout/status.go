package rollout

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// ConditionRolledOut is the type of the Workflow's condition that a [Summary] gives.
const ConditionRolledOut = "RolledOut"

// ReasonNotAccepted is that condition's while the Workflow's spec is refused. The last good revision's rollout goes on.
const ReasonNotAccepted events.Reason = "NotAccepted"

// Status is the rollout's part of a Workflow's status.
type Status struct {
	Instances *Counts `json:"instances,omitempty"`
	// Requests holds the latest answers.
	Requests []engine.Answer `json:"requests,omitempty"`
	// Policy is the last that was accepted. It and Checkpoint are set along with the Workflow's first revision.
	Policy     *workflow.Rollout         `json:"rolloutPolicy,omitempty"`
	Checkpoint *events.RolloutCheckpoint `json:"rollout,omitempty"`
}
