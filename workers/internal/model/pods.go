package model

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

// maxPods bounds the pods that one workload gets, whatever its replicas.
const maxPods = 100

const revisionLabel = "controller-revision-hash"

// runPods gives the next thing to do about a workload's pods. Once they are all there and ready, it leaves the status to runWorkload.
func (c *Cluster) runPods(workload *Object, workloads Workloads) (chore func(), settled bool) {
	if kube.ValueAt(workload.Tree, "status", "observedGeneration") != any(workload.Generation) {
		return nil, true
	}
	controller := workload
	if workload.Key.Kind == "Deployment" {
		controller = c.Find(Key{Group: "apps", Kind: "ReplicaSet", Namespace: workload.Namespace, Name: workload.Name + "-" + workload.UID[len(workload.UID)-5:]})
	}
	if controller == nil {
		return c.makeReplicaSet(workload), false
	}
	pods := slices.DeleteFunc(slices.Clone(c.objects), func(object *Object) bool { return object.Key.groupKind() != podKind || !object.OwnedBy(controller.UID) })
	isReady := func(pod *Object) bool { return kube.Holds(pod.Tree, "Ready") }
	ready, wanted := len(slices.DeleteFunc(slices.Clone(pods), func(pod *Object) bool { return !isReady(pod) })), int(min(replicasOf(workload), maxPods))
	if ready < wanted && kube.Holds(workload.Tree, "Available") {
		return c.setStatus(workload, c.rolloutStatus(workload, false)), false
	}
	if chore := c.replacePod(workload, controller, pods, wanted); chore != nil {
		return chore, false
	}
	if ready == wanted {
		return nil, true
	}
	i := slices.IndexFunc(pods, func(pod *Object) bool { return !isReady(pod) })
	if i < 0 || workloads.Fails(workload) {
		return nil, false
	}
	return func() { c.replaceStatus(WorkloadController, pods[i], runningStatus(pods[i])) }, false
}

// replacePod removes a pod that is not wanted or is out of date, or else makes one that is missing.
func (c *Cluster) replacePod(workload, controller *Object, pods []*Object, wanted int) func() {
	var members []string
	for ordinal := 0; workload.Key.Kind == "StatefulSet" && ordinal < wanted; ordinal++ {
		members = append(members, fmt.Sprint(workload.Name, "-", ordinal))
	}
	rolls := kube.TextAt(workload.Tree, "spec", "updateStrategy", "type") != "OnDelete"
	for i, pod := range pods {
		isWanted := slices.Contains(members, pod.Name) || members == nil && i < wanted
		if !isWanted || rolls && pod.Labels[revisionLabel] != templateHash(workload) {
			return func() { c.remove(WorkloadController, pod, "") }
		}
	}
	if members == nil && len(pods) < wanted {
		members = []string{fmt.Sprintf("%s-%05x", controller.Name, c.uids)}
	}
	for _, name := range members {
		key := Key{Kind: "Pod", Namespace: workload.Namespace, Name: name}
		if c.Find(key) == nil && c.takesObjects(workload.Namespace) {
			return func() { _, _ = c.insert(WorkloadController, key, podTree(workload, controller), nil) } // Its namespace takes it, and its name is free.
		}
	}
	return nil
}

func (c *Cluster) takesObjects(namespace string) bool {
	found := c.Find(Key{Kind: "Namespace", Name: namespace})
	return found != nil && !found.Terminating()
}

// makeReplicaSet gives a Deployment one that serves for all its templates.
func (c *Cluster) makeReplicaSet(deployment *Object) func() {
	if !c.takesObjects(deployment.Namespace) {
		return nil
	}
	key := Key{Group: "apps", Kind: "ReplicaSet", Namespace: deployment.Namespace, Name: deployment.Name + "-" + deployment.UID[len(deployment.UID)-5:]}
	return func() {
		tree := map[string]any{"metadata": metadataUnder(deployment, deployment), "spec": Clone(kube.MapAt(deployment.Tree, "spec"))}
		_, _ = c.insert(WorkloadController, key, tree, nil) // Its spec has been admitted once.
	}
}

func isControlled(object *Object) bool {
	return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.APIVersion == "apps/v1" })
}

func metadataUnder(workload, controller *Object) map[string]any {
	labels := map[string]any{revisionLabel: templateHash(workload)}
	maps.Copy(labels, kube.MapAt(workload.Tree, "spec", "template", "metadata", "labels"))
	return map[string]any{"labels": labels, "ownerReferences": []any{map[string]any{
		"apiVersion": "apps/v1", "kind": controller.Key.Kind, "name": controller.Name, "uid": controller.UID, "controller": true, "blockOwnerDeletion": true,
	}}}
}

func podTree(workload, controller *Object) map[string]any {
	// Only names are kept, since the model lets in values that a server refuses, and with which a pod could not be read.
	var containers []any
	for _, container := range kube.ListAt(workload.Tree, "spec", "template", "spec", "containers") {
		containers = append(containers, map[string]any{"name": kube.TextAt(container, "name"), "image": kube.TextAt(container, "image")})
	}
	return map[string]any{"metadata": metadataUnder(workload, controller), "spec": map[string]any{"nodeName": "node", "containers": containers}}
}

func runningStatus(pod *Object) map[string]any {
	var containers []any
	for _, container := range kube.ListAt(pod.Tree, "spec", "containers") {
		containers = append(containers, map[string]any{"name": kube.TextAt(container, "name"), "ready": true, "state": map[string]any{"running": map[string]any{}}})
	}
	return map[string]any{"phase": "Running", "podIP": "10.1.0.1", "conditions": []any{condition("Ready", "True", "")}, "containerStatuses": containers}
}

func templateHash(workload *Object) string {
	sum := sha256.Sum256(kube.Encode(kube.ValueAt(workload.Tree, "spec", "template")))
	return fmt.Sprintf("%x", sum[:4])
}

func replicasOf(workload *Object) int64 {
	replicas, counted := kube.ValueAt(workload.Tree, "spec", "replicas").(int64)
	if !counted {
		return 1
	}
	return replicas
}
