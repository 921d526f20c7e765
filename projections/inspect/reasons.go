package inspect

import "github.com/reckon-dev/reckon/events"

// Reasons lists those that a report can have, so that a misspelt one is not taken for one that no instance has just now.
func Reasons() []events.Reason {
	return []events.Reason{
		"Abandoned", "Allocated", "Applying", "Approval", "Backoff", "BatchFailed", "Blocked", "Cancelled", "Condition", "Converged", "Cycle",
		"DataLost", "Deleted", "Deleting", "DoneBefore", "DriftFight", "Drifted", "ExpressionFailed", "Forbidden", "HTTPFailed", "HTTPRetry",
		"HalfDone", "HandlerBusy", "HandlerGaveUp", "HandlerRetry", "Held", "HistoryDamaged", "HistoryLost", "HoldsData", "Impossible",
		"Invalid", "InvalidSchedule", "JobFailed", "JobPending", "JobRunning", "LeftOut", "MissingKind", "MissingNamespace", "MissingObject",
		"MissingSecret", "MissingUse", "MissingValue", "NamespaceTerminating", "NoEndpoints", "NoHandler", "NoHistory", "NoProgress",
		"NotReady", "NotifyFailed", "ObjectFailed", "Orphaned", "OutputLost", "Overridden", "OwnedByOther", "PodDeleted", "Predecessor",
		"Rejected", "Requested", "Retained", "RollBlocked", "RunBlocked", "RunFailed", "Running", "ScaleDown", "Skipped", "Sleeping",
		"StatusFailed", "Suspended", "Terminating", "Timeout", "Unavailable", "Unreachable", "Unseen", "Window",
	}
}
