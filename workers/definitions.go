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

// revision gives the revision that the look's own instance is to run, or nil.
func (g *gatherer) revision() *workflow.Revision {
	return g.definition.revisionFor(knownInstance{g.object.Metadata, g.recorded})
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
func (c *cache) loadRevision(ctx context.Context, hash string) (*workflow.Revision, error) {
	if known := c.loadedRevision(hash); known != nil {
		return known, nil
	}
	data, err := c.log.Revision(ctx, hash)
	var revision *workflow.Revision
	if err == nil {
		revision, err = c.compile(data)
	}
	if err != nil {
		return nil, fmt.Errorf("revision %s: %w", hash, err)
	}
	c.locked(func() { c.revisions[hash] = revision })
	return revision, nil
}

func (c *cache) loadedRevision(hash string) (revision *workflow.Revision) {
	c.locked(func() {
		revision = c.revisions[hash]
		delete(c.unusedRevisions, hash)
	})
	return revision
}

// Defines reports whether some Workflow defines a kind.
func (c *cache) Defines(group, kind string) (defined bool) {
	c.locked(func() {
		for _, revision := range c.revisions {
			defined = defined || !revision.Attached && revision.Kind.Group == group && revision.Kind.Kind == kind
		}
	})
	return defined
}

// loadWorkflow follows a Workflow. Every worker does, and the one whose bucket it is in also reconciles it.
func (w *Worker) loadWorkflow(ctx context.Context, name string) (wake time.Time, err error) {
	ref := workflowRef(name)
	object := parse(w.cachedCopy(events.RoleShared, ref))
	if object.Exists() && w.owns(ref.Key()) {
		var pause time.Duration
		pause, err = w.workflows().Reconcile(ctx, object)
		if pause > 0 {
			wake = w.now().Add(pause)
		}
	}
	_, defineErr := w.define(ctx, name, object)
	if err := errors.Join(err, defineErr); err != nil {
		return wake, fmt.Errorf("%s: %w", ref, err)
	}
	return wake, nil
}

func (w *Worker) workflows() *controllers.Workflows {
	return &controllers.Workflows{
		Cluster: w.config.Cluster, Revisions: w.config.Log, Compile: w.config.Compile, Load: w.config.Load, Schemas: w.config.Schemas,
		WatchProblem: w.config.WatchProblem, Busy: w.busy, Now: w.now,
		Watched: func(watch events.Watch) (compared bool) {
			w.locked(func() { compared = w.world.Compared(watch) })
			return compared
		},
	}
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
		follows := foldNext(state, stored.Record)
		if follows && state.Instance.Workflow == workflowName {
			live[stored.History] = state
		}
		return nil
	})
	return slices.ContainsFunc(slices.Collect(maps.Values(live)), func(state *engine.State) bool { return !state.Ended }), err
}

// define notes what a Workflow says, and if that has changed, wakes the objects of its kind.
func (c *cache) define(ctx context.Context, name string, object kube.Object) (definition, error) {
	next := definition{terminating: object.Terminating(), version: object.Version()}
	if hash := controllers.RevisionOf(object); object.Exists() && hash != "" {
		var err error
		if next.latest, err = c.loadRevision(ctx, hash); err != nil {
			return next, err
		}
	}
	c.locked(func() {
		last := c.definitions[name]
		c.definitions[name] = next
		if next.latest == nil {
			delete(c.definitions, name)
		}
		if last.latest == next.latest && last.terminating == next.terminating {
			return
		}
		for _, cached := range c.world.Select(func(cached *projections.Copy) bool {
			return cached.Role == events.RoleInstance && (next.governs(cached.Ref) || last.governs(cached.Ref))
		}) {
			c.enqueue(cached.Instance, bulk)
		}
	})
	return next, nil
}

