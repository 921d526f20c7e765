package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

var replicaSetsV1 = kube.Kind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}

// ownPods finds the pods of an instance's workloads. A pod is a workload's only if controller references lead from it to the workload's UID.
type ownPods struct{ cluster kube.Cluster }

func (t *try) ownPods() ownPods { return ownPods{t.Cluster.As(t.command.As)} }

// foundPod is a pod that is the instance's own.
type foundPod struct {
	*corev1.Pod
	object kube.Object
	owner  events.Workload
}

// find gives nil if there is no such pod. It stops the try if the pod is someone else's, or is a StatefulSet's that has yet to be made.
func (o ownPods) find(ctx context.Context, wanted events.OwnPod) (*foundPod, error) {
	if len(wanted.Workloads) == 0 {
		return nil, nil
	}
	namespace := wanted.Workloads[0].Object.Namespace
	object, err := o.cluster.Get(ctx, kube.Name{Kind: podsV1, Namespace: namespace, Name: wanted.Name})
	if kube.Absent(err) {
		return nil, o.awaitMember(ctx, wanted)
	}
	if err != nil {
		return nil, &requestError{verb: "get it", err: err}
	}
	pod := &corev1.Pod{}
	if json.Unmarshal(object.Raw, pod) != nil {
		return nil, fmt.Errorf("the Pod %s cannot be read", object.Name)
	}
	owners := []string{object.UID, controllerOf(object.Metadata)}
	ownerOf := func() int {
		return slices.IndexFunc(wanted.Workloads, func(workload events.Workload) bool { return slices.Contains(owners, workload.UID) })
	}
	if controller := metav1.GetControllerOfNoCopy(pod); ownerOf() < 0 && controller != nil && controller.Kind == replicaSetsV1.Kind {
		set, err := o.cluster.Get(ctx, kube.Name{Kind: replicaSetsV1, Namespace: namespace, Name: controller.Name})
		if err != nil && !kube.Absent(err) {
			return nil, &requestError{verb: "get its ReplicaSet", err: err}
		}
		if set.UID == string(controller.UID) {
			owners = append(owners, controllerOf(set.Metadata))
		}
	}
	switch {
	case ownerOf() >= 0:
		return &foundPod{pod, object, wanted.Workloads[ownerOf()]}, nil
	case podDeleted(pod): // as when a StatefulSet has just been replaced
		return nil, o.awaitMember(ctx, wanted)
	}
	return nil, stop(failed(events.ReasonNoSuchPod, "pod %s is not the instance's own: none of its workloads controls it", wanted.Name))
}

// missingPod stops the try. Its reason tells whether another pod may yet get the name, as none does whose name was generated.
func missingPod(wanted events.OwnPod) error {
	mayUseName := func(workload events.Workload) bool {
		_, notNumber := strconv.Atoi(strings.TrimPrefix(wanted.Name, workload.Object.Name+"-"))
		return workload.Object.IsPod() || kindOf(workload.Object) == statefulSetKind && notNumber == nil
	}
	reason := events.ReasonPodDeleted
	if slices.ContainsFunc(wanted.Workloads, mayUseName) {
		reason = events.ReasonNoSuchPod
	}
	return stop(failed(reason, "there is no pod %s", wanted.Name))
}

func controllerOf(object kube.Metadata) (uid string) {
	for _, reference := range object.OwnerReferences {
		if controls(reference) {
			return string(reference.UID)
		}
	}
	return ""
}

// awaitMember stops the try if a StatefulSet is to make a pod of this name.
func (o ownPods) awaitMember(ctx context.Context, wanted events.OwnPod) error {
	for _, workload := range wanted.Workloads {
		if kindOf(workload.Object) != statefulSetKind {
			continue
		}
		_, set, err := o.workload(ctx, workload)
		if err != nil {
			return err
		}
		if hasMember(set, wanted.Name) {
			return stop(delayed(events.ReasonNotReady, "%s has not made it yet", workload.Object))
		}
	}
	return nil
}

// ordinalsOf gives the range of a StatefulSet's ordinals.
func ordinalsOf(set map[string]any) (first, end int64) {
	first, _ = numberAt(set, "spec", "ordinals", "start")
	replicas, _ := numberAt(set, "spec", "replicas")
	return first, first + replicas
}

