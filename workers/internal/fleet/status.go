package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// targetStatus has no time of a last heartbeat, which would have to be written again and again.
type targetStatus struct {
	// Cluster is set once, by the first agent that is heard.
	Cluster      string             `json:"cluster,omitempty"`
	AgentVersion string             `json:"agentVersion,omitempty"`
	Conditions   []metav1.Condition `json:"conditions,omitempty"`
}

// target is a Target as it was last seen.
type target struct {
	kube.Metadata
	status targetStatus
}

func parseTarget(raw json.RawMessage) *target {
	var fields struct {
		Metadata kube.Metadata `json:"metadata"`
		Status   targetStatus  `json:"status"`
	}
	_ = json.Unmarshal(raw, &fields) // Anyone may have written the status, and what does not parse is replaced.
	return &target{Metadata: fields.Metadata, status: fields.Status}
}

// statusFor gives the status that a verdict calls for, and whether that is a change.
func (t *target) statusFor(verdict liveness) (status targetStatus, changed bool) {
	status = targetStatus{
		Cluster: verdict.cluster, AgentVersion: cmp.Or(verdict.version, t.status.AgentVersion), Conditions: slices.Clone(t.status.Conditions),
	}
	changed = status.Cluster != t.status.Cluster || status.AgentVersion != t.status.AgentVersion
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: verdict.reason, Message: verdict.message, ObservedGeneration: t.Generation}
	if verdict.ready {
		ready.Status = metav1.ConditionTrue
	}
	// An error's wording may differ at each try, which is no reason for a write.
	set := func(condition metav1.Condition) {
		old := meta.FindStatusCondition(status.Conditions, condition.Type)
		if old == nil || old.Status != condition.Status || old.Reason != condition.Reason || old.ObservedGeneration != condition.ObservedGeneration {
			changed = meta.SetStatusCondition(&status.Conditions, condition) || changed
		}
	}
	set(ready)
	if verdict.unwatched == "" {
		changed = meta.RemoveStatusCondition(&status.Conditions, "Degraded") || changed
		return status, changed
	}
	set(metav1.Condition{Type: "Degraded", Status: metav1.ConditionTrue, Reason: "WatchFailing", Message: verdict.unwatched, ObservedGeneration: t.Generation})
	return status, changed
}

// write changes only the version that the status was worked out from.
func (t *target) write(ctx context.Context, cluster kube.Cluster, status targetStatus) (kube.Object, error) {
	body := kube.Encode([]kube.Operation{kube.Set("/metadata/resourceVersion", t.ResourceVersion), kube.Set("/status", status)})
	object, err := cluster.Patch(ctx, kube.Name{Kind: kubenames.TargetKind, Name: t.Name}, kube.Patch{Status: true, Body: body})
	if err != nil {
		kube.ReportRefusedStatus(ctx, cluster, kubenames.TargetKind, t.Metadata, err, time.Now())
	}
	return object, err
}
