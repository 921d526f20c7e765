package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/workers/fleet"
	"github.com/reckon-dev/reckon/workers/telemetry"
)

func init() { register(groupRun, newAgentCommand) }

type agentFlags struct {
	*daemon

	target string
}

func newAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent --target NAME",
		Short: "Serve a remote cluster for a hub",
		Long: `Carry out a hub's commands in the cluster of --kubeconfig, and tell the hub what
becomes of the objects. The hub needs a Target with the same name.

An agent only dials out to NATS and keeps no state, so it can be stopped,
replaced or doubled at any moment.`,
		Example: `  reckon agent --target berlin --nats tls://nats.example.com:4222 --creds berlin.creds`,
		Args:    arguments(),
	}
	f := &agentFlags{daemon: addDaemonFlags(cmd)}
	cmd.Flags().StringVar(&f.target, "target", "", "`name` of this cluster's Target on the hub")
	cmd.Flags().Lookup("inbox-prefix").Usage = "`subject` under which NATS replies arrive, if not PREFIX.agent.TARGET.inbox ($NATS_INBOX_PREFIX)"
	fromEnvironment(cmd, "target", "RECKON_TARGET")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.check(); err != nil {
			return err
		}
		metrics := telemetry.NewAgentMetrics(f.version)
		return f.run(cmd, metrics, func(ctx context.Context) error { return f.serve(ctx, metrics) })
	}
	return cmd
}

func (f *agentFlags) check() error {
	switch problem := fleet.CheckName(f.target); {
	case f.target == "":
		return errors.New("say which Target this cluster is: --target NAME")
	case problem != nil:
		return fmt.Errorf("--target: %w", problem)
	case f.nats.bus.URL == "":
		return errors.New("say where the hub's NATS server is: pass --nats or set NATS_URL")
	}
	return nil
}

func (f *agentFlags) serve(ctx context.Context, metrics *telemetry.AgentMetrics) error {
	client := f.nats.bus
	client.Wait, client.Logger, client.Name = true, f.logger, client.Name+" "+f.target
	client.InboxPrefix = cmp.Or(client.InboxPrefix, fleet.InboxPrefix(f.nats.store.Prefix, f.target))
	client.Login = bus.Login{User: bus.Agent(f.target)} // its own cluster has none of the hub's Secrets
	conn, err := bus.Connect(ctx, client)
	if err != nil {
		return err
	}
	defer conn.Close()
	config := fleet.AgentConfig{
		Target: f.target, Cluster: f.cluster, NATS: conn, Store: f.nats.store, Namespace: f.namespace, Version: f.version, Logger: f.logger,
	}
	metrics.Instrument(&config)
	agent, err := fleet.NewAgent(config)
	if err != nil {
		return err
	}
	metrics.Measure(f.target, agent)
	f.endpoints.Watch(agent)
	return agent.Run(ctx)
}
