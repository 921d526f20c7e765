package workers

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// strays lists the world's objects that bear this incarnation's stamp and are not in the inventory. Those in unreachable targets are left out.
func (g *gatherer) strays(state *engine.State) []*projections.Copy {
	return slices.DeleteFunc(g.allStrays(state), func(cached *projections.Copy) bool { return !state.Ended && !state.Reachable(cached.Ref.Target) })
}

func (g *gatherer) allStrays(state *engine.State) []*projections.Copy {
	var copies []*projections.Copy
	children := g.children()
	for _, c := range g.inc.baseline.candidates(state.Objects, children) {
		if entry := state.Objects.Get(c.ref); entry == nil || entry.Gone && entry.Job.Over() {
			if cached := copyOf(c.ref, children); cached != nil && (entry == nil || entry.UID != cached.UID) {
				copies = append(copies, cached)
			}
		}
	}
	incarnation := []byte(g.inc.id.Incarnation)
	return slices.DeleteFunc(copies, func(cached *projections.Copy) bool {
		if !bytes.Contains(cached.Object, incarnation) { // which saves parsing those of other incarnations
			return true
		}
		stamp, own := g.ownStamp(cached.Ref, metadataOf(cached))
		return !own || stamp.Retain
	})
}

// learnLostResults reads the local objects that a rolled-back history began to create, with no result.
func (g *gatherer) learnLostResults(ctx context.Context, turn *engine.Turn) error {
	if g.from.children == fromMemory {
		return nil
	}
	for _, entry := range turn.LostResults() {
		object, err := g.readChild(ctx, entry.Object, entry.Version, entry.As)
		if err != nil && !forbidden(err) {
			return err
		}
		turn.Reclaim(g.ownership(entry.Object, object))
	}
	return nil
}

// learnStrays offers the engine the stamped objects that the history may have lost the commands for.
func (g *gatherer) learnStrays(ctx context.Context, turn *engine.Turn) error {
	local, err := g.searchHub(ctx, turn)
	if err != nil || turn.Orphaning() {
		return err
	}
	remote, err := g.searchTargets(ctx, turn)
	if err != nil {
		return err
	}
	restored, err := g.restored(ctx, turn.State)
	if err != nil {
		return err
	}
	for _, object := range restored {
		turn.ReclaimKnown(object)
	}
	strays := g.withListed(turn.State, g.strays(turn.State), slices.Concat(local, remote))
	if !slices.ContainsFunc(strays, func(stray *projections.Copy) bool { return turn.ShowsLoss(g.ownership(stray.Ref, parse(stray))) }) {
		return nil
	}
	for _, stray := range strays {
		if !turn.MayReclaim(stray.Ref) {
			continue
		}
		object, err := g.readChild(ctx, stray.Ref, "", "")
		if err != nil {
			return err
		}
		turn.Reclaim(g.ownership(stray.Ref, object))
	}
	return nil
}

// withListed adds to the world's strays those that only a list has shown. The world may lack them,
// since it drops a response when a watch starts a new epoch, as watches do just after a loss.
func (g *gatherer) withListed(state *engine.State, strays, listed []*projections.Copy) []*projections.Copy {
	for _, cached := range listed {
		if stamp, own := g.ownStamp(cached.Ref, metadataOf(cached)); own && !stamp.Retain && state.Objects.Get(cached.Ref) == nil {
			strays = append(strays, cached)
		}
	}
	slices.SortStableFunc(strays, func(a, b *projections.Copy) int { return a.Ref.Compare(b.Ref) })
	return slices.CompactFunc(strays, func(a, b *projections.Copy) bool { return a.Ref == b.Ref })
}

// searchHub lists the incarnation's local objects after a loss, since the world may not have caught up with them.
func (g *gatherer) searchHub(ctx context.Context, turn *engine.Turn) ([]*projections.Copy, error) {
	revision := g.revision()
	if g.from.children == fromMemory || revision == nil {
		return nil, nil
	}
	g.from.children = fromMemory
	return g.search(ctx, turn, events.Local, revision.Needs().Children)
}

