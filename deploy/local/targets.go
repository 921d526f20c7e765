package local

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/server"
)

// agentWait bounds the time that a hub may take to hear a new agent.
const agentWait = time.Minute

// AddTarget starts a member cluster with its agent, which run in group until ctx ends, and makes its Target.
// It returns once the hub has heard the agent, so that the first run does not pass the target over.
func (e *Environment) AddTarget(ctx context.Context, group *errgroup.Group, name string) (*devcluster.Cluster, error) {
	options := devcluster.Options{NoSync: e.options.Dir == ""}
	if e.options.Dir != "" {
		options.Dir = filepath.Join(e.options.Dir, name)
	}
	member, err := devcluster.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	process := server.Process{
		Cluster: member.Config(), NATS: bus.Options{URL: e.NATS.Credentials().URL(bus.Agent(name))},
		Version: e.options.Version, Logger: e.options.Logger,
	}
	agent, disconnect, err := process.NewAgent(ctx, name)
	if err != nil {
		member.Stop()
		return nil, err
	}
	group.Go(func() error {
		defer disconnect()
		defer member.Stop()
		return agent.Run(ctx)
	})
	hub, err := kubeclient.New(e.Cluster.Config())
	if err != nil {
		return nil, err
	}
	target := fmt.Appendf(nil, `{"apiVersion": %q, "kind": "Target", "metadata": {"name": %q}}`, kubenames.TargetKind.APIVersion(), name)
	_, err = hub.Create(ctx, kube.Name{Kind: kubenames.TargetKind, Name: name}, target, false)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	retries := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(agentWait))
	return member, backoff.Retry(func() error { return agent.Ready(ctx) }, backoff.WithContext(retries, ctx))
}
