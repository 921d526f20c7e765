package devcluster

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The exit codes of a program ended by SIGTERM, and of a container that a kubelet cannot find.
const (
	terminatedExitCode = 143
	unknownExitCode    = 137
)

// A kubelet's limits on termination messages.
const (
	maxMessageBytes    = 4096
	maxPodMessageBytes = 12 << 10
	maxLogBytes        = 2048
	maxLogLines        = 80
)

// A kubelet's pauses between restarts double too, but from 10 seconds.
const (
	firstRestartPause   = time.Second
	longestRestartPause = 5 * time.Minute
)

// advance gives the state of a pod that has been started, and how long that lasts if it ends by itself.
func (r *podRecord) advance(pod *corev1.Pod, behavior Behavior) (state podState, lasts time.Duration) {
	if !r.restartAt.IsZero() && (behavior.ExitCode == 0 || time.Now().After(r.restartAt)) {
		r.started, r.restartAt = time.Now(), time.Time{}
		r.restarts++
	}
	state = podState{phase: corev1.PodRunning}
	state.container.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(r.started).Rfc3339Copy()}
	end := exited(behavior.ExitCode, terminationMessage(pod, behavior), r.started, r.started.Add(behavior.Delay))
	left, policy := behavior.Delay-time.Since(r.started), pod.Spec.RestartPolicy
	switch {
	case r.restartAt.IsZero() && (behavior.Hold || left > 0):
		state.ready, lasts = behavior.Flaps || jobOf(pod) != nil, left
	case behavior.ExitCode == 0 && policy == corev1.RestartPolicyAlways:
		state.ready = true
	case behavior.ExitCode == 0 || policy == corev1.RestartPolicyNever:
		state = end
	default:
		if r.restartAt.IsZero() {
			r.lastCrash = end.container.Terminated
			r.restartAt = time.Now().Add(min(firstRestartPause<<min(r.restarts, 10), longestRestartPause))
		}
		state.container = waiting("CrashLoopBackOff", "back-off restarting failed container").container
		lasts = max(time.Until(r.restartAt), time.Millisecond)
	}
	state.restarts, state.lastCrash = r.restarts, r.lastCrash
	return state, lasts
}

// stopped is the last state of a pod that was deleted before it had finished.
func (r *podRecord) stopped(pod *corev1.Pod, behavior Behavior) podState {
	state := exited(terminatedExitCode, "", r.started, r.deleted)
	switch {
	case r.started.IsZero():
		state = exited(unknownExitCode, "The container could not be located when the pod was terminated", time.Time{}, time.Time{})
		state.container.Terminated.Reason = "ContainerStatusUnknown"
	case behavior.Unreported:
		state = exited(behavior.ExitCode, terminationMessage(pod, behavior), r.started, r.deleted)
	case !r.restartAt.IsZero():
		state.container.Terminated = r.lastCrash
	}
	state.restarts, state.lastCrash = r.restarts, r.lastCrash
	return state
}

// stopDelay gives a Job's pod that restarts in place the second that a kubelet
// takes. The Job's controller deletes it at the last failure, and its exit code with it.
func stopDelay(pod *corev1.Pod, behavior Behavior) time.Duration {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure && behavior.ExitCode != 0 {
		return max(behavior.StopDelay, time.Second)
	}
	return behavior.StopDelay
}

// terminationMessage keeps the end of what a container wrote, and then the start of that if the pod has many containers.
func terminationMessage(pod *corev1.Pod, behavior Behavior) string {
	message := lastBytes(behavior.Message, maxMessageBytes)
	fallsBack := pod.Spec.Containers[0].TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError
	if message == "" && behavior.ExitCode != 0 && fallsBack {
		lines := strings.SplitAfter(behavior.Log, "\n")
		message = lastBytes(strings.Join(lines[max(0, len(lines)-maxLogLines):], ""), maxLogBytes)
	}
	share := maxPodMessageBytes / (len(pod.Spec.InitContainers) + len(pod.Spec.Containers))
	return strings.ToValidUTF8(message[:min(len(message), share)], "\uFFFD")
}

func lastBytes(text string, count int) string { return text[max(0, len(text)-count):] }
