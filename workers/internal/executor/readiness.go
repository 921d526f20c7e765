package executor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// judgeStatus reads no pods. It reads the cluster only for a pending claim's storage class, and the CRD of an object with no conditions.
func (e *Executor) judgeStatus(ctx context.Context, ref events.Ref, object map[string]any) (events.Verdict, error) {
	kind := kindOf(ref)
	if kind == jobKind {
		return judgeJobStatus(object), nil
	}
	if terminating(object) {
		return events.Verdict{Message: "it is being deleted"}, nil
	}
	own := e.OwnKind != nil && e.OwnKind(ref.Group, ref.Kind)
	if outdated(object, own || kind == replicationControllerKind || kind.runsPods() && kind != cronJobKind) {
		return events.Verdict{Outdated: true, Message: "its controller has not yet seen the latest change"}, nil
	}
	switch kind {
	case podKind:
		return judgePodStatus(object), nil
	case claimKind:
		return e.judgeClaim(ctx, object)
	case deploymentKind:
		return judgeDeployment(object)
	case replicationControllerKind:
		return judgeReplicas(object), nil
	case statefulSetKind, daemonSetKind:
		return judgeSet(kind, object)
	case replicaSetKind, serviceKind, crdKind:
		return judgeStandard(object)
	}
	return e.judgeCustom(ctx, ref, object, own)
}

func terminating(object map[string]any) bool {
	return kube.TextAt(object, "metadata", "deletionTimestamp") != ""
}

// outdated reports whether the status describes an earlier generation. Kinds that are
// known to report the generation that they saw are outdated until they have.
func outdated(object map[string]any, reports bool) bool {
	generation, counted := numberAt(object, "metadata", "generation")
	if !counted {
		return false
	}
	if observed, ok := numberAt(object, "status", "observedGeneration"); ok && observed != generation || !ok && reports {
		return true
	}
	for _, name := range []string{"Ready", "Stalled"} {
		found := kube.Condition(object, name)
		observed, ok := numberAt(found, "observedGeneration")
		if ok && observed != generation && (name == "Ready" || isTrue(found)) {
			return true
		}
	}
	return false
}

// judgeDeployment passes over a deadline that was missed before the last apply. On a return to an
// earlier ReplicaSet, the controller reports the new generation first and clears the condition later.
func judgeDeployment(object map[string]any) (events.Verdict, error) {
	verdict, err := judgeStandard(object)
	if !verdict.Ready && kube.ValueAt(object, "spec", "paused") == true {
		verdict.Message += fmt.Sprintf("; it is paused, and unless its template says so: kubectl rollout resume deployment/%s -n %s",
			kube.TextAt(object, "metadata", "name"), kube.TextAt(object, "metadata", "namespace"))
	}
	missed, undated := time.Parse(time.RFC3339, kube.TextAt(kube.Condition(object, "Progressing"), "lastUpdateTime"))
	if !verdict.Failed || undated != nil {
		return verdict, err
	}
	for _, entry := range kube.ListAt(object, "metadata", "managedFields") {
		applied, undated := time.Parse(time.RFC3339, kube.TextAt(entry, "time"))
		if isOurApply(entry) && undated == nil && !missed.After(applied) {
			return events.Verdict{Message: "it missed its progress deadline before the latest change, and has not yet moved on"}, nil
		}
	}
	return verdict, nil
}

// judgeSet counts ready pods of any revision under OnDelete, since only a person replaces them.
// kstatus calls such a StatefulSet ready at once, and waits without end for such a DaemonSet.
func judgeSet(kind groupKind, set map[string]any) (events.Verdict, error) {
	switch {
	case kube.TextAt(set, "spec", "updateStrategy", "type") != "OnDelete":
		return judgeStandard(set)
	case kind == statefulSetKind:
		return judgeReplicas(set), nil
	}
	wanted, _ := numberAt(set, "status", "desiredNumberScheduled")
	ready, _ := numberAt(set, "status", "numberReady")
	if ready < wanted {
		return events.Verdict{Message: fmt.Sprintf("Ready: %d/%d", ready, wanted)}, nil
	}
	return events.Verdict{Ready: true}, nil
}

