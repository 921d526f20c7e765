package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// definition is what a Workflow says. The zero value means that there is no such Workflow.
type definition struct {
	// latest is the Workflow's newest good revision. An instance runs it only when the rollout allows.
	latest *workflow.Revision
	// admissions say which revision each instance has been given, and given holds those of them that are stored.
	admissions events.Admissions
	given      map[string]*workflow.Revision
	// allowedBreaking is the hash of a revision that is accepted whatever it breaks.
	allowedBreaking string
	// notify holds for every instance, whichever revision it runs.
	notify notify
	// name is the Workflow's present one. Its instances know it by its original one, which is that of its revisions.
	name, uid string
	// A Workflow that is terminating takes no new instances. It lets go of those that it has only once it is withdrawn.
	terminating, withdrawn bool
	// handingOver means that another Workflow is taking over from it.
	handingOver bool
	// version is the Workflow's resource version.
	version uint64
	// revised is when this worker last saw the Workflow's newest revision change, or zero.
	revised time.Time
}

// knownInstance is what the choice of an instance's revision may rest on.
type knownInstance struct {
	// metadata is the live object's, and is zero if the object is gone or has not been read.
	metadata kube.Metadata
	// recorded is the revision of the newest inputs in its history, or nil.
	recorded *workflow.Revision
}

// allows reports whether the rollout lets an instance take the newest revision. A preview's definition has no rollout.
func (d definition) allows(uid string) bool {
	return d.admissions.Stable == "" || d.admissions.Allows(d.latest.Hash, events.ShortID(uid))
}

// revisionFor is what the rollout gives an instance. A look also heeds its own instance's pin and checkpoint: see [gatherer.chooseRevision].
func (d definition) revisionFor(instance knownInstance) *workflow.Revision {
	if !d.exists() || d.allows(instance.metadata.UID) {
		return cmp.Or(d.latest, instance.recorded)
	}
	return cmp.Or(instance.recorded, d.given[d.admissions.RevisionOf(events.ShortID(instance.metadata.UID))], d.latest)
}

// revision is the one that the look's own instance is to run. With its Workflow gone, an instance keeps the one that it has, if any.
func (g *gatherer) revision() *workflow.Revision {
	return cmp.Or(g.choice.revision, g.definition.latest, g.recorded)
}

func (d definition) exists() bool { return d.latest != nil }

// sameButForVersion is true across a write of the counts in a Workflow's status.
func (d definition) sameButForVersion(other definition) bool {
	d.version = other.version
	return !d.exists() && !other.exists() || d.latest == other.latest && reflect.DeepEqual(d, other)
}

func (d definition) governs(ref events.Ref) bool {
	return d.exists() && d.latest.Kind.Group == ref.Group && d.latest.Kind.Kind == ref.Kind
}

// wantsAlive reports whether the Workflow applies to an object of its kind, or will once the object has its newest revision.
func (d definition) wantsAlive(object kube.Metadata) bool {
	if !d.exists() || d.terminating || object.UID == "" || object.Terminating() {
		return false
	}
	return d.latest.Selector.Matches(labels.Set(object.Labels)) || d.revisionFor(knownInstance{metadata: object}).Selector.Matches(labels.Set(object.Labels))
}

// wants reports whether an object may need an incarnation under this Workflow, or has one to finish.
func (d definition) wants(object kube.Object) bool {
	return d.hasFinalizerOn(object) || d.wantsAlive(object.Metadata)
}

func (d definition) hasFinalizerOn(object kube.Object) bool {
	return d.exists() && object.HasFinalizer(controllers.FinalizerFor(d.latest))
}

// isSelected reports whether the Workflow applies to the look's own object, under the revision that this is to run.
func (g *gatherer) isSelected() bool {
	// A selector that is lost with its revision must not be taken to have let go of the object.
	isUnknown := g.choice.missing != "" && (g.inc.state.Position > 0 || g.definition.hasFinalizerOn(g.object))
	isInUse := g.inc.state.Deletion == nil && (g.inc.state.Position > 0 || g.definition.hasFinalizerOn(g.object))
	isLetGo := g.definition.withdrawn || g.definition.terminating && !isInUse
	return g.definition.exists() && !isLetGo && (isUnknown || g.revision().Selector.Matches(labels.Set(g.object.Labels)))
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
	c.locked(func() {
		revision = cmp.Or(c.revisions[hash], revision) // Another task may have loaded it meanwhile.
		c.revisions[hash] = revision
	})
	return revision, nil
}

