package devcluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// referencePeriod is how often a pod's missing Secret or ConfigMap is looked for.
const referencePeriod = 500 * time.Millisecond

// whyUnschedulable answers in the scheduler's words, or with nothing if the pod fits the node.
func (n *node) whyUnschedulable(pod *corev1.Pod, behavior Behavior) string {
	const noNode = "0/1 nodes are available: "
	switch {
	case pod.Spec.NodeName != "":
		return ""
	case behavior.Unschedulable:
		return noNode + "1 Insufficient cpu."
	case !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(nodeLabels)):
		return noNode + "1 node(s) didn't match Pod's node affinity/selector."
	}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && n.claims.get(pod.Namespace, claim.ClaimName) == nil {
			return fmt.Sprintf("%spersistentvolumeclaim %q not found.", noNode, claim.ClaimName)
		}
	}
	return ""
}

// A reference is a Secret or ConfigMap that a pod names, for a volume or else for a variable.
type reference struct {
	kind, name, key, volume string
	optional                *bool
}

func referencesOf(pod *corev1.Pod) []reference {
	var all []reference
	for _, volume := range pod.Spec.Volumes {
		if from := volume.Secret; from != nil {
			all = append(all, reference{"Secret", from.SecretName, "", volume.Name, from.Optional})
		}
		if from := volume.ConfigMap; from != nil {
			all = append(all, reference{"ConfigMap", from.Name, "", volume.Name, from.Optional})
		}
		if volume.Projected == nil || strings.HasPrefix(volume.Name, "kube-api-access-") {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if from := source.Secret; from != nil {
				all = append(all, reference{"Secret", from.Name, "", volume.Name, from.Optional})
			}
			if from := source.ConfigMap; from != nil {
				all = append(all, reference{"ConfigMap", from.Name, "", volume.Name, from.Optional})
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, source := range container.EnvFrom {
			if from := source.SecretRef; from != nil {
				all = append(all, reference{"Secret", from.Name, "", "", from.Optional})
			}
			if from := source.ConfigMapRef; from != nil {
				all = append(all, reference{"ConfigMap", from.Name, "", "", from.Optional})
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom == nil {
				continue
			}
			if from := variable.ValueFrom.SecretKeyRef; from != nil {
				all = append(all, reference{"Secret", from.Name, from.Key, "", from.Optional})
			}
			if from := variable.ValueFrom.ConfigMapKeyRef; from != nil {
				all = append(all, reference{"ConfigMap", from.Name, from.Key, "", from.Optional})
			}
		}
	}
	return slices.DeleteFunc(all, func(r reference) bool { return r.optional != nil && *r.optional })
}

// awaitReferences reports whether a pod lacks something that it names, and says so where a kubelet would.
func (n *node) awaitReferences(ctx context.Context, t task, pod *corev1.Pod) (held bool, err error) {
	for _, needed := range referencesOf(pod) {
		problem, err := n.whyMissing(ctx, pod.Namespace, needed)
		if err != nil {
			return false, err
		}
		if problem == "" {
			continue
		}
		n.queue.AddAfter(t, referencePeriod)
		if needed.volume == "" {
			return true, n.report(ctx, pod, waiting("CreateContainerConfigError", problem))
		}
		if err := n.failMount(ctx, pod, needed.volume, problem); err != nil {
			return true, err
		}
		return true, n.report(ctx, pod, waiting("ContainerCreating", ""))
	}
	return false, nil
}

func (n *node) whyMissing(ctx context.Context, namespace string, needed reference) (string, error) {
	kind := strings.ToLower(needed.kind)
	object, err := n.client.Resource(corev1.SchemeGroupVersion.WithResource(kind+"s")).Namespace(namespace).Get(ctx, needed.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Sprintf("%s %q not found", kind, needed.name), nil
	}
	if err != nil || needed.key == "" {
		return "", err
	}
	if _, found, _ := unstructured.NestedString(object.Object, "data", needed.key); !found {
		return fmt.Sprintf("couldn't find key %s in %s %s/%s", needed.key, needed.kind, namespace, needed.name), nil
	}
	return "", nil
}

// failMount makes one Event for each pod and volume.
func (n *node) failMount(ctx context.Context, pod *corev1.Pod, volume, problem string) error {
	event := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Event", "metadata": map[string]any{"namespace": pod.Namespace, "name": string(pod.UID) + "." + volume},
		"involvedObject": map[string]any{"apiVersion": "v1", "kind": "Pod", "namespace": pod.Namespace, "name": pod.Name, "uid": string(pod.UID)},
		"type":           corev1.EventTypeWarning, "reason": "FailedMount",
		"message": fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume, problem),
	}}
	return n.create(ctx, corev1.SchemeGroupVersion.WithResource("events"), event)
}