// judgeReplicas asks only that as many pods are ready as are wanted, and that there are no others.
func judgeReplicas(workload map[string]any) events.Verdict {
	wanted, given := numberAt(workload, "spec", "replicas")
	if !given {
		wanted = 1
	}
	ready, _ := numberAt(workload, "status", "readyReplicas")
	existing, _ := numberAt(workload, "status", "replicas")
	switch {
	case ready < wanted:
		return events.Verdict{Message: fmt.Sprintf("Ready: %d/%d", ready, wanted)}
	case existing > wanted:
		return events.Verdict{Message: fmt.Sprintf("Pending termination: %d", existing-wanted)}
	}
	return events.Verdict{Ready: true}
}

func judgeStandard(object map[string]any) (events.Verdict, error) {
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: object})
	if err != nil {
		return events.Verdict{}, fmt.Errorf("reading the status: %w", err)
	}
	if result.Status == kstatus.CurrentStatus {
		return events.Verdict{Ready: true}, nil
	}
	verdict := events.Verdict{Failed: result.Status == kstatus.FailedStatus, Message: clip(result.Message)}
	// Its message names the pod that was refused, which differs each time.
	if refused := kube.Condition(object, "ReplicaFailure"); isTrue(refused) {
		verdict.Message += " (" + kube.TextAt(refused, "reason") + ")"
	}
	return verdict, nil
}

// judgeConditions takes an object that follows no convention to be ready, unless its kind is Reckon's own.
func judgeConditions(object map[string]any, needsReady bool) events.Verdict {
	ready := kube.Condition(object, "Ready")
	switch stalled, reconciling := kube.Condition(object, "Stalled"), kube.Condition(object, "Reconciling"); {
	case isTrue(stalled):
		return events.Verdict{Failed: true, Message: describeCondition(stalled)}
	case needsReady && isTrue(ready):
		// A backup or another run that is not converging leaves an instance ready.
		return events.Verdict{Ready: true}
	case ready != nil && !isTrue(ready):
		return events.Verdict{Reconciling: isTrue(reconciling), Message: describeCondition(ready)}
	case isTrue(reconciling):
		return events.Verdict{Reconciling: true, Message: describeCondition(reconciling)}
	case needsReady:
		return events.Verdict{Message: "it has no Ready condition yet"}
	case ready == nil:
		return judgeOtherConditions(object)
	}
	return events.Verdict{Ready: true}
}

func (e *Executor) judgeClaim(ctx context.Context, claim map[string]any) (events.Verdict, error) {
	switch kube.TextAt(claim, "status", "phase") {
	case "Bound":
		return events.Verdict{Ready: true}, nil
	case "Lost":
		return events.Verdict{Failed: true, Message: "its volume is lost"}, nil
	}
	unbound := events.Verdict{Message: "it is not bound to a volume"}
	className := kube.TextAt(claim, "spec", "storageClassName")
	// Kubernetes names the volume a moment before it sets the phase. A claim that was ready must not turn unwell in between.
	justBound := kube.TextAt(claim, "metadata", "annotations", "pv.kubernetes.io/bind-completed") != ""
	if className == "" || kube.TextAt(claim, "spec", "volumeName") != "" && !justBound {
		return unbound, nil
	}
	// An account that is confined to a namespace cannot read storage classes, so none is impersonated.
	class, err := e.Cluster.Get(ctx, kube.Name{Kind: kube.Kind{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"}, Name: className})
	switch {
	case kube.Absent(err):
		return events.Verdict{Message: fmt.Sprintf("its storage class %q does not exist", className)}, nil
	case apierrors.IsForbidden(err):
		unbound.Message += ", and Reckon may not get storageclasses to see whether it waits for a consumer"
		return unbound, nil
	case err != nil:
		return events.Verdict{}, err
	}
	fields, err := class.Fields()
	if kube.TextAt(fields, "volumeBindingMode") == "WaitForFirstConsumer" {
		return events.Verdict{Ready: true}, nil
	}
	return unbound, err
}

func isTrue(condition map[string]any) bool { return kube.TextAt(condition, "status") == "True" }

func describeCondition(condition map[string]any) string {
	return clip(cmp.Or(
		kube.TextAt(condition, "message"),
		kube.TextAt(condition, "reason"),
		kube.TextAt(condition, "type")+" is "+kube.TextAt(condition, "status"),
	))
}
