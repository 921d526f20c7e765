package workers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// finding is the state of a child, and the copy that it was worked out from. The copy is nil if the object is gone.
type finding struct {
	cached *projections.Copy
	live   events.LiveState
}

// readChild reads an object from its cluster, and updates the world.
func (g *gatherer) readChild(ctx context.Context, ref events.Ref, version, as string) (kube.Object, error) {
	lookup := g.lookUp(events.RoleChild, ref)
	raw, err := g.readerFor(ref).Read(ctx, ref, version, as)
	var object kube.Object
	if err == nil && raw != nil {
		object, err = kube.Parse(raw)
	}
	if err != nil {
		return object, fmt.Errorf("reading %s: %w", ref, err)
	}
	lookup.update(object)
	return object, nil
}

// readerFor insists on the cluster that the inventory has for an object, since in any other it would seem to be gone.
func (g *gatherer) readerFor(ref events.Ref) targetReader {
	if entry := g.inc.state.Objects.Get(ref); entry != nil {
		return g.target(ref.Target, entry.Cluster)
	}
	return g.target(ref.Target, "")
}

// ownStamp gives an object's stamp if it is this incarnation's. Labels that a controller has copied from another object do not count.
func (g *gatherer) ownStamp(ref events.Ref, object kube.Metadata) (events.Stamp, bool) {
	stamp, ok := events.ReadStamp(object.Labels)
	if !ok || stamp.Incarnation != g.inc.id.Incarnation || stamp.Object != ref.StampKey() {
		return events.Stamp{}, false
	}
	return stamp, true
}

// learnObjects compares the inventory with the world's copies, where either has changed since they last agreed.
func (g *gatherer) learnObjects(ctx context.Context, turn *engine.Turn) error {
	if turn.Ended {
		g.inc.baseline = baseline{}
		return nil
	}
	if err := g.learnStrays(ctx, turn); err != nil {
		return err
	}
	revisions, signature := g.inPlay(turn), ""
	for _, revision := range revisions {
		signature += revision.Hash
	}
	if g.inc.baseline.revisions != signature {
		g.inc.baseline = baseline{}
	}
	g.inc.baseline.unsettled = append(g.inc.baseline.unsettled, g.duePodChecks(turn)...)
	next, unresponsive := baseline{copies: g.children(), revisions: signature}, map[string]bool{}
	for _, c := range g.inc.baseline.candidates(turn.Objects, next.copies) {
		entry, cached, agree := turn.Objects.Get(c.ref), copyOf(c.ref, next.copies), false
		switch {
		case entry == nil:
			agree = cached == nil
		case entry.Pending != 0 || entry.UID == "":
			agree = !entry.Gone // there is nothing to compare until the entry changes
		case turn.Reachable(c.ref.Target) && !unresponsive[c.ref.Target]:
			var err error
			agree, err = g.learnObject(ctx, turn, c, cached, revisions)
			if err != nil {
				// One object that cannot be read must not delay the others, or a request to abandon it.
				g.retryIn(ctx, pollPeriod, err)
				unresponsive[c.ref.Target] = !forbidden(err)
			}
		}
		if !agree {
			next.unsettled = append(next.unsettled, c.ref)
		}
	}
	next.objects = turn.Objects
	g.inc.baseline = next
	return nil
}

// learnObject tells the turn how an object differs from its entry, and reports whether the entry now agrees with the copy.
func (g *gatherer) learnObject(ctx context.Context, turn *engine.Turn, c candidate, cached *projections.Copy, revisions []*workflow.Revision) (agree bool, err error) {
	entry := turn.Objects.Get(c.ref)
	live, known := c.knownState(entry)
	found := finding{cached, live}
	if !known || cached == nil {
		found, err = g.examine(ctx, turn, entry, g.cachedCopy(events.RoleChild, c.ref), revisions)
		if forbidden(err) {
			found = finding{live: events.LiveState{Stamp: entry.Stamp, Verdict: events.Verdict{Outdated: true, Message: err.Error()}}}
		} else if err != nil {
			return false, err
		}
	}
	now := turn.Objects.Get(c.ref)
	if now != nil && found.isNews(now) {
		turn.Learn(events.ObjectSeen{Object: c.ref, LiveState: found.live})
		now = turn.Objects.Get(c.ref)
	}
	return cached != nil && found.cached == cached && now != nil && !now.Gone && now.Stamp == entry.Stamp && now.Deleting == entry.Deleting, err
}