func (c *cache) loadedRevision(hash string) (revision *workflow.Revision) {
	c.locked(func() {
		revision = c.revisions[hash]
		delete(c.unusedRevisions, hash)
	})
	return revision
}

// loadWorkflow follows a Workflow. Every worker does, and the one whose bucket it is in also reconciles it.
func (w *Worker) loadWorkflow(ctx context.Context, name string) (wake time.Time, err error) {
	ref := events.WorkflowRef(name)
	object := parse(w.cachedCopy(events.RoleShared, ref))
	if object.Exists() && w.owns(ref.Key()) {
		var pause time.Duration
		pause, err = w.workflows().Reconcile(ctx, object)
		if pause > 0 {
			wake = w.now().Add(pause)
		}
	}
	_, defineErr := w.define(ctx, name, object)
	w.locked(func() {
		if w.owns(ref.Key()) {
			w.askForTurnNow(name)
		} else {
			w.askForTurn(name)
		}
	})
	if err := errors.Join(err, defineErr); err != nil {
		return wake, fmt.Errorf("%s: %w", ref, err)
	}
	return wake, nil
}

func (w *Worker) workflows() *controllers.Workflows {
	return &controllers.Workflows{
		Cluster: w.config.Cluster, Revisions: w.config.Log, Compile: w.config.Compile, Load: w.config.Load, Schemas: w.config.Schemas,
		Namespace: w.config.Namespace, WatchProblem: w.config.WatchProblem, Busy: w.busy, Now: w.now,
		Watched: func(watch events.Watch) (compared bool) {
			w.locked(func() { compared = w.world.Compared(watch) })
			return compared
		},
	}
}

