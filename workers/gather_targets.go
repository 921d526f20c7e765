package workers

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// targetsQuery reads Targets from the cluster, not the world, since one that seemed missing would be pruned.
var targetsQuery = query{kind: kubenames.TargetKind}

// targetsCache saves going through every target again while no Target has changed.
type targetsCache struct {
	// chosen is what a revision selects from an answer.
	chosen   []events.Target
	from     *answer
	revision string

	// agreed is the last answer that matched the state. That still holds while the inputs in play and the count of targets are these.
	agreed *answer
	inputs []*events.Inputs
	count  int

	// searched has a key for each target that this teardown has listed. The values are the objects found that no record has yet.
	searched map[string][]*projections.Copy
}

func (g *gatherer) allTargets(ctx context.Context) (*answer, error) {
	if g.inc.targets == nil {
		g.inc.targets = &targetsCache{}
	}
	known, err := g.ask(ctx, targetsQuery, labels.Everything())
	if err != nil {
		return nil, fmt.Errorf("listing targets: %w", err)
	}
	return known, nil
}

func (g *gatherer) gatherTargets(ctx context.Context, revision *workflow.Revision) ([]events.Target, error) {
	if !revision.Needs().Targets() {
		return nil, nil
	}
	all, err := g.allTargets(ctx)
	if err != nil {
		return nil, err
	}
	known := g.inc.targets
	if known.from == all && known.revision == revision.Hash {
		return known.chosen, nil
	}
	var chosen []events.Target
	for _, object := range all.objects {
		selects := func(resource *workflow.Resource) bool {
			return resource.Targets != nil && resource.Targets.Matches(labels.Set(object.Labels))
		}
		if object.Name == events.Local || object.Terminating() || !slices.ContainsFunc(revision.Resources, selects) {
			continue
		}
		target := events.Target{Name: object.Name, Labels: maps.Clone(object.Labels)}
		maps.DeleteFunc(target.Labels, func(name, _ string) bool { return engine.IsBookkeeping(name) })
		if len(target.Labels) == 0 {
			target.Labels = nil
		}
		chosen = append(chosen, target)
	}
	known.chosen, known.from, known.revision = chosen, all, revision.Hash
	return chosen, nil
}

// learnTargets tells the turn whether each target is online. It covers those that the inputs or the inventory name, or that may have strays or saved renders.
func (g *gatherer) learnTargets(ctx context.Context, turn *engine.Turn) error {
	inPlay := turn.InPlay()
	if len(turn.Targets) == 0 && len(turn.Behind) == 0 && !slices.ContainsFunc(g.inPlay(turn), func(revision *workflow.Revision) bool { return revision.Needs().Targets() }) {
		return nil
	}
	all, err := g.allTargets(ctx)
	if err != nil {
		return err
	}
	known, others := g.inc.targets, g.otherTargets(turn, all)
	if len(others) == 0 && known.agreed == all && known.count == len(turn.Targets) && slices.Equal(known.inputs, inPlay) {
		return nil
	}
	known.agreed, known.inputs, known.count = all, inPlay, len(turn.Targets)
	states := make(map[string]events.TargetState, len(all.objects))
	for _, object := range all.objects {
		states[object.Name] = targetState(object)
	}
	for entry := range turn.Objects.All() {
		ref := entry.Object
		if state := states[ref.Target]; state.Cluster != "" && entry.Cluster != "" && entry.Cluster != state.Cluster {
			states[ref.Target] = events.TargetState{Cluster: state.Cluster, Moved: true}
		}
	}
	for _, name := range namedTargets(turn.State, others) {
		state, exists := states[name]
		state.Deleted = !exists
		if state != turn.Targets[name] {
			turn.Learn(events.TargetSeen{Name: name, TargetState: state})
			known.agreed = nil
		} else if state.Moved { // `reckon abandon` can clear this with no change in any Target
			known.agreed = nil
		}
	}
	return nil
}

// otherTargets lists those that may have the incarnation's objects although no workflow selects them any more.
// Usually the world shows which. A teardown after a recovery cannot wait for the world, so it takes them all.
func (g *gatherer) otherTargets(turn *engine.Turn, all *answer) (names []string) {
	if turn.Ended {
		return nil
	}
	for _, cached := range g.allStrays(turn.State) {
		names = append(names, cached.Ref.Target)
	}
	if searchesEverywhere(turn) {
		for _, object := range all.objects {
			names = append(names, object.Name)
		}
	}
	return names
}

func remoteKinds(revisions []*workflow.Revision) []kube.Kind {
	var kinds []kube.Kind
	for _, revision := range revisions {
		for _, kind := range revision.Needs().RemoteChildren {
			if !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

func namedTargets(state *engine.State, others []string) []string {
	named := sets.KeySet(state.Behind).Insert(others...)
	for _, inputs := range state.InPlay() {
		for _, target := range inputs.Targets {
			named.Insert(target.Name)
		}
	}
	for entry := range state.Objects.All() {
		named.Insert(entry.Object.Target)
	}
	// A target that is no longer selected may still have saved renders to delete.
	for _, pending := range state.Pending {
		if pending.Traits().ForRelease {
			named.Insert(pending.Target())
		}
	}
	for _, name := range state.UnusedRenders {
		if _, isKnown := state.Targets[name]; isKnown { // one that was deleted is forgotten
			named.Insert(name)
		}
	}
	return sets.List(named.Delete(events.Local))
}

func targetState(object usedObject) events.TargetState {
	return events.TargetState{Cluster: kube.TextAt(object.fields, "status", "cluster"), Online: kube.Holds(object.fields, "Ready")}
}
