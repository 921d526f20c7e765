package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/web"
)

// maxDevTargets is about what a laptop's memory allows, since each is a whole control plane.
const maxDevTargets = 10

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
			fmt.Fprintf(cmd.ErrOrStderr(), "Starting the cluster and the agent of %s.\n", name)
			member, err := s.AddTarget(ctx, s.group, name)
			if err != nil {
				return fmt.Errorf("starting %s: %w", name, err)
			}
			s.notes = append(s.notes, fmt.Sprintf("To look into %s: kubectl --kubeconfig %s", name, member.Kubeconfig()))
		}
		return nil
	}
}

func devPage(cmd *cobra.Command) func(context.Context, *devSession) error {
	page := addPageFlag(cmd, "ui-listen")
	return func(ctx context.Context, s *devSession) error {
		cluster, err := kubeclient.New(s.Cluster.Config())
		if err != nil {
			return err
		}
		site := web.Live(currentBuild().Version, "", func(ctx context.Context) (inspect.Sources, func(), error) {
			streams, err := store.Open(ctx, s.NATS.Conn(), store.Options{ReadOnly: true})
			return inspect.Sources{Cluster: cluster, Store: streams}, func() {}, err
		})
		address, serve, err := page.listen(ctx, site)
		if err != nil {
			return err
		}
		s.group.Go(serve)
		s.notes = append(s.notes, "The page is at "+address)
		return nil
	}
}
