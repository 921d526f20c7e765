package executor

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// stopJob makes a Job end if none of its work has begun, or if someone has deleted it.
//
// A node may have started a container and not yet said so. So the pods are deleted, not the Job, which is
// told to make no others and to count each by how it ends: one that has succeeded meanwhile completes it.
func (t *try) stopJob(ctx context.Context) (Report, error) {
	relation := t.checkStamp()
	switch {
	case !t.fresh:
		return Report{}, errReadAgain
	case relation == absent, relation == foreign, t.live.UID != t.command.UID:
		return t.finishWithoutWrite(t.done(events.Unchanged))
	case relation == stale:
		return t.finishWithoutWrite(t.stale())
	}
	stamp := map[string]any{"labels": t.stamp().Labels()}
	if t.live.Terminating() {
		if err := t.patch(ctx, stamp, nil); err != nil {
			return Report{}, err
		}
		err := t.remove(ctx) // in the foreground this time, which takes the pods
		return t.withObject(t.done(events.Configured)), err
	}
	pods, idle, err := t.unstartedPods(ctx)
	if err != nil {
		return Report{}, err
	}
	if !idle {
		// The new stamp has the Job judged afresh.
		if err := t.patch(ctx, stamp, nil); err != nil {
			return Report{}, err
		}
		// An earlier round may have deleted its pod, and lost the answer.
		if relation == alreadyDone && (len(pods) == 0 || slices.ContainsFunc(pods, podDeleted)) {
			return t.finishWithoutWrite(t.done(events.Configured))
		}
		return t.finishWithoutWrite(t.done(events.Unchanged))
	}
	spec := map[string]any{"backoffLimit": 0}
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
		spec["podReplacementPolicy"] = "Failed"
	}
	if err := t.patch(ctx, stamp, spec); err != nil {
		return Report{}, err
	}
	for _, pod := range pods {
		if err = t.removePod(ctx, pod); err != nil {
			break
		}
	}
	if len(pods) == 0 || apierrors.IsForbidden(err) {
		err = t.giveDeadline(ctx)
	}
	return t.withObject(t.done(events.Configured)), err
}

// giveDeadline has a Job fail in a second. No deadline passes while it is suspended, as after a
// restore of etcd, so it is then resumed with no room for a pod.
func (t *try) giveDeadline(ctx context.Context) error {
	job, err := t.live.Fields()
	if err != nil {
		return err
	}
	spec := map[string]any{"activeDeadlineSeconds": 1}
	if kube.ValueAt(job, "spec", "suspend") == true {
		spec["suspend"], spec["parallelism"] = false, 0
	}
	return t.patch(ctx, nil, spec)
}

// unstartedPods lists the pods of the Job in view, and reports whether none of its work has begun.
func (t *try) unstartedPods(ctx context.Context) (pods []*corev1.Pod, idle bool, err error) {
	job, err := t.live.Fields()
	if err != nil {
		return nil, false, err
	}
	pods, err = newPodReader(t.cluster, t.name.Namespace).podsOf(ctx, job)
	switch {
	case apierrors.IsForbidden(err):
		return nil, false, nil
	case err != nil:
		return nil, false, &requestError{verb: "list the pods of", err: err}
	}
	return pods, unstarted(job, pods), nil
}

// replaceUnstarted makes a Job again for a change that it refused, if it has done nothing that could be lost.
func (t *try) replaceUnstarted(ctx context.Context, refusal error) (Report, error) {
	_, idle, err := t.unstartedPods(ctx)
	switch {
	case err != nil:
		return Report{}, err
	case !idle:
		return Report{}, refusal
	}
	return t.replace(ctx)
}