func (f finding) isNews(entry *engine.Entry) bool {
	switch {
	case entry.Deleting: // only a restore of etcd takes a deletion back
		return f.cached != nil && !f.live.Terminating
	case entry.Gone:
		return f.cached != nil
	}
	return entry.Live == nil || !sameState(*entry.Live, f.live)
}

// examine works out a child's state. The world's copy is used only if it has the expected UID and stamp; otherwise the cluster is read.
func (g *gatherer) examine(ctx context.Context, turn *engine.Turn, entry *engine.Entry, cached *projections.Copy, revisions []*workflow.Revision) (finding, error) {
	ref, object := entry.Object, parse(cached)
	if entry.Gone && object.UID != entry.UID {
		return finding{}, nil
	}
	stamp, own := g.ownStamp(ref, object.Metadata)
	mayGoUnseen := entry.Deleting && mayBeUnwatched(turn.State, entry)
	if object.UID != entry.UID || !own || stamp.Command < entry.Stamp || entry.Gone || entry.Deleting && !deletionStarted(object) || mayGoUnseen {
		var err error
		if object, err = g.readChild(ctx, ref, entry.Version, entry.As); err != nil {
			return finding{}, err
		}
		if object.UID != entry.UID {
			entry = turn.ReclaimSuccessor(entry, g.ownership(ref, object))
		}
		if object.UID != entry.UID {
			if !entry.Gone {
				turn.Learn(events.ObjectMissed{Object: ref})
			}
			return finding{}, nil
		}
		stamp, own = g.ownStamp(ref, object.Metadata)
		if !own && entry.Gone && object.Labels[events.LabelIncarnation] != "" {
			return finding{}, nil // a restore of etcd has given it back to another incarnation, so for this one it stays gone
		}
		if !own || mayGoUnseen {
			g.wakeIn(pollPeriod)
		}
		cached = &projections.Copy{} // equal to none in the world, so the next look examines the object again
	}
	found := finding{cached: cached}
	if entry.Deleting && deletionStarted(object) {
		found.live.Terminating = true
		return found, nil
	}
	fields, err := object.Fields()
	if err != nil {
		return found, err
	}
	found.live = events.LiveState{Stamp: stamp.Command, Terminating: object.Terminating() && !entry.Deleting, OwnsData: g.OwnsData(ref, object.Metadata)}
	executor.NoteDrift(&found.live, entry.Applied, entry.Fingerprint, fields)
	if entry.Job.Over() {
		found.live.Verdict = events.Verdict{Ready: !entry.Job.Failed, Failed: entry.Job.Failed}
	} else {
		found.live.Verdict, err = g.readiness(ctx, entry, object.ResourceVersion, fields)
	}
	if err != nil {
		return found, fmt.Errorf("judging %s: %w", ref, err)
	}
	var paths document.Paths
	var annotations []string
	for _, revision := range revisions {
		if revision.Resource(entry.Resource) != nil {
			paths = append(paths, revision.Reads(entry.Resource)...)
			annotations = append(annotations, revision.AnnotationsRead(entry.Resource)...)
		}
	}
	if paths != nil {
		if fields, err = g.readAnnotations(ctx, ref, object.Metadata, fields, annotations); err != nil {
			return found, err
		}
		found.live.Values = kube.Encode(paths.Project(engine.Readable(fields)))
	}
	return found, nil
}

// deletionStarted reports whether a delete has nothing left to do to an object.
func deletionStarted(object kube.Object) bool {
	return object.Terminating() && !object.HasFinalizer(events.JobFinalizer)
}

