package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// learnKinds says which kinds are cluster-scoped or not served, which the engine needs to name an object.
func (g *gatherer) learnKinds(ctx context.Context, turn *engine.Turn) error {
	holdData, err := g.newDataKinds(ctx, turn)
	if err != nil {
		return err
	}
	resolved := events.KindsResolved{HoldData: holdData}
	var names []string
	for _, revision := range g.inPlay(turn) {
		for resource, kind := range revision.ResourceKinds() {
			name := engine.KindName(kind)
			names = append(names, name)
			switch namespaced, err := g.namespaced(ctx, turn, resource, kind); {
			case errors.Is(err, kube.ErrNoKind):
				resolved.Missing = append(resolved.Missing, name)
			case err != nil:
				return err
			case !namespaced:
				resolved.ClusterScoped = append(resolved.ClusterScoped, name)
			}
		}
	}
	slices.Sort(resolved.Missing)
	slices.Sort(resolved.ClusterScoped)
	resolved.Missing, resolved.ClusterScoped = slices.Compact(resolved.Missing), slices.Compact(resolved.ClusterScoped)
	// A recorded kind that no revision in play has any more is ignored.
	differs := func(now, recorded []string) bool {
		return !slices.Equal(now, slices.DeleteFunc(slices.Clone(recorded), func(name string) bool { return !slices.Contains(names, name) }))
	}
	if !turn.Ended && (holdData != nil || differs(resolved.Missing, turn.MissingKinds) || differs(resolved.ClusterScoped, turn.ClusterScoped)) {
		turn.Learn(resolved)
	}
	// An instance at rest does not need the kind, since its resource is left out, so it does not poll.
	if len(resolved.Missing) > 0 && turn.Deletion == nil && (turn.Active() != nil || turn.Change() != nil || turn.Outdated() || len(turn.Behind) > 0) {
		g.wakeIn(pollPeriod)
	}
	return nil
}

// namespaced asks the hub and, for a remote resource whose kind the hub lacks, a target.
func (g *gatherer) namespaced(ctx context.Context, turn *engine.Turn, resource *workflow.Resource, kind kube.Kind) (namespaced bool, err error) {
	known := false
	g.locked(func() { namespaced, known = g.scopes[kind] })
	if known {
		return namespaced, nil
	}
	namespaced, err = g.target(events.Local, "").Namespaced(ctx, kind)
	if errors.Is(err, kube.ErrNoKind) && resource.Targets != nil && turn.Desired != nil {
		for _, target := range turn.Desired.Targets {
			if turn.Reachable(target.Name) && resource.Targets.Matches(labels.Set(target.Labels)) {
				if remote, remoteErr := g.target(target.Name, "").Namespaced(ctx, kind); remoteErr == nil {
					namespaced, err = remote, nil
					break
				}
			}
		}
	}
	if err == nil {
		g.locked(func() { g.scopes[kind] = namespaced })
	}
	return namespaced, err
}

// newDataKinds lists the kinds that a run may be about to make whose objects are instances with data, unless the history knows that.
// Such an object must be made with no owner reference, or the garbage collector could delete it before the reference was taken off.
func (g *gatherer) newDataKinds(ctx context.Context, turn *engine.Turn) (names []string, err error) {
	if turn.Deletion != nil || !turn.Outdated() && turn.Active() == nil {
		return nil, nil
	}
	for _, revision := range g.inPlay(turn) {
		for resource, kind := range revision.ResourceKinds() {
			name := engine.KindName(kind)
			custom := strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
			if !custom || resource.Targets != nil || slices.Contains(turn.DataKinds, name) || slices.Contains(names, name) {
				continue
			}
			if err := g.defineUnobserved(ctx); err != nil {
				return nil, err
			}
			if g.Defines(kind.Group, kind.Kind) && g.OwnsData(events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind}, kube.Metadata{}) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// defineUnobserved reads the Workflows that the world lacks, once in a worker's life. Later ones are observed as they come.
func (c *cache) defineUnobserved(ctx context.Context) error {
	listed := false
	c.locked(func() { listed = c.workflowsListed })
	if listed {
		return nil
	}
	list, err := c.cluster.List(ctx, kube.Query{Kind: kubenames.WorkflowKind, MetadataOnly: true})
	if err != nil {
		return fmt.Errorf("listing the Workflows: %w", err)
	}
	whole := true
	for _, object := range list.Items {
		known := false
		c.locked(func() { _, known = c.definitions[object.Name] })
		if !known {
			// Another Workflow's trouble must not stop this instance.
			_, err := c.rereadDefinition(ctx, object.Name)
			whole = whole && err == nil
		}
	}
	c.locked(func() { c.workflowsListed = whole })
	return nil
}
