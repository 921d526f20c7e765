package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/story"
)

// mostExplained bounds the instances that one answer looks into.
const mostExplained = 3

// An Explainer says how one of a Workflow's instances stands now, if it can tell. The id is its [events.ShortID].
type Explainer func(id, namespace, name string) (answer projections.Cause, known bool)

// Why says what the rollout waits for, and follows that into the instances.
func (r RolloutReport) Why(explain Explainer) projections.Cause {
	answer := projections.Cause{Text: r.Ref().String() + " " + r.Predicate(), Reason: r.Reason, Object: r.Ref(), UID: r.UID, State: r.State()}
	answer.Advice, answer.Next = r.next()
	answer.Causes = r.failureCauses(explain)
	switch updating := r.instancesIn(rollout.Updating); {
	case r.Reason == rollout.ReasonHalted && len(answer.Causes) > 0:
	case r.Reason == rollout.ReasonProgressing && r.Wave > 0 && len(updating) > 0:
		answer.Causes = append(r.updatingCauses(updating, explain), answer.Causes...)
	default:
		answer.Causes = slices.Insert(answer.Causes, 0, projections.Cause{Text: r.wait(), Reason: r.Reason})
	}
	if r.NotifyFailure != "" {
		answer.Causes = append(answer.Causes, projections.Cause{Text: r.NotifyFailure, Reason: projections.ReasonNotifyFailed})
	}
	return answer
}

// wait is the message, without the commands that [RolloutReport.next] gives more exactly.
func (r RolloutReport) wait() string {
	switch {
	case r.Reason == rollout.ReasonApproval && r.Wave > 0:
		return strings.TrimSuffix(fmt.Sprintf("wave %d of revision %s needs an approval: %s", r.Wave, r.Revision, r.Waves[r.Wave-1].Message), ": ")
	case r.Reason == rollout.ReasonRejected && r.Wave > 0:
		return fmt.Sprintf("wave %d of revision %s was %s", r.Wave, r.Revision, r.Waves[r.Wave-1].Progress.Verdict)
	case r.Reason == rollout.ReasonPaused && r.Wave > 0:
		return fmt.Sprintf("wave %d must stay well until %s", r.Wave, r.Until.Format(time.RFC3339))
	case r.Reason == rollout.ReasonRolledOut && !r.Suspended:
		return strings.Replace(r.Message, " is rolled out", "", 1) // the predicate says so
	case r.Reason == rollout.ReasonSuspended:
		return "no more instances are given revision " + r.Revision
	case r.Reason == rollout.ReasonHalted && len(r.Failures) > 0:
		return r.failure(r.Failures[0])
	}
	return r.Message
}

func (r RolloutReport) failure(failure events.InstanceFailure) string {
	return fmt.Sprintf("%s became %s on revision %s", story.Qualified(failure.Namespace, failure.Name), failure.State, r.Revision)
}

func (r RolloutReport) failureCauses(explain Explainer) []projections.Cause {
	var causes []projections.Cause
	for _, failure := range r.Failures[:min(len(r.Failures), mostExplained)] {
		cause := projections.Cause{Text: r.failure(failure), Reason: events.Reason(failure.State)}
		now, known := explain(failure.ID, failure.Namespace, failure.Name)
		if known {
			cause.Causes = []projections.Cause{now}
		}
		if now.State != projections.Stalled && now.State != projections.Degraded {
			cause.Text += ": " + failure.Message
		}
		if r.Reason == rollout.ReasonHalted && (now.State == projections.Ready || now.State == projections.Ended) {
			cause.Causes[0].Text += ", which does not show that the revision is good"
		}
		causes = append(causes, cause)
	}
	if more := max(len(r.Failures), r.Counts.Failed) - len(causes); more > 0 && r.Reason == rollout.ReasonHalted {
		causes = append(causes, projections.Cause{Text: fmt.Sprintf("and %d more failed", more)})
	}
	return causes
}

func (r RolloutReport) updatingCauses(updating []rollout.InstanceSummary, explain Explainer) []projections.Cause {
	var causes []projections.Cause
	for _, instance := range updating[:min(len(updating), mostExplained)] {
		cause := projections.Cause{
			Text: fmt.Sprintf("%s is not yet Ready on revision %s", story.Qualified(instance.Namespace, instance.Name), r.Revision), Reason: r.Reason,
		}
		if now, known := explain(instance.ID, instance.Namespace, instance.Name); known {
			cause.Causes = []projections.Cause{now}
		} else if instance.Message != "" {
			cause.Text += ": " + instance.Message
		}
		causes = append(causes, cause)
	}
	if more := len(updating) - len(causes); more > 0 {
		causes = append(causes, projections.Cause{Text: fmt.Sprintf("and %d more", more)})
	}
	return causes
}
