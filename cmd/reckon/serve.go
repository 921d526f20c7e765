package main

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/internal/bussecrets"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/telemetry"
)

// usualNATSAddress is where the other commands look when they are given no --nats.
const usualNATSAddress = "127.0.0.1:4222"

func init() { register(groupRun, newServeCommand) }

type serveFlags struct {
	*daemon

	embedded bus.EmbedOptions
	natsOnly bool
	config   server.Config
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
	f := &serveFlags{daemon: addDaemonFlags(cmd)}
	flags, keep := cmd.Flags(), &f.config.Retention
	flags.StringVar(&f.embedded.DataDir, "data-dir", "", "`directory` of the embedded NATS server")
	flags.StringVar(&f.embedded.Listen, "nats-listen", usualNATSAddress, "`HOST:PORT` where the embedded NATS server takes clients, or none")
	flags.BoolVar(&f.natsOnly, "nats-only", false, "run the embedded NATS server and no workflows, to restore a backup")
	flags.IntVar(&f.config.Worker.Concurrency, "concurrency", 32, "`number` of instances of one namespace worked on at once")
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
		if f.embedded.Listen == "none" || f.embedded.DataDir != "" && !f.natsOnly && !flags.Changed("nats-listen") && !canListen(cmd.Context(), usualNATSAddress) {
			f.embedded.Listen = ""
		}
		f.config.Metrics = telemetry.NewMetrics(f.version)
		return f.run(cmd, f.config.Metrics, f.serve)
	}
	return cmd
}

func (f *serveFlags) check(cmd *cobra.Command) error {
	keep := f.config.Retention
	switch embedded := f.embedded.DataDir != ""; {
	case embedded && cmd.Flags().Changed("nats"):
		return errors.New("give --nats or --data-dir, not both")
	case !embedded && cmd.Flags().Changed("nats-listen"):
		return errors.New("--nats-listen is for the embedded server, and needs --data-dir")
	case f.natsOnly && (!embedded || f.embedded.Listen == "none"):
		return errors.New("--nats-only needs --data-dir, and an address for --nats-listen")
	case !embedded && f.nats.bus.URL == "":
		return errors.New("say where to keep histories: --data-dir DIRECTORY for an embedded NATS server, or --nats URL")
	case keep.Runs < 1 || keep.Ended < 1 || keep.EndedFor <= 0 || f.config.Worker.Concurrency < 1:
		return errors.New("--keep-runs, --keep-ended, --keep-ended-for and --concurrency must be above zero")
	}
	return nil
}

func canListen(ctx context.Context, address string) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	return err == nil && listener.Close() == nil
}

func (f *serveFlags) serve(ctx context.Context) error {
	paceCollector()
	f.nats.bus.Login = f.kube.login(bus.Admin, f.namespace)
	link, err := connectOrEmbed(ctx, f.nats, f.embedded, f.logger)
	if err != nil {
		return err
	}
	defer link.close()
	if f.natsOnly {
		const why = "no workflows run, because of --nats-only"
		f.logger.WarnContext(ctx, why)
		f.endpoints.Watch(telemetry.Idle(why))
		return f.awaitRestore(ctx, link.credentials)
	}
	config := f.config
	config.Cluster, config.NATS, config.Store, config.Namespace = f.cluster, link.conn, f.nats.store, f.namespace
	config.Version, config.Logger, config.Tracing, config.DataDir = f.version, f.logger, f.tracing, f.embedded.DataDir
	config.Credentials = link.credentials
	server, err := server.New(config)
	if err != nil {
		return err
	}
	f.endpoints.Watch(server)
	return server.Run(ctx)
}

// awaitRestore takes the cluster's passwords, since a backup is often restored to an empty data directory.
func (f *serveFlags) awaitRestore(ctx context.Context, credentials *bus.Credentials) error {
	cluster, err := kubeclient.New(f.cluster)
	if err != nil {
		return err
	}
	bussecrets.Publisher{Cluster: cluster, Namespace: f.namespace, Credentials: credentials, Logger: f.logger}.RunWithoutAgents(ctx)
	<-ctx.Done()
	return nil
}

// natsLink is a connection to NATS, with the credentials of the embedded server if that listens.
type natsLink struct {
	conn        *nats.Conn
	credentials *bus.Credentials
	close       func()
}

// connectOrEmbed starts a server if there is a data directory. It then accepts the credentials in the flags too.
func connectOrEmbed(ctx context.Context, flags *natsFlags, options bus.EmbedOptions, logger *slog.Logger) (natsLink, error) {
	client := flags.bus
	if options.DataDir == "" {
		client.Wait, client.Logger = true, logger
		conn, err := bus.Connect(ctx, client)
		return natsLink{conn: conn, close: conn.Close}, err
	}
	options.Prefix = flags.store.Prefix
	options.Token, options.User, options.Password = client.Token, client.User, client.Password
	options.CertFile, options.KeyFile, options.Logger = client.CertFile, client.KeyFile, logger
	embedded, err := bus.Embed(ctx, options)
	if err != nil {
		return natsLink{}, err
	}
	if embedded.URL() == "" {
		logger.InfoContext(ctx, "embedded NATS takes no clients; for other commands and handlers, give --nats-listen a free address")
	} else {
		logger.InfoContext(ctx, "embedded NATS is listening", "url", embedded.URL())
	}
	return natsLink{embedded.Conn(), embedded.Credentials(), embedded.Close}, nil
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
