package events

import (
	"encoding/json"
	"time"
)

// Role says why a kind is watched, which decides what is published and who reads it.
type Role string

const (
	// RoleInstance publishes every object whole, to its own bucket.
	RoleInstance Role = "instance"
	// RoleChild publishes stamped objects whole, to their instance's bucket.
	RoleChild Role = "child"
	// RoleReference publishes the metadata of every object, less annotations
	// and managed fields, to all workers.
	RoleReference Role = "reference"
	// RoleShared publishes every object whole, to all workers.
	RoleShared Role = "shared"
)

// Watch is one list-then-watch loop.
type Watch struct {
	Target string `json:"target"`
	Role   Role   `json:"role"`
	Group  string `json:"group,omitempty"`
	Kind   string `json:"kind"`
}

// Change is what an observation reports.
type Change string

const (
	// Seen carries an object as it was at one version.
	Seen Change = "Seen"
	// Left means that the object was deleted or, for a child, lost its labels.
	Left Change = "Left"
	// Compared says that the stream now agrees with a list made at its resource
	// version. It names no object, and goes to all workers.
	Compared Change = "Compared"
)

// Observation is what the bridge saw. It may arrive late, twice or never. The newer of two for one name is
// the one with the higher epoch or, within an epoch, the higher resource version.
type Observation struct {
	Format int `json:"format"`
	Watch
	Change    Change `json:"change"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	UID       string `json:"uid,omitempty"`
	// Epoch rises when the cluster's resource versions have gone back in time.
	Epoch           int64  `json:"epoch"`
	ResourceVersion uint64 `json:"resourceVersion"`
	// Instance routes the observation to a bucket. It is empty for those that all workers read.
	Instance Key `json:"instance,omitempty"`
	// Gap is set when a comparison found the change, so that versions before it may be missing.
	Gap  bool      `json:"gap,omitempty"`
	Time time.Time `json:"time"`
	// Trace is a W3C traceparent.
	Trace string `json:"trace,omitempty"`
	// Digest lets a bridge tell two contents of one version apart without reading the object. Format 1 has none.
	Digest string `json:"digest,omitempty"`
	// Object has keyed hashes in place of a Secret's values.
	Object json.RawMessage `json:"object,omitempty"`
}

// Ref names the observed object.
func (o Observation) Ref() Ref {
	return Ref{Target: o.Target, Group: o.Group, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

// Cursor is where a watch resumes. It is stored only once everything before it is.
type Cursor struct {
	Format          int    `json:"format"`
	Epoch           int64  `json:"epoch"`
	ResourceVersion uint64 `json:"resourceVersion"`
	// Sequence is the stream's sequence of an observation before the cursor. Those that the bridge published of later versions follow it.
	Sequence uint64 `json:"sequence"`
}
