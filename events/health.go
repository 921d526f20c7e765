package events

import "time"

// Why an instance whose inputs were carried out is not as they declare.
const (
	// ReasonMissingObject means that a declared object does not exist.
	ReasonMissingObject Reason = "MissingObject"
	// ReasonSkipped means that a declared object was never made, because its step was skipped.
	ReasonSkipped Reason = "Skipped"
	// ReasonOverridden means that a step's `with` has left an object stopped, or half changed.
	ReasonOverridden Reason = "Overridden"
)

// ResourcesJudged names the first resource that is not as the last successful
// inputs declare it, whatever its readiness. With no problem, all are.
type ResourcesJudged struct {
	event
	Problem
}

// OutageJudged says how far an object has got over losing its readiness.
type OutageJudged struct {
	event
	Outage
}

// Outage is a time in which an object stopped being ready, although no command had changed it.
type Outage struct {
	Object Ref `json:"object"`
	// Stamp is the object's. A later apply ends the outage.
	Stamp int64     `json:"stamp,omitempty"`
	Began time.Time `json:"began,omitzero"`
	// ReadySince is zero while the object is not ready. Message is then empty, and otherwise says what was last wrong.
	ReadySince time.Time `json:"readySince,omitzero"`
	Message    string    `json:"message,omitempty"`
	// Seconds is how long the object must stay ready for the outage to be Over.
	Seconds int  `json:"seconds,omitempty"`
	Over    bool `json:"over,omitempty"`
}

// StatusTried says what is wrong with writing the instance's status. With no problems, nothing is.
type StatusTried struct {
	event
	StatusProblems
}

// StatusProblems are messages. Each is empty if it does not apply.
type StatusProblems struct {
	// Fields is why some of the workflow's own fields are left out: an expression failed, or they are too large.
	Fields string `json:"fields,omitempty"`
	// FieldsRefused is why the API server takes the status only without the workflow's own fields.
	FieldsRefused string `json:"fieldsRefused,omitempty"`
	// Refused is why it takes no status at all.
	Refused string `json:"refused,omitempty"`
}

// Chosen is true of the failures that a person asked for.
func (r Reason) Chosen() bool { return r == ReasonRejected || r == ReasonCancelled }
