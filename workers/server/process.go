package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bussecrets"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
)

// Process is what `reckon serve` and `reckon agent` have in common: each runs in one cluster until
// it is told to stop, and serves probes and metrics meanwhile.
type Process struct {
	Cluster   *rest.Config
	NATS      bus.Options
	Store     store.Options
	Namespace string
	Version   string
	Logger    *slog.Logger
	// Listen is the HOST:PORT of /healthz, /readyz and /metrics, or empty for none.
	Listen string
	// Profiling serves Go's profiles there too.
	Profiling bool

	// These two are set while the process runs.
	endpoints *telemetry.Endpoints
	tracing   *telemetry.Tracing
}

// run serves the probes, the metrics and the traces for as long as work lasts. The end of ctx is a clean end.
func (p *Process) run(ctx context.Context, metrics prometheus.Gatherer, work func() error) (err error) {
	p.Logger = telemetry.WithTraceIDs(p.Logger)
	p.endpoints, err = telemetry.Listen(ctx, p.Listen, metrics)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer p.endpoints.Close()
	if p.Profiling {
		p.endpoints.AllowProfiling()
	}
	p.tracing = telemetry.StartTracing(ctx, p.Version, p.Logger)
	defer p.tracing.Stop(ctx)

	p.Logger.InfoContext(ctx, "starting", "version", p.Version, "cluster", p.Cluster.Host, "listen", p.endpoints.Address())
	err = work()
	if ctx.Err() == nil {
		return err
	}
	p.Logger.InfoContext(ctx, "stopped")
	return nil
}

// ServeOptions are the settings that only `reckon serve` has.
type ServeOptions struct {
	// Embedded starts a NATS server in the process, if it has a data directory.
	Embedded bus.EmbedOptions
	// Pod is the name of the one that the process runs in, by which commands reach that server.
	Pod string
	// NATSOnly runs that server and no workflows, so that a backup can be restored to it.
	NATSOnly    bool
	Retention   Retention
	Concurrency int
}

// Serve connects to NATS, or embeds it, and runs a [Server] until ctx ends.
func (p *Process) Serve(ctx context.Context, options ServeOptions) error {
	metrics := telemetry.NewMetrics(p.Version)
	return p.run(ctx, metrics, func() error {
		paceCollector()
		link, err := bus.ConnectOrEmbed(ctx, p.NATS, options.Embedded, p.Store.Prefix, p.Logger)
		if err != nil {
			return err
		}
		defer link.Close()
		if options.NATSOnly {
			return p.awaitRestore(ctx, link.Credentials, options.Pod)
		}
		server, err := New(Config{
			Cluster: p.Cluster, NATS: link.Conn, Store: p.Store, Namespace: p.Namespace, Version: p.Version, Logger: p.Logger,
			DataDir: options.Embedded.DataDir, Credentials: link.Credentials, Pod: options.Pod, Retention: options.Retention,
			Metrics: metrics, Tracing: p.tracing, Worker: workers.Config{Concurrency: options.Concurrency},
		})
		if err != nil {
			return err
		}
		p.endpoints.Watch(server)
		return server.Run(ctx)
	})
}

// awaitRestore takes the cluster's passwords, since a backup is often restored to an empty data directory.
func (p *Process) awaitRestore(ctx context.Context, credentials *bus.Credentials, pod string) error {
	const why = "no workflows run, because of --nats-only"
	p.Logger.WarnContext(ctx, why)
	p.endpoints.Watch(telemetry.Idle(why))
	cluster, err := kubeclient.New(p.Cluster)
	if err != nil {
		return err
	}
	bussecrets.Publisher{
		Cluster: cluster, Namespace: p.Namespace, Credentials: credentials, Pod: pod, Prefix: p.Store.Prefix, Logger: p.Logger,
	}.RunWithoutAgents(ctx)
	<-ctx.Done()
	return nil
}

// paceCollector lets the heap grow by 40% and 32 MiB between collections, in place of doubling.
// A small installation then collects seldom, and a large one holds little garbage.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const share, slack, smallest = 40, 32 << 20, 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(share + int(100*slack/max(live[0].Value.Uint64(), smallest))) // It is at most 800.
	// The next collection finds this garbage, and so calls again.
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}

// RunAgent serves the cluster for a hub, as the named Target, until ctx ends.
func (p *Process) RunAgent(ctx context.Context, target string) error {
	metrics := telemetry.NewAgentMetrics(p.Version)
	return p.run(ctx, metrics, func() error {
		agent, disconnect, err := p.newAgent(ctx, target, metrics)
		if err != nil {
			return err
		}
		defer disconnect()
		p.endpoints.Watch(agent)
		return agent.Run(ctx)
	})
}

// NewAgent connects an agent to the hub's NATS server, and does not run it. Nothing serves its metrics.
func (p *Process) NewAgent(ctx context.Context, target string) (agent *fleet.Agent, disconnect func(), err error) {
	return p.newAgent(ctx, target, telemetry.NewAgentMetrics(p.Version))
}

func (p *Process) newAgent(ctx context.Context, target string, metrics *telemetry.AgentMetrics) (agent *fleet.Agent, disconnect func(), err error) {
	client := p.NATS
	client.Wait, client.Logger, client.Name = true, p.Logger, "reckon agent "+target
	client.InboxPrefix = cmp.Or(client.InboxPrefix, fleet.InboxPrefix(p.Store.Prefix, target))
	client.Login = bus.Login{User: bus.Agent(target)} // Its own cluster has none of the hub's Secrets.
	conn, err := bus.Connect(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	config := fleet.AgentConfig{
		Target: target, Cluster: p.Cluster, NATS: conn, Store: p.Store, Namespace: p.Namespace, Version: p.Version, Logger: p.Logger,
	}
	renderer := helm.New()
	config.Helm = renderer
	disconnect = func() {
		conn.Close()
		renderer.Close()
	}
	metrics.Instrument(&config)
	agent, err = fleet.NewAgent(config)
	if err != nil {
		disconnect()
		return nil, nil, err
	}
	metrics.Measure(target, agent)
	return agent, disconnect, nil
}
