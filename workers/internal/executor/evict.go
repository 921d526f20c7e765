package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// evict takes an [events.Eviction] one stage further. Each stage is safe to repeat.
func (t *try) evict(ctx context.Context) Report {
	if t.command.Eviction == nil {
		return failed(events.ReasonInvalid, "the command names no pod")
	}
	eviction, stage := *t.command.Eviction, t.awaitSuccessor
	switch {
	case eviction.UID == "":
		stage = t.findPodToEvict
	case !eviction.Evicted:
		stage = t.evictPod
	}
	report := Report{Result: events.Result{Outcome: events.Returned, Eviction: &eviction}}
	if err := stage(ctx, &eviction, &report); err != nil {
		return explainOnPod(err)
	}
	return report
}

// hasInterchangeablePods is true of the workloads whose pods have no identity, such as a name or a node, for a successor to take over.
func hasInterchangeablePods(workload events.Workload) bool {
	kind := kindOf(workload.Object)
	return kind == deploymentKind || kind == replicaSetKind
}

func (t *try) findPodToEvict(ctx context.Context, eviction *events.Eviction, _ *Report) error {
	own := t.ownPods()
	pod, err := own.find(ctx, eviction.Pod)
	switch {
	case err != nil:
		return err
	case pod == nil && eviction.Listed:
		eviction.Replaced = true
		return nil
	case pod == nil:
		return missingPod(eviction.Pod)
	case !pod.owner.Object.IsWorkload():
		return stop(failed(events.ReasonInvalid, "pod %s has no workload to replace it; use a delete step and an apply step", pod.Name))
	}
	eviction.UID, eviction.Workload, eviction.Node = string(pod.UID), pod.owner, nodeOf(pod.Pod)
	if !hasInterchangeablePods(pod.owner) {
		return nil
	}
	_, workload, err := own.workload(ctx, pod.owner)
	if workload == nil {
		return err
	}
	others, _, err := own.podsOf(ctx, pod.owner, workload)
	for _, other := range others {
		// A pod that is already going may have its successor among these.
		if other.UID != pod.UID && !podReady(other) && !podDeleted(other) && !podDeleted(pod.Pod) {
			eviction.Unready = append(eviction.Unready, other.Name)
		}
	}
	return err
}

// evictPod leaves alone a pod that has taken the name since.
func (t *try) evictPod(ctx context.Context, eviction *events.Eviction, _ *Report) error {
	own := t.ownPods()
	name := kube.Name{Kind: podsV1, Namespace: eviction.Workload.Object.Namespace, Name: eviction.Pod.Name}
	// The API server would charge a budget before it checked the UID.
	pod, err := own.cluster.Get(ctx, name)
	if err != nil && !kube.Absent(err) {
		return &requestError{verb: "get it", err: err}
	}
	eviction.Evicted = true
	if pod.UID != eviction.UID || pod.Terminating() {
		return nil
	}
	// It may have waited long for a budget, and been given away meanwhile.
	if _, err := own.find(ctx, eviction.Pod); err != nil {
		return err
	}
	t.mustConfirm = true
	if err := t.mayWrite(ctx); err != nil {
		return err
	}
	_, err = own.cluster.Delete(ctx, name, kube.Deletion{UID: eviction.UID, Evict: true})
	if cause, isBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); isBudget {
		return stop(delayed(events.ReasonDisruptionBudget, "it may not be evicted yet: %s", clip(cause.Message)))
	}
	if err != nil && !kube.Absent(err) {
		return &requestError{verb: "evict it", effect: true, err: err}
	}
	return nil
}

