package executor

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/scrub"
	"github.com/reckon-dev/reckon/internal/kube"
)

// podProblem is what keeps a pod from running well. The zero value is nothing.
// Its message names no pod and counts no restarts, so it stays the same while its cause does.
type podProblem struct {
	cause   events.Reason
	message string
	// crash is how a container last ended, if it keeps crashing.
	crash *corev1.ContainerStateTerminated
	pod   *corev1.Pod
}

// Kubernetes' own names for what goes wrong.
const (
	causeCrashLoop     events.Reason = "CrashLoopBackOff"
	causeImagePull     events.Reason = "ImagePullBackOff"
	causeUnschedulable events.Reason = "Unschedulable"
	causeUnhealthy     events.Reason = "Unhealthy"
	causeFailedCreate  events.Reason = "FailedCreate"
)

// problemAmong gives the problem of the oldest pod that has one. A probe that has yet to pass counts only if there is no other.
func (r *podReader) problemAmong(ctx context.Context, pods []*corev1.Pod) (podProblem, error) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return podDeleted(pod) || podFinished(pod) || podReady(pod) })
	for _, pod := range pods {
		if found := r.problemOf(ctx, pod); found.cause != "" {
			return found, nil
		}
	}
	if i := slices.IndexFunc(pods, awaitsSandbox); i >= 0 {
		reason, message, err := r.warning(ctx, string(pods[i].UID), "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
		if reason != "" || err != nil {
			message = withoutIDs(strings.ReplaceAll(r.scrubber(pods[i]).Text(ctx, message), pods[i].Name, "…"))
			return podProblem{cause: events.Reason(reason), message: fmt.Sprintf("its pod cannot be set up (%s): %s", reason, message)}, err
		}
	}
	for _, pod := range pods {
		for _, container := range containersOf(pod) {
			spec := specOf(pod, container.Name)
			if container.State.Running != nil && !container.Ready && (spec.ReadinessProbe != nil || spec.StartupProbe != nil) {
				return podProblem{cause: causeUnhealthy, message: "container " + container.Name + " runs, but does not pass its probe"}, nil
			}
		}
	}
	return podProblem{}, nil
}

// awaitsSandbox is true while a node has yet to mount a pod's volumes and give it a network. Only Events say why.
func awaitsSandbox(pod *corev1.Pod) bool {
	containers := containersOf(pod)
	return len(containers) > 0 && podCondition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue &&
		!slices.ContainsFunc(containers, func(container corev1.ContainerStatus) bool { return container.State.Waiting == nil })
}

// problemOf gives what a pod's own status shows.
func (r *podReader) problemOf(ctx context.Context, pod *corev1.Pod) podProblem {
	if scheduled := podCondition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		why, _, _ := strings.Cut(scheduled.Message, " preemption:")
		return podProblem{cause: causeUnschedulable, message: joinWords("its pod cannot be scheduled ("+scheduled.Reason+")", why)}
	}
	for _, container := range containersOf(pod) {
		subject := "container " + container.Name
		if crash := crashOf(pod, container); crash != nil {
			return podProblem{causeCrashLoop, fmt.Sprintf("%s keeps crashing (%s): %s", subject, causeCrashLoop, describeExit(crash)), crash, pod}
		}
		waiting := cmp.Or(container.State.Waiting, &corev1.ContainerStateWaiting{})
		switch waiting.Reason {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImagePull", string(causeImagePull): // a kubelet gives these by turns
			image := cmp.Or(specOf(pod, container.Name).Image, container.Image)
			return podProblem{cause: causeImagePull, message: fmt.Sprintf("%s cannot pull image %s (%s)", subject, image, causeImagePull)}
		default:
			detail := withoutIDs(strings.ReplaceAll(r.scrubber(pod).Text(ctx, waiting.Message), pod.Name, "…"))
			return podProblem{cause: events.Reason(waiting.Reason), message: joinWords(fmt.Sprintf("%s is waiting (%s)", subject, waiting.Reason), detail)}
		}
	}
	return podProblem{}
}

