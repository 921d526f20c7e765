package events

import "encoding/json"

// Problem is why something waits or has failed. The zero value is no problem.
type Problem struct {
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Object is where to look next.
	Object Ref `json:"object,omitzero"`
}

// InstanceSeen opens a history.
type InstanceSeen struct {
	event
	Instance Instance `json:"instance"`
}

// InputsChanged gives the inputs that the instance should now converge on.
type InputsChanged struct {
	event
	Inputs Inputs `json:"inputs"`
	// Versions are the resource versions at which "self" and each use were
	// read, so that a lagging worker cannot take the inputs backwards.
	Versions map[string]uint64 `json:"versions,omitempty"`
}

// InputsAwaited says why the inputs cannot be gathered. With no problem, they can be again.
type InputsAwaited struct {
	event
	Problem
}

// KindsResolved lists, as Kind.group, the kinds in play that are not simply namespaced.
type KindsResolved struct {
	event
	ClusterScoped []string `json:"clusterScoped,omitempty"`
	Missing       []string `json:"missing,omitempty"`
	// HoldData adds to the kinds whose objects are instances that hold data.
	HoldData []string `json:"holdData,omitempty"`
}

// TargetSeen gives a remote cluster's liveness.
type TargetSeen struct {
	event
	Name string `json:"name"`
	TargetState
}

// TargetState is how a remote cluster stands.
type TargetState struct {
	Online  bool   `json:"online,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Moved means that the Target is now another cluster than the one that holds the inventory.
	Moved bool `json:"moved,omitempty"`
}

// WhyUnreachable says what keeps commands from a target that is not online.
func (t TargetState) WhyUnreachable() string {
	if t.Moved {
		return "the target is now another cluster; point its agent back, or abandon the target"
	}
	return "the target's agent is offline"
}

// DeletionSeen says that the incarnation is to end.
type DeletionSeen struct {
	event
	Deletion
}

// Deletion is how an incarnation is being ended.
type Deletion struct {
	// Gone means that the instance no longer exists, so nobody can answer a question.
	Gone bool `json:"gone,omitempty"`
	// Detached means that the object lives on but the workflow no longer applies to it.
	Detached bool `json:"detached,omitempty"`
	// Orphan means that the children are to be kept.
	Orphan bool `json:"orphan,omitempty"`
	// Cascading means that Kubernetes is removing the children itself.
	Cascading bool `json:"cascading,omitempty"`
	// KeepData says why the instance's data must stay, if no person can be taken to have asked for it to go.
	KeepData string `json:"unasked,omitempty"`
	// Timestamp is the instance's deletionTimestamp in Unix seconds, if that is known. Only a restore of etcd can give it another.
	Timestamp int64 `json:"timestamp,omitempty"`
	// Held is why the teardown may not start yet.
	Held Problem `json:"held,omitzero"`
}

// ReturnSeen says that an instance that was ending or had ended is alive again,
// after an etcd restore or on matching a selector again.
type ReturnSeen struct{ event }

// ObjectSeen gives the state of an object in the inventory.
type ObjectSeen struct {
	event
	Object Ref `json:"object"`
	LiveState
}

// LiveState is all that decisions need to know about a child in the cluster.
type LiveState struct {
	// Stamp is the command number in its labels, or 0 if it has lost them.
	Stamp       int64 `json:"stamp,omitempty"`
	Terminating bool  `json:"terminating,omitempty"`
	Drifted     bool  `json:"drifted,omitempty"`
	// OnlyAdded means that all the drift is additions to values that are owned whole, which no fingerprint covers.
	OnlyAdded bool `json:"onlyAdded,omitempty"`
	// ScaledToZero means that the drift has taken away all its replicas.
	ScaledToZero bool `json:"scaledToZero,omitempty"`
	// Field is the path that has drifted, and Manager the field manager that changed it. ManagerUnknown means that the
	// object does not show who did, as after a removal. Manager is then only its last other writer.
	Field          string `json:"field,omitempty"`
	Manager        string `json:"rival,omitempty"`
	ManagerUnknown bool   `json:"unrecorded,omitempty"`

	Verdict Verdict `json:"verdict,omitzero"`
	// OwnsData means that it is an instance of a workflow that makes objects which hold data.
	OwnsData bool `json:"ownsData,omitempty"`
	// Values holds the fields that expressions read.
	Values json.RawMessage `json:"values,omitempty"`
}

// ObjectMissed says that a fresh read did not find an object of the inventory.
type ObjectMissed struct {
	event
	Object Ref `json:"object"`
}

// ObjectFound reports an object that this incarnation stamped in a part of its history that is lost.
type ObjectFound struct {
	event
	Object Ref    `json:"object"`
	UID    string `json:"uid"`
	Stamp  Stamp  `json:"stamp"`
	Owned  bool   `json:"owned,omitempty"`
	// Known means that the history itself accounts for the object, as after a restore of etcd.
	Known bool `json:"known,omitempty"`
}

// CommandDoubted says that a worker took over a command that another may still be trying.
type CommandDoubted struct {
	event
	Number int64 `json:"number"`
}

// CommandTried gives a command's result.
type CommandTried struct {
	event
	Number int64 `json:"number"`
	Result
}

// RequestSeen brings a request. Unreadable is set in its place if the annotation could not be parsed.
type RequestSeen struct {
	event
	ID         string  `json:"id"`
	Request    Request `json:"request"`
	Unreadable string  `json:"unreadable,omitempty"`
}

// CheckpointFound says that the cluster has a checkpoint that the history
// lacks, so JetStream was wiped or rolled back.
type CheckpointFound struct {
	event
	Checkpoint Checkpoint `json:"checkpoint"`
	// Follows is the position of the record before this one, whose own jumps ahead and so cannot show a gap. Format 1 lacks it.
	Follows int64 `json:"follows,omitempty"`
}

// WaitValuesSeen gives the present values that wait steps read of "self" and each
// use. They are not inputs, so a change starts no run.
type WaitValuesSeen struct {
	event
	Values map[string]json.RawMessage `json:"values,omitempty"`
}

// SourcesRotated says that a value which a Secret copies by secretValue has changed since the Secret was applied.
type SourcesRotated struct {
	event
	Object Ref `json:"object"`
	// Copied is what [Result.Copied] would now be.
	Copied map[string]string `json:"copied"`
}
