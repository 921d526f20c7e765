package lab

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// Deployment is a kind for which the lab has a stand-in.
var Deployment = Kind{Group: "apps", Name: "Deployment"}

// The status of a Deployment of two replicas as a rollout begins and as it ends, each with a verb for the generation.
const (
	rolloutBegun = `{"status":{"observedGeneration":%d,"replicas":2,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1,"unavailableReplicas":1,"conditions":[
{"type":"Available","status":"False","reason":"MinimumReplicasUnavailable"},{"type":"Progressing","status":"True","reason":"ReplicaSetUpdated"}]}}`
	rolloutEnded = `{"status":{"observedGeneration":%d,"replicas":2,"updatedReplicas":2,"readyReplicas":2,"availableReplicas":2,"unavailableReplicas":null,"conditions":[
{"type":"Available","status":"True","reason":"MinimumReplicasAvailable"},{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}}`
)

// DeploymentStandIn plays the Deployment controller, and all beneath it, with two writes of the status for each rollout.
// The real controllers, with ReplicaSets, pods and endpoints, would do several times a contender's work.
type DeploymentStandIn struct {
	deployments metadata.ResourceInterface
	rollouts    atomic.Int64
}

// Rollouts counts those that have ended, or are ending.
func (s *DeploymentStandIn) Rollouts() int { return int(s.rollouts.Load()) }

// WithDeploymentStandIn runs do while the Deployments of a namespace, which must have two replicas, are rolled out.
func (l *Lab) WithDeploymentStandIn(ctx context.Context, namespace string, do func(context.Context, *DeploymentStandIn) error) error {
	client, err := metadata.NewForConfig(l.driverConfig())
	if err != nil {
		return err
	}
	s := &DeploymentStandIn{deployments: client.Resource(Deployment.resource()).Namespace(namespace)}
	list, err := s.deployments.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	watcher, err := watchtools.NewRetryWatcherWithContext(watching, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: s.deployments.Watch})
	if err != nil {
		return err
	}
	group.Go(func() error { return s.follow(watching, watcher, group) })
	group.Go(func() error {
		defer stop()
		return do(ctx, s)
	})
	return group.Wait()
}

func (s *DeploymentStandIn) follow(ctx context.Context, watcher watch.Interface, group *errgroup.Group) error {
	generations := map[types.UID]int64{}
	slots := make(chan struct{}, 2*writers)
	for change := range watcher.ResultChan() {
		deployment, ok := change.Object.(*metav1.PartialObjectMetadata)
		switch {
		case !ok && ctx.Err() == nil:
			return fmt.Errorf("watching Deployments: %w", apierrors.FromObject(change.Object))
		case !ok:
		case change.Type == watch.Deleted || deployment.DeletionTimestamp != nil:
			delete(generations, deployment.UID)
		case deployment.Generation > generations[deployment.UID]:
			generations[deployment.UID] = deployment.Generation
			group.Go(func() error {
				slots <- struct{}{}
				defer func() { <-slots }()
				return s.rollOut(context.WithoutCancel(ctx), deployment)
			})
		}
	}
	return nil
}

func (s *DeploymentStandIn) rollOut(ctx context.Context, deployment *metav1.PartialObjectMetadata) error {
	write := func(status string) error {
		_, err := s.deployments.Patch(ctx, deployment.Name, types.MergePatchType, fmt.Appendf(nil, status, deployment.Generation), metav1.PatchOptions{}, "status")
		return err
	}
	if err := write(rolloutBegun); err != nil {
		return err
	}
	// A contender may see the write before it is answered.
	s.rollouts.Add(1)
	return write(rolloutEnded)
}
