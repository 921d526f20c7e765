package controllers

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const reasonNotifyFailed = "NotifyFailed"

// checkReceivers tells of a missing Secret before some failure needs it. The Workflow stays Ready, since its instances are served.
func (w *Workflows) checkReceivers(ctx context.Context, ready workflowState, status *workflowStatus) (workflowState, error) {
	receivers, _ := workflow.LoadReceivers(status.Notify) // it has just compiled
	var problems []string
	for _, receiver := range receivers {
		for _, key := range receiver.SecretKeys() {
			why, err := w.whyUnreadable(ctx, key)
			if err != nil {
				return ready, err
			}
			if why != "" {
				problems = append(problems, fmt.Sprintf("%s can be sent no notice: Secret/%s in namespace %s %s", receiver.Name, key.Secret, w.Namespace, why))
			}
		}
	}
	for _, problem := range problems {
		status.addProblem(problem)
	}
	if problems != nil {
		ready.reason, ready.message = reasonNotifyFailed, ready.message+"; "+strings.Join(problems, "; ")
	}
	return ready, nil
}

func (w *Workflows) whyUnreadable(ctx context.Context, key events.Part) (string, error) {
	secret, err := w.Cluster.Get(ctx, kube.Name{Kind: kube.Kind{Version: "v1", Kind: "Secret"}, Namespace: w.Namespace, Name: key.Secret})
	switch {
	case kube.Absent(err):
		return "does not exist", nil
	case apierrors.IsForbidden(err):
		return "may not be read; apply what reckon rbac prints", nil
	case err != nil:
		return "", fmt.Errorf("reading Secret %s: %w", key.Secret, err)
	}
	if _, hasKey := kube.SecretData(secret)[key.Key]; !hasKey {
		return fmt.Sprintf("has no key %q", key.Key), nil
	}
	return "", nil
}
