package devcluster

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// podState is the whole of what the stand-in says about a pod.
type podState struct {
	phase corev1.PodPhase
	// unschedulable is why it has no node, and then nothing else is said.
	unschedulable string
	ready         bool
	container     corev1.ContainerState
	restarts      int32
	lastCrash     *corev1.ContainerStateTerminated
}

func (n *node) tendPod(ctx context.Context, t task) error {
	pod := n.pods.get(t.namespace, t.name)
	if pod == nil {
		return nil
	}
	behavior, err := n.standIn.behavior(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		return n.stopPod(ctx, t, pod, behavior)
	case finished(pod), len(pod.Spec.SchedulingGates) > 0:
		return nil
	case err != nil:
		return n.report(ctx, pod, waiting("CreateContainerConfigError", err.Error()))
	}
	record := n.standIn.record(pod.UID)
	if why := n.whyUnschedulable(pod, behavior); why != "" && record.started.IsZero() {
		return n.report(ctx, pod, podState{phase: corev1.PodPending, unschedulable: why})
	}
	if mounted, err := n.mountClaims(ctx, pod); !mounted {
		return err
	}
	// The API server deletes a pod with no node at once. That saves two writes,
	// so in tests only a pod that has to linger gets one.
	if (n.standIn.bindAll || behavior.Unreported || behavior.Execs != nil || stopDelay(pod, behavior) > 0) && pod.Spec.NodeName == "" {
		return n.bind(ctx, pod)
	}
	if behavior.Stuck {
		return n.report(ctx, pod, waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", pod.Spec.Containers[0].Image)))
	}
	if record.started.IsZero() {
		if held, err := n.awaitReferences(ctx, t, pod); held || err != nil {
			return err
		}
		if err := n.playCertgen(ctx, pod); err != nil {
			return err
		}
		record.started = time.Now()
		n.standIn.noteRun(pod)
	}
	if behavior.Unreported {
		return n.report(ctx, pod, waiting("ContainerCreating", ""))
	}
	state, lasts := record.advance(pod, behavior)
	if lasts > 0 {
		n.queue.AddAfter(t, lasts)
	}
	return n.report(ctx, pod, state)
}

func (n *node) stopPod(ctx context.Context, t task, pod *corev1.Pod, behavior Behavior) error {
	if !finished(pod) {
		record := n.standIn.record(pod.UID)
		if record.deleted.IsZero() {
			record.deleted = time.Now()
		}
		if left := stopDelay(pod, behavior) - time.Since(record.deleted); left > 0 {
			n.queue.AddAfter(t, left)
			return nil
		}
		return n.report(ctx, pod, record.stopped(pod, behavior))
	}
	// With no grace and no finalizer, the API server died between marking the pod and removing it. Only its node will ask again.
	if grace := pod.DeletionGracePeriodSeconds; (grace == nil || *grace == 0) && len(pod.Finalizers) > 0 {
		return nil
	}
	return n.client.Resource(podResource).Namespace(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      &metav1.Preconditions{UID: &pod.UID},
	})
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func waiting(reason, message string) podState {
	return podState{
		phase:     corev1.PodPending,
		container: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}
}

func exited(code int32, message string, started, ended time.Time) podState {
	phase, reason := corev1.PodSucceeded, "Completed"
	if code != 0 {
		phase, reason = corev1.PodFailed, "Error"
	}
	return podState{phase: phase, container: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, Message: message,
		StartedAt: metav1.NewTime(started).Rfc3339Copy(), FinishedAt: metav1.NewTime(ended).Rfc3339Copy(),
	}}}
}

func (n *node) bind(ctx context.Context, pod *corev1.Pod) error {
	_, err := n.client.Resource(podResource).Namespace(pod.Namespace).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1",
		"kind":       "Binding",
		"metadata":   map[string]any{"name": pod.Name, "uid": string(pod.UID)},
		"target":     map[string]any{"kind": "Node", "name": nodeName},
	}}, metav1.CreateOptions{}, "binding")
	return err
}

// report writes a pod's status, unless it says the same already.
func (n *node) report(ctx context.Context, pod *corev1.Pod, state podState) error {
	updated := pod.DeepCopy()
	state.writeTo(updated)
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(updated)
	if err != nil {
		return err
	}
	_, err = n.client.Resource(podResource).Namespace(pod.Namespace).UpdateStatus(ctx, &unstructured.Unstructured{Object: content}, metav1.UpdateOptions{})
	return err
}

func (s podState) writeTo(pod *corev1.Pod) {
	status := &pod.Status
	status.Phase = s.phase
	if s.unschedulable != "" {
		scheduled := setCondition(status, corev1.PodScheduled, false)
		scheduled.Reason, scheduled.Message = corev1.PodReasonUnschedulable, s.unschedulable
		return
	}
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
		sum := crc32.ChecksumIEEE([]byte(pod.UID))
		status.PodIP = fmt.Sprintf("10.%d.%d.%d", 128+sum>>16&127, sum>>8&255, sum&255)
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	setCondition(status, corev1.PodScheduled, true)
	setCondition(status, corev1.PodInitialized, true)
	setCondition(status, corev1.ContainersReady, s.ready)
	setCondition(status, corev1.PodReady, s.ready)

	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: s.ready, Started: new(s.container.Running != nil),
			State: s.container, LastTerminationState: corev1.ContainerState{Terminated: s.lastCrash}, RestartCount: s.restarts,
		})
	}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) *corev1.PodCondition {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	for i, old := range status.Conditions {
		if old.Type == kind {
			if old.Status != condition.Status {
				status.Conditions[i] = condition
			}
			return &status.Conditions[i]
		}
	}
	status.Conditions = append(status.Conditions, condition)
	return &status.Conditions[len(status.Conditions)-1]
}
