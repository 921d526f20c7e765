package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/web"
)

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