func sameState(a, b events.LiveState) bool {
	x, y := a.Verdict, b.Verdict
	return a.Stamp == b.Stamp && a.OwnsData == b.OwnsData && a.Terminating == b.Terminating && a.Drifted == b.Drifted && a.Manager == b.Manager &&
		a.OnlyAdded == b.OnlyAdded && a.ScaledToZero == b.ScaledToZero && a.Field == b.Field && a.ManagerUnknown == b.ManagerUnknown && bytes.Equal(a.Values, b.Values) &&
		x.Ready == y.Ready && x.Failed == y.Failed && x.Outdated == y.Outdated && x.Reconciling == y.Reconciling && x.Message == y.Message &&
		x.Running == y.Running && x.Cause == y.Cause && x.Unstarted == y.Unstarted && reflect.DeepEqual(x.Replace, y.Replace)
}

// baseline is an inventory and the world's copies of the children, as they were last compared. Entries and copies are
// never changed, only replaced, so one that is still the same pointer need not be compared again. The zero value has nothing.
type baseline struct {
	objects engine.Inventory
	copies  []*projections.Copy
	// revisions are those whose reads were compared.
	revisions string
	// unsettled are the objects on which the two did not agree.
	unsettled []events.Ref
}

// candidate is an object on which an inventory and the world may disagree.
type candidate struct {
	ref events.Ref
	// agreed is the entry that agreed with the world's present copy, if only the entry has changed since.
	agreed *engine.Entry
}

// candidates lists, in order, the objects whose entry or copy has been replaced since the baseline, and the unsettled ones.
func (b *baseline) candidates(objects engine.Inventory, copies []*projections.Copy) []candidate {
	var found []candidate
	for _, ref := range b.unsettled {
		found = append(found, candidate{ref: ref})
	}
	for old := b.copies; len(old) > 0 || len(copies) > 0; {
		switch {
		case len(old) > 0 && len(copies) > 0 && old[0] == copies[0]:
			old, copies = old[1:], copies[1:]
		case len(copies) == 0 || len(old) > 0 && old[0].Ref.Compare(copies[0].Ref) < 0:
			found, old = append(found, candidate{ref: old[0].Ref}), old[1:]
		default:
			if len(old) > 0 && old[0].Ref == copies[0].Ref {
				old = old[1:]
			}
			found, copies = append(found, candidate{ref: copies[0].Ref}), copies[1:]
		}
	}
	for before, after := range objects.Since(b.objects) {
		found = append(found, candidate{cmp.Or(before, after).Object, before})
	}
	// An object may be listed twice. Those with an agreed entry were added last, so they are the ones that are dropped.
	slices.SortStableFunc(found, func(x, y candidate) int { return x.ref.Compare(y.ref) })
	return slices.CompactFunc(found, func(x, y candidate) bool { return x.ref == y.ref })
}

// knownState gives what examining the object again would give, if neither its copy nor the relevant part of its entry has changed.
func (c candidate) knownState(entry *engine.Entry) (events.LiveState, bool) {
	switch old := c.agreed; {
	case old == nil || old.Pending != 0 || old.UID != entry.UID || old.Stamp != entry.Stamp || old.Deleting != entry.Deleting || entry.Gone:
	case old.Deleting:
		return events.LiveState{Terminating: true}, true
	case old.Live != nil:
		return *old.Live, true
	}
	return events.LiveState{}, false
}

// children lists the world's copies that bear the instance's name, in order.
func (g *gatherer) children() (copies []*projections.Copy) {
	g.locked(func() { copies = g.world.Of(events.RoleChild, g.inc.id.Key) })
	return copies
}

func copyOf(ref events.Ref, copies []*projections.Copy) *projections.Copy {
	if i, found := slices.BinarySearchFunc(copies, ref, func(cached *projections.Copy, ref events.Ref) int { return cached.Ref.Compare(ref) }); found {
		return copies[i]
	}
	return nil
}
