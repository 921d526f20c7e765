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
	if s.Store == nil {
		return nil
	}
	// A NATS user that may only read cannot ask, and learns nothing either way.
	leases, err := s.Store.Leases(ctx)
	if err == nil && len(leases) == 0 {
		return ErrNoWorker
	}
	return nil
}

// followConnection calls set whenever the connection to NATS is lost or is back.
func (in *Installation) followConnection(ctx context.Context, feeds *feeds, set func(connected bool)) {
	streams := in.Store
	feeds.group.Go(func() error {
		for was := true; pause(ctx, askAgain) == nil; {
			is := streams.Connected()
			if is != was {
				feeds.send(func() error {
					set(is)
					return nil
				})
			}
			was = is
		}
		return nil
	})
}

// goOnByStatus tells the user why a history is no longer followed.
func (in *Installation) goOnByStatus(why error) {
	if in.Warn != nil {
		in.Warn(fmt.Errorf("the history can no longer be followed, so only the status is: %w", why))
	}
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
