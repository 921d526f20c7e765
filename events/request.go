package events

import "time"

// RequestPrefix starts the name of each annotation that holds a request. The
// rest of the name is the request's id, and the value is its JSON.
const RequestPrefix = "request.reckon.dev/"

// Action is what a request asks for.
type Action string

// The actions that can be requested.
const (
	ActionRun     Action = "run"
	ActionApprove Action = "approve"
	ActionReject  Action = "reject"
	ActionRetry   Action = "retry"
	ActionSkip    Action = "skip"
	ActionCancel  Action = "cancel"
	ActionSuspend Action = "suspend"
	ActionResume  Action = "resume"
	ActionAdopt   Action = "adopt"
	ActionAbandon Action = "abandon"
)

// Request is something that a user asks of one incarnation, once.
type Request struct {
	Action Action `json:"action"`
	// UID is that of the instance, so that a copied annotation does nothing.
	UID string `json:"uid"`
	// Workflow is needed only where several are attached to the object.
	Workflow string `json:"workflow,omitempty"`
	// Plan is the plan to run, with Args. For an action on a run, it narrows the choice of run.
	Plan string            `json:"plan,omitempty"`
	Args map[string]string `json:"args,omitempty"`
	// Run, if set, confines the request to the run that its author was looking at.
	Run int `json:"run,omitempty"`
	// Step is the one to approve, reject or skip. It may be left out.
	Step string `json:"step,omitempty"`
	// Target is the one to abandon. With none, the whole teardown is abandoned.
	Target string `json:"target,omitempty"`
	Note   string `json:"note,omitempty"`
	// MayApprove lets an abandon pass over approvals. The admission policy demands the same right for it as for an approval.
	MayApprove bool `json:"mayApprove,omitempty"`
	// Unverified is set by the worker, and means that no admission policy has checked By.
	Unverified bool `json:"unverified,omitempty"`
	// By is who the author says they are.
	By string `json:"by,omitempty"`
	// At lets the engine refuse a request that is older than the answers it remembers.
	At time.Time `json:"at,omitzero"`
}

// NeedsApprover reports whether the request answers an approval, or may pass over one.
func (r Request) NeedsApprover() bool {
	return r.Action == ActionApprove || r.Action == ActionReject || r.Action == ActionAbandon && r.MayApprove
}

// Author is By, as it is shown.
func (r Request) Author() string {
	if r.Unverified && r.By != "" {
		return r.By + " (unverified)"
	}
	return r.By
}