// searchTargets lists, once for each teardown that may have lost records, the incarnation's objects in each reachable target.
func (g *gatherer) searchTargets(ctx context.Context, turn *engine.Turn) (listed []*projections.Copy, err error) {
	known := g.inc.targets
	if known == nil {
		return nil, nil
	}
	var names []string
	if searchesEverywhere(turn) || g.interruptsInheritedRun(turn) {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(turn.Targets)), func(name string) bool { return slices.Contains(turn.AbandonedTargets, name) })
	}
	if known.searched == nil || len(names) == 0 {
		known.searched = map[string][]*projections.Copy{}
	}
	for _, name := range names {
		if !turn.Reachable(name) {
			continue
		}
		found, searched := known.searched[name]
		if !searched {
			if found, err = g.search(ctx, turn, name, remoteKinds(g.inPlay(turn))); err != nil {
				return nil, err
			}
		}
		known.searched[name] = slices.DeleteFunc(found, func(cached *projections.Copy) bool { return g.inc.state.Objects.Get(cached.Ref) != nil })
		listed = append(listed, known.searched[name]...)
	}
	return listed, nil
}

func searchesEverywhere(turn *engine.Turn) bool {
	return turn.HistoryLost && turn.Deletion != nil && !turn.Deletion.Orphan && !turn.Abandoned
}

// interruptsInheritedRun reports whether a teardown is about to end a run that has just been read from the log.
// A rollback may have cut off that run's last records, and no checkpoint would show it.
func (g *gatherer) interruptsInheritedRun(turn *engine.Turn) bool {
	return g.inc.inherited && turn.Deletion != nil && !turn.Abandoned && turn.Teardown() == nil && turn.Active() != nil
}

// search lists a target's objects, of some kinds and of its charts', that bear the incarnation's label. It updates the world with them.
func (g *gatherer) search(ctx context.Context, turn *engine.Turn, target string, kinds []kube.Kind) (listed []*projections.Copy, err error) {
	chartKinds, err := g.chartKindsIn(ctx, turn, target)
	if err != nil {
		return nil, err
	}
	for _, rendered := range chartKinds {
		if !slices.ContainsFunc(kinds, func(kind kube.Kind) bool { return kind.Group == rendered.Group && kind.Kind == rendered.Kind }) {
			kinds = append(slices.Clip(kinds), rendered)
		}
	}
	for _, kind := range kinds {
		before, copies := lookup{cache: g.cache, role: events.RoleChild}, g.children()
		g.locked(func() { before.restores = g.world.Restores() })
		objects, err := g.target(target, "").Stamped(ctx, kind, g.inc.id.Incarnation)
		if err != nil && !kube.Absent(err) && !forbidden(err) {
			return nil, fmt.Errorf("listing its %s objects: %w", kind.Kind, err)
		}
		for _, object := range objects {
			before.ref = events.Ref{Target: target, Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}
			before.cached = copyOf(before.ref, copies) // so that an older version, after a restore of etcd, replaces it
			before.update(object)
			listed = append(listed, &projections.Copy{Role: events.RoleChild, Ref: before.ref, UID: object.UID, Object: object.Raw})
		}
	}
	return listed, nil
}

// restored lists the living strays that the history accounts for, such as those that a restore of etcd has brought back.
func (g *gatherer) restored(ctx context.Context, state *engine.State) (found []events.Ownership, err error) {
	if state.Abandoned || state.Orphaning() {
		return nil, nil
	}
	if len(g.inc.foreignUIDs) > 0 {
		for entry := range state.Objects.All() { // One that has been reclaimed since is the history's own from now on.
			g.inc.foreignUIDs = slices.DeleteFunc(g.inc.foreignUIDs, func(uid string) bool { return uid == entry.UID })
		}
	}
	var records []events.Stored
	for _, stray := range g.strays(state) {
		if state.Objects.Get(stray.Ref) != nil || parse(stray).Terminating() || slices.Contains(g.inc.foreignUIDs, stray.UID) {
			continue
		}
		if records == nil {
			if records, err = g.readRecords(ctx, g.inc.id); err != nil {
				return nil, fmt.Errorf("reading its history: %w", err)
			}
		}
		if !state.AccountsFor(records, g.ownership(stray.Ref, parse(stray))) {
			g.inc.foreignUIDs = append(g.inc.foreignUIDs, stray.UID)
			continue
		}
		// It may be deleted already, and the world only behind.
		object, err := g.readChild(ctx, stray.Ref, "", "")
		if err != nil {
			return nil, err
		}
		if live := g.ownership(stray.Ref, object); live.Stamped() && live.UID == stray.UID && !object.Terminating() {
			found = append(found, live)
		}
	}
	if len(found) > 0 && g.from.instance == fromMemory { // the restore may have brought the instance back too
		return nil, resumeAt(readingInstance)
	}
	return found, nil
}
