package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const (
	// defaultNamespace holds the key with which an agent hashes Secret values, and the renders that it saves.
	defaultNamespace = "reckon-system"

	exchangesAtOnce = 64
	// gracePeriod lets the commands in hand finish at a stop, so that they are not left in doubt.
	gracePeriod = time.Second
)

var (
	errStarting     = errors.New("the agent is starting")
	errOtherCluster = errors.New("the API server now belongs to another cluster")
)

// AgentConfig says what an agent is connected to. Target, Cluster and NATS are required.
type AgentConfig struct {
	Target  string
	Cluster *rest.Config
	NATS    *nats.Conn
	// Store gives the prefix and the JetStream domain.
	Store     store.Options
	Namespace string
	Version   string
	Logger    *slog.Logger
	// Bridge gives periods and hooks. Its ports are filled in.
	Bridge bridge.Config
	// Helm renders charts. It may be nil.
	Helm charts.Helm
	// Trying may be nil.
	Trying Trying
}

// Agent serves one target.
type Agent struct {
	config  AgentConfig
	cluster *kubeclient.Client
	at      subjects
	id      string
	// changed asks for a heartbeat at once.
	changed chan struct{}

	mu       sync.Mutex
	identity string
	trouble  error
	// bridge is nil between sessions, and assigned until the hub has been heard.
	bridge   *bridge.Bridge
	assigned *assignment
}

// NewAgent contacts nothing.
func NewAgent(config AgentConfig) (*Agent, error) {
	if err := kubenames.CheckTargetName(config.Target); err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler)).With("target", config.Target)
	config.Namespace, config.Store.Agent = cmp.Or(config.Namespace, defaultNamespace), config.Target
	cluster, err := kubeclient.New(config.Cluster)
	return &Agent{
		config: config, cluster: cluster, at: subjects{config.Store.Prefix, config.Target},
		id: uuid.NewString(), changed: make(chan struct{}, 1), trouble: errStarting,
	}, err
}

// Run serves until ctx ends, and then returns nil. It rides out a cluster, a hub or a NATS server that is away.
func (a *Agent) Run(ctx context.Context) error {
	assignments, err := a.config.NATS.Subscribe(a.at.assignment(), func(msg *nats.Msg) { a.assign(ctx, msg.Data) })
	if err != nil {
		return fmt.Errorf("listening to the hub: %w", err)
	}
	defer assignments.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed.
	var beating sync.WaitGroup
	defer beating.Wait()
	beating.Go(func() { a.beat(ctx) })

	pause := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(defaultPeriod), backoff.WithMaxElapsedTime(0))
	_ = backoff.RetryNotify(func() error { return a.serve(ctx) }, backoff.WithContext(pause, ctx), func(err error, next time.Duration) {
		a.change(func() { a.trouble = err })
		a.config.Logger.WarnContext(ctx, "will try again", "error", err, "in", next.Round(time.Millisecond))
	}) // It gives up only when ctx ends.
	return nil
}

// Healthy reports trouble that only a restart would mend.
func (a *Agent) Healthy(context.Context) error {
	if a.config.NATS.IsClosed() {
		return errors.New("the NATS connection is closed for good")
	}
	return nil
}

// Ready reports why the agent cannot do its work now, or nil if it can.
func (a *Agent) Ready(context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.config.NATS.IsConnected() {
		return errors.New("not connected to NATS")
	}
	return cmp.Or(a.trouble, a.refusal())
}

// refusal needs the lock.
func (a *Agent) refusal() error {
	switch assigned := a.assigned; {
	case assigned == nil:
		return errors.New("no hub has answered")
	case !assigned.Registered:
		return fmt.Errorf("the hub has no Target named %s; create it there", a.config.Target)
	case assigned.Cluster == "":
		return errors.New("the hub has not yet recorded this cluster")
	case assigned.Cluster != a.identity:
		return errors.New(wrongCluster(assigned.Cluster, a.identity))
	}
	return nil
}

// assignedKinds lists the kinds that the hub's workflows make in targets.
func (a *Agent) assignedKinds() []kube.Kind {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.assigned == nil {
		return nil
	}
	return a.assigned.Kinds
}

// change keeps the bridge to what is assigned, and has the hub told of news.
func (a *Agent) change(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	identity, troubled, period := a.identity, a.trouble != nil, a.period()
	do()
	if a.bridge != nil && a.refusal() == nil {
		a.bridge.Set(a.assigned.sources(a.config.Target))
	} else if a.bridge != nil {
		a.bridge.Set(nil)
	}
	if identity != a.identity || troubled != (a.trouble != nil) || period != a.period() {
		select {
		case a.changed <- struct{}{}:
		default:
		}
	}
}

// period needs the lock. It is short until a hub has named its own.
func (a *Agent) period() time.Duration {
	if a.assigned == nil {
		return time.Second
	}
	return max(a.assigned.Period, 10*time.Millisecond)
}

func (a *Agent) nextPeriod() <-chan time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.After(a.period())
}

