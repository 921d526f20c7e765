package fleet

import (
	"context"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// changeKinds tells the agents if a change makes a difference to them.
func (h *Hub) changeKinds(change func()) {
	h.locked(func() {
		before := h.kinds
		change()
		h.kinds.collect()
		if !before.isComplete() || !slices.Equal(before.all, h.kinds.all) || before.copiesSecrets != h.kinds.copiesSecrets {
			for name := range h.targets {
				h.assign(name)
			}
		}
	})
}

func (h *Hub) followRevisions(ctx context.Context) error {
	return h.config.Store.FollowRevisions(ctx, func(hash string, data []byte) {
		var needs workflow.Needs
		if revision, err := workflow.Load(data); err == nil {
			needs = revision.Needs()
		}
		h.changeKinds(func() { h.kinds.set(hash, needs) })
	}, func() { h.changeKinds(func() { h.kinds.hasRevisions = true }) })
}

func (h *Hub) followChartKinds(ctx context.Context) error {
	return h.config.Store.FollowChartKinds(ctx, func(revision string, kind events.ChartKind) {
		if kind.Remote {
			h.changeKinds(func() {
				h.kinds.addOfChart(revision, kube.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind})
			})
		}
	}, func() { h.changeKinds(func() { h.kinds.hasChartKinds = true }) })
}

// kindSet is every kind that a stored revision may put in a remote cluster.
type kindSet struct {
	// These mean that all that is stored has been read.
	hasRevisions, hasChartKinds bool
	// revisions has the newest first, whose API versions are the ones to use.
	revisions []revisionKinds
	// ofCharts has, by revision, the kinds that its instances' charts have rendered.
	ofCharts      map[string][]kube.Kind
	all           []kube.Kind
	copiesSecrets bool
}

type revisionKinds struct {
	hash          string
	kinds         []kube.Kind
	copiesSecrets bool
}

func (s *kindSet) isComplete() bool { return s.hasRevisions && s.hasChartKinds }

func (s *kindSet) set(hash string, needs workflow.Needs) {
	s.revisions = slices.DeleteFunc(s.revisions, func(other revisionKinds) bool { return other.hash == hash })
	if needs.Targets() {
		s.revisions = slices.Insert(s.revisions, 0, revisionKinds{hash, needs.RemoteChildren, needs.RemoteSecrets})
	}
}

func (s *kindSet) addOfChart(revision string, kind kube.Kind) {
	if s.ofCharts == nil {
		s.ofCharts = map[string][]kube.Kind{}
	}
	s.ofCharts[revision] = slices.Insert(s.ofCharts[revision], 0, kind)
}

func (s *kindSet) collect() {
	s.all, s.copiesSecrets = nil, false
	for _, revision := range s.revisions {
		s.copiesSecrets = s.copiesSecrets || revision.copiesSecrets
		for _, kind := range slices.Concat(revision.kinds, s.ofCharts[revision.hash]) {
			if !slices.ContainsFunc(s.all, func(other kube.Kind) bool { return other.Group == kind.Group && other.Kind == kind.Kind }) {
				s.all = append(s.all, kind)
			}
		}
	}
}
