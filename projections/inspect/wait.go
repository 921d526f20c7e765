package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// Goal is something to wait for.
type Goal string

// The goals. Idle is Ready with no run active, queued or waiting for its window. Only a Workflow is rolled out.
const (
	GoalReady     Goal = "ready"
	GoalIdle      Goal = "idle"
	GoalApproval  Goal = "approval"
	GoalStalled   Goal = "stalled"
	GoalSuspended Goal = "suspended"
	GoalDeleted   Goal = "deleted"
	GoalRolledOut Goal = "rolled-out"
)

// Goals lists them all.
func Goals() []string {
	return []string{string(GoalReady), string(GoalIdle), string(GoalApproval), string(GoalStalled), string(GoalSuspended), string(GoalDeleted), string(GoalRolledOut)}
}

// ParseGoal also takes kubectl's spellings, "delete", "condition=Ready" and "condition=RolledOut", and "halted" for stalled.
func ParseGoal(text string) (Goal, error) {
	goal := strings.TrimPrefix(strings.ToLower(text), "condition=")
	if other, known := map[string]Goal{"delete": GoalDeleted, "rolledout": GoalRolledOut, "halted": GoalStalled}[goal]; known {
		return other, nil
	}
	if !slices.Contains(Goals(), goal) {
		return "", fmt.Errorf("cannot wait for %q; choose %s", text, strings.Join(Goals(), ", "))
	}
	return Goal(goal), nil
}

// ErrHopeless is wrapped by errors about an instance that will not reach a goal without help.
var ErrHopeless = errors.New("waiting will not help")

type hopeless struct{ error }

func (hopeless) Is(target error) bool { return target == ErrHopeless }

// appearance is how long a history may take to appear, where no cluster says whether the instance exists.
const appearance = 5 * time.Second

// Wait returns once the incarnation that a query means has reached a goal,
// calling each with every report on the way. One that is not found is deleted.
func (in *Installation) Wait(ctx context.Context, query Query, goal Goal, each func(report Report, over bool)) error {
	if goal == GoalRolledOut {
		return fmt.Errorf("only a Workflow is rolled out: wait for workflow/NAME, or for %s/%s to be ready", query.Kind, query.Name)
	}
	found, err := in.Find(ctx, query)
	for began := time.Now(); in.Cluster == nil && goal != GoalDeleted && time.Since(began) < appearance; {
		if !errors.Is(err, errNotFound) && (err != nil || query.UID != "" || found.History == nil || !found.History.State.Ended) {
			break
		}
		if err := pause(ctx); err != nil {
			return err
		}
		found, err = in.Find(ctx, query)
	}
	if errors.Is(err, errNotFound) && goal == GoalDeleted {
		return nil
	}
	if err == nil && goal != GoalDeleted {
		err = in.Readable(found)
	}
	if err != nil {
		return err
	}
	return in.Follow(ctx, found, func(found Found) (bool, error) {
		report := in.Report(ctx, found)
		reached, stuck := judge(found, report, goal)
		each(report, reached || stuck)
		if found.History != nil && found.hasStatus() {
			// The status is written last, and is what the next command in a script may read.
			found.History = nil
			alsoReached, alsoStuck := judge(found, brief(found), goal)
			reached, stuck = reached && alsoReached, stuck && alsoStuck
		}
		if stuck && !reached {
			return true, hopeless{fmt.Errorf("%s is %s: %s", found.Instance.Ref, report.State, report.Message)}
		}
		return reached, nil
	})
}

// judge reports whether a goal is reached, and whether it is out of reach.
func judge(found Found, report Report, goal Goal) (reached, stuck bool) {
	ended, stalled := report.State == projections.Ended, report.State == projections.Stalled
	deleting := found.Object.Terminating() || found.History != nil && found.History.State.Deletion != nil
	switch goal {
	case GoalReady:
		return report.State == projections.Ready, stalled || ended || deleting
	case GoalIdle:
		return report.State == projections.Ready && report.ActivePlan == nil && !slices.Contains(report.Attention, events.ReasonWindow), stalled || ended || deleting
	case GoalApproval:
		return report.Reason != reasonUnseen && len(approvals(report)) > 0, stalled && report.ActivePlan == nil || ended
	case GoalStalled:
		return stalled, ended
	case GoalSuspended:
		return report.Suspended, ended
	case GoalDeleted, GoalRolledOut:
	}
	// An attached object may outlive its workflow's part in it.
	return ended && (found.Attached && !found.Object.Terminating() || !found.Object.Exists()), stalled && deleting
}

// approval is a step that waits for one.
type approval struct {
	run  int
	step string
}

func approvals(report Report) []approval {
	var waiting []approval
	for _, run := range report.Runs {
		for _, step := range run.Steps {
			if run.Ended.IsZero() && step.Phase == engine.Running && step.Reason == events.ReasonApproval && !step.Approved {
				waiting = append(waiting, approval{run.Number, step.Name})
			}
		}
	}
	if report.Source == FromStatus {
		for _, listed := range report.Summary.Approvals {
			waiting = append(waiting, approval{listed.Run, listed.Step})
		}
	}
	return waiting
}
