package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bussecrets"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/clusterlease"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/internal/membership"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
)

// DefaultNamespace holds Reckon's own few objects unless another is named.
const DefaultNamespace = "reckon-system"

// Config says what a server is connected to. Cluster and NATS are required.
type Config struct {
	Cluster *rest.Config
	NATS    *nats.Conn
	Store   store.Options
	// DataDir is that of the embedded server, if NATS is one.
	DataDir string
	// Credentials are those of the embedded server, if it listens. They are published in Namespace.
	Credentials *bus.Credentials
	// Pod is the one that runs the embedded server, if any does.
	Pod       string
	Retention Retention
	Namespace string
	Version   string
	Logger    *slog.Logger
	// Metrics, if set, take the place of the bridge's and the worker's hooks. Tracing needs them.
	Metrics *telemetry.Metrics
	Tracing *telemetry.Tracing

	// Helm fetches and renders charts. If it is nil, the server has one of its own while it runs.
	Helm charts.Helm
	// Bridge and Worker give periods and hooks. Their ports are filled in.
	Bridge bridge.Config
	Worker workers.Config
	// Membership is how the server takes part among others.
	Membership membership.Options
	// AgentPeriod is the time between an agent's heartbeats, and must be the same for all members. The default is 5 s.
	AgentPeriod time.Duration
	// StandIn is set if the cluster's pods run no container. It gives the body with which one answers an HTTP request, or nothing.
	StandIn func(*corev1.Pod) string
	// Feed, if set, stands between the store and the worker.
	Feed func(workers.Feed) workers.Feed
}

// Server is one member of an installation.
type Server struct {
	config Config
	// cluster refuses every write unless the lease is held.
	cluster *kubeclient.Client
	lease   *clusterlease.Holder
	// helm is set before the first session.
	helm charts.Helm
	// session is nil while the server is not connected, and worker while it is taking over its share.
	session atomic.Pointer[session]
	worker  atomic.Pointer[workers.Worker]
	// problem is why the last session ended, or could not start.
	problem atomic.Pointer[error]
}

// session lasts for as long as the streams are the ones that were opened.
type session struct {
	*Server
	store            *store.Store
	identity         string
	redactor         kube.Redactor
	bridge           *bridge.Bridge
	sources          *sources
	hub              *fleet.Hub
	forbiddenWatches *forbiddenWatches
	execs            *sharedExecs
	// end stops the session, so that another is tried.
	end context.CancelCauseFunc
}

// New contacts nothing.
func New(config Config) (*Server, error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Namespace = cmp.Or(config.Namespace, DefaultNamespace)
	config.Membership.Version = config.Version
	config.Retention = config.Retention.withDefaults()
	config.Worker.KeepRuns = config.Retention.Runs
	config.Store.DefaultLimits = true
	unfenced, err := kubeclient.New(config.Cluster)
	if err != nil {
		return nil, err
	}
	lease := clusterlease.New(clusterlease.Config{Cluster: unfenced, NATS: config.NATS, DataDir: config.DataDir, Namespace: config.Namespace, Logger: config.Logger})
	fenced := rest.CopyConfig(config.Cluster)
	fenced.Wrap(func(next http.RoundTripper) http.RoundTripper { return fencedTransport{next, lease} })
	cluster, err := kubeclient.New(fenced)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, cluster: cluster, lease: lease}
	if config.Metrics != nil {
		telemetry.Instrument(&s.config.Worker, config.Metrics, config.Tracing, config.Logger)
		s.config.Bridge.Hooks = config.Metrics.BridgeHooks()
		config.Metrics.Measure(s.readings)
	}
	return s, nil
}

// Run serves until wanted ends and its commands in pods have had time to finish, and then returns nil. It rides out a cluster or a
// NATS server that is away, and starts afresh if the streams are wiped. It
// returns an error only for what waiting cannot mend: [store.ErrUnsuitable] or [clusterlease.ErrTaken].
func (s *Server) Run(wanted context.Context) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(wanted))
	defer stop()
	forgetStop := context.AfterFunc(wanted, func() {
		if current := s.session.Load(); current != nil {
			current.execs.await(ctx)
		}
		stop()
	})
	defer forgetStop()

	s.helm = s.config.Helm
	if s.helm == nil {
		own := helm.New()
		defer own.Close()
		s.helm = own
	}
	// The lease outlasts each session, and the last tasks of the last.
	holding, release := context.WithCancel(context.WithoutCancel(ctx))
	var holder sync.WaitGroup
	holder.Go(func() { s.lease.Run(holding) })
	defer holder.Wait()
	defer release()

	pause := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(10*time.Second), backoff.WithMaxElapsedTime(0))
	err := backoff.RetryNotify(func() error {
		began := time.Now()
		err := s.serve(ctx)
		if errors.Is(err, store.ErrUnsuitable) || errors.Is(err, clusterlease.ErrTaken) {
			return backoff.Permanent(err)
		}
		if err != nil {
			s.problem.Store(&err)
		}
		if time.Since(began) > time.Minute {
			pause.Reset()
		}
		return err
	}, backoff.WithContext(pause, ctx), func(err error, next time.Duration) {
		s.config.Logger.WarnContext(ctx, "will try again", "error", err, "in", next.Round(time.Millisecond))
	})
	if wanted.Err() != nil {
		return nil
	}
	return err
}

