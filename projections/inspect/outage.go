package inspect

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/internal/kube"
)

// ErrNoWorker is the trouble of an installation whose workers have all stopped.
var ErrNoWorker = errors.New("no worker is running, so nothing will move until `reckon serve` is started")

// Trouble says why nothing is heard of any instance, or is nil if no reason is known.
func (s Sources) Trouble(ctx context.Context) error {
	if s.Cluster != nil {
		_, err := kube.Identity(ctx, s.Cluster)
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("the cluster cannot be read: %w", errors.Unwrap(err))
		}
	}
	if s.HasNoWorker(ctx) {
		return ErrNoWorker
	}
	return nil
}

// HasNoWorker is false if that cannot be told: with no store, or for a NATS user that may only read.
func (s Sources) HasNoWorker(ctx context.Context) bool {
	if s.Store == nil {
		return false
	}
	leases, err := s.Store.Leases(ctx)
	return err == nil && len(leases) == 0
}

// followHistory runs a feed of a history's records. If there is a status to go by, the loss of the
// history is no error, and setReachable hears whenever it is lost or is back.
func (in *Installation) followHistory(ctx context.Context, feeds *feeds, hasStatus bool, setReachable func(bool), follow func() error) {
	streams, abandoned := in.Store, false
	feeds.group.Go(func() error {
		err := follow()
		if err == nil || !hasStatus || ctx.Err() != nil {
			return err
		}
		feeds.send(func() {
			if in.Warn != nil {
				in.Warn(fmt.Errorf("the history can no longer be followed, so only the status is: %w", err))
			}
			abandoned = true
			setReachable(false)
		})
		return nil
	})
	feeds.group.Go(func() error {
		for was := true; hasStatus && pause(ctx) == nil; {
			is := streams.Connected()
			if is != was {
				feeds.send(func() { setReachable(is && !abandoned) })
			}
			was = is
		}
		return nil
	})
}

// byStatus sets aside a history that is not being kept up to date.
func (f Found) byStatus() Found {
	f.History, f.outdated = nil, f.History
	return f
}

// historyIsBehind reports whether the status comes from a record that the history has yet to get.
func (f Found) historyIsBehind() bool {
	checkpoint := StatusOf(f.Object).Checkpoint
	return f.History != nil && checkpoint != nil && checkpoint.Position > f.History.State.Position
}