// busy reports whether a workflow may have a live incarnation in any bucket.
func (w *Worker) busy(ctx context.Context, workflowName string) (bool, error) {
	if !w.takenOver() || slices.ContainsFunc(w.Standings(), func(live Standing) bool { return live.Workflow == workflowName }) {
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

// readDefinition loads the revisions that a Workflow's status names.
func (c *cache) readDefinition(ctx context.Context, object kube.Object) (d definition, err error) {
	accepted := controllers.AcceptedBy(object)
	d = definition{
		admissions: accepted.Admissions, name: object.Name, uid: object.UID, version: object.Version(),
		terminating: object.Terminating(), withdrawn: accepted.IsWithdrawn, handingOver: accepted.IsHandingOver,
		allowedBreaking: object.Annotations[events.AnnotationAllowBreaking],
	}
	if accepted.Revision == "" {
		return d, nil
	}
	if d.latest, err = c.loadRevision(ctx, accepted.Revision); err != nil {
		return d, err
	}
	d.notify = c.loadNotify(object.Name, accepted.Notify)
	d.given = map[string]*workflow.Revision{}
	for _, hash := range d.admissions.Revisions() {
		d.given[hash], err = c.loadRevision(ctx, hash)
		if err != nil && !errors.Is(err, events.ErrNotStored) {
			return d, err
		}
	}
	return d, nil
}

// define notes what a Workflow says, and wakes the objects of its kind for which that is news.
func (c *cache) define(ctx context.Context, name string, object kube.Object) (definition, error) {
	next, err := c.readDefinition(ctx, object)
	if err != nil {
		return next, err
	}
	c.locked(func() {
		last := c.definitions[name]
		if cached := c.world.Get(events.RoleShared, events.WorkflowRef(name)); cached != nil && cached.Version >= last.version && last.version > next.version {
			return // another task has noted a newer version meanwhile
		}
		next.revised = last.revised
		if last.exists() && next.exists() && last.latest.Hash != next.latest.Hash {
			next.revised = c.now()
		}
		if !last.sameButForVersion(next) {
			c.workflowChanges++
		}
		c.definitions[name] = next
		if next.latest == nil {
			delete(c.definitions, name)
		}
		if next.exists() && string(last.notify.text) != string(next.notify.text) {
			c.wakeWaiting(next.latest.Name)
		}
		isSameRevision := last.latest == next.latest && last.allowedBreaking == next.allowedBreaking
		if isSameRevision && last.terminating == next.terminating && last.withdrawn == next.withdrawn && last.handingOver == next.handingOver {
			if next.exists() && !reflect.DeepEqual(last.admissions, next.admissions) {
				c.wakeReported(name, func(known *report) bool {
					return known.awaitsTurn() && next.admissions.Allows(next.latest.Hash, known.ID)
				})
			}
			return
		}
		for _, key := range c.world.Keys() {
			if ref, _ := c.world.Instance(key); next.governs(ref) || last.governs(ref) {
				c.enqueue(key, bulk)
			}
		}
	})
	return next, nil
}

// rereadDefinition asks the cluster, for a conclusion that must not rest on a lagging world.
func (c *cache) rereadDefinition(ctx context.Context, name string) (definition, error) {
	lookup := c.lookUp(events.RoleShared, events.WorkflowRef(name))
	object, err := c.cluster.Get(ctx, kube.Name{Kind: kubenames.WorkflowKind, Name: name})
	if err != nil && !kube.Absent(err) {
		return definition{}, err
	}
	lookup.update(object)
	// A newer version may be observed while this one's revision is loaded, and must not stay overwritten by it.
	defer c.locked(func() { c.push(Task{kind: loadWorkflow, object: events.WorkflowRef(name)}, urgent) })
	d, err := c.define(ctx, name, object)
	if err == nil {
		c.locked(func() { c.workflowsRead[name] = true })
	}
	return d, err
}

// definitionOf finds a Workflow by its original name. During a rename two have that name, and the new one is meant. It needs the lock.
func (c *cache) definitionOf(originalName string) (found definition) {
	if d := c.definitions[originalName]; d.exists() && d.latest.Name == originalName && !d.handingOver {
		return d
	}
	for _, d := range c.definitions {
		isBetter := !found.exists() || found.handingOver && !d.handingOver || found.handingOver == d.handingOver && d.version > found.version
		if d.latest.Name == originalName && isBetter {
			found = d
		}
	}
	return found
}

// rereadOriginal is [cache.rereadDefinition] for an original name. A Workflow that seems to be gone may have been renamed, unknown to the world.
func (c *cache) rereadOriginal(ctx context.Context, originalName string) (definition, error) {
	var known definition
	c.locked(func() { known = c.definitionOf(originalName) })
	d, err := c.rereadDefinition(ctx, cmp.Or(known.name, originalName))
	if err != nil || d.exists() && d.latest.Name == originalName && !d.handingOver {
		return d, err
	}
	list, err := c.cluster.List(ctx, kube.Query{Kind: kubenames.WorkflowKind})
	if err != nil && !kube.Absent(err) {
		return definition{}, err
	}
	var found definition
	for _, object := range list.Items {
		if controllers.OriginalName(object) != originalName || controllers.RevisionOf(object) == "" || found.exists() && !found.handingOver {
			continue
		}
		if found, err = c.rereadDefinition(ctx, object.Name); err != nil {
			return found, err
		}
		if !found.exists() {
			return found, fmt.Errorf("the Workflow %s changed while it was read", object.Name)
		}
	}
	return found, nil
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
			for _, hash := range inc.revisionsInPlay() {
				delete(unused, hash)
			}
		}
	}
	maps.DeleteFunc(c.revisions, func(hash string, _ *workflow.Revision) bool { return unused[hash] && c.unusedRevisions[hash] })
	c.unusedRevisions = unused
}

// revisionOfOther gives the revision that another instance is to run, from its state alone. It is nil if its Workflow is gone.
func (c *cache) revisionOfOther(state *engine.State) *workflow.Revision {
	var d definition
	c.locked(func() { d = c.definitionOf(state.Instance.Workflow) })
	if !d.exists() {
		return nil
	}
	instance := knownInstance{metadata: kube.Metadata{UID: state.Instance.UID}}
	if state.Desired != nil {
		instance.recorded = c.loadedRevision(state.Desired.Revision)
	}
	return d.revisionFor(instance)
}
