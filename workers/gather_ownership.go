package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// dependentState is what a worker knows of the dependent before the history does. The
// dependent is a ConfigMap that an instance is given to own, so that orphaning leaves a trace.
type dependentState int

const (
	dependentUntried dependentState = iota
	dependentMade
	// dependentAbsent means that it was refused, or has been deleted. That is believed until the next resync.
	dependentAbsent
	// dependentInDoubt means that the history has it, but a restore of etcd may have taken it away.
	dependentInDoubt
)

func (g *gatherer) dependentName() kube.Name { return g.configMapName("-dependent") }

// learnOwnership reads what the engine needs to tell whether a newly deleted instance was deleted with --cascade=orphan.
func (g *gatherer) learnOwnership(ctx context.Context, turn *engine.Turn) error {
	if g.inc.dependent == dependentMade && !turn.HasDependent && !turn.Ended {
		turn.Learn(events.DependentMade{})
	}
	if !turn.NeedsOwnership(g.revision()) {
		return nil
	}
	seen, err := g.readOwnerReferences(ctx, turn.State)
	if err != nil {
		return err
	}
	if turn.WouldDeleteUnowned(seen) {
		if err := g.learnRetention(ctx, turn); err != nil {
			return err
		}
		if seen.CRDDeleted, err = g.crdDeleted(ctx); err != nil {
			return err
		}
	}
	turn.Learn(seen)
	return nil
}

// readOwnerReferences stops at the first child that has lost its own.
func (g *gatherer) readOwnerReferences(ctx context.Context, state *engine.State) (seen events.OwnershipSeen, err error) {
	for _, entry := range state.OwnedChildren() {
		object, err := g.readChild(ctx, entry.Object, entry.Version, entry.As)
		if forbidden(err) {
			continue
		} else if err != nil {
			return seen, err
		}
		if stamp, stamped := events.ReadStamp(object.Labels); stamped && stamp.Incarnation != g.inc.id.Incarnation {
			object = kube.Object{} // a restore of etcd has given it back to the instance from which it was adopted
		}
		child := g.ownership(entry.Object, object)
		seen.Children = append(seen.Children, child)
		if state.LostOwner(child) {
			return seen, nil
		}
	}
	if !state.NeedsDependentRead(seen) {
		return seen, nil
	}
	dependent, err := g.cluster.Get(ctx, g.dependentName())
	if err != nil && !kube.Absent(err) && !forbidden(err) {
		return seen, fmt.Errorf("reading ConfigMap/%s: %w", g.dependentName().Name, err)
	}
	if dependent.OwnedBy(g.instance().UID) && g.followsDeletion(dependent) {
		dependent = kube.Object{} // An orphaning would have been over before it was made.
	}
	if !forbidden(err) {
		seen.Dependent = new(g.ownership(events.Ref{}, dependent))
	}
	return seen, nil
}

// followsDeletion reports whether an object was made after the instance was deleted. Times are in seconds, so versions settle a tie.
func (g *gatherer) followsDeletion(object kube.Object) bool {
	if !g.object.Terminating() {
		return false
	}
	made, deleted := object.CreationTimestamp.Time, g.object.DeletionTimestamp.Time
	return made.After(deleted) || made.Equal(deleted) && object.Version() > g.object.Version()
}

// ownership says what an object, which may be the zero one, shows of belonging to this incarnation.
func (g *gatherer) ownership(ref events.Ref, object kube.Object) events.Ownership {
	seen := events.Ownership{Object: ref, UID: object.UID}
	seen.Stamp, _ = g.ownStamp(ref, object.Metadata)
	seen.Owned = object.OwnedBy(g.instance().UID)
	return seen
}

// learnRetention reads the Workflow's spec itself, since one that was edited just before the deletion may not yet be a revision.
func (g *gatherer) learnRetention(ctx context.Context, turn *engine.Turn) error {
	object, err := g.cluster.Get(ctx, kube.Name{Kind: kubenames.WorkflowKind, Name: g.workflowName()})
	if kube.Absent(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading its Workflow: %w", err)
	}
	var spec struct {
		Resources []struct {
			ID       string            `json:"id"`
			Deletion workflow.Deletion `json:"deletion"`
		} `json:"resources"`
	}
	_ = kube.Unmarshal(object.Member("spec"), &spec) // a spec of another shape retains nothing
	var seen events.RetentionSeen
	for _, resource := range spec.Resources {
		lacking := func(entry *engine.Entry) bool { return entry.Resource == resource.ID && !entry.Retain && !entry.Owned }
		if resource.Deletion == workflow.DeletionRetain && slices.ContainsFunc(turn.Objects.Sorted(), lacking) {
			seen.Resources = append(seen.Resources, resource.ID)
		}
	}
	if seen.Resources != nil {
		turn.Learn(seen)
	}
	return nil
}

// crdDeleted reports whether the CRD of the instance's kind is being deleted.
func (g *gatherer) crdDeleted(ctx context.Context) (bool, error) {
	kind := g.instanceName().Kind
	if !strings.Contains(kind.Group, ".") {
		return false, nil
	}
	resource, err := g.cluster.Resolve(ctx, kind)
	var crd kube.Object
	if err == nil {
		definitions := kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
		crd, err = g.cluster.Get(ctx, kube.Name{Kind: definitions, Name: resource.Plural + "." + kind.Group})
	}
	if err != nil && !kube.Absent(err) && !forbidden(err) {
		return false, fmt.Errorf("reading its CRD: %w", err)
	}
	return crd.Terminating(), nil
}

// readOccupant finds out whose object stands in a command's way. It may run beside other commands of the look.
func (g *gatherer) readOccupant(ctx context.Context, command events.Command, occupant events.Occupant) (*events.OccupantSeen, error) {
	seen := &events.OccupantSeen{Number: command.Number}
	chain, err := g.recursiveAncestors(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the instance's owners: %w", err)
	}
	seen.Ancestors = namesFromTop(chain[:indexOf(chain, occupant.UID)+1])
	if seen.Ancestors != nil || occupant.Incarnation == "" {
		return seen, nil
	}
	owner, err := g.findHistory(ctx, occupant.Instance, occupant.Incarnation)
	if err != nil {
		return nil, fmt.Errorf("reading its owner's history: %w", err)
	}
	if owner.state != nil {
		stamp, _ := events.ReadStamp(metadataOf(g.cachedCopy(events.RoleChild, command.Object)).Labels)
		seen.Owner = owner.state.AsOwnerOf(owner.records, command.Object, occupant, stamp)
	}
	return seen, nil
}
