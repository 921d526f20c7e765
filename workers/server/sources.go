package server

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/membership"
)

// sources keeps the bridge watching this member's share of every kind that a stored revision names.
type sources struct {
	bridge *bridge.Bridge
	logger *slog.Logger

	mu         sync.Mutex
	view       *membership.View
	byRevision map[string][]events.Source
	// ofCharts has, by revision, the kinds that its instances' charts have rendered.
	ofCharts map[string][]events.Source
	// order has the newest revision first, whose API versions are the ones to use.
	order []string
}

func (s *sources) follow(ctx context.Context, streams *store.Store) error {
	return streams.FollowRevisions(ctx, func(hash string, data []byte) {
		var needed []events.Source
		if data != nil {
			if revision, err := workflow.Load(data); err != nil {
				s.logger.ErrorContext(ctx, "a stored revision cannot be read", "revision", hash, "error", err)
			} else {
				needed = controllers.Sources(revision)
			}
		}
		s.change(func() {
			s.order = slices.DeleteFunc(s.order, func(other string) bool { return other == hash })
			delete(s.byRevision, hash)
			if needed != nil {
				s.order, s.byRevision[hash] = slices.Insert(s.order, 0, hash), needed
			}
		})
	}, func() {})
}

func (s *sources) followCharts(ctx context.Context, streams *store.Store) error {
	return streams.FollowChartKinds(ctx, func(revision string, kind events.ChartKind) {
		source := kubenames.LocalSource(events.RoleChild, kube.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind})
		s.change(func() {
			if !kind.Remote && !slices.Contains(s.ofCharts[revision], source) {
				s.ofCharts[revision] = slices.Insert(s.ofCharts[revision], 0, source)
			}
		})
	}, func() {})
}

func (s *sources) share(view membership.View) { s.change(func() { s.view = &view }) }

func (s *sources) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	if s.view == nil {
		return
	}
	s.bridge.Set(slices.DeleteFunc(s.wanted(), func(source events.Source) bool { return !s.view.Watches(source.Watch) }))
}

// wanted needs the lock.
func (s *sources) wanted() []events.Source {
	wanted := []events.Source{kubenames.LocalSource(events.RoleShared, kubenames.WorkflowKind), kubenames.LocalSource(events.RoleShared, kubenames.TargetKind)}
	for _, hash := range s.order {
		wanted = append(append(wanted, s.byRevision[hash]...), s.ofCharts[hash]...)
	}
	return wanted
}

// needs reports whether any member should be running a watch.
func (s *sources) needs(watch events.Watch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.wanted(), func(source events.Source) bool { return source.Watch == watch })
}

// members is nil until this one has joined them.
func (s *sources) members() *membership.View {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view
}
