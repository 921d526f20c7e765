package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/deploy/local/demo"
	"github.com/reckon-dev/reckon/examples"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Take an example through its life, with faults, on a local cluster",
		Long: `Start a local control plane, NATS and a worker, and take the web app example
through its life: deploy it, update it, kill the worker in the middle of a run,
replace the instance by force, and delete it. Each stage is checked, and a check
that fails makes the exit code 1.

The control plane is fetched once. No container runs, your kubeconfig is not
used, and nothing else is left behind.`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			program, err := os.Executable()
			if err != nil {
				return fmt.Errorf("finding this program, to run it as the worker: %w", err)
			}
			err = demo.Run(cmd.Context(), demo.Options{
				Program: program, Workflow: examples.WebAppWorkflow, Instance: examples.WebAppInstance,
				Out: cmd.OutOrStdout(), Progress: cmd.ErrOrStderr(),
			})
			if errors.Is(err, demo.ErrCheck) {
				return failed(err)
			}
			return err
		},
	}
}