// crashOf gives a container's last end in each phase of a crash loop: just ended, backing off, and started again but not yet ready.
func crashOf(pod *corev1.Pod, container corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	state, last := container.State, container.LastTerminationState.Terminated
	switch {
	case state.Terminated != nil:
		isInit := slices.ContainsFunc(pod.Spec.InitContainers, func(spec corev1.Container) bool { return spec.Name == container.Name })
		endless := isSidecar(pod, container) || !isInit && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
		if endless || state.Terminated.ExitCode != 0 && pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
			return state.Terminated
		}
	case state.Waiting != nil:
		if state.Waiting.Reason == string(causeCrashLoop) || state.Waiting.Reason == "RunContainerError" {
			return last
		}
	case state.Running != nil && !container.Ready:
		if !podCondition(pod, corev1.PodReady).LastTransitionTime.After(state.Running.StartedAt.Time) {
			return last
		}
	}
	return nil
}

func describeExit(end *corev1.ContainerStateTerminated) string {
	text := fmt.Sprintf("exit code %d", end.ExitCode)
	if end.Reason != "" && end.Reason != "Error" {
		text += ": " + end.Reason
	}
	return text
}

// whyNoPods says why a controller cannot make pods, as under a quota or a Pod Security level. Only its Events tell.
func (r *podReader) whyNoPods(ctx context.Context, owner map[string]any) (podProblem, error) {
	reason, message, err := r.warning(ctx, kube.TextAt(owner, "metadata", "uid"), string(causeFailedCreate))
	if reason == "" {
		return podProblem{}, err
	}
	return refused(message), nil
}

var refusedPod = regexp.MustCompile(`^.*?(?:pods|Pod) "[^"]*" is (?:forbidden|invalid): |^Error creating: `)

func refused(message string) podProblem {
	return podProblem{cause: causeFailedCreate, message: fmt.Sprintf("its pod is refused (%s): %s", causeFailedCreate, withoutIDs(refusedPod.ReplaceAllString(message, "")))}
}

var generatedID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{64}\b`)

// withoutIDs takes out of a message the ids that are new with each try.
func withoutIDs(message string) string { return clip(generatedID.ReplaceAllString(message, "…")) }

func joinWords(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// terminationMessage gives the end of what a container said: in one line, and as lines if that line is not all of it.
func (r *podReader) terminationMessage(ctx context.Context, pod *corev1.Pod, message string) (line, log string) {
	log = strings.Join(scrub.LastLines(r.scrubber(pod).Text(ctx, message)), "\n")
	line = events.LogLine(log)
	if line == log {
		return line, ""
	}
	return line, log
}

// failureOf says why a pod failed, or nothing if its status does not show that.
func (r *podReader) failureOf(ctx context.Context, pod *corev1.Pod) (message, log string) {
	if pod.Status.Reason != "" {
		return joinWords(pod.Status.Reason, clip(r.scrubber(pod).Text(ctx, pod.Status.Message))), ""
	}
	if disruption := podCondition(pod, corev1.DisruptionTarget); disruption.Status == corev1.ConditionTrue {
		return joinWords("its pod was evicted", disruption.Reason), ""
	}
	for _, container := range containersOf(pod) {
		end := container.State.Terminated
		if podDeleted(pod) || end == nil { // how a deletion ended it is no cause
			end = container.LastTerminationState.Terminated
		}
		if end == nil || end.ExitCode == 0 || end.Reason == "ContainerStatusUnknown" || isSidecar(pod, container) {
			continue
		}
		line, log := r.terminationMessage(ctx, pod, end.Message)
		message = joinWords(describeExit(end), line)
		if len(containersOf(pod)) > 1 {
			message = "container " + container.Name + ": " + message
		}
		return message, log
	}
	return "", ""
}
