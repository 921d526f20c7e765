package devcluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The stand-in is an external provisioner for every StorageClass. It makes and
// removes volumes, and Kubernetes' own controller binds them.

const provisionedBy = "pv.kubernetes.io/provisioned-by"

func (n *node) tendClaim(ctx context.Context, t task) error {
	claim := n.claims.get(t.namespace, t.name)
	if claim == nil {
		return nil
	}
	return n.provision(ctx, claim, false)
}

// mountClaims reports whether all of a pod's claims are bound, and provisions
// those that were waiting for it.
func (n *node) mountClaims(ctx context.Context, pod *corev1.Pod) (bool, error) {
	mounted := true
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim := n.claims.get(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		if claim == nil {
			return false, nil
		}
		if err := n.provision(ctx, claim, true); err != nil {
			return false, err
		}
		mounted = mounted && claim.Status.Phase == corev1.ClaimBound
	}
	return mounted, nil
}

func (n *node) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, consumed bool) error {
	name := "pvc-" + string(claim.UID)
	if claim.Spec.VolumeName != "" || claim.Spec.StorageClassName == nil || claim.DeletionTimestamp != nil || n.volumes.get("", name) != nil {
		return nil
	}
	class := n.classes.get("", *claim.Spec.StorageClassName)
	if class == nil || !consumed && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer {
		return nil
	}
	return n.create(ctx, volumeResource, &corev1.PersistentVolume{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: provisioner, VolumeHandle: name}},
		},
	})
}

func (n *node) tendVolume(ctx context.Context, t task) error {
	volume := n.volumes.get("", t.name)
	if volume == nil || volume.DeletionTimestamp != nil || volume.Annotations[provisionedBy] != provisioner ||
		volume.Status.Phase != corev1.VolumeReleased || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	return n.client.Resource(volumeResource).Delete(ctx, volume.Name, *metav1.NewPreconditionDeleteOptions(string(volume.UID)))
}
