package events

import "encoding/json"

const (
	// ReasonNoProgress stalls an instance whose writes keep calling for more.
	ReasonNoProgress Reason = "NoProgress"
	// ReasonAllocated delays the apply of a Service whose port or address another holds.
	ReasonAllocated Reason = "Allocated"
	// ReasonBlocked names an object that a change removes last, and that may be why a new one is refused.
	ReasonBlocked Reason = "Blocked"
)

// ApplyHeld holds back the apply of an object that has had many in a row: for
// a pause, or with [ReasonNoProgress] until a retry or another run.
type ApplyHeld struct {
	event
	Problem
	// Base is that of the apply that waits.
	Base string `json:"base,omitempty"`
}

// WaitValuesSeen gives what wait steps read of "self" and each use, as it is now. It is no input.
type WaitValuesSeen struct {
	event
	Values map[string]json.RawMessage `json:"values,omitempty"`
}
