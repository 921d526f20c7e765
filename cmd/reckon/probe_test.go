package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// The program "probe" is reckon with one more command, which shows what the
// common flags and errors come to.
func init() {
	scriptPrograms["probe"] = func() {
		os.Args = append([]string{"reckon", "probe"}, os.Args[1:]...)
		os.Exit(runMain(func(name string) *cobra.Command {
			root := newRootCommand(name)
			root.AddCommand(newProbeCommand())
			return root
		}))
	}
}

func newProbeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "probe ACTION", Args: arguments("ACTION", "[TEXT]")}
	cluster, nats := addKubeFlags(cmd).withAllNamespaces(cmd), addNATSFlags(cmd)
	timeout, logs := addTimeoutFlag(cmd, 0), addLogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch args[0] {
		case "namespace":
			namespace, err := cluster.chosenNamespace()
			fmt.Printf("[%s]\n", namespace)
			return err
		case "server":
			config, err := cluster.config()
			if err == nil {
				fmt.Println(config.Host)
			}
			return err
		case "nats":
			fmt.Println(nats.bus.URL, nats.bus.Token, nats.store.Prefix)
			return nil
		case "store":
			_, _, err := nats.readStore(cmd.Context())
			return err
		case "log":
			logger, err := logs.logger(cmd)
			if err == nil {
				logger.Debug("hello")
			}
			return err
		case "wait":
			return timeout.wait(cmd.Context(), "nothing", func(ctx context.Context) error {
				if err := os.WriteFile("waiting", nil, 0o600); err != nil {
					return err
				}
				<-ctx.Done()
				return ctx.Err()
			})
		case "fail":
			return fmt.Errorf("checking: %w", failed(errors.New("bad \x1b[2J news")))
		default:
			return errFailed
		}
	}
	return cmd
}