func memberName(set map[string]any, ordinal int64) string {
	return kube.TextAt(set, "metadata", "name") + "-" + strconv.FormatInt(ordinal, 10)
}

func hasMember(set map[string]any, pod string) bool {
	number, _ := strconv.ParseInt(pod[strings.LastIndex(pod, "-")+1:], 10, 64)
	first, end := ordinalsOf(set)
	return pod == memberName(set, number) && first <= number && number < end
}

// workload gives nil fields if it has gone.
func (o ownPods) workload(ctx context.Context, workload events.Workload) (kube.Object, map[string]any, error) {
	object, err := o.cluster.Get(ctx, kubenames.Of(workload.Object, "v1"))
	if err != nil && !kube.Absent(err) {
		return kube.Object{}, nil, &requestError{verb: "get " + workload.Object.String(), err: err}
	}
	if object.UID != workload.UID {
		return kube.Object{}, nil, nil
	}
	fields, err := object.Fields()
	return object, fields, err
}

// revisionAnnotation numbers the templates of a Deployment, on it and on their ReplicaSets.
const revisionAnnotation = "deployment.kubernetes.io/revision"

// podsOf lists a workload's pods that have not finished, and tells which of them have its present template.
func (o ownPods) podsOf(ctx context.Context, of events.Workload, workload map[string]any) (pods []*corev1.Pod, updated func(*corev1.Pod) bool, err error) {
	selector, err := selectorOf(workload)
	if err != nil {
		return nil, nil, err
	}
	query := kube.Query{Kind: podsV1, Namespace: of.Object.Namespace, LabelSelector: selector}
	list, err := o.cluster.List(ctx, query)
	if err != nil {
		return nil, nil, &requestError{verb: "list the pods of " + of.Object.String(), err: err}
	}
	// controllers says of each whether its template is the present one.
	controllers := map[string]bool{of.UID: true}
	if kindOf(of.Object) == deploymentKind {
		query.Kind, query.MetadataOnly = replicaSetsV1, true
		sets, err := o.cluster.List(ctx, query)
		if err != nil {
			return nil, nil, &requestError{verb: "list the ReplicaSets of " + of.Object.String(), err: err}
		}
		for _, set := range sets.Items {
			if controllerOf(set.Metadata) == of.UID {
				controllers[set.UID] = set.Annotations[revisionAnnotation] == kube.TextAt(workload, "metadata", "annotations", revisionAnnotation)
			}
		}
	}
	for _, item := range list.Items {
		pod := &corev1.Pod{}
		if json.Unmarshal(item.Raw, pod) != nil {
			return nil, nil, fmt.Errorf("the Pod %s cannot be read", item.Name)
		}
		if _, isOwn := controllers[controllerOf(item.Metadata)]; isOwn && !podFinished(pod) {
			pods = append(pods, pod)
		}
	}
	return pods, func(pod *corev1.Pod) bool {
		switch kindOf(of.Object) {
		case statefulSetKind:
			return pod.Labels[revisionLabel] == kube.TextAt(workload, "status", "updateRevision")
		case daemonSetKind:
			return pod.Labels["pod-template-generation"] == kube.TextAt(workload, "metadata", "annotations", "deprecated.daemonset.template.generation")
		}
		return controllers[string(metav1.GetControllerOfNoCopy(pod).UID)]
	}, nil
}

// explainOnPod is [try.explain] for a command that replies. The verb of its requests names their object.
func explainOnPod(err error) Report {
	switch err := err.(type) { //nolint:errorlint // Neither is ever wrapped.
	case *stopError:
		return err.report
	case *requestError:
		status, answered := statusOf(err)
		report := delayed(events.ReasonUnavailable, "cannot %s: %s", err.verb, rootCause(err))
		if answered {
			report.Result.Message = fmt.Sprintf("cannot %s: %s", err.verb, clip(withoutDumps(status)))
		}
		if status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden {
			report.Result.Reason = events.ReasonForbidden
		}
		report.Result.InDoubt = err.effect && (!answered || status.Code >= http.StatusInternalServerError)
		return report
	}
	return delayed(events.ReasonUnavailable, "%s", rootCause(err))
}
