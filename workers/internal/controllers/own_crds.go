package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	establishPoll = 50 * time.Millisecond
	establishWait = time.Minute
)

// InstallCRDs installs or upgrades the Workflow and Target CRDs, and waits up
// to a minute until both kinds are served. It writes nothing if they are up to
// date, and several processes may call it at once.
func InstallCRDs(ctx context.Context, cluster kube.Cluster) error {
	var err error
	_ = wait.PollUntilContextTimeout(ctx, establishPoll, establishWait, true, func(context.Context) (done bool, _ error) {
		err = installOwnCRDs(ctx, cluster)
		transient := errors.As(err, new(workflowState)) || errors.Is(err, kube.ErrNoKind) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		return !transient, nil
	}) // The last try's error says more than a timeout would.
	if err != nil {
		return fmt.Errorf("installing the Workflow and Target CRDs: %w", cmp.Or(ctx.Err(), err))
	}
	return nil
}

func installOwnCRDs(ctx context.Context, cluster kube.Cluster) error {
	var waiting error
	for _, manifest := range []map[string]any{workflow.WorkflowCRD(), workflow.TargetCRD()} {
		wanted, err := parseDefinition(kube.Encode(manifest))
		if err != nil {
			return err
		}
		err = crdWrite{cluster: cluster, wanted: wanted, permit: func(kube.Object) error { return nil }}.attempt(ctx)
		if errors.As(err, new(workflowState)) {
			waiting = err
		} else if err != nil {
			return err
		}
	}
	for _, kind := range []kube.Kind{kubenames.WorkflowKind, kubenames.TargetKind} {
		if waiting == nil {
			_, waiting = cluster.Resolve(ctx, kind)
		}
	}
	return waiting
}
