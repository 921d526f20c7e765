package fleet

import (
	"context"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/kube"
)

func (h *Hub) followRevisions(ctx context.Context) error {
	update := func(change func()) {
		h.locked(func() {
			before := h.kinds
			change()
			if !before.complete || !slices.Equal(before.all, h.kinds.all) || before.copiesSecrets != h.kinds.copiesSecrets {
				for name := range h.targets {
					h.assign(name)
				}
			}
		})
	}
	return h.config.Store.FollowRevisions(ctx, func(hash string, data []byte) {
		needs := revisionKinds{hash: hash}
		if revision, err := workflow.Load(data); err == nil {
			needs.kinds, needs.copiesSecrets = revision.Needs().RemoteChildren, revision.Needs().RemoteSecrets
		}
		update(func() { h.kinds.set(needs) })
	}, func() { update(func() { h.kinds.complete = true }) })
}

// kindSet is every kind that a stored revision may put in a remote cluster.
type kindSet struct {
	// complete means that every stored revision has been read.
	complete bool
	// revisions has the newest first, whose API versions are the ones to use.
	revisions     []revisionKinds
	all           []kube.Kind
	copiesSecrets bool
}

type revisionKinds struct {
	hash          string
	kinds         []kube.Kind
	copiesSecrets bool
}

func (s *kindSet) set(needs revisionKinds) {
	s.revisions = slices.DeleteFunc(s.revisions, func(other revisionKinds) bool { return other.hash == needs.hash })
	if len(needs.kinds) > 0 {
		s.revisions = slices.Insert(s.revisions, 0, needs)
	}
	s.all, s.copiesSecrets = nil, false
	for _, revision := range s.revisions {
		s.copiesSecrets = s.copiesSecrets || revision.copiesSecrets
		for _, kind := range revision.kinds {
			if !slices.ContainsFunc(s.all, func(other kube.Kind) bool { return other.Group == kind.Group && other.Kind == kind.Kind }) {
				s.all = append(s.all, kind)
			}
		}
	}
}
