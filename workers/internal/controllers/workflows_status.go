package controllers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// A status shows at most so many problems, each cut to so many characters.
const (
	mostWorkflowProblems   = 50
	longestWorkflowProblem = 1000
)

type workflowStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	Problems           []string           `json:"problems,omitempty"`
	// Revision is the hash of the last good revision whose CRD is in place.
	Revision string `json:"revision,omitempty"`
	rollout.Status
	// Notify is that of the last spec that compiled.
	Notify json.RawMessage `json:"notify,omitempty"`
	// FoundNoInstances means that there were none when that revision was accepted. It lasts until the rollout has completed.
	FoundNoInstances bool `json:"foundNoInstances,omitempty"`
	// KeptRevisions has, by hash and compressed, that revision and those that instances still run.
	KeptRevisions map[string][]byte `json:"keptRevisions,omitempty"`
	// Manages is set along with the first revision.
	Manages *managedKind `json:"manages,omitempty"`
	// OriginalName is the Workflow's first name, if it has been renamed. RenamedTo names the one that takes over from it, or has.
	OriginalName string `json:"originalName,omitempty"`
	RenamedTo    string `json:"renamedTo,omitempty"`
	// Withdrawn means that it is being deleted, and was found to have no successor.
	Withdrawn bool `json:"withdrawn,omitempty"`

	// isAccepted means that this reconcile has found the revision and the policy to be the spec's.
	isAccepted bool
}

// managedKind is what a Workflow cannot change once it may have instances.
type managedKind struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	// CRD and Scope are empty for an attached kind.
	CRD   string `json:"crd,omitempty"`
	Scope string `json:"scope,omitempty"`
}

func (m managedKind) attached() bool { return m.CRD == "" }

func (m managedKind) name() string { return strings.TrimSuffix(m.Kind+"."+m.Group, ".") }

func (m managedKind) String() string {
	if m.attached() {
		return "attaches to " + m.name()
	}
	return fmt.Sprintf("defines %s (%s, scope %s)", m.Kind, m.CRD, m.Scope)
}

// RevisionOf gives the hash of the revision that a Workflow's instances should
// run, or nothing if it has never had a good one.
func RevisionOf(workflow kube.Object) string {
	var status struct {
		Revision string `json:"revision"`
	}
	_ = json.Unmarshal(workflow.Member("status"), &status)
	return status.Revision
}

// workflowStatusOf passes over a field that it cannot read, which the next write of the status replaces.
func workflowStatusOf(workflow kube.Object) workflowStatus {
	var stored struct {
		workflowStatus
		// Format 1 kept only the last good revision, and only while the spec was another.
		KeptRevision []byte `json:"keptRevision"`
	}
	// The faster decoder stops at such a field.
	if raw := workflow.Member("status"); kube.Unmarshal(raw, &stored) != nil {
		_ = json.Unmarshal(raw, &stored)
	}
	if stored.KeptRevision != nil {
		stored.keep(stored.Revision, stored.KeptRevision)
	}
	return stored.workflowStatus
}

// workflowState is how a Workflow is doing. As an error, it is why a revision cannot be used.
type workflowState struct {
	reason, message string
	// condition is Ready, Reconciling or Stalled, whichever is true.
	condition string
}

func (s workflowState) Error() string { return s.message }

func workflowStalled(reason, format string, args ...any) workflowState {
	return workflowState{condition: "Stalled", reason: reason, message: fmt.Sprintf(format, args...)}
}

func workflowWaiting(reason, format string, args ...any) workflowState {
	return workflowState{condition: "Reconciling", reason: reason, message: fmt.Sprintf(format, args...)}
}

// show sets the conditions as kstatus reads them, and returns how long that state has lasted.
func (s *workflowStatus) show(current workflowState, now time.Time) time.Duration {
	condition := metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, Reason: current.reason, Message: shortenProblem(current.message),
		ObservedGeneration: s.ObservedGeneration, LastTransitionTime: metav1.NewTime(now),
	}
	if current.condition != "Ready" {
		meta.SetStatusCondition(&s.Conditions, condition)
	}
	condition.Type, condition.Status = current.condition, metav1.ConditionTrue
	meta.SetStatusCondition(&s.Conditions, condition)
	for _, other := range []string{"Reconciling", "Stalled"} {
		if other != current.condition {
			meta.RemoveStatusCondition(&s.Conditions, other)
		}
	}
	return now.Sub(meta.FindStatusCondition(s.Conditions, current.condition).LastTransitionTime.Time)
}

func (s *workflowStatus) addProblem(problem string) {
	if len(s.Problems) < mostWorkflowProblems {
		s.Problems = append(s.Problems, shortenProblem(problem))
	}
}

func shortenProblem(text string) string {
	if runes := []rune(text); len(runes) > longestWorkflowProblem {
		return string(runes[:longestWorkflowProblem]) + "..."
	}
	return text
}

// writeStatusThatFits does without the copies of revisions for which a large Workflow has no room: first the newest, which its spec may give.
func (w *Workflows) writeStatusThatFits(ctx context.Context, object kube.Object, status workflowStatus) (kube.Object, error) {
	written, err := w.writeStatus(ctx, object, status)
	if kube.TooLarge(err) && status.KeptRevisions[status.Revision] != nil {
		delete(status.KeptRevisions, status.Revision)
		written, err = w.writeStatus(ctx, object, status)
	}
	if kube.TooLarge(err) && len(status.KeptRevisions) > 0 {
		status.KeptRevisions = nil
		written, err = w.writeStatus(ctx, object, status)
	}
	if err != nil {
		kube.ReportRefusedStatus(ctx, w.Cluster, kubenames.WorkflowKind, object.Metadata, err, w.Now())
	}
	return written, err
}

func (w *Workflows) writeStatus(ctx context.Context, object kube.Object, status workflowStatus) (kube.Object, error) {
	if status.equals(workflowStatusOf(object)) {
		return object, nil
	}
	return patchAsRead(ctx, w.Cluster, workflowNamed(object.Name), object, true, kube.Set("/status", status))
}

// equals compares what would be stored.
func (s *workflowStatus) equals(other workflowStatus) bool {
	return bytes.Equal(kube.Encode(s), kube.Encode(other))
}

// patchAsRead fails with a conflict unless the object is still as it was read.
func patchAsRead(ctx context.Context, cluster kube.Cluster, name kube.Name, read kube.Object, status bool, settings ...kube.Operation) (kube.Object, error) {
	body := kube.Encode(append(settings, kube.Set("/metadata/resourceVersion", read.ResourceVersion)))
	return cluster.Patch(ctx, name, kube.Patch{Status: status, Body: body})
}
