package diagnose

import (
	"context"
	"slices"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// WhyRollout is [Why] for a Workflow. It goes on into the instances that halted the rollout, or that it waits for.
func WhyRollout(ctx context.Context, in *inspect.Installation, report inspect.RolloutReport, namespace string) (projections.Cause, error) {
	var forbidden []string
	answer := report.Why(func(id, instanceNamespace, name string) (projections.Cause, bool) {
		found, known := in.InstanceOf(ctx, report.Workflow, id, instanceNamespace, name)
		if !known {
			return projections.Cause{}, false
		}
		cause, err := Why(ctx, in, found, namespace)
		forbidden, cause.Forbidden = withRights(forbidden, cause.Forbidden...), nil
		cause.Causes = slices.DeleteFunc(cause.Causes, func(inner projections.Cause) bool {
			return inner.Reason == ReasonNoWorker || inner.Object == report.Ref()
		})
		return cause, err == nil
	})
	answer.Forbidden = forbidden
	addNoWorker(ctx, in, &answer)
	return answer, ctx.Err()
}

// WhyRolloutInFile goes on into those of the instances that an export has.
func WhyRolloutInFile(ctx context.Context, file *history.File, report inspect.RolloutReport) projections.Cause {
	return report.Why(func(id, _, _ string) (projections.Cause, bool) {
		for _, h := range file.Histories {
			if instance := h.State.Instance; instance.Workflow == report.Workflow && events.ShortID(instance.UID) == id {
				cause, err := history.FromFile(file).Why(ctx, h.State, "")
				return cause, err == nil
			}
		}
		return projections.Cause{}, false
	})
}

// placeInRollout says that an instance waits its turn or is pinned, if it does or is.
func placeInRollout(ctx context.Context, in *inspect.Installation, found inspect.Found) []projections.Cause {
	place := in.WithPlace(ctx, found, in.Report(ctx, found)).Rollout
	if place == nil {
		return nil
	}
	cause := projections.Cause{Text: place.Message, Reason: events.Reason(place.Phase), Object: events.WorkflowRef(in.PresentName(found.Instance.Workflow))}
	if place.Phase == rollout.Waiting {
		cause.Next = []string{projections.WhyOptions{}.Command("reckon why", cause.Object)}
	}
	return []projections.Cause{cause}
}
