package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// heldObject is an object that an instance should hold, as its query last gave it.
type heldObject struct {
	events.Hold
	seen  kube.Metadata
	query query
}

func (w *Worker) holdController(as string) controllers.Holds {
	return controllers.Holds{Cluster: w.config.Cluster.As(as), Revision: w.loadRevision}
}

// holdLabels are those that the inputs still in play need.
func (l *look) holdLabels(state *engine.State) map[string]bool {
	needed := map[string]bool{}
	for _, inputs := range state.InPlay() {
		for _, hold := range inputs.Holds {
			needed[controllers.HoldLabel(hold.UID, state.Instance.Workflow)] = true
		}
	}
	return needed
}

// acquireHolds writes the instance's labels, then tells each held object. A hold counts once the history has it.
func (l *look) acquireHolds(ctx context.Context, turn *engine.Turn, revision *workflow.Revision, wanted []heldObject) ([]events.Hold, error) {
	var holds []events.Hold
	var lacking []heldObject
	edit := metadataEdit{Labels: map[string]*string{}}
	for _, held := range wanted {
		if slices.Contains(holds, held.Hold) {
			continue
		}
		label := controllers.HoldLabel(held.UID, revision.Name)
		labelled := l.object.Labels[label] == l.object.UID
		// Someone may have replaced the held object with a copy that lacks the finalizer.
		inForce := labelled && l.holding(turn.State, held.Hold, held.seen) && (held.seen.Terminating() || controllers.HeldFor(held.seen, revision.Name))
		if _, child := l.ownStamp(held.Object, kube.Object{Metadata: held.seen}); child || !inForce {
			// A hold on what the teardown itself deletes could never be released.
			if own, err := l.removes(ctx, held.Object, held.seen); err != nil {
				return nil, err
			} else if own {
				continue
			}
		}
		if holds = append(holds, held.Hold); !inForce {
			lacking = append(lacking, held)
		}
		if !labelled {
			edit.Labels[label] = &turn.Instance.UID
		}
	}
	if len(lacking) == 0 || turn.Deletion != nil {
		return holds, nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return nil, err
	}
	edit.Finalizers = l.withFinalizer(revision)
	if err := l.editMetadata(ctx, edit); err != nil {
		return nil, err
	}
	marked := map[query]bool{}
	for _, held := range lacking {
		err := l.holdController(revision.User).Acquire(ctx, held.Object.KubeName(held.query.kind.Version), held.seen, revision.Name, l.config.NewID())
		switch {
		case errors.Is(err, controllers.ErrNotHoldable) && l.holding(turn.State, held.Hold, held.seen): // it only had its label to put back
		case errors.Is(err, controllers.ErrNotHoldable):
			if _, err := l.read(ctx, held.query); err != nil {
				return nil, err
			}
			return nil, errAgain
		case forbidden(err):
			l.wakeIn(longestPause)
			return nil, await(events.ReasonForbidden, held.Object, "holding %s: %v", held.Object, err)
		case err != nil:
			return nil, err
		default:
			marked[held.query] = marked[held.query] || !controllers.HeldFor(held.seen, revision.Name)
		}
	}
	// Without a new answer, the next look would take the finalizer for lost.
	for _, held := range lacking {
		if marked[held.query] {
			marked[held.query] = false
			if _, err := l.read(ctx, held.query); err != nil {
				return nil, err
			}
		}
	}
	return holds, nil
}

// holdsChanged needs the lock.
func (w *Worker) holdsChanged(ref events.Ref, before, after kube.Metadata) {
	for _, uid := range w.holds.update(ref, before, after) {
		held, ok := w.holds.find(uid)
		if !ok || !w.owns(held.Key()) {
			continue
		}
		if !w.holds.inUse(uid) {
			w.push(Task{kind: releaseHold, object: held}, fresh)
		}
		if n := w.names[held.Key()]; n != nil && slices.ContainsFunc(n.incarnations, func(inc *incarnation) bool { return inc.state.Deletion != nil || n.looking }) {
			w.wake(held.Key(), fresh)
		}
	}
}

// recheckHolds needs the lock.
func (w *Worker) recheckHolds() {
	for _, ref := range w.holds.unused() {
		if w.owns(ref.Key()) {
			w.push(Task{kind: releaseHold, object: ref}, fresh)
		}
	}
}

func (w *Worker) releaseHold(ctx context.Context, ref events.Ref) error {
	worthTrying := false
	w.locked(func() {
		if held := w.world.Get(events.RoleReference, ref); held != nil {
			_, worthTrying = w.holds.find(held.UID)
			worthTrying = worthTrying && !w.holds.inUse(held.UID)
		}
	})
	if !worthTrying {
		return nil
	}
	if err := w.holdController("").Release(ctx, ref.KubeName("")); err != nil {
		return fmt.Errorf("releasing %s: %w", ref, err)
	}
	return nil
}
