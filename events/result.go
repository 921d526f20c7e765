package events

import "encoding/json"

// Outcome is how one try of a command ended.
type Outcome string

// These outcomes finish a command.
const (
	Created    Outcome = "created"
	Configured Outcome = "configured"
	Unchanged  Outcome = "unchanged"
	// Deleted means that the object is gone, or that the name is now someone else's.
	Deleted Outcome = "deleted"
	// Deleting means that the object is terminating.
	Deleting Outcome = "deleting"
	// Orphaned means that the object was kept because it has lost its owner reference.
	Orphaned Outcome = "orphaned"
	// Returned means that a command which replies is done.
	Returned Outcome = "returned"
	// Failed means that trying again cannot help.
	Failed Outcome = "failed"
	// Stale means that a later command has changed the object, or that this one is no longer pending.
	Stale Outcome = "stale"
)

// Delayed leaves the command pending, to be tried again.
const Delayed Outcome = "delayed"

// Result is what an executor reports. It never holds a Secret's value.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Reason  Reason  `json:"reason,omitempty"`
	Message string  `json:"message,omitempty"`
	// InDoubt means that an effect was sent and may still land.
	InDoubt bool   `json:"inDoubt,omitempty"`
	UID     string `json:"uid,omitempty"`
	// Fingerprint hashes the fields that an apply set, as the server stored them.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Copied has a keyed hash of each value that an apply or a render took from another Secret, by NAME/KEY.
	// The hash is empty where the value was not needed, as for a key that is ignored.
	Copied map[string]string `json:"copied,omitempty"`
	// RetryAfter is how many seconds a server asked to be left alone.
	RetryAfter int `json:"retryAfter,omitempty"`
	// Fence is the higher command number that made this one stale.
	Fence    int64           `json:"fence,omitempty"`
	Occupant *Occupant       `json:"holder,omitempty"`
	Output   json.RawMessage `json:"output,omitempty"`
	Rendered *Rendered       `json:"rendered,omitempty"`
	// Eviction is the command's, one stage further.
	Eviction *Eviction `json:"eviction,omitempty"`
}