// rereadDefinition asks the cluster, for a conclusion that must not rest on a lagging world.
func (c *cache) rereadDefinition(ctx context.Context, name string) (definition, error) {
	lookup := c.lookUp(events.RoleShared, workflowRef(name))
	object, err := c.cluster.Get(ctx, kube.Name{Kind: events.WorkflowKind, Name: name})
	if err != nil && !kube.Absent(err) {
		return definition{}, err
	}
	lookup.update(object)
	// A newer version may be observed while this one's revision is loaded, and must not stay overwritten by it.
	defer c.locked(func() { c.push(Task{kind: loadWorkflow, object: workflowRef(name)}, urgent) })
	return c.define(ctx, name, object)
}

// governing lists the Workflows of an object's kind, by name. It needs the lock.
func (c *cache) governing(ref events.Ref) []definition {
	var found []definition
	for _, name := range slices.Sorted(maps.Keys(c.definitions)) {
		if c.definitions[name].governs(ref) {
			found = append(found, c.definitions[name])
		}
	}
	return found
}

// evictRevisions forgets the compiled revisions that nothing has needed, or
// asked for, since the last call. It needs the lock.
func (c *cache) evictRevisions() {
	unused := map[string]bool{}
	for hash := range c.revisions {
		unused[hash] = true
	}
	for _, d := range c.definitions {
		delete(unused, d.latest.Hash)
	}
	for _, n := range c.names {
		for _, inc := range n.incarnations {
			for _, inputs := range inc.state.InPlay() {
				delete(unused, inputs.Revision)
			}
		}
	}
	maps.DeleteFunc(c.revisions, func(hash string, _ *workflow.Revision) bool { return unused[hash] && c.unusedRevisions[hash] })
	c.unusedRevisions = unused
}

// nestedWorkflows finds the workflows that manage what a revision makes, however indirectly.
func (c *cache) nestedWorkflows(revision *workflow.Revision) map[string]bool {
	reached := map[string]bool{}
	c.locked(func() {
		for next := []*workflow.Revision{revision}; len(next) > 0; next = next[1:] {
			for resource, kind := range next[0].ResourceKinds() {
				for name, d := range c.definitions {
					if resource.Targets == nil && !reached[name] && d.governs(events.Ref{Group: kind.Group, Kind: kind.Kind}) {
						reached[name], next = true, append(next, d.latest)
					}
				}
			}
		}
	})
	return reached
}

// ChildKinds lists the kinds that the loaded revisions make on the hub. It may have repeats.
func (c *cache) ChildKinds() (kinds []kube.Kind) {
	c.locked(func() {
		for _, hash := range slices.Sorted(maps.Keys(c.revisions)) {
			kinds = append(kinds, c.revisions[hash].Needs().Children...)
		}
	})
	return kinds
}

// OwnsData reports whether an object is an instance of a workflow that makes objects which hold data, however indirectly.
func (c *cache) OwnsData(ref events.Ref, object kube.Metadata) bool {
	var definitions []definition
	if ref.Target == events.Local {
		c.locked(func() { definitions = c.governing(ref) })
	}
	return slices.ContainsFunc(definitions, func(d definition) bool {
		revision := d.revisionFor(knownInstance{metadata: object})
		if !revision.Selector.Matches(labels.Set(object.Labels)) {
			return false
		}
		revisions, nested := []*workflow.Revision{revision}, c.nestedWorkflows(revision)
		c.locked(func() {
			for name, other := range c.definitions {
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
func (c *cache) definerOf(ref events.Ref) (name string) {
	c.locked(func() {
		for _, d := range c.governing(ref) {
			if !d.latest.Attached {
				name = d.latest.Name
			}
		}
	})
	return name
}

// revisionOfOther gives the revision that another instance is to run, from its state alone. It is nil if its Workflow is gone.
func (c *cache) revisionOfOther(state *engine.State) *workflow.Revision {
	var d definition
	c.locked(func() { d = c.definitions[state.Instance.Workflow] })
	if !d.exists() {
		return nil
	}
	var instance knownInstance
	if state.Desired != nil {
		instance.recorded = c.loadedRevision(state.Desired.Revision)
	}
	return d.revisionFor(instance)
}
