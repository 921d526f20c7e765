package devcluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
)

// StopPod shows the stand-in a terminating pod, in a state that no request can leave it in.
func (s *StandIn) StopPod(ctx context.Context, client dynamic.Interface, pod *corev1.Pod) error {
	return (&node{standIn: s, client: client}).stopPod(ctx, task{}, pod, Behavior{})
}
