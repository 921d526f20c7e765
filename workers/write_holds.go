package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

func (w *Worker) holdController(as string) controllers.Holds {
	return controllers.Holds{Cluster: w.config.Cluster.As(as), Revision: w.loadRevision}
}

// takeHolds writes the instance's labels first, and then the finalizer and nonce of each held object.
func (l *look) takeHolds(ctx context.Context, missing missingHolds) error {
	if len(missing.holds) == 0 {
		return nil
	}
	revision := missing.revision
	edit := metadataEdit{Labels: map[string]*string{}, Finalizers: l.withFinalizer(revision)}
	for _, want := range missing.holds {
		if label := controllers.HoldLabel(want.UID, revision.Name); l.object.Labels[label] != l.object.UID {
			edit.Labels[label] = new(l.object.UID)
		}
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	if err := l.editMetadata(ctx, edit); err != nil {
		return err
	}
	var changed []query
	for _, want := range missing.holds {
		err := l.worker.holdController(revision.User).Acquire(ctx, kubenames.Of(want.Object, want.query.kind.Version), want.seen, revision.Name, l.newID())
		switch {
		case errors.Is(err, controllers.ErrNotHoldable) && want.recorded: // only the label had to be put back
		case errors.Is(err, controllers.ErrNotHoldable):
			_, err = l.runQuery(ctx, want.query)
			return cmp.Or[error](err, resumeAt(loading))
		case forbidden(err):
			l.refused = map[events.Hold]error{want.Hold: err}
			return resumeAt(loading)
		case err != nil:
			return err
		case !controllers.HeldFor(want.seen, revision.Name) && !slices.Contains(changed, want.query):
			changed = append(changed, want.query)
		}
	}
	// The cached answers lack the new finalizers, so the next round would take the holds for lost.
	for _, q := range changed {
		if _, err := l.runQuery(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) releaseHold(ctx context.Context, ref events.Ref) error {
	worthTrying := false
	w.locked(func() {
		cached := w.world.Get(events.RoleReference, ref)
		worthTrying = cached != nil && w.holds.held[cached.UID] == ref && !w.holds.inUse(cached.UID)
	})
	if !worthTrying {
		return nil
	}
	if err := w.holdController("").Release(ctx, kubenames.Of(ref, "")); err != nil {
		return fmt.Errorf("releasing %s: %w", ref, err)
	}
	return nil
}
