package controllers

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// checkpointFromInstances is for a Workflow with no status that already has instances, as when it was removed by force
// and applied again. Its first revision would otherwise be stable, and reach them all at once. So the one that most
// of them run is taken for the stable one. It gives nil if none says what it runs.
func (w *Workflows) checkpointFromInstances(ctx context.Context, revision *workflow.Revision) (*events.RolloutCheckpoint, error) {
	crd, err := liveCRD(ctx, w.Cluster, revision)
	if err != nil || !crd.Exists() {
		return nil, err
	}
	running := map[string][]string{}
	_, err = w.Cluster.List(ctx, kube.Query{Kind: revision.Kind, Each: func(instance kube.Object) {
		if hash := instanceStatusOf(instance).Checkpoint.Revision; hash != "" {
			running[hash] = append(running[hash], events.ShortID(instance.UID))
		}
	}})
	// A missing permission is reported once the revision is accepted, as it is for a new kind.
	if err != nil && !kube.Absent(err) && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing the instances, to see which revisions they run: %w", err)
	}
	if len(running) == 0 {
		return nil, nil
	}
	hashes := slices.Sorted(maps.Keys(running))
	found := events.Admissions{Stable: slices.MaxFunc(hashes, func(a, b string) int { return len(running[a]) - len(running[b]) })}
	for _, hash := range hashes {
		if hash != found.Stable {
			found.Behind = append(found.Behind, events.RevisionInstances{Revision: hash, Instances: events.NewInstanceSet(running[hash]...)})
		}
	}
	return &events.RolloutCheckpoint{Admissions: found}, nil
}