// awaitSuccessor ends once the workload's own status counts the successor. It reports that
// status too, so that no older one makes the instance seem unwell once the step is over.
func (t *try) awaitSuccessor(ctx context.Context, eviction *events.Eviction, report *Report) error {
	own := t.ownPods()
	object, workload, err := own.workload(ctx, eviction.Workload)
	if err != nil {
		return err
	}
	if workload == nil {
		return stop(failed(events.ReasonNoSuchPod, "pod %s has no successor, since %s has been deleted", eviction.Pod.Name, eviction.Workload.Object))
	}
	pods, _, err := own.podsOf(ctx, eviction.Workload, workload)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return string(pod.UID) == eviction.UID }); i >= 0 {
		if !podDeleted(pods[i]) { // a restore of etcd has taken the eviction back
			if err := t.evictPod(ctx, eviction, report); err != nil {
				return err
			}
		}
		return stop(delayed(events.ReasonTerminating, "it is stopping"))
	}
	pods = slices.DeleteFunc(pods, podDeleted)
	successors, made := successorsOf(eviction, workload, pods)
	unready := slices.DeleteFunc(successors, podReady)
	if made && len(unready) > 0 && hasInterchangeablePods(eviction.Workload) && eviction.Successors == nil {
		// Noting them keeps the successors of later evictions from being waited for too.
		for _, pod := range unready {
			eviction.Successors = append(eviction.Successors, pod.Name)
		}
		return nil
	}
	if !made || len(unready) > 0 {
		return own.whyNotReplaced(ctx, eviction.Workload, workload, unready)
	}
	counted, _ := numberAt(workload, "status", "availableReplicas")
	if kindOf(eviction.Workload.Object) == daemonSetKind {
		counted, _ = numberAt(workload, "status", "numberAvailable")
	}
	if serving := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podReady(pod) }); counted < min(int64(len(serving)), wantedPods(workload)) {
		return stop(delayed(events.ReasonRestarting, "its successor is ready, but %s does not yet count it as available", eviction.Workload.Object))
	}
	object, err = t.Redactor.Redact(kubenames.Of(eviction.Workload.Object, "v1").Kind, object)
	eviction.Ready, eviction.Replaced, report.Object = true, eviction.Ready, object.Raw
	return err
}

func wantedPods(workload map[string]any) int64 {
	wanted, given := numberAt(workload, "spec", "replicas")
	if !given {
		wanted, _ = numberAt(workload, "status", "desiredNumberScheduled")
	}
	return wanted
}

// successorsOf finds the pods that must be ready for an evicted one to count as replaced. Made is false while one is still to come.
func successorsOf(eviction *events.Eviction, workload map[string]any, pods []*corev1.Pod) (successors []*corev1.Pod, made bool) {
	where := func(matches func(*corev1.Pod) bool) []*corev1.Pod {
		return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !matches(pod) })
	}
	hasAll := int64(len(pods)) >= wantedPods(workload)
	switch kindOf(eviction.Workload.Object) {
	case statefulSetKind:
		successors = where(func(pod *corev1.Pod) bool { return pod.Name == eviction.Pod.Name })
		return successors, len(successors) > 0 || !hasMember(workload, eviction.Pod.Name)
	case daemonSetKind:
		successors = where(func(pod *corev1.Pod) bool { return nodeOf(pod) == eviction.Node })
		return successors, len(successors) > 0 || hasAll
	}
	successors = where(func(pod *corev1.Pod) bool { return slices.Contains(eviction.Successors, pod.Name) })
	if len(successors) > 0 && len(successors) == len(eviction.Successors) {
		return successors, true
	}
	return where(func(pod *corev1.Pod) bool { return !slices.Contains(eviction.Unready, pod.Name) }), hasAll
}

// whyNotReplaced stops the try. Its reason tells a successor that is broken from one that is on its way.
func (o ownPods) whyNotReplaced(ctx context.Context, of events.Workload, workload map[string]any, unready []*corev1.Pod) error {
	reader := newPodReader(o.cluster, of.Object.Namespace)
	reason, message, found := events.ReasonRestarting, "its successor is not ready", podProblem{}
	var err error
	if len(unready) == 0 {
		reason, message = events.ReasonMissingObject, fmt.Sprintf("%s has not made its successor", of.Object)
		found, err = reader.whyNoPods(ctx, workload)
	} else {
		found, err = reader.problemAmong(ctx, unready)
	}
	if err := cmp.Or(err, reader.scrubbingError()); err != nil {
		return err
	}
	if found.cause != "" && found.cause != causeUnhealthy { // a probe fails until a server has started
		reason = events.ReasonNotReady
	}
	return stop(delayed(reason, "%s", joinWords(message, found.message)))
}
