package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const revisionLabel = "controller-revision-hash"

// blocker finds a pod that a StatefulSet will not update until it is ready, and that the update may be meant to mend.
//
// The pod is replaceable if it cannot run as it is, so that deleting it interrupts nothing. It must
// also be the next that the StatefulSet would update, or be of an update that was itself superseded.
func (r *podReader) blocker(ctx context.Context, set map[string]any, pods []*corev1.Pod) (blocker *corev1.Pod, replaceable bool) {
	update, current := kube.TextAt(set, "status", "updateRevision"), kube.TextAt(set, "status", "currentRevision")
	first, _ := numberAt(set, "spec", "ordinals", "start")
	partition, _ := numberAt(set, "spec", "updateStrategy", "rollingUpdate", "partition")
	pods = slices.Clone(pods)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(ordinal(b), ordinal(a)) })
	next := true
	for _, pod := range pods {
		revision := pod.Labels[revisionLabel]
		switch {
		case update == "" || ordinal(pod) < first+partition:
		case revision == update && r.problemOf(ctx, pod).cause != "":
			return nil, false // the update is itself broken, and must go no further
		case revision == update || podDeleted(pod):
		case podReady(pod):
			next = false
		default:
			rolls := kube.TextAt(set, "spec", "updateStrategy", "type") != "OnDelete"
			broken := r.problemOf(ctx, pod).cause != "" && !slices.ContainsFunc(containersOf(pod), func(container corev1.ContainerStatus) bool {
				return container.State.Running != nil && crashOf(pod, container) != nil // it may be recovering this time
			})
			return pod, rolls && broken && (next || revision != current)
		}
	}
	return nil, false
}

func ordinal(pod *corev1.Pod) int64 {
	number, _ := strconv.ParseInt(pod.Name[strings.LastIndex(pod.Name, "-")+1:], 10, 64)
	return number
}

func (r *podReader) blockedBy(ctx context.Context, pod *corev1.Pod, replaceable bool) events.Verdict {
	verdict := events.Verdict{Cause: events.ReasonRollBlocked, Message: fmt.Sprintf(
		"pod %s has an earlier spec and is not ready, which blocks the roll (%s); to replace it: kubectl delete pod %[1]s -n %[3]s",
		pod.Name, cmp.Or(r.problemOf(ctx, pod).message, "it reports no error"), pod.Namespace)}
	if replaceable {
		verdict.Replace = &events.Pod{Name: pod.Name, UID: string(pod.UID)}
	}
	return verdict
}

// unblock deletes the pod that the command names, if it still blocks the StatefulSet and is still replaceable.
func (t *try) unblock(ctx context.Context) (Report, error) {
	switch relation := t.checkStamp(); {
	case !t.fresh:
		return Report{}, errReadAgain
	case relation == absent, relation == foreign, t.live.UID != t.command.UID:
		return t.finishWithoutWrite(t.done(events.Unchanged))
	case relation == stale:
		return t.finishWithoutWrite(t.stale())
	}
	set, err := t.live.Fields()
	if err != nil {
		return Report{}, err
	}
	reader := newPodReader(t.cluster, t.name.Namespace)
	pods, err := reader.podsOf(ctx, set)
	if err != nil && !apierrors.IsForbidden(err) {
		return Report{}, &requestError{verb: "list the pods of", err: err}
	}
	pod, replaceable := reader.blocker(ctx, set, pods)
	if !replaceable || t.command.Pod == nil || string(pod.UID) != t.command.Pod.UID || outdated(set, true) {
		return t.finishWithoutWrite(t.done(events.Unchanged))
	}
	err = t.removePod(ctx, pod)
	if apierrors.IsForbidden(err) { // the verdict names the pod, for someone who may
		return t.finishWithoutWrite(t.done(events.Unchanged))
	}
	return t.withObject(t.done(events.Configured)), err
}
