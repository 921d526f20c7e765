package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/deploy/local"
	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/internal/shell"
	"github.com/reckon-dev/reckon/workers/server"
)

// A devSession is a running `reckon dev`, whose engine is ready.
type devSession struct {
	*local.Environment
	// group holds what runs until the session ends. An error there ends it.
	group *errgroup.Group
	// notes are lines to show under the instructions.
	notes []string
}

type devFlags struct {
	log         *logFlags
	dir, listen string
	// parts are started in order once the engine is ready, before any file is applied.
	parts []func(context.Context, *devSession) error
}

func newDevCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev [FILE...]",
		Short: "Run a local cluster and the engine, and keep files applied to it",
		Long: `Run a local control plane, NATS and the engine until interrupted. The files, or
the YAML and JSON files in folders, are checked and applied, and again whenever
they change.

No container runs: a stand-in marks pods as running or finished. Your kubeconfig
is neither read nor changed.`,
		Example: `  reckon dev examples/webapp
  reckon dev --data-dir .reckon workflow.yaml instance.yaml`,
		Args:              arguments("[FILE...]"),
		ValidArgsFunction: completeManifests,
	}
	f := &devFlags{log: addLogFlags(cmd)}
	level := cmd.Flags().Lookup("log-level")
	f.log.level, level.DefValue = "warn", "warn"
	cmd.Flags().StringVar(&f.dir, "data-dir", "", "`directory` that keeps the cluster and the histories for the next start")
	cmd.Flags().StringVar(&f.listen, "nats-listen", "", "`HOST:PORT` of NATS: by default 127.0.0.1:4222 or, if that is taken, a free port")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))
	f.parts = append(f.parts, devTargets(cmd), devPage(cmd))
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if slices.Contains(paths, "-") {
			return errors.New("standard input cannot be watched for changes; name a file")
		}
		if _, err := authoring.ReadFiles(paths, nil); err != nil {
			return err
		}
		if err := f.run(cmd, paths); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

func (f *devFlags) addresses() []string {
	const anyPort = "127.0.0.1:0"
	switch {
	case f.listen != "":
		return []string{f.listen}
	case defaultNATS == "":
		return []string{anyPort}
	}
	return []string{strings.TrimPrefix(defaultNATS, "nats://"), anyPort}
}

func (f *devFlags) run(cmd *cobra.Command, paths []string) error {
	logger, err := f.log.logger(cmd)
	if err != nil {
		return err
	}
	progress := cmd.ErrOrStderr()
	fmt.Fprintln(progress, "Starting etcd, kube-apiserver, kube-controller-manager, NATS and the engine.")
	env, err := local.Start(cmd.Context(), local.Options{Dir: f.dir, NATSListen: f.addresses(), Progress: progress, Logger: logger, Version: currentBuild().Version})
	if err != nil {
		return err
	}
	defer env.Stop()

	group, ctx := errgroup.WithContext(cmd.Context())
	session := &devSession{Environment: env, group: group}
	group.Go(func() error {
		return env.Serve(ctx, server.Config{Version: currentBuild().Version, Logger: logger}, func() {
			group.Go(func() error {
				for _, start := range f.parts {
					if err := start(ctx, session); err != nil {
						return err
					}
				}
				session.instruct(cmd.OutOrStdout())
				if len(paths) > 0 {
					env.KeepApplied(ctx, paths, progress)
				}
				return nil
			})
		})
	})
	return group.Wait()
}

// instruct writes lines that a shell can take as they are.
func (s *devSession) instruct(w io.Writer) {
	fmt.Fprintf(w, `
# Reckon is running; Ctrl-C stops it. No container runs: a stand-in plays the node.
# To use kubectl and reckon against it, in another shell:

export KUBECONFIG=%s
export NATS_URL=%s
export PATH=%s:"$PATH"

# NATS_URL has a handler's password; reckon's own commands find theirs.
# Then try: kubectl get workflows, reckon list -A, reckon status KIND/NAME -w
`, shell.Quote(s.Cluster.Kubeconfig()), shell.Quote(s.NATS.Credentials().URL(bus.Handler)), shell.Quote(filepath.Dir(s.Cluster.KubectlPath())))
	for _, note := range s.notes {
		fmt.Fprintf(w, "# %s\n", output.Line(note))
	}
	fmt.Fprintln(w)
}