func (s *Server) serve(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	current, err := s.connect(ctx, end)
	if err != nil {
		return err
	}
	s.session.Store(current)
	defer s.session.Store(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		<-ctx.Done()
		return context.Cause(ctx)
	})
	views := make(chan membership.View, 1)
	group.Go(func() error { return current.bridge.Run(ctx) })
	group.Go(func() error { return current.sources.follow(ctx, current.store) })
	group.Go(func() error { return current.sources.followCharts(ctx, current.store) })
	group.Go(func() error { return current.hub.Run(ctx) })
	group.Go(func() error { return current.collect(ctx) })
	group.Go(func() error { return current.shareForbiddenWatches(ctx) })
	group.Go(func() error { return current.subscribeToGaps(ctx) })
	group.Go(func() error { return current.leaveIfCutOff(ctx) })
	group.Go(func() error { return current.restoreCRDs(ctx) })
	group.Go(func() error { return current.execs.serve(ctx) })
	group.Go(func() error { return current.work(ctx, views) })
	if s.config.Credentials != nil {
		group.Go(func() error {
			bussecrets.Publisher{
				Cluster: s.cluster, Namespace: s.config.Namespace, Credentials: s.config.Credentials,
				Pod: s.config.Pod, Prefix: s.config.Store.Prefix, Logger: s.config.Logger,
			}.Run(ctx)
			return nil
		})
	}
	group.Go(func() error {
		return membership.Run(ctx, current.store, s.config.Membership, func(view membership.View) {
			current.sources.share(view)
			current.hub.Share(view)
			select {
			case views <- view:
			case <-ctx.Done():
			}
		})
	})
	return group.Wait()
}

func (s *Server) connect(ctx context.Context, end context.CancelCauseFunc) (*session, error) {
	options := s.config.Store
	if s.config.DataDir != "" {
		options.Volume = bus.Volume(s.config.DataDir)
	}
	streams, err := store.Open(ctx, s.config.NATS, options)
	if err == nil {
		err = streams.CheckConsumers(ctx)
	}
	if err != nil {
		return nil, err
	}
	current := &session{Server: s, store: streams, end: end, forbiddenWatches: &forbiddenWatches{heard: map[forbiddenWatch]time.Time{}}}
	if err := current.prepare(ctx); err != nil {
		return nil, fmt.Errorf("the cluster at %s: %w", s.config.Cluster.Host, err)
	}
	config := s.config.Bridge
	config.Cluster, config.Log, config.Redactor, config.Logger = current.sameCluster(), streams, current.redactor, s.config.Logger
	current.bridge, current.execs = bridge.New(config), newSharedExecs(current)
	current.hub = fleet.NewHub(fleet.HubConfig{Cluster: s.cluster, NATS: s.config.NATS, Store: streams, Logger: s.config.Logger, Period: s.config.AgentPeriod})
	current.sources = &sources{bridge: current.bridge, logger: s.config.Logger, byRevision: map[string][]events.Source{}, ofCharts: map[string][]events.Source{}}
	return current, nil
}

// prepare writes nothing to a cluster that the streams do not belong to, and only the Lease to one that has another installation.
func (s *session) prepare(ctx context.Context) (err error) {
	if s.identity, err = kube.Identity(ctx, s.cluster); err != nil {
		return err
	}
	if err := s.store.Bind(ctx, s.identity); err != nil {
		return err
	}
	if err := s.lease.Acquire(ctx, s.store, s.end); err != nil {
		return err
	}
	if err := controllers.InstallCRDs(ctx, s.cluster); err != nil {
		return err
	}
	s.redactor, err = kube.LoadRedactor(ctx, s.cluster, s.config.Namespace)
	return err
}
