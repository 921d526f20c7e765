package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/membership"
)

const (
	writesAtOnce = 8
	// refreshPeriod is how often the Targets' observations are read again from their start.
	refreshPeriod = 15 * time.Minute
)

// HubConfig says what a hub is connected to. Period is the time between heartbeats: 5 s by default.
type HubConfig struct {
	Cluster kube.Cluster
	NATS    *nats.Conn
	Store   *store.Store
	Logger  *slog.Logger
	Period  time.Duration
}

// Hub is one server's part in looking after the agents. Every server hears
// every heartbeat, so any can take a target over at once, but only one owns each.
type Hub struct {
	config HubConfig
	// statusDue tells Run that a status may be out of date.
	statusDue chan struct{}

	mu        sync.Mutex
	view      membership.View
	world     *projections.World
	targets   map[string]*target
	agentSets map[string]*agentSet
	dirty     map[string]bool
	kinds     kindSet
	// synced means that the stored Targets have all been read.
	synced bool
}

// NewHub contacts nothing.
func NewHub(config HubConfig) *Hub {
	config.Period, config.Logger = cmp.Or(config.Period, defaultPeriod), cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	return &Hub{
		config: config, statusDue: make(chan struct{}, 1), world: projections.NewWorld(),
		targets: map[string]*target{}, agentSets: map[string]*agentSet{}, dirty: map[string]bool{},
	}
}

// Executor gives a worker its way to a target.
func (h *Hub) Executor(target string) Remote {
	return Remote{Target: target, Link: natsLink{conn: h.config.NATS, prefix: h.config.Store.Prefix(), clusterOf: func(name string) (cluster string) {
		h.locked(func() {
			if t := h.targets[name]; t != nil {
				cluster = t.status.Cluster
			}
		})
		return cluster
	}}}
}

// Share says which servers are running, and so which targets this one owns.
func (h *Hub) Share(view membership.View) { h.locked(func() { h.view = view }) }

func (h *Hub) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

// owns needs the lock.
func (h *Hub) owns(name string) bool {
	return len(h.view.Members) > 0 && h.view.Owns("target/"+name)
}

// Run works until ctx ends or the streams are replaced.
func (h *Hub) Run(ctx context.Context) error {
	heartbeats, err := h.config.NATS.Subscribe(subjects{h.config.Store.Prefix(), "*"}.heartbeat(), h.hear)
	if err != nil {
		return fmt.Errorf("listening to agents: %w", err)
	}
	defer heartbeats.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.followTargets(ctx) })
	group.Go(func() error { return h.followRevisions(ctx) })
	group.Go(func() error { return h.followChartKinds(ctx) })
	group.Go(func() error { return h.relayDiagnoses(ctx) })
	group.Go(func() error { return every(ctx, h.config.Period, nil, h.tick) })
	group.Go(func() error { return every(ctx, h.config.Period, h.statusDue, h.writeStatuses) })
	return group.Wait()
}

func every(ctx context.Context, period time.Duration, sooner <-chan struct{}, do func(context.Context)) error {
	for {
		select {
		case <-time.After(period):
		case <-sooner:
		case <-ctx.Done():
			return ctx.Err()
		}
		do(ctx)
	}
}

var targetWatch = kubenames.LocalSource(events.RoleShared, kubenames.TargetKind).Watch

func (h *Hub) followTargets(ctx context.Context) error {
	for {
		period, stop := context.WithTimeout(ctx, refreshPeriod)
		err := h.config.Store.FollowWatch(period, targetWatch, func(observation events.Observation) {
			h.locked(func() {
				for _, change := range h.world.Observe(observation) {
					h.refresh(change.Either().Ref)
				}
			})
		}, func() { h.locked(func() { h.synced = true }) })
		elapsed := period.Err() != nil
		stop()
		if ctx.Err() != nil || !elapsed {
			return err
		}
		h.locked(h.world.Expire)
	}
}

// refresh takes a Target from the world. It needs the lock.
func (h *Hub) refresh(ref events.Ref) {
	name := ref.Name
	if cached := h.world.Get(events.RoleShared, ref); cached == nil {
		delete(h.targets, name)
	} else {
		h.targets[name] = parseTarget(cached.Object)
		h.agentsOf(name)
		h.review(name)
	}
	h.assign(name)
}

