package lab

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/internal/kube"
)

// rolloutPoll keeps the reads of a Workflow a small part of the load.
const rolloutPoll = 200 * time.Millisecond

// AwaitRollout returns the revision of a kind's Workflow once so many instances have it. It gives up if they stop making progress.
func (l *Lab) AwaitRollout(ctx context.Context, kind Kind, instances int) (revision string, err error) {
	var last string
	for changed := time.Now(); time.Since(changed) < Patience; {
		object, err := l.client.Resource(workflows).Get(ctx, kind.singular(), metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		updated, _, _ := unstructured.NestedInt64(object.Object, "status", "instances", "updated")
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, item := range conditions {
			condition, _ := item.(map[string]any)
			if condition["type"] != "RolledOut" || condition["observedGeneration"] != object.GetGeneration() {
				continue
			}
			if condition["status"] == "True" && updated == int64(instances) {
				return kube.TextAt(object.Object, "status", "revision"), nil
			}
			if now := fmt.Sprintf("%d updated: %v", updated, condition["message"]); now != last {
				last, changed = now, time.Now()
			}
		}
		if err := Sleep(ctx, rolloutPoll); err != nil {
			return "", err
		}
	}
	return "", fmt.Errorf("the rollout of %s has made no progress in %s: %s", kind.singular(), Patience, last)
}
