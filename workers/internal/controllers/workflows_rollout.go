package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// manyInstances will not all have gone in the time for which the count in a status lags.
const manyInstances = 100

// Accepted is what a Workflow's status says about the revisions that its instances may run.
type Accepted struct {
	// Revision is the newest good one. If there has been none, all is empty.
	Revision   string
	Policy     workflow.Rollout
	Checkpoint events.RolloutCheckpoint
	// Admissions are the checkpoint's, unless the revision found no instance to wait for.
	Admissions events.Admissions
	// Notify is for [workflow.LoadReceivers].
	Notify json.RawMessage
	// Kept lists the revisions of which the status has a copy.
	Kept []string
	// IsHandingOver means that another Workflow is taking over, so the rollout stands still.
	IsHandingOver bool
	// IsWithdrawn means that the Workflow is being deleted, and not merely renamed.
	IsWithdrawn bool
}

// AcceptedBy reads a Workflow's status.
func AcceptedBy(object kube.Object) Accepted {
	status := workflowStatusOf(object)
	if status.Revision == "" {
		return Accepted{}
	}
	status.beginRollouts()
	admissions := status.Checkpoint.Admissions
	if status.FoundNoInstances {
		admissions = events.Admissions{Stable: status.Revision}
	}
	return Accepted{
		Revision: status.Revision, Policy: *status.Policy, Checkpoint: *status.Checkpoint, Admissions: admissions, Notify: status.Notify,
		Kept: slices.Sorted(maps.Keys(status.KeptRevisions)), IsHandingOver: status.RenamedTo != "",
		IsWithdrawn: object.Terminating() && (status.Withdrawn || !object.HasFinalizer(events.WorkflowFinalizer)),
	}
}

// beginRollouts makes a Workflow's first revision the stable one, and likewise the one that it had before there were rollouts.
func (s *workflowStatus) beginRollouts() {
	if s.Revision == "" {
		return
	}
	if s.Checkpoint == nil || s.Checkpoint.Stable == "" {
		s.Checkpoint = &events.RolloutCheckpoint{Admissions: events.Admissions{Stable: s.Revision}}
	}
	if s.Policy == nil || len(s.Policy.Waves) == 0 {
		s.Policy = &workflow.Rollout{Waves: []workflow.Wave{{}}}
	}
}

// hasNoInstances lets an instance that is made just after an edit get the new revision, before the rollout has had time to find that there is nothing to do.
func (w *Workflows) hasNoInstances(ctx context.Context, revision *workflow.Revision, status *workflowStatus) bool {
	if status.Revision == "" || status.Instances != nil && status.Instances.Total > manyInstances {
		return false
	}
	// Which objects an attached Workflow's earlier revisions select is the rollout's to say.
	if revision.Attached && (status.Instances == nil || status.Instances.Total > 0) {
		return false
	}
	query := kube.Query{Kind: revision.Kind, LabelSelector: revision.Selector.String(), MetadataOnly: true}
	list, err := w.Cluster.List(ctx, query)
	return err == nil && len(list.Items) == 0
}

// showAcceptance keeps RolledOut from speaking for an edit that the rollout has yet to hear of.
func (s *workflowStatus) showAcceptance(now time.Time) {
	shown := meta.FindStatusCondition(s.Conditions, rollout.ConditionRolledOut)
	switch {
	case !s.isAccepted:
		s.showRolledOut(rollout.ReasonNotAccepted, "the spec has not been accepted; see the condition Ready", now)
	case shown == nil || shown.ObservedGeneration != s.ObservedGeneration || shown.Reason == string(rollout.ReasonNotAccepted):
		s.showRolledOut(rollout.ReasonProgressing, "revision "+s.Revision+" is accepted", now)
	}
}

func (s *workflowStatus) showRolledOut(reason events.Reason, message string, now time.Time) {
	condition := metav1.Condition{
		Type: rollout.ConditionRolledOut, Status: metav1.ConditionFalse, Reason: string(reason), Message: message,
		ObservedGeneration: s.ObservedGeneration, LastTransitionTime: metav1.NewTime(now),
	}
	if reason == rollout.ReasonRolledOut {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&s.Conditions, condition)
}

func (s *workflowStatus) rolledOutReason() events.Reason {
	if shown := meta.FindStatusCondition(s.Conditions, rollout.ConditionRolledOut); shown != nil {
		return events.Reason(shown.Reason)
	}
	return ""
}

// RolloutUpdate is a Workflow's status, brought up to date with its rollout history and not yet written.
type RolloutUpdate struct {
	// Changed is false if the Workflow has it already. Urgent means that more than progress differs.
	Changed, Urgent bool
	Summary         rollout.Summary
	// Reason is that of the condition as it was.
	Reason events.Reason

	object kube.Object
	status workflowStatus
}

// PrepareRollout needs a state that knows the object's revision, policy and checkpoint.
func (w *Workflows) PrepareRollout(ctx context.Context, object kube.Object, state *rollout.State) (RolloutUpdate, error) {
	before, summary := workflowStatusOf(object), rollout.Summarize(state)
	status := before
	status.Conditions, status.KeptRevisions = slices.Clone(before.Conditions), maps.Clone(before.KeptRevisions)
	status.Checkpoint, status.Instances, status.Requests = &state.RolloutCheckpoint, &summary.Counts, nil
	for _, answer := range state.Answers[max(0, len(state.Answers)-engine.RequestsPerTurn):] {
		// The status outlasts the history, so its copy of an answer is the better one.
		if i := slices.IndexFunc(before.Requests, func(shown engine.Answer) bool { return shown.ID == answer.ID }); i >= 0 {
			answer = before.Requests[i]
		}
		status.Requests = append(status.Requests, answer)
	}
	status.FoundNoInstances = status.FoundNoInstances && state.Stable != state.Revision
	if status.rolledOutReason() != rollout.ReasonNotAccepted {
		status.showRolledOut(summary.Reason, summary.Message, w.Now())
	}
	inUse, whole := state.RevisionsInUse()
	if whole {
		maps.DeleteFunc(status.KeptRevisions, func(hash string, _ []byte) bool { return !slices.Contains(inUse, hash) })
	}
	err := w.keepStored(ctx, &status, inUse...)
	decided := cmp.Or(before.Checkpoint, &events.RolloutCheckpoint{}).Record != state.Record
	return RolloutUpdate{
		Changed: !status.equals(before), Urgent: decided || status.rolledOutReason() != before.rolledOutReason(),
		Summary: summary, Reason: before.rolledOutReason(), object: object, status: status,
	}, err
}

// WriteRollout returns the Workflow as it then is. It fails with a conflict if that has changed since it was read.
func (w *Workflows) WriteRollout(ctx context.Context, update RolloutUpdate) (kube.Object, error) {
	return w.writeStatusThatFits(ctx, update.object, update.status)
}
