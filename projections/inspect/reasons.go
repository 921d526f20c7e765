package inspect

import "github.com/reckon-dev/reckon/events"

// Reasons lists those that a report can have, so that a misspelt one is not taken for one that no instance has just now.
func Reasons() []events.Reason {
	return []events.Reason{
		"Abandoned", "Allocated", "Applying", "Approval", "Backoff", "BatchFailed", "Blocked", "Breaking", "Cancelled", "Condition", "Converged",
		"Cycle", "DataLost", "Deleted", "Deleting", "DisruptionBudget", "DoneBefore", "DriftFight", "Drifted", "ExecFailed", "ExecRunning",
		"ExpressionFailed", "Forbidden", "HTTPFailed", "HTTPRetry", "HalfDone", "HandlerBusy", "HandlerGaveUp", "HandlerRetry", "Held",
		"HistoryDamaged", "HistoryLost", "HoldsData", "HookFailed", "Impossible", "Invalid", "InvalidSchedule", "JobFailed", "JobPending",
		"JobRunning", "LeftOut", "MissingKind", "MissingNamespace", "MissingObject", "MissingSecret", "MissingUse", "MissingValue",
		"NamespaceTerminating", "NoEndpoints", "NoHandler", "NoHistory", "NoProgress", "NoSuchPod", "NotReady", "NotifyFailed", "ObjectFailed",
		"Orphaned", "OutcomeUnknown", "OutputLost", "Overridden", "OwnedByOther", "PodDeleted", "Predecessor", "Rejected", "RenderLost",
		"Requested", "Restarting", "Retained", "RollBlocked", "RunBlocked", "RunFailed", "Running", "ScaleDown", "Skipped", "Sleeping",
		"StatusFailed", "Suspended", "Terminating", "Timeout", "Unavailable", "Unreachable", "Unseen", "Window",
		"ChartDenied", "ChartDigestMismatch", "ChartNotFound", "ChartOverLimit", "ChartUnavailable", "InvalidChart", "InvalidRelease",
		"InvalidValues", "RenderFailed", "SecretExposed",
	}
}
