package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// A kubelet keeps the end of each termination message, and then the start of that if the pod's are too long together.
const (
	maxTerminationMessage  = 4096
	maxTerminationMessages = 12 << 10
)

// jobEnd gives the condition which says how a Job has ended or, since its pods are being stopped, is about to.
func jobEnd(job map[string]any) map[string]any {
	for _, name := range []string{"Failed", "Complete", "FailureTarget"} {
		if found := kube.Condition(job, name); isTrue(found) {
			return found
		}
	}
	return nil
}

func judgeJobStatus(job map[string]any) events.Verdict {
	switch end := jobEnd(job); {
	case kube.TextAt(end, "type") == "Failed":
		return events.Verdict{Failed: true, Message: describeCondition(end)}
	case kube.TextAt(end, "type") == "Complete":
		return events.Verdict{Ready: true}
	case terminating(job):
		return events.Verdict{Failed: true, Message: "it was deleted before it finished"}
	case kube.ValueAt(job, "spec", "suspend") == true:
		return events.Verdict{Message: "it has not been started"}
	}
	return events.Verdict{Running: true, Message: "it is running"}
}

func (r *podReader) judgeJob(ctx context.Context, job map[string]any) (events.Verdict, error) {
	verdict, end := judgeJobStatus(job), jobEnd(job)
	pods, err := r.podsOf(ctx, job)
	switch {
	case apierrors.IsForbidden(err) && verdict.Ready:
		verdict.Message = "pods may not be listed"
		return verdict, nil
	case apierrors.IsForbidden(err):
		verdict.Message += "; no more is known, because pods may not be listed"
		return verdict, nil
	case err != nil:
		return events.Verdict{}, err
	case verdict.Ready:
		verdict.Output, verdict.Message = r.outputOf(ctx, job, pods)
		return verdict, nil
	case end != nil:
		verdict.Cause, verdict.Message, verdict.Log = r.whyFailed(ctx, job, pods)
	case verdict.Failed:
		verdict.Cause = events.ReasonJobFailed
	default:
		return r.judgeRunningJob(ctx, job, pods)
	}
	// Before Kubernetes 1.31 a Job has failed while its pods still run, and a deleted one's run on in any version.
	if slices.ContainsFunc(pods, mayBeRunning) {
		verdict.Failed, verdict.Running = false, true
	}
	return verdict, nil
}

// mayBeRunning is false of a deleted pod that has no node, which nothing may be left to mark as finished.
func mayBeRunning(pod *corev1.Pod) bool {
	return !podFinished(pod) && (!podDeleted(pod) || pod.Spec.NodeName != "" || pod.Status.Phase == corev1.PodRunning)
}

func (r *podReader) judgeRunningJob(ctx context.Context, job map[string]any, pods []*corev1.Pod) (events.Verdict, error) {
	verdict := judgeJobStatus(job)
	verdict.Unstarted = unstarted(job, pods)
	found, err := r.problemAmong(ctx, pods)
	if len(pods) == 0 && verdict.Unstarted {
		found, err = r.whyNoPods(ctx, job)
	}
	if found.cause != "" && found.cause != causeUnhealthy {
		verdict.Cause, verdict.Message = found.cause, found.message
	}
	if found.crash != nil {
		line, log := r.terminationMessage(ctx, found.pod, found.crash.Message)
		verdict.Log = cmp.Or(log, line)
	}
	return verdict, err
}

// unstarted reports whether none of a Job's work has begun. An init container that has
// finished does not count: Kubernetes may run one again at any time.
func unstarted(job map[string]any, pods []*corev1.Pod) bool {
	count := func(field string) int64 {
		number, _ := numberAt(job, "status", field)
		return number
	}
	if jobEnd(job) != nil || count("succeeded")+count("failed") > 0 || count("active") > int64(len(pods)) {
		return false
	}
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		working := slices.ContainsFunc(pod.Status.InitContainerStatuses, func(container corev1.ContainerStatus) bool {
			return container.State.Running != nil && !isSidecar(pod, container)
		})
		return working || podDeleted(pod) || podFinished(pod) || slices.ContainsFunc(pod.Status.ContainerStatuses, hasStarted)
	})
}

func hasStarted(container corev1.ContainerStatus) bool {
	return container.State.Running != nil || container.State.Terminated != nil || container.LastTerminationState.Terminated != nil
}

// whyFailed asks the newest pod that failed by itself, and then those that were deleted.
func (r *podReader) whyFailed(ctx context.Context, job map[string]any, pods []*corev1.Pod) (cause events.Reason, message, log string) {
	end := jobEnd(job)
	reason := cmp.Or(kube.TextAt(end, "reason"), "Failed")
	for _, deleted := range []bool{false, true} {
		for _, pod := range slices.Backward(pods) {
			if podDeleted(pod) != deleted || pod.Status.Phase == corev1.PodSucceeded {
				continue
			}
			message, log = r.failureOf(ctx, pod)
			if message != "" {
				return events.ReasonJobFailed, message + " (" + reason + ")", log
			}
		}
	}
	switch {
	case reason != "BackoffLimitExceeded":
		message = describeCondition(end)
	case kube.TextAt(job, "spec", "template", "spec", "restartPolicy") == string(corev1.RestartPolicyOnFailure):
		message = "its pod was deleted, by someone or for restarting too often"
	default:
		message = "its pod was deleted"
	}
	return events.ReasonPodDeleted, message + " (" + reason + ")", ""
}

// outputOf gives the first termination message of a Job's newest pod that succeeded, or else why that is not known.
func (r *podReader) outputOf(ctx context.Context, job map[string]any, pods []*corev1.Pod) (output json.RawMessage, unknown string) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })
	succeeded, _ := numberAt(job, "status", "succeeded")
	if int64(len(pods)) < max(succeeded, 1) {
		return nil, "its pod was gone before it was read"
	}
	pod := pods[len(pods)-1]
	limit := min(maxTerminationMessage, maxTerminationMessages/max(1, len(pod.Spec.InitContainers)+len(pod.Spec.Containers)))
	for _, container := range pod.Status.ContainerStatuses {
		message := cmp.Or(container.State.Terminated, &corev1.ContainerStateTerminated{}).Message
		// A JSON object or list that was cut would not be valid, so a valid one is whole.
		whole := len(message) < limit || strings.ContainsAny(message[:min(1, len(message))], "{[") && json.Valid([]byte(message))
		switch {
		case !whole:
			return nil, fmt.Sprintf("Kubernetes cut it to %d bytes; write less to the termination log", limit)
		case strings.TrimSpace(message) != "":
			return r.scrubber(pod).Output(ctx, message)
		}
	}
	return nil, ""
}