func (h *Hub) agentsOf(name string) *agentSet {
	if h.agentSets[name] == nil {
		h.agentSets[name] = &agentSet{agents: map[string]*agentState{}}
	}
	return h.agentSets[name]
}

func (h *Hub) hear(msg *nats.Msg) {
	var beat heartbeat
	name := subjectTarget(msg.Subject)
	if kubenames.CheckTargetName(name) != nil || json.Unmarshal(msg.Data, &beat) != nil || !validID(beat.Agent) {
		return
	}
	h.locked(func() {
		h.agentsOf(name).hear(beat)
		h.review(name)
		h.assign(name)
	})
}

// tick counts no silence while this server could not have heard a heartbeat itself.
func (h *Hub) tick(context.Context) {
	connected := h.config.NATS.FlushTimeout(h.config.Period) == nil
	h.locked(func() {
		for name, heard := range h.agentSets {
			if connected {
				heard.tick()
				h.review(name)
			} else {
				heard.resetCounts()
			}
			if h.targets[name] == nil && len(heard.agents) == 0 {
				delete(h.agentSets, name)
			}
		}
	})
}

// assign tells a target's agents what is wanted of them, if it has any. It needs the lock.
func (h *Hub) assign(name string) {
	if heard := h.agentSets[name]; heard == nil || len(heard.agents) == 0 || !h.synced || !h.kinds.isComplete() || !h.owns(name) {
		return
	}
	assigned := assignment{Format: format, Period: h.config.Period}
	if t := h.targets[name]; t != nil {
		assigned.Registered, assigned.Cluster, assigned.Kinds = true, t.status.Cluster, h.kinds.all
		assigned.CopiesSecrets = h.kinds.copiesSecrets
	}
	if data, err := json.Marshal(assigned); err == nil {
		_ = h.config.NATS.Publish(subjects{h.config.Store.Prefix(), name}.assignment(), data) // The next heartbeat brings another.
	}
}

// wanted gives the status that this server should write, if any. It needs the lock.
func (h *Hub) wanted(name string) (status targetStatus, due bool) {
	t := h.targets[name]
	if t == nil || !h.synced || !h.owns(name) {
		return status, false
	}
	verdict, known := h.agentsOf(name).judge(t.status.Cluster)
	if err := kubenames.CheckTargetName(name); err != nil {
		verdict, known = liveness{reason: "ReservedName", message: err.Error()}, true
	}
	status, changed := t.statusFor(verdict)
	return status, known && changed
}

// review needs the lock.
func (h *Hub) review(name string) {
	if _, due := h.wanted(name); due {
		h.dirty[name] = true
		select {
		case h.statusDue <- struct{}{}:
		default:
		}
	}
}

func (h *Hub) writeStatuses(ctx context.Context) {
	var names []string
	h.locked(func() {
		names = slices.Sorted(maps.Keys(h.dirty))
		clear(h.dirty)
	})
	var writes errgroup.Group
	writes.SetLimit(writesAtOnce)
	for _, name := range names {
		writes.Go(func() error { return h.writeStatus(ctx, name) })
	}
	if err := writes.Wait(); err != nil && ctx.Err() == nil {
		h.config.Logger.WarnContext(ctx, "will try again", "error", err)
	}
}

func (h *Hub) writeStatus(ctx context.Context, name string) error {
	var t *target
	var status targetStatus
	var due bool
	var restores int
	h.locked(func() {
		t, restores = h.targets[name], h.world.Restores()
		status, due = h.wanted(name)
	})
	if !due {
		return nil
	}
	object, err := t.write(ctx, h.config.Cluster, status)
	if err == nil {
		h.config.Logger.InfoContext(ctx, "a target's status has changed", "target", name, "reason", status.Conditions[0].Reason)
	} else if apierrors.IsConflict(err) {
		object, err = h.config.Cluster.Get(ctx, kube.Name{Kind: kubenames.TargetKind, Name: name})
	}
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("writing the status of Target %s: %w", name, err)
	}
	ref := events.Ref{Target: events.Local, Group: targetWatch.Group, Kind: targetWatch.Kind, Name: name}
	h.locked(func() {
		h.world.AddResponse(restores, projections.Copy{Role: events.RoleShared, Ref: ref, UID: object.UID, Version: object.Version(), Object: object.Raw})
		if cached := h.world.Get(events.RoleShared, ref); cached != nil && cached.Version != t.Version() {
			h.refresh(ref)
		}
	})
	return nil
}
