package workers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/controllers"
)

// definition is what a Workflow's instances should run. Revision is nil if there is no such Workflow.
type definition struct {
	revision    *workflow.Revision
	terminating bool
	// version is the Workflow's resource version.
	version uint64
}

func (d definition) governs(ref events.Ref) bool {
	return d.revision != nil && d.revision.Kind.Group == ref.Group && d.revision.Kind.Kind == ref.Kind
}

// revision compiles a stored revision once.
func (w *Worker) revision(ctx context.Context, hash string) (*workflow.Revision, error) {
	if known := w.loadedRevision(hash); known != nil {
		return known, nil
	}
	data, err := w.config.Log.Revision(ctx, hash)
	var revision *workflow.Revision
	if err == nil {
		revision, err = w.config.Load(data)
	}
	if err != nil {
		return nil, fmt.Errorf("revision %s: %w", hash, err)
	}
	w.locked(func() { w.revisions[hash] = revision })
	return revision, nil
}

func (w *Worker) loadedRevision(hash string) (revision *workflow.Revision) {
	w.locked(func() {
		revision = w.revisions[hash]
		delete(w.unusedRevisions, hash)
	})
	return revision
}

// Defines reports whether some Workflow defines a kind.
func (w *Worker) Defines(group, kind string) (defined bool) {
	w.locked(func() {
		for _, revision := range w.revisions {
			defined = defined || !revision.Attached && revision.Kind.Group == group && revision.Kind.Kind == kind
		}
	})
	return defined
}

// loadWorkflow follows a Workflow. Every worker does, and the one whose bucket it is in also reconciles it.
func (w *Worker) loadWorkflow(ctx context.Context, name string) (wake time.Time, err error) {
	ref := workflowRef(name)
	object := parse(w.sight(events.RoleShared, ref).held)
	if object.Exists() && w.owns(ref.Key()) {
		var pause time.Duration
		if pause, err = w.workflows().Reconcile(ctx, object); pause > 0 {
			wake = w.config.Now().Add(pause)
		}
	}
	_, defineErr := w.define(ctx, name, object)
	if err = errors.Join(err, defineErr); err != nil {
		err = fmt.Errorf("%s: %w", ref, err)
	}
	return wake, err
}

// RecheckWorkflows is for when [Config.WatchProblem] has another answer.
func (w *Worker) RecheckWorkflows() {
	w.locked(func() {
		for _, held := range w.world.Select(isWorkflow) {
			w.push(Task{kind: loadWorkflow, object: held.Ref}, fresh)
		}
	})
}

func (w *Worker) workflows() *controllers.Workflows {
	return &controllers.Workflows{
		Cluster: w.config.Cluster, Revisions: w.config.Log, Compile: w.config.Compile, Schemas: w.config.Schemas,
		WatchProblem: w.config.WatchProblem, Busy: w.busy, Now: w.config.Now,
		Watched: func(watch events.Watch) (compared bool) {
			w.locked(func() { compared = w.world.Compared(watch) })
			return compared
		},
	}
}

// define notes what a Workflow says, and if that is news, wakes the objects of its kind.
func (w *Worker) define(ctx context.Context, name string, object kube.Object) (definition, error) {
	next := definition{terminating: object.Terminating(), version: object.Version()}
	if hash := controllers.RevisionOf(object); object.Exists() && hash != "" {
		var err error
		if next.revision, err = w.revision(ctx, hash); err != nil {
			return next, err
		}
	}
	w.locked(func() {
		last := w.definitions[name]
		if w.definitions[name] = next; next.revision == nil {
			delete(w.definitions, name)
		}
		if last.revision == next.revision && last.terminating == next.terminating {
			return
		}
		for _, held := range w.world.Select(func(held *projections.Copy) bool {
			return held.Role == events.RoleInstance && (next.governs(held.Ref) || last.governs(held.Ref))
		}) {
			w.wake(held.Instance, bulk)
		}
	})
	return next, nil
}

// rereadDefinition asks the cluster, for a conclusion that must not rest on a lagging world.
func (w *Worker) rereadDefinition(ctx context.Context, name string) (definition, error) {
	sighting := w.sight(events.RoleShared, workflowRef(name))
	object, err := w.config.Cluster.Get(ctx, kube.Name{Kind: controllers.WorkflowKind, Name: name})
	if err != nil && !kube.Absent(err) {
		return definition{}, err
	}
	sighting.enter(object)
	// A newer version may be noted while this one's revision is read, and the world's must have the last word.
	defer w.locked(func() { w.push(Task{kind: loadWorkflow, object: workflowRef(name)}, fresh) })
	return w.define(ctx, name, object)
}

// governing needs the lock.
func (w *Worker) governing(ref events.Ref) []definition {
	var found []definition
	for _, name := range slices.Sorted(maps.Keys(w.definitions)) {
		if w.definitions[name].governs(ref) {
			found = append(found, w.definitions[name])
		}
	}
	return found
}

// busy reports whether a workflow may have a live incarnation in any bucket.
func (w *Worker) busy(ctx context.Context, workflowName string) (bool, error) {
	if !w.takenOver() || slices.ContainsFunc(w.States(), func(state *engine.State) bool { return state.Instance.Workflow == workflowName }) {
		return true, nil
	}
	if w.config.Buckets == nil {
		return false, nil
	}
	live := map[events.HistoryID]*engine.State{}
	_, err := w.config.Log.Scan(ctx, store.Filter{Unfinished: true, Damaged: true}, func(stored events.Stored) error {
		state := live[stored.History]
		if state == nil {
			state = &engine.State{}
		}
		if foldNext(state, stored.Record) && state.Instance.Workflow == workflowName {
			live[stored.History] = state
		}
		return nil
	})
	return slices.ContainsFunc(slices.Collect(maps.Values(live)), func(state *engine.State) bool { return !state.Ended }), err
}
