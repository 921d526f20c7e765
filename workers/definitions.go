package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// definition is what a Workflow says. The zero value means that there is no such Workflow.
type definition struct {
	// latest is the Workflow's newest good revision. Only this file reads it: an instance's comes from revisionFor.
	latest      *workflow.Revision
	terminating bool
	// version is the Workflow's resource version.
	version uint64
}

// knownInstance is what the choice of an instance's revision may rest on.
type knownInstance struct {
	// metadata is the live object's, and is zero if the object is gone or has not been read.
	metadata kube.Metadata
	// recorded is the revision of the newest inputs in its history, or nil.
	recorded *workflow.Revision
}

// revisionFor chooses the revision that an instance is to run. With its Workflow gone, an instance keeps the one that it has, if any.
func (d definition) revisionFor(instance knownInstance) *workflow.Revision {
	return cmp.Or(d.latest, instance.recorded)
}

// revision is [definition.revisionFor] the look's own instance.
func (l *look) revision() *workflow.Revision {
	return l.definition.revisionFor(knownInstance{l.object.Metadata, l.recorded})
}

func (d definition) exists() bool { return d.latest != nil }

func (d definition) governs(ref events.Ref) bool {
	return d.exists() && d.latest.Kind.Group == ref.Group && d.latest.Kind.Kind == ref.Kind
}

// selects reports whether the Workflow applies to an object of its kind.
func (d definition) selects(object kube.Metadata) bool {
	return d.exists() && !d.terminating && d.revisionFor(knownInstance{metadata: object}).Selector.Matches(labels.Set(object.Labels))
}

// wants reports whether an object should have an incarnation under this Workflow, or has one to finish.
func (d definition) wants(object kube.Object) bool {
	return d.exists() && object.HasFinalizer(controllers.FinalizerFor(d.latest)) || object.Exists() && !object.Terminating() && d.selects(object.Metadata)
}

// instanceOf identifies an object as an instance of this Workflow. The version is the one that its CRD serves now.
func (d definition) instanceOf(ref events.Ref, uid string) events.Instance {
	return events.Instance{Ref: ref, Version: d.latest.Kind.Version, UID: uid, Workflow: d.latest.Name}
}

// loadRevision compiles a stored revision once.
func (w *Worker) loadRevision(ctx context.Context, hash string) (*workflow.Revision, error) {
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
		Cluster: w.config.Cluster, Revisions: w.config.Log, Compile: w.config.Compile, Load: w.config.Load, Schemas: w.config.Schemas,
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
		if next.latest, err = w.loadRevision(ctx, hash); err != nil {
			return next, err
		}
	}
	w.locked(func() {
		last := w.definitions[name]
		if w.definitions[name] = next; next.latest == nil {
			delete(w.definitions, name)
		}
		if last.latest == next.latest && last.terminating == next.terminating {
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
	object, err := w.config.Cluster.Get(ctx, kube.Name{Kind: events.WorkflowKind, Name: name})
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

// shedRevisions forgets the compiled revisions that nothing has needed, or
// asked for, since the last call. It needs the lock.
func (w *Worker) shedRevisions() {
	unused := map[string]bool{}
	for hash := range w.revisions {
		unused[hash] = true
	}
	for _, d := range w.definitions {
		delete(unused, d.latest.Hash)
	}
	for _, n := range w.names {
		for _, inc := range n.incarnations {
			for _, inputs := range inc.state.InPlay() {
				delete(unused, inputs.Revision)
			}
		}
	}
	maps.DeleteFunc(w.revisions, func(hash string, _ *workflow.Revision) bool { return unused[hash] && w.unusedRevisions[hash] })
	w.unusedRevisions = unused
}

// madeBy finds the workflows that manage what a revision makes, however indirectly.
func (w *Worker) madeBy(revision *workflow.Revision) map[string]bool {
	reached := map[string]bool{}
	w.locked(func() {
		for next := []*workflow.Revision{revision}; len(next) > 0; next = next[1:] {
			for _, resource := range next[0].Resources {
				for name, d := range w.definitions {
					if resource.Targets == nil && !reached[name] && d.governs(events.Ref{Group: resource.Kind.Group, Kind: resource.Kind.Kind}) {
						reached[name], next = true, append(next, d.latest)
					}
				}
			}
		}
	})
	return reached
}

// OwnsData reports whether an object is an instance of a workflow that makes objects which hold data, however indirectly.
func (w *Worker) OwnsData(ref events.Ref, object kube.Metadata) bool {
	var definitions []definition
	if ref.Target == events.Local {
		w.locked(func() { definitions = w.governing(ref) })
	}
	return slices.ContainsFunc(definitions, func(d definition) bool {
		revision := d.revisionFor(knownInstance{metadata: object})
		if !revision.Selector.Matches(labels.Set(object.Labels)) {
			return false
		}
		revisions, nested := []*workflow.Revision{revision}, w.madeBy(revision)
		w.locked(func() {
			for name, other := range w.definitions {
				if nested[name] && other.latest.Selector.Empty() {
					revisions = append(revisions, other.latest)
				}
			}
		})
		return slices.ContainsFunc(revisions, func(revision *workflow.Revision) bool {
			return slices.ContainsFunc(revision.Resources, engine.MayHoldData)
		})
	})
}

// definerOf names the Workflow that defines an object's kind, and so writes its status. It is empty if there is none.
func (w *Worker) definerOf(ref events.Ref) (name string) {
	w.locked(func() {
		for _, d := range w.governing(ref) {
			if !d.latest.Attached {
				name = d.latest.Name
			}
		}
	})
	return name
}

// revisionOfOther is [definition.revisionFor] an instance of which only the state is at hand. It is nil if its Workflow is gone.
func (w *Worker) revisionOfOther(state *engine.State) *workflow.Revision {
	var d definition
	w.locked(func() { d = w.definitions[state.Instance.Workflow] })
	if !d.exists() {
		return nil
	}
	var instance knownInstance
	if state.Desired != nil {
		instance.recorded = w.loadedRevision(state.Desired.Revision)
	}
	return d.revisionFor(instance)
}
