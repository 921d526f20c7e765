package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/fleet"
)

const (
	// maxDevTargets is about what a laptop's memory allows, since each is a whole control plane.
	maxDevTargets = 10
	devAgentWait  = time.Minute
)

func init() { devParts = append(devParts, devTargets) }

// targetCount refuses a bad number before anything is started.
type targetCount int

func (c *targetCount) Type() string   { return "number" }
func (c *targetCount) String() string { return strconv.Itoa(int(*c)) }

func (c *targetCount) Set(text string) error {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 || count > maxDevTargets {
		return fmt.Errorf("give a number from 0 to %d", maxDevTargets)
	}
	*c = targetCount(count)
	return nil
}

func devTargets(cmd *cobra.Command) func(context.Context, *devSession) error {
	var count targetCount
	cmd.Flags().Var(&count, "targets", "`number` of member clusters to run too, each with its agent: target-1, target-2 and so on")
	return func(ctx context.Context, s *devSession) error {
		for i := range count {
			name := fmt.Sprint("target-", i+1)
			if err := s.addTarget(ctx, name, cmd.ErrOrStderr()); err != nil {
				return fmt.Errorf("starting %s: %w", name, err)
			}
		}
		return nil
	}
}

// addTarget returns once the hub has heard the agent, so that the first rollout does not pass it over.
func (s *devSession) addTarget(ctx context.Context, name string, progress io.Writer) error {
	fmt.Fprintf(progress, "Starting the cluster and the agent of %s.\n", name)
	options := devcluster.Options{NoSync: s.dir == ""}
	if s.dir != "" {
		options.Dir = filepath.Join(s.dir, name)
	}
	conn, err := bus.Connect(ctx, bus.Options{
		URL: s.NATS.Credentials().URL(bus.Agent(name)), InboxPrefix: fleet.InboxPrefix("", name), Logger: s.config.Logger,
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, conn.Close)
	member, err := devcluster.Start(ctx, options)
	if err != nil {
		return err
	}
	agent, err := fleet.NewAgent(fleet.AgentConfig{
		Target: name, Cluster: member.Config(), NATS: conn, Version: s.config.Version, Logger: s.config.Logger,
	})
	if err != nil {
		member.Stop()
		return err
	}
	s.group.Go(func() error {
		defer member.Stop()
		return agent.Run(ctx)
	})
	hub, err := kubeclient.New(s.Cluster.Config())
	if err != nil {
		return err
	}
	target := fmt.Appendf(nil, `{"apiVersion": %q, "kind": "Target", "metadata": {"name": %q}}`, events.TargetKind.APIVersion(), name)
	if _, err := hub.Create(ctx, kube.Name{Kind: events.TargetKind, Name: name}, target, false); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	s.notes = append(s.notes, fmt.Sprintf("To look into %s: kubectl --kubeconfig %s", name, member.Kubeconfig()))
	retries := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(devAgentWait))
	return backoff.Retry(func() error { return agent.Ready(ctx) }, backoff.WithContext(retries, ctx))
}
