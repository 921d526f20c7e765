package devcluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// playCertgen makes the Secret that a pod of kube-webhook-certgen would. Many charts run one as a hook,
// and mount its Secret in pods that would otherwise never start.
func (n *node) playCertgen(ctx context.Context, pod *corev1.Pod) error {
	container := pod.Spec.Containers[0]
	if !strings.Contains(container.Image, "kube-webhook-certgen") || !slices.Contains(container.Args, "create") {
		return nil
	}
	for _, arg := range container.Args {
		if name, found := strings.CutPrefix(arg, "--secret-name="); found {
			return n.create(ctx, corev1.SchemeGroupVersion.WithResource("secrets"), &corev1.Secret{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name},
				StringData: map[string]string{"ca": "a stand-in", "cert": "a stand-in", "key": "a stand-in"},
			})
		}
	}
	return nil
}
