package main

import (
	"context"
	"errors"
	"net"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/workers/server"
)

// usualNATSAddress is where the other commands look when they are given no --nats.
const usualNATSAddress = "127.0.0.1:4222"

type serveFlags struct {
	*daemonFlags
	server.ServeOptions
}

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the engine on a cluster",
		Long: `Run the engine on a cluster, and install its CRDs there.

With --nats, histories are kept in that JetStream, and any number of these
processes share the work. With --data-dir, one process keeps them in a NATS
server of its own, which generates a password for each kind of client. It also
accepts --token, or --user and --password; --tlscert and --tlskey are its certificate.

Traces are exported as the standard OTEL_* variables say.`,
		Example: `  reckon serve --data-dir /var/lib/reckon --nats-listen 127.0.0.1:4222
  reckon serve --nats nats://nats-0,nats://nats-1,nats://nats-2 --listen :8080`,
		Args: arguments(),
	}
	f := &serveFlags{daemonFlags: addDaemonFlags(cmd)}
	flags, keep := cmd.Flags(), &f.Retention
	flags.StringVar(&f.Embedded.DataDir, "data-dir", "", "`directory` of the embedded NATS server")
	flags.StringVar(&f.Embedded.Listen, "nats-listen", usualNATSAddress, "`HOST:PORT` where the embedded NATS server takes clients, or none")
	flags.BoolVar(&f.NATSOnly, "nats-only", false, "run the embedded NATS server and no workflows, to restore a backup")
	flags.IntVar(&f.Concurrency, "concurrency", 32, "`number` of instances of one namespace worked on at once")
	flags.IntVar(&f.nats.store.Replicas, "replicas", 0, "`number` of copies of each stream: by default 3 on a NATS cluster")
	flags.Var((*byteLimit)(&f.nats.store.MaxBytes), "max-history-size", "limit on the histories, such as 10Gi, or none: by default half the volume")
	flags.Var((*byteLimit)(&f.nats.store.ObservationMaxBytes), "max-observations-size", "limit on the observations, such as 2Gi, or none: by default an eighth of the volume")
	flags.IntVar(&keep.Runs, "keep-runs", server.DefaultRetention.Runs, "`number` of runs kept for each instance")
	flags.IntVar(&keep.Ended, "keep-ended", server.DefaultRetention.Ended, "`number` of deleted instances whose histories are kept")
	flags.DurationVar(&keep.EndedFor, "keep-ended-for", server.DefaultRetention.EndedFor, "how long a deleted instance's history is kept")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.check(cmd); err != nil {
			return err
		}
		if f.Embedded.Listen == "none" || f.Embedded.DataDir != "" && !f.NATSOnly && !flags.Changed("nats-listen") && !canListen(cmd.Context(), usualNATSAddress) {
			f.Embedded.Listen = ""
		}
		process, err := f.process(cmd)
		if err != nil {
			return err
		}
		process.NATS.Login = f.kube.login(bus.Admin, process.Namespace)
		f.Pod = os.Getenv("RECKON_POD_NAME")
		return process.Serve(cmd.Context(), f.ServeOptions)
	}
	return cmd
}

func (f *serveFlags) check(cmd *cobra.Command) error {
	keep := f.Retention
	switch embedded := f.Embedded.DataDir != ""; {
	case embedded && cmd.Flags().Changed("nats"):
		return errors.New("give --nats or --data-dir, not both")
	case !embedded && cmd.Flags().Changed("nats-listen"):
		return errors.New("--nats-listen is for the embedded server, and needs --data-dir")
	case f.NATSOnly && (!embedded || f.Embedded.Listen == "none"):
		return errors.New("--nats-only needs --data-dir, and an address for --nats-listen")
	case !embedded && f.nats.bus.URL == "":
		return errors.New("say where to keep histories: --data-dir DIRECTORY for an embedded NATS server, or --nats URL")
	case keep.Runs < 1 || keep.Ended < 1 || keep.EndedFor <= 0 || f.Concurrency < 1:
		return errors.New("--keep-runs, --keep-ended, --keep-ended-for and --concurrency must be above zero")
	}
	return nil
}

func canListen(ctx context.Context, address string) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	return err == nil && listener.Close() == nil
}

// byteLimit is a size as Kubernetes writes it. Zero leaves a stream's limit as it is or gives it the default, and -1 lifts it.
type byteLimit int64

func (b *byteLimit) Type() string { return "size" }

func (b *byteLimit) String() string {
	if *b == 0 {
		return ""
	}
	return resource.NewQuantity(int64(*b), resource.BinarySI).String()
}

func (b *byteLimit) Set(text string) error {
	if text == "none" {
		*b = -1
		return nil
	}
	size, err := resource.ParseQuantity(text)
	if err != nil || size.Value() < 1<<20 {
		return errors.New("write a size of 1Mi or more, such as 10Gi, or none")
	}
	*b = byteLimit(size.Value())
	return nil
}
