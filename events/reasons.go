package events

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
	ReasonHTTPRetry            Reason = "HTTPRetry"
	ReasonHTTPFailed           Reason = "HTTPFailed"
	ReasonNoEndpoints          Reason = "NoEndpoints"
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

// Why a step on a pod waits or has failed.
const (
	ReasonNoSuchPod   Reason = "NoSuchPod"
	ReasonExecRunning Reason = "ExecRunning"
	ReasonExecFailed  Reason = "ExecFailed"
	// ReasonOutcomeUnknown means that a command may have run, and so is not run again within its attempt.
	ReasonOutcomeUnknown   Reason = "OutcomeUnknown"
	ReasonDisruptionBudget Reason = "DisruptionBudget"
	// ReasonRestarting means that an evicted pod's successor is on its way.
	ReasonRestarting Reason = "Restarting"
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

// Why a run has yet to pass its window.
const (
	ReasonWindow Reason = "Window"
	// ReasonInvalidSchedule is also why a scheduled plan never starts.
	ReasonInvalidSchedule Reason = "InvalidSchedule"
)

// Why a change cannot be carried out.
const (
	// ReasonNoProgress stalls an instance whose writes keep calling for more.
	ReasonNoProgress Reason = "NoProgress"
	// ReasonAllocated delays the apply of a Service whose port or address another holds.
	ReasonAllocated Reason = "Allocated"
	// ReasonBlocked means that an object which the change will prune may be why a new one is refused.
	ReasonBlocked Reason = "Blocked"
	// ReasonHistoryLost fails a step or run whose outcome was lost with the history.
	ReasonHistoryLost Reason = "HistoryLost"
	// ReasonBreaking keeps an instance from a revision that could run one of its once steps again.
	ReasonBreaking Reason = "Breaking"
	// ReasonHalfDone makes a change wait while what a failed run left is in place.
	ReasonHalfDone Reason = "HalfDone"
)

// Why an object that holds data is kept, or is not made again.
const (
	// ReasonHoldsData means that nobody has asked for the object's data to be destroyed.
	ReasonHoldsData Reason = "HoldsData"
	// ReasonDataLost means that someone else has deleted the object, or a generated value in it.
	ReasonDataLost Reason = "DataLost"
	// ReasonScaleDown means that fewer replicas would have Kubernetes delete a StatefulSet's claims.
	ReasonScaleDown Reason = "ScaleDown"
)

// Why an instance whose inputs were carried out is not as they declare.
const (
	// ReasonMissingObject means that a declared object does not exist.
	ReasonMissingObject Reason = "MissingObject"
	// ReasonSkipped means that a declared object was never made, because its step was skipped.
	ReasonSkipped Reason = "Skipped"
	// ReasonOverridden means that a step's `with` has left an object stopped, or half changed.
	ReasonOverridden Reason = "Overridden"
)

// ByRequest is true of the failures that a person asked for.
func (r Reason) ByRequest() bool { return r == ReasonRejected || r == ReasonCancelled }
