package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events/kubenames"
)

type agentFlags struct {
	*daemonFlags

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
	f := &agentFlags{daemonFlags: addDaemonFlags(cmd)}
	cmd.Flags().StringVar(&f.target, "target", "", "`name` of this cluster's Target on the hub")
	cmd.Flags().Lookup("inbox-prefix").Usage = "`subject` under which NATS replies arrive, if not PREFIX.agent.TARGET.inbox ($NATS_INBOX_PREFIX)"
	fromEnvironment(cmd, "target", "RECKON_TARGET")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.check(); err != nil {
			return err
		}
		process, err := f.process(cmd)
		if err != nil {
			return err
		}
		return process.RunAgent(cmd.Context(), f.target)
	}
	return cmd
}

func (f *agentFlags) check() error {
	switch problem := kubenames.CheckTargetName(f.target); {
	case f.target == "":
		return errors.New("say which Target this cluster is: --target NAME")
	case problem != nil:
		return fmt.Errorf("--target: %w", problem)
	case f.nats.bus.URL == "":
		return errors.New("say where the hub's NATS server is: pass --nats or set NATS_URL")
	}
	return nil
}