func (a *Agent) assign(ctx context.Context, data []byte) {
	var assigned assignment
	if err := json.Unmarshal(data, &assigned); err != nil || assigned.Format > format {
		a.config.Logger.ErrorContext(ctx, "the hub's assignment cannot be read; upgrade the agent", "format", assigned.Format)
		return
	}
	a.change(func() { a.assigned = &assigned })
}

// beat waits for nothing but the clock, so that a slow API server is not taken for a dead agent.
func (a *Agent) beat(ctx context.Context) {
	for told := ""; ctx.Err() == nil; {
		beat, state := a.describe()
		if data, err := json.Marshal(beat); err == nil {
			_ = a.config.NATS.Publish(a.at.heartbeat(), data) // The next one makes up for it.
		}
		if state != told {
			told = state
			a.config.Logger.InfoContext(ctx, state, "cluster", beat.Cluster)
		}
		select {
		case <-a.nextPeriod():
		case <-a.changed:
		case <-ctx.Done():
		}
	}
}

func (a *Agent) describe() (beat heartbeat, state string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	beat = heartbeat{Format: format, Agent: a.id, Version: a.config.Version, Cluster: a.identity}
	if a.trouble != nil {
		beat.Trouble = a.trouble.Error()
		return beat, "not serving: " + beat.Trouble
	}
	if err := a.refusal(); err != nil {
		return beat, "waiting: " + err.Error()
	}
	if failing := a.failing(); len(failing) > 0 {
		beat.Unwatched = slices.Min(failing)
	}
	return beat, "serving"
}

// FailingWatches counts those that are failing now, less those that wait for their kind.
func (a *Agent) FailingWatches() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.failing())
}

// failing needs the lock.
func (a *Agent) failing() (problems []string) {
	if a.bridge == nil {
		return nil
	}
	for watch, err := range a.bridge.Problems() {
		if !errors.Is(err, kube.ErrNoKind) {
			problems = append(problems, watch.Kind+": "+err.Error())
		}
	}
	return problems
}

// serve lasts for as long as the cluster and the stream are the ones that it began with.
func (a *Agent) serve(ctx context.Context) error {
	identity, err := kube.Identity(ctx, a.cluster)
	if err != nil {
		return err
	}
	streams, err := store.Open(ctx, a.config.NATS, a.config.Store)
	if err != nil {
		return err
	}
	redactor, err := kube.LoadRedactor(ctx, a.cluster, a.config.Namespace)
	if err != nil {
		return err
	}
	offers, err := a.config.NATS.QueueSubscribeSync(a.at.offer(identity), "agents")
	if err != nil {
		return fmt.Errorf("listening to the hub: %w", err)
	}
	config := a.config.Bridge
	config.Cluster = kube.Checked{Cluster: a.cluster, Check: func(ctx context.Context) error { return a.checkCluster(ctx, identity) }}
	config.Log, config.Redactor, config.Logger = streams, redactor, a.config.Logger
	watches := bridge.New(config)
	a.change(func() { a.identity, a.bridge, a.trouble = identity, watches, nil })
	defer a.change(func() { a.bridge, a.trouble = nil, errStarting })

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return watches.Run(ctx) })
	group.Go(func() error { return a.keepChecking(ctx, identity, streams) })
	group.Go(func() error {
		local := &executor.Executor{Cluster: a.cluster, Redactor: redactor, ChildKinds: a.assignedKinds, Helm: a.config.Helm, Namespace: a.config.Namespace}
		return a.takeOffers(ctx, offers, Responder{Cluster: identity, Executor: local, Trying: a.config.Trying})
	})
	return group.Wait()
}

func (a *Agent) keepChecking(ctx context.Context, identity string, streams *store.Store) error {
	for {
		select {
		case <-a.nextPeriod():
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := streams.Check(ctx); errors.Is(err, store.ErrReplaced) {
			return err
		}
		err := a.checkCluster(ctx, identity)
		if errors.Is(err, errOtherCluster) {
			return err
		}
		if ctx.Err() == nil {
			a.change(func() { a.trouble = err })
		}
	}
}

func (a *Agent) checkCluster(ctx context.Context, identity string) error {
	found, err := kube.Identity(ctx, a.cluster)
	if err == nil && found != identity {
		return errOtherCluster
	}
	return err
}

func (a *Agent) takeOffers(ctx context.Context, offers *nats.Subscription, responder Responder) error {
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, abort) })()
	var exchanges errgroup.Group
	exchanges.SetLimit(exchangesAtOnce)
	for {
		offer, err := offers.NextMsgWithContext(ctx)
		if err != nil {
			_ = offers.Unsubscribe() // It fails only if the connection is closed.
			return errors.Join(err, exchanges.Wait())
		}
		exchanges.Go(func() error {
			if err := accept(working, a.config.NATS, a.at, string(offer.Data), responder); err != nil {
				a.config.Logger.DebugContext(ctx, "a request of the hub's was not answered", "error", err)
			}
			return nil
		})
	}
}
