package workers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// locate finds the instance and its Workflow. It reads the instance from the cluster where the world's copy is not enough.
func (g *gatherer) locate(ctx context.Context) error {
	state, instance := g.inc.state, g.instance()
	if g.from.workflow == fromMemory {
		g.locked(func() {
			g.definition = g.definitionOf(instance.Workflow)
			g.isWorkflowRead = g.workflowsRead[g.workflowName()]
		})
	}
	if g.definition.exists() && !g.definition.governs(instance.Ref) {
		g.definition = definition{} // the Workflow was made again for another kind
	}
	cached := g.cachedCopy(events.RoleInstance, instance.Ref)
	if g.from.instance != fromMemory {
		if g.from.instance == fromServer && cached != nil && g.object.Exists() && cached.UID == instance.UID && cached.Version > g.object.Version() {
			newer := parse(cached)
			if newer.Terminating() && !g.object.Terminating() {
				g.from.instance = fromMemory // the read did not show this deletion, and a restore of etcd may have taken it back
			}
			g.setObject(newer)
		}
		return nil
	}
	if cached == nil || !bytes.Equal(cached.Object, g.object.Raw) {
		if cached == nil || !bytes.Equal(cached.Object, g.parsed.Raw) {
			g.parsed = parse(cached)
		}
		g.setObject(g.parsed)
	}
	knownGone := state.Ended || state.Deletion != nil && state.Deletion.Gone
	looksGone := !g.object.Exists() && !knownGone && state.Position > 0
	looksBack := g.object.Exists() && state.Deletion != nil && !state.Deletion.Detached && (!g.object.Terminating() || state.Deletion.Gone && !state.Ended)
	// A history that ends in mid-run may have been rolled back, which the instance's checkpoint would show.
	midRun := g.inc.inherited && (state.Active() != nil || len(state.Pending) > 0)
	if looksGone || looksBack || midRun {
		return g.rereadInstance(ctx)
	}
	return nil
}

func (g *gatherer) setObject(object kube.Object) {
	g.object = object
	if object.UID != g.instance().UID {
		g.object = kube.Object{}
	}
}

func (g *gatherer) instanceName() kube.Name {
	instance := g.instance()
	if g.definition.exists() {
		instance = g.definition.instanceOf(instance.Ref, instance.UID)
	}
	return kubenames.Of(instance.Ref, instance.Version)
}

func (g *gatherer) rereadInstance(ctx context.Context) error {
	name, lookup := g.instanceName(), g.lookUp(events.RoleInstance, g.instance().Ref)
	object, err := g.cluster.Get(ctx, name)
	if err != nil && !kube.Absent(err) {
		return fmt.Errorf("reading it: %w", err)
	}
	if object, err = g.redactor.Redact(name.Kind, object); err != nil {
		return err
	}
	lookup.update(object)
	entered := g.cachedCopy(events.RoleInstance, g.instance().Ref)
	if entered != nil && entered.UID != g.instance().UID && (lookup.cached == nil || lookup.cached.UID != entered.UID) {
		g.requeue(urgent) // a new instance has the name, and its observation will now wake nobody
	}
	g.setObject(object)
	g.from.instance = fromServer
	if lookup.cached != nil && lookup.cached.Version > object.Version() {
		g.from.instance = fromRestoredServer
	}
	return nil
}

// workflowName is the present name of the instance's Workflow.
func (g *gatherer) workflowName() string { return cmp.Or(g.definition.name, g.instance().Workflow) }

func (g *gatherer) rereadWorkflow(ctx context.Context) (err error) {
	g.definition, err = g.rereadOriginal(ctx, g.instance().Workflow)
	g.from.workflow = fromServer
	return err
}

func (g *gatherer) learnDeletion(ctx context.Context, turn *engine.Turn) error {
	detached, err := g.detached(turn)
	if err != nil {
		return err
	}
	var seen events.Deletion
	if turn.Deletion != nil {
		seen = *turn.Deletion
	}
	if g.object.Exists() && !g.object.Terminating() && !detached {
		// A detached object's teardown is finished before the workflow takes it on again.
		if turn.Deletion != nil && (turn.Ended || !seen.Detached) {
			g.learnReturn(turn)
		}
		return nil
	}
	if turn.Ended {
		returned, err := g.returnedInLostRecords(ctx, turn)
		if !returned {
			return err
		}
		g.learnReturn(turn)
		seen = events.Deletion{}
	}
	seen.Gone, seen.Detached = !g.object.Exists(), detached
	if g.object.Terminating() {
		seen.Timestamp = g.object.DeletionTimestamp.Unix()
	}
	seen.Orphan = seen.Orphan || g.object.HasFinalizer(metav1.FinalizerOrphanDependents)
	seen.Cascading = seen.Cascading || g.deletedInForeground()
	if turn.Teardown() == nil {
		if seen.Held, err = g.heldBy(ctx, seen.Held); err != nil {
			return err
		}
	}
	// A history that was read from the log may have been rolled back, and an instance that is gone has no checkpoint to show that.
	wentUnseen := seen.Gone && g.inc.unchecked && (turn.Deletion == nil || !turn.Deletion.Gone)
	if turn.Deletion == nil && turn.HistoryLost || wentUnseen {
		g.from.children = fromServer
	}
	if turn.Deletion == nil || seen != *turn.Deletion {
		turn.Learn(events.DeletionSeen{Deletion: seen})
	}
	return nil
}

func (g *gatherer) learnReturn(turn *engine.Turn) {
	turn.Learn(events.ReturnSeen{})
	g.from.children, g.inc.dependent = fromServer, dependentUntried
}

// returnedInLostRecords reports whether the workflow took a detached object on again, before it was deleted, in records that are lost.
// Its checkpoint shows that, and it is then owed another teardown.
func (g *gatherer) returnedInLostRecords(ctx context.Context, turn *engine.Turn) (bool, error) {
	wasDetached := turn.Deletion != nil && turn.Deletion.Detached
	if !wasDetached || !g.object.Terminating() || !g.definition.hasFinalizerOn(g.object) || g.revision() == nil {
		return false, nil
	}
	stored, err := g.storedCheckpoint(ctx, g.revision())
	return stored != nil && turn.Lacks(*stored), err
}

// deletedInForeground also heeds the versions that the world has had since the last look.
func (g *gatherer) deletedInForeground() bool {
	if !g.object.Terminating() {
		return false
	}
	cached := g.cachedCopy(events.RoleInstance, g.instance().Ref)
	wasSeen := cached != nil && cached.InForeground && cached.UID == g.object.UID && cached.Version <= g.object.Version()
	return wasSeen || g.object.HasFinalizer(metav1.FinalizerDeleteDependents)
}

// detached reports whether the Workflow no longer applies to a living object. An answer that
// differs from the history's, or that would reopen an ended history, must come from the cluster.
func (g *gatherer) detached(turn *engine.Turn) (bool, error) {
	if !g.object.Exists() || g.object.Terminating() {
		return false, nil
	}
	recorded := turn.Deletion != nil && turn.Deletion.Detached
	revision := g.revision()
	detached := revision == nil && recorded
	if revision != nil && revision.Attached {
		detached = !g.isSelected()
	}
	if (detached != recorded || !detached && turn.Ended) && g.from.workflow == fromMemory {
		return false, resumeAt(readingWorkflow)
	}
	return detached, nil
}
