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
	// Orphaned means that the object was spared because it lost its owner reference.
	Orphaned Outcome = "orphaned"
	// Returned means that a handler is done.
	Returned Outcome = "returned"
	// Failed means that trying again cannot help.
	Failed Outcome = "failed"
	// Stale means that a later command has changed the object, or that this one is no longer pending.
	Stale Outcome = "stale"
)

// Delayed leaves the command pending, to be tried again.
const Delayed Outcome = "delayed"

// Reason is a machine-readable cause of a wait or a failure.
type Reason string

// Why a command is delayed or has failed.
const (
	ReasonUnavailable          Reason = "Unavailable"
	ReasonForbidden            Reason = "Forbidden"
	ReasonMissingKind          Reason = "MissingKind"
	ReasonMissingNamespace     Reason = "MissingNamespace"
	ReasonMissingSecret        Reason = "MissingSecret"
	ReasonNamespaceTerminating Reason = "NamespaceTerminating"
	ReasonTerminating          Reason = "Terminating"
	ReasonPredecessor          Reason = "Predecessor"
	ReasonOwnedByOther         Reason = "OwnedByOther"
	ReasonUnreachable          Reason = "Unreachable"
	ReasonNoHandler            Reason = "NoHandler"
	ReasonHandlerBusy          Reason = "HandlerBusy"
	ReasonHandlerRetry         Reason = "HandlerRetry"
	ReasonHandlerGaveUp        Reason = "HandlerGaveUp"
	ReasonInvalid              Reason = "Invalid"
)

// Why a step waits or has failed.
const (
	ReasonApplying     Reason = "Applying"
	ReasonNotReady     Reason = "NotReady"
	ReasonMissingValue Reason = "MissingValue"
	ReasonMissingUse   Reason = "MissingUse"
	ReasonCondition    Reason = "Condition"
	ReasonSleeping     Reason = "Sleeping"
	ReasonApproval     Reason = "Approval"
	ReasonJobRunning   Reason = "JobRunning"
	ReasonJobPending   Reason = "JobPending"
	ReasonOutputLost   Reason = "OutputLost"
	ReasonPodDeleted   Reason = "PodDeleted"
	ReasonRollBlocked  Reason = "RollBlocked"
	ReasonBackoff      Reason = "Backoff"
	ReasonHeld         Reason = "Held"
	ReasonCycle        Reason = "Cycle"
	ReasonExpression   Reason = "ExpressionFailed"
	ReasonObjectFailed Reason = "ObjectFailed"
	ReasonJobFailed    Reason = "JobFailed"
	ReasonTimeout      Reason = "Timeout"
	ReasonRejected     Reason = "Rejected"
	ReasonCancelled    Reason = "Cancelled"
	ReasonBatchFailed  Reason = "BatchFailed"
	ReasonDrifted      Reason = "Drifted"
	ReasonDriftFight   Reason = "DriftFight"
)

// Why a step was skipped or an object kept.
const (
	ReasonLeftOut    Reason = "LeftOut"
	ReasonDoneBefore Reason = "DoneBefore"
	ReasonRequested  Reason = "Requested"
	ReasonImpossible Reason = "Impossible"
	ReasonRetained   Reason = "Retained"
	ReasonOrphaned   Reason = "Orphaned"
	ReasonAbandoned  Reason = "Abandoned"
)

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
	// Copied has a keyed hash of each value that an apply took from another Secret, by NAME/KEY.
	// The hash is empty where the value was not needed, as for a key that is ignored.
	Copied map[string]string `json:"copied,omitempty"`
	// Fence is the higher command number that made this one stale.
	Fence  int64           `json:"fence,omitempty"`
	Holder *Holder         `json:"holder,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
}

// Verdict is the built-in opinion of an object's readiness.
type Verdict struct {
	Ready  bool `json:"ready,omitempty"`
	Failed bool `json:"failed,omitempty"`
	// Running is true of a Job that has been started and has not finished.
	Running bool `json:"running,omitempty"`
	// Unstarted is true of a running Job none of whose work has begun.
	Unstarted bool `json:"unstarted,omitempty"`
	// Reconciling means that the object's own condition says that a change is under way.
	Reconciling bool `json:"reconciling,omitempty"`
	// Outdated means that the status describes an earlier generation, so no
	// expression may conclude anything from it.
	Outdated bool `json:"outdated,omitempty"`
	// Message says why it is not ready or, of a Job that has succeeded, why its output is unknown.
	Message string `json:"message,omitempty"`
	// Cause is set if the message comes from its pods. It is Kubernetes' reason where there is one, such as CrashLoopBackOff.
	Cause Reason `json:"cause,omitempty"`
	// Log is the last lines of a container that failed, if the message does not have them all.
	Log string `json:"log,omitempty"`
	// Replace is a broken pod that blocks a StatefulSet's roll, and that is safe to delete.
	Replace *Pod `json:"replace,omitempty"`
	// Output is the JSON of a finished Job's termination message.
	Output json.RawMessage `json:"output,omitempty"`
}

// Stopping is true of a Job that has failed, while a pod of it may still be running.
func (v Verdict) Stopping() bool {
	return v.Running && (v.Cause == ReasonJobFailed || v.Cause == ReasonPodDeleted)
}

// Pod is one pod of a workload, in the workload's namespace.
type Pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Redacted stands for a Secret's value in what a pod said.
const Redacted = "[redacted]"
