package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// AskWorkflow writes a request on a live Workflow. It confines an approval or a rejection to the wave that is seen to wait.
func (in *Installation) AskWorkflow(ctx context.Context, found FoundWorkflow, request events.Request) (*Asked, error) {
	ref, report := found.Workflow.Ref, found.Report()
	if err := checkWorkflowRequest(ref, request); err != nil {
		return nil, err
	}
	switch {
	case !found.object.Exists():
		return nil, fmt.Errorf("%s (UID %s) no longer exists, so it takes no requests", ref, found.Workflow.UID)
	case report.Revision == "":
		return nil, hopeless{fmt.Errorf("%s has no rollout, since no revision of it has been accepted: %s", ref, report.Message)}
	}
	if request.Action == events.ActionApprove || request.Action == events.ActionReject {
		wave := report.waveWith(events.ApprovalAsked)
		// Left on the Workflow, the request could answer a question that its author has not seen.
		if wave == 0 && (request.Run == 0 || request.Run == report.Number) {
			return nil, hopeless{fmt.Errorf("no wave waits for approval, so there is nothing to %s; %s %s", request.Action, ref, report.Predicate())}
		}
		request.Run, request.Step = cmp.Or(request.Run, report.Number), cmp.Or(request.Step, strconv.Itoa(max(wave, 1)))
	}
	workflow := found.Workflow
	workflow.Workflow = ""
	return in.put(ctx, Found{Instance: workflow, Object: found.object.Object, isWorkflow: true}, request)
}

func checkWorkflowRequest(ref events.Ref, request events.Request) error {
	switch request.Action {
	case events.ActionApprove, events.ActionReject:
		if wave, err := strconv.Atoi(request.Step); request.Step != "" && (err != nil || wave < 1) {
			return fmt.Errorf("%q is not a wave of %s: give its number, from 1, or nothing for the one that waits", request.Step, ref)
		}
	case events.ActionSkip:
		if request.Step != "" {
			return fmt.Errorf("skip passes whatever the rollout of %s waits for, so leave out %q", ref, request.Step)
		}
	case events.ActionRetry, events.ActionSuspend, events.ActionResume:
	case events.ActionCancel:
		return fmt.Errorf("a rollout cannot be cancelled: `reckon suspend workflow/%s` stops it, and applying the old file goes back", ref.Name)
	default:
		return fmt.Errorf("%s is for an instance, which `reckon list --workflow %s` shows; a Workflow takes approve, reject, retry, skip, suspend and resume", request.Action, ref.Name)
	}
	return nil
}

// WaitForWorkflow is as [Installation.Wait]. With a rollout's number other than 0, it gives up once another has replaced that.
func (in *Installation) WaitForWorkflow(ctx context.Context, query Query, goal Goal, number int, each func(report RolloutReport, over bool)) error {
	found, err := in.FindWorkflow(ctx, query)
	if errors.Is(err, errNotFound) && goal == GoalDeleted {
		return nil
	}
	if err != nil {
		return err
	}
	return in.FollowWorkflow(ctx, found, func(found FoundWorkflow) (bool, error) {
		report := found.Report()
		reached, stuck := judgeWorkflow(found, report, goal)
		each(report, reached || stuck)
		if number != 0 && report.Number > number {
			return true, hopeless{fmt.Errorf("rollout %d was replaced by rollout %d, of revision %s", number, report.Number, report.Revision)}
		}
		if found.object.Exists() {
			// A decision takes effect only once it is in the status, which is also what the next command in a script may read.
			found.History = nil
			alsoReached, alsoStuck := judgeWorkflow(found, found.Report(), goal)
			reached, stuck = reached && alsoReached, stuck && alsoStuck
		}
		if stuck && !reached {
			return true, hopeless{fmt.Errorf("%s %s: %s", report.Ref(), report.Predicate(), report.Brief())}
		}
		return reached, nil
	})
}

func judgeWorkflow(found FoundWorkflow, report RolloutReport, goal Goal) (reached, stuck bool) {
	halted := report.Reason == rollout.ReasonHalted || report.Reason == rollout.ReasonRejected
	leaving := found.gone || found.object.Terminating()
	switch goal {
	case GoalReady:
		isAccepted := found.object.condition(projections.Ready).Status == "True" || !found.object.Exists() && report.Revision != ""
		return isAccepted && !leaving, report.isStuck || leaving
	case GoalRolledOut, GoalIdle:
		return report.RolledOut, halted || report.isStuck || leaving
	case GoalApproval:
		return report.Reason == rollout.ReasonApproval, halted || report.isStuck || leaving
	case GoalStalled:
		return halted || report.isStuck, leaving
	case GoalSuspended:
		return report.Suspended, found.gone
	case GoalDeleted:
	}
	return found.gone, false
}

// Brief says in one line what the rollout waits for, and how far it has got.
func (r RolloutReport) Brief() string {
	switch text := r.wait(); {
	case text == r.Message:
		return text
	case r.Reason == rollout.ReasonHalted:
		return text + ": " + r.Failures[0].Message + "; " + tallyOf(r.Counts)
	default:
		return text + "; " + tallyOf(r.Counts)
	}
}
