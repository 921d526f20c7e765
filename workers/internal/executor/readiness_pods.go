package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Judge gives the built-in opinion of an object's readiness, which depends on no clock.
// For the objects of which [JudgingReads] is true it reads the cluster, as the given user,
// unless the executor has none.
func (e *Executor) Judge(ctx context.Context, ref events.Ref, object map[string]any, as string) (events.Verdict, error) {
	kind := kindOf(ref)
	verdict, err := e.judgeStatus(ctx, ref, object)
	if err != nil || e.Cluster == nil || kind == claimKind || kind.mayBeCustom() || !JudgingReads(ref, object) {
		return verdict, err
	}
	reader := newPodReader(e.Cluster.As(as), ref.Namespace)
	switch kind {
	case jobKind:
		verdict, err = reader.judgeJob(ctx, object)
	case podKind:
		verdict, err = reader.judgePod(ctx, object)
	default:
		verdict, err = reader.judgeWorkload(ctx, kind, object, verdict)
	}
	return verdict, cmp.Or(err, reader.scrubbingError())
}

// JudgingReads reports whether [Executor.Judge] may read the cluster for an object.
func JudgingReads(ref events.Ref, object map[string]any) bool {
	_, awaited := AwaitsPods(ref, object)
	switch kindOf(ref) {
	case claimKind:
		return true
	case jobKind:
		return awaited || jobEnd(object) != nil || terminating(object)
	case podKind:
		return awaited || !terminating(object) && kube.TextAt(object, "status", "phase") == string(corev1.PodFailed)
	}
	return awaited || lacksConditions(ref, object)
}

// AwaitsPods reports whether an object waits for pods that are not ready, and gives the verdict of its status
// alone. Why they are not may change while the object does not, so such an object is worth judging again later.
func AwaitsPods(ref events.Ref, object map[string]any) (events.Verdict, bool) {
	kind := kindOf(ref)
	if !kind.runsPods() && kind != podKind || kind == cronJobKind || terminating(object) {
		return events.Verdict{}, false
	}
	verdict, err := new(Executor).judgeStatus(context.Background(), ref, object)
	switch kind {
	case jobKind:
		active, _ := numberAt(object, "status", "active")
		ready, _ := numberAt(object, "status", "ready")
		return verdict, verdict.Running && jobEnd(object) == nil && (active == 0 || ready < active)
	case podKind:
		return verdict, !verdict.Ready && !verdict.Failed && !verdict.Outdated
	}
	return verdict, err == nil && !verdict.Ready && !verdict.Outdated
}

// judgeWorkload puts the cause in place of the counts of replicas, which change with each restart.
func (r *podReader) judgeWorkload(ctx context.Context, kind groupKind, workload map[string]any, verdict events.Verdict) (events.Verdict, error) {
	pods, err := r.podsOf(ctx, workload)
	if err != nil && !apierrors.IsForbidden(err) {
		return verdict, err
	}
	if kind == statefulSetKind {
		if blocker, replaceable := r.blocker(ctx, workload, pods); blocker != nil {
			return r.blockedBy(ctx, blocker, replaceable), nil
		}
	}
	// A rolling update waits for the newest pods, and those that it replaces may be broken in another way.
	found, err := r.problemAmong(ctx, ofNewestRevision(pods))
	if found.cause == "" && err == nil {
		found, err = r.whyTooFew(ctx, kind, workload, pods)
	}
	if found.cause == "" && err == nil && len(ofNewestRevision(pods)) < len(pods) {
		found, err = r.problemAmong(ctx, pods)
	}
	if found.cause == "" {
		return verdict, err
	}
	if verdict.Failed {
		found.message = verdict.Message + ": " + found.message
	}
	verdict.Cause, verdict.Message = found.cause, found.message
	return verdict, err
}

func ofNewestRevision(pods []*corev1.Pod) []*corev1.Pod {
	revision := func(pod *corev1.Pod) string {
		return cmp.Or(pod.Labels["pod-template-hash"], pod.Labels[revisionLabel])
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return revision(pod) != revision(pods[len(pods)-1]) })
}

// whyTooFew passes over an Event that is left from before the pods were let in.
func (r *podReader) whyTooFew(ctx context.Context, kind groupKind, workload map[string]any, pods []*corev1.Pod) (podProblem, error) {
	if failure := kube.Condition(workload, "ReplicaFailure"); isTrue(failure) && kube.TextAt(failure, "reason") == string(causeFailedCreate) {
		return refused(kube.TextAt(failure, "message")), nil
	}
	var wanted int64
	switch kind {
	case statefulSetKind:
		wanted, _ = numberAt(workload, "spec", "replicas")
	case daemonSetKind:
		wanted, _ = numberAt(workload, "status", "desiredNumberScheduled")
	}
	if int64(len(pods)) >= wanted || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !podReady(pod) }) {
		return podProblem{}, nil
	}
	return r.whyNoPods(ctx, workload)
}

// judgePodStatus fails only a pod that cannot recover. One that crashes or cannot be scheduled is waited for.
func judgePodStatus(pod map[string]any) events.Verdict {
	phase := kube.TextAt(pod, "status", "phase")
	switch {
	case phase == "Failed":
		return events.Verdict{Failed: true, Message: "it failed"}
	case phase == "Running" && kube.TextAt(pod, "metadata", "labels", events.LabelHook) != "":
		return events.Verdict{Message: "it is running"}
	case phase == "Succeeded", kube.Holds(pod, "Ready"):
		return events.Verdict{Ready: true}
	}
	return events.Verdict{Message: "it is " + strings.ToLower(cmp.Or(phase, "Pending")) + " and not ready"}
}

func (r *podReader) judgePod(ctx context.Context, object map[string]any) (events.Verdict, error) {
	verdict := judgePodStatus(object)
	pod, err := typed[corev1.Pod](object)
	if err != nil {
		return verdict, err
	}
	// The worker's copy is redacted.
	if len(kube.SecretsOf(&pod.Spec)) > 0 {
		live, err := r.cluster.Get(ctx, kube.Name{Kind: podsV1, Namespace: pod.Namespace, Name: pod.Name})
		if err != nil && !kube.Absent(err) {
			return verdict, err
		}
		if live.UID == string(pod.UID) {
			pod = &corev1.Pod{}
			if err := json.Unmarshal(live.Raw, pod); err != nil {
				return verdict, err
			}
		}
	}
	if verdict.Failed {
		message, log := r.failureOf(ctx, pod)
		return events.Verdict{Failed: true, Message: cmp.Or(message, verdict.Message), Log: log}, nil
	}
	found, err := r.problemAmong(ctx, []*corev1.Pod{pod})
	if found.cause != "" {
		verdict.Cause, verdict.Message = found.cause, strings.Replace(found.message, "its pod ", "it ", 1)
	}
	return verdict, err
}
