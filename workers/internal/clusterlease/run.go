package clusterlease

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// watchFor bounds how long a watch that has silently broken goes unnoticed.
	watchFor       = time.Minute
	watchAgain     = time.Second
	releaseTimeout = 2 * time.Second
)

// Run answers challenges and notices a loss, for as long as ctx lasts. It then releases the Lease.
func (h *Holder) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := h.watch(ctx)
		h.config.Logger.DebugContext(ctx, "the watch of the cluster's Lease has ended", "error", err)
	}, watchAgain)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	if err := h.exchange(ctx, h.release); err != nil && !lostRace(err) {
		h.config.Logger.WarnContext(ctx, "the cluster's Lease was not released, so the next start waits a little", "error", err)
	}
}

func (h *Holder) watch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchFor)
	defer cancel()
	check := func() error {
		if err := h.exchange(ctx, h.check); !errors.Is(err, errNotHeld) {
			return err
		}
		return nil
	}
	query := kube.Query{Kind: Name.Kind, Namespace: Name.Namespace, FieldSelector: "metadata.name=" + Name.Name}
	list, err := h.config.Cluster.List(ctx, query)
	// It checks whatever the list gave, so that challenges are answered even where no watch can be opened.
	if err := errors.Join(err, check()); err != nil {
		return err
	}
	return kube.WatchEach(ctx, h.config.Cluster, query, list.ResourceVersion, func(kube.Event) error { return check() })
}
