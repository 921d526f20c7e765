package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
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
	deadline := time.After(establishWait)
	for {
		err := installOwnCRDs(ctx, cluster)
		passing := errors.As(err, new(workflowState)) || errors.Is(err, kube.ErrNoKind) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if err == nil {
			return nil
		}
		if passing {
			select {
			case <-time.After(establishPoll):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			case <-deadline:
			}
		}
		return fmt.Errorf("installing the Workflow and Target CRDs: %w", err)
	}
}

func installOwnCRDs(ctx context.Context, cluster kube.Cluster) error {
	var waiting error
	for _, manifest := range []map[string]any{workflow.WorkflowCRD(), workflow.TargetCRD()} {
		wanted, err := definitionOf(manifest)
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
	for _, kind := range []kube.Kind{events.WorkflowKind, events.TargetKind} {
		if waiting == nil {
			_, waiting = cluster.Resolve(ctx, kind)
		}
	}
	return waiting
}
