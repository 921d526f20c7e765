package workers

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// targetsQuery reads Targets from the cluster, not the world, since one that seemed missing would be pruned.
var targetsQuery = query{kind: events.TargetKind}

// remoteExecutor is what an agent's executor has beyond a local one.
type remoteExecutor interface {
	In(cluster string) Executor
	// Stamped lists the redacted objects of a kind that bear an incarnation's label.
	Stamped(ctx context.Context, kind kube.Kind, incarnation string) ([]kube.Object, error)
}

// executorFor reads from the cluster that the inventory has pinned, since an object is absent from any other.
func (l *look) executorFor(ref events.Ref) Executor {
	executor := l.config.Executor(ref.Target)
	if remote, ok := executor.(remoteExecutor); ok && l.inc.state.Objects.Get(ref) != nil {
		return remote.In(l.inc.state.Objects.Get(ref).Cluster)
	}
	return executor
}

// remoteMemory saves going through every target again while no Target has changed.
type remoteMemory struct {
	// chosen is what a revision selects from an answer.
	chosen   []events.Target
	from     *answer
	revision string

	// agreed is an answer that held no news for a state with these inputs and this many targets.
	agreed *answer
	inputs []*events.Inputs
	count  int

	// searched holds the targets whose objects this teardown has listed, and of those objects the ones that no record has yet.
	searched map[string][]*projections.Copy
}

func (l *look) allTargets(ctx context.Context) (*answer, error) {
	if l.inc.remote == nil {
		l.inc.remote = &remoteMemory{}
	}
	known, err := l.ask(ctx, targetsQuery, labels.Everything())
	if err != nil {
		return nil, fmt.Errorf("listing targets: %w", err)
	}
	return known, nil
}

func (l *look) gatherTargets(ctx context.Context, revision *workflow.Revision) ([]events.Target, error) {
	if len(revision.Needs().RemoteChildren) == 0 {
		return nil, nil
	}
	all, err := l.allTargets(ctx)
	if err != nil {
		return nil, err
	}
	memory := l.inc.remote
	if memory.from == all && memory.revision == revision.Hash {
		return memory.chosen, nil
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
		if maps.DeleteFunc(target.Labels, func(name, _ string) bool { return engine.IsBookkeeping(name) }); len(target.Labels) == 0 {
			target.Labels = nil
		}
		chosen = append(chosen, target)
	}
	memory.chosen, memory.from, memory.revision = chosen, all, revision.Hash
	return chosen, nil
}

// learnTargets gives the liveness of each target that the inputs or the inventory name, or that lost records may have.
func (l *look) learnTargets(ctx context.Context, turn *engine.Turn) error {
	inPlay := turn.InPlay()
	if len(turn.Targets) == 0 && len(turn.Behind) == 0 && len(remoteKinds(l.inPlay(turn))) == 0 {
		return nil
	}
	all, err := l.allTargets(ctx)
	if err != nil {
		return err
	}
	memory, others := l.inc.remote, l.otherTargets(turn, all)
	if len(others) == 0 && memory.agreed == all && memory.count == len(turn.Targets) && slices.Equal(memory.inputs, inPlay) {
		return nil
	}
	memory.agreed, memory.inputs, memory.count = all, inPlay, len(turn.Targets)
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
		if state.Deleted = !exists; state != turn.Targets[name] {
			turn.Learn(events.TargetSeen{Name: name, TargetState: state})
			memory.agreed = nil
		} else if state.Moved { // abandoning it ends this, with no change in any Target
			memory.agreed = nil
		}
	}
	return nil
}

// otherTargets lists those that may hold the incarnation's objects although no workflow selects them any more.
// The world tells which, except to a teardown after a recovery, which cannot wait for the world.
func (l *look) otherTargets(turn *engine.Turn, all *answer) (names []string) {
	if turn.Ended {
		return nil
	}
	for _, held := range l.allStrays(turn.State) {
		names = append(names, held.Ref.Target)
	}
	if searchesEverywhere(turn) {
		for _, object := range all.objects {
			names = append(names, object.Name)
		}
	}
	return names
}

func searchesEverywhere(turn *engine.Turn) bool {
	return turn.Incomplete && turn.Deletion != nil && !turn.Deletion.Orphan && !turn.Abandoned
}

// interruptsInheritedRun reports whether a teardown is about to end a run that has just been read from the log.
// No checkpoint shows whether a rollback has cut that run short.
func (l *look) interruptsInheritedRun(turn *engine.Turn) bool {
	return l.inc.inherited && turn.Deletion != nil && !turn.Abandoned && turn.Teardown() == nil && turn.Active() != nil
}

// searchTargets lists what reachable targets hold of an incarnation whose history has lost it.
func (l *look) searchTargets(ctx context.Context, turn *engine.Turn) (listed []*projections.Copy, err error) {
	memory := l.inc.remote
	if memory == nil {
		return nil, nil
	}
	var names []string
	if searchesEverywhere(turn) || l.interruptsInheritedRun(turn) {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(turn.Targets)), func(name string) bool { return slices.Contains(turn.GivenUp, name) })
	}
	if memory.searched == nil || len(names) == 0 {
		memory.searched = map[string][]*projections.Copy{}
	}
	for _, name := range names {
		remote, ok := l.config.Executor(name).(remoteExecutor)
		if !ok || !turn.Reachable(name) {
			continue
		}
		found, searched := memory.searched[name]
		if !searched {
			if found, err = l.searchTarget(ctx, turn, name, remote); err != nil {
				return nil, err
			}
		}
		memory.searched[name] = slices.DeleteFunc(found, func(held *projections.Copy) bool { return l.inc.state.Objects.Get(held.Ref) != nil })
		listed = append(listed, memory.searched[name]...)
	}
	return listed, nil
}

func (l *look) searchTarget(ctx context.Context, turn *engine.Turn, name string, remote remoteExecutor) (listed []*projections.Copy, err error) {
	for _, kind := range remoteKinds(l.inPlay(turn)) {
		var era int
		l.locked(func() { era = l.world.Era() })
		objects, err := remote.Stamped(ctx, kind, l.inc.id.Incarnation)
		if err != nil && !kube.Absent(err) && !forbidden(err) {
			return nil, fmt.Errorf("listing its %s objects: %w", kind.Kind, err)
		}
		for _, object := range objects {
			listed = append(listed, l.enterListed(era, name, kind, object))
		}
	}
	return listed, nil
}

func remoteKinds(revisions []*workflow.Revision) []kube.Kind {
	var kinds []kube.Kind
	for _, revision := range revisions {
		for _, remote := range revision.Needs().RemoteChildren {
			if kind := kube.Kind(remote); !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

func namedTargets(state *engine.State, others []string) []string {
	named := map[string]bool{}
	for _, name := range others {
		named[name] = true
	}
	maps.Copy(named, state.Behind)
	for _, inputs := range state.InPlay() {
		for _, target := range inputs.Targets {
			named[target.Name] = true
		}
	}
	for entry := range state.Objects.All() {
		named[entry.Object.Target] = true
	}
	delete(named, events.Local)
	return slices.Sorted(maps.Keys(named))
}

func targetState(object usedObject) events.TargetState {
	var state events.TargetState
	status, _ := object.fields["status"].(map[string]any)
	state.Cluster, _ = status["cluster"].(string)
	conditions, _ := status["conditions"].([]any)
	for _, condition := range conditions {
		fields, _ := condition.(map[string]any)
		state.Online = state.Online || fields["type"] == "Ready" && fields["status"] == "True"
	}
	return state
}
