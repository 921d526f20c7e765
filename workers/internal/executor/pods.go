package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events/scrub"
	"github.com/reckon-dev/reckon/internal/kube"
)

var podsV1 = kube.Kind{Version: "v1", Kind: "Pod"}

// podReader reads what lies behind one object's status, as one user.
type podReader struct {
	cluster   kube.Cluster
	namespace string
	scrubbers map[*corev1.Pod]*scrub.Scrubber
	// optionalSecrets is the object's [scrub.AnnotationOptionalSecrets].
	optionalSecrets string
}

func newPodReader(cluster kube.Cluster, namespace string) *podReader {
	return &podReader{cluster: cluster, namespace: namespace, scrubbers: map[*corev1.Pod]*scrub.Scrubber{}}
}

// typed converts a JSON tree to one of Kubernetes' types.
func typed[T any](tree any) (*T, error) {
	value := new(T)
	raw, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	return value, json.Unmarshal(raw, value)
}

// podsOf lists a workload's or a Job's pods, the oldest first.
func (r *podReader) podsOf(ctx context.Context, owner map[string]any) ([]*corev1.Pod, error) {
	r.optionalSecrets = kube.TextAt(owner, "metadata", "annotations", scrub.AnnotationOptionalSecrets)
	selector, err := selectorOf(owner)
	if err != nil {
		return nil, err
	}
	list, err := r.cluster.List(ctx, kube.Query{Kind: podsV1, Namespace: r.namespace, LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b kube.Object) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	var pods []*corev1.Pod
	for _, item := range list.Items {
		pod := &corev1.Pod{}
		if err := json.Unmarshal(item.Raw, pod); err != nil {
			return nil, fmt.Errorf("the Pod %s cannot be read", item.Name)
		}
		if belongsTo(pod, owner) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

func selectorOf(owner map[string]any) (string, error) {
	if kube.MapAt(owner, "spec", "selector") == nil {
		return "batch.kubernetes.io/controller-uid=" + kube.TextAt(owner, "metadata", "uid"), nil
	}
	fields, err := typed[metav1.LabelSelector](kube.MapAt(owner, "spec", "selector"))
	if err != nil {
		return "", err
	}
	selector, err := metav1.LabelSelectorAsSelector(fields)
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}

// belongsTo leaves out others' pods that the selector happens to match.
func belongsTo(pod *corev1.Pod, owner map[string]any) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	switch {
	case controller == nil:
		return !terminating(owner) || podFinished(pod) // otherwise it was orphaned on purpose
	case kube.TextAt(owner, "kind") == deploymentKind.kind:
		return controller.Name == kube.TextAt(owner, "metadata", "name")+"-"+pod.Labels["pod-template-hash"]
	}
	return string(controller.UID) == kube.TextAt(owner, "metadata", "uid")
}

// warning gives the message of an object's newest Warning event with the first of the reasons that has one.
// Events only add to what a status says, so it gives nothing if they may not be listed.
func (r *podReader) warning(ctx context.Context, uid string, reasons ...string) (reason, message string, err error) {
	list, err := r.cluster.List(ctx, kube.Query{
		Kind: kube.Kind{Version: "v1", Kind: "Event"}, Namespace: r.namespace, FieldSelector: "type=Warning,involvedObject.uid=" + uid,
	})
	if apierrors.IsForbidden(err) {
		return "", "", nil
	}
	slices.SortFunc(list.Items, func(a, b kube.Object) int { return cmp.Compare(b.Version(), a.Version()) })
	for _, wanted := range reasons {
		for _, item := range list.Items {
			var event struct{ Reason, Message string }
			if json.Unmarshal(item.Raw, &event) == nil && event.Reason == wanted {
				return event.Reason, event.Message, nil
			}
		}
	}
	return "", "", err
}

func (r *podReader) scrubber(pod *corev1.Pod) *scrub.Scrubber {
	if r.scrubbers[pod] == nil {
		r.scrubbers[pod] = scrub.For(r.cluster, pod, r.optionalSecrets)
	}
	return r.scrubbers[pod]
}

// scrubbingError is the transient trouble for which some text was withheld. An outcome is recorded once, so it waits for that to pass.
func (r *podReader) scrubbingError() error {
	for _, scrubber := range r.scrubbers {
		if err := scrubber.Err(); err != nil {
			return err
		}
	}
	return nil
}

// removePod deletes a pod as it was read, and no other version of it.
func (t *try) removePod(ctx context.Context, pod *corev1.Pod) error {
	if err := t.mayWrite(ctx); err != nil {
		return err
	}
	_, err := t.cluster.Delete(ctx, kube.Name{Kind: podsV1, Namespace: pod.Namespace, Name: pod.Name},
		kube.Deletion{UID: string(pod.UID), ResourceVersion: kube.Metadata{ResourceVersion: pod.ResourceVersion}.Version()})
	switch {
	case err == nil:
		return nil
	case preconditionFailed(err), kube.Absent(err):
		return errReadAgain
	}
	return &requestError{verb: "delete a pod of", effect: true, err: err}
}

func containersOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// specOf gives a container's spec, or the zero value if there is none of that name.
func specOf(pod *corev1.Pod, name string) corev1.Container {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == name {
			return container
		}
	}
	return corev1.Container{}
}

func isSidecar(pod *corev1.Pod, container corev1.ContainerStatus) bool {
	policy := specOf(pod, container.Name).RestartPolicy
	return policy != nil && *policy == corev1.ContainerRestartPolicyAlways
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, found := range pod.Status.Conditions {
		if found.Type == kind {
			return found
		}
	}
	return corev1.PodCondition{}
}

func podReady(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func podFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func podDeleted(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }
