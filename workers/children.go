package workers

import (
	"bytes"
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
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// finding is a sight of an object, and the copy that it came from. That is nil if the object is gone.
type finding struct {
	held  *projections.Copy
	sight events.Sight
}

func (l *look) readChild(ctx context.Context, ref events.Ref, version, as string) (kube.Object, error) {
	sighting := l.sight(events.RoleChild, ref)
	raw, err := l.executorFor(ref).Read(ctx, ref, version, as)
	var object kube.Object
	if err == nil && raw != nil {
		object, err = kube.Parse(raw)
	}
	if err != nil {
		return object, fmt.Errorf("reading %s: %w", ref, err)
	}
	sighting.enter(object)
	return object, nil
}

// ownStamp gives the stamp of an object that is this incarnation's, and not a copy of its labels.
func (l *look) ownStamp(ref events.Ref, object kube.Object) (events.Stamp, bool) {
	stamp, ok := events.ReadStamp(object.Labels)
	if !ok || stamp.Incarnation != l.inc.id.Incarnation || stamp.Object != ref.StampKey() {
		return events.Stamp{}, false
	}
	return stamp, true
}

func (l *look) learnObjects(ctx context.Context, turn *engine.Turn) error {
	if turn.Ended {
		l.inc.compared = comparison{}
		return nil
	}
	if err := l.learnStrays(ctx, turn); err != nil {
		return err
	}
	revisions, signature := l.inPlay(turn), ""
	for _, revision := range revisions {
		signature += revision.Hash
	}
	if l.inc.compared.revisions != signature {
		l.inc.compared = comparison{}
	}
	l.inc.compared.open = append(l.inc.compared.open, l.duePodChecks(turn)...)
	next, silent := comparison{copies: l.children(), revisions: signature}, map[string]bool{}
	for _, s := range l.inc.compared.suspects(turn.Objects, next.copies) {
		entry, held, agree := turn.Objects.Get(s.ref), copyOf(s.ref, next.copies), false
		switch {
		case entry == nil:
			agree = held == nil
		case entry.Pending != 0 || entry.UID == "":
			agree = !entry.Gone // there is nothing to compare until the entry changes
		case turn.Reachable(s.ref.Target) && !silent[s.ref.Target]:
			var err error
			if agree, err = l.learnObject(ctx, turn, s, held, revisions); err != nil {
				// One object that cannot be read must not hold up the others, or a request to abandon it.
				l.config.Logger.WarnContext(ctx, "will try again", "instance", l.describe(), "error", err)
				l.wakeIn(pollPeriod)
				silent[s.ref.Target] = !forbidden(err)
			}
		}
		if !agree {
			next.open = append(next.open, s.ref)
		}
	}
	next.objects = turn.Objects
	l.inc.compared = next
	return nil
}

// learnObject tells the turn how an object differs from its entry, and reports whether the entry now agrees with the copy.
func (l *look) learnObject(ctx context.Context, turn *engine.Turn, s suspect, held *projections.Copy, revisions []*workflow.Revision) (agree bool, err error) {
	entry := turn.Objects.Get(s.ref)
	sight, known := s.knownSight(entry)
	found := finding{held, sight}
	if !known || held == nil {
		if found, err = l.examine(ctx, turn, entry, l.sight(events.RoleChild, s.ref).held, revisions); forbidden(err) {
			found = finding{sight: events.Sight{Stamp: entry.Stamp, Verdict: events.Verdict{Outdated: true, Message: err.Error()}}}
		} else if err != nil {
			return false, err
		}
	}
	now := turn.Objects.Get(s.ref)
	if now != nil && found.isNews(now) {
		turn.Learn(events.ObjectSeen{Object: s.ref, Sight: found.sight})
		now = turn.Objects.Get(s.ref)
	}
	return held != nil && found.held == held && now != nil && !now.Gone && now.Stamp == entry.Stamp && now.Deleting == entry.Deleting, err
}

func (f finding) isNews(entry *engine.Entry) bool {
	switch {
	case entry.Deleting: // only a restore of etcd takes a deletion back
		return f.held != nil && !f.sight.Terminating
	case entry.Gone:
		return f.held != nil
	}
	return entry.Sight == nil || !sameSight(*entry.Sight, f.sight)
}

// examine works out a sight. The world's word is taken only for an object that
// is there with the stamp expected; otherwise the cluster is asked.
func (l *look) examine(ctx context.Context, turn *engine.Turn, entry *engine.Entry, held *projections.Copy, revisions []*workflow.Revision) (finding, error) {
	ref, object := entry.Object, parse(held)
	if entry.Gone && object.UID != entry.UID {
		return finding{}, nil
	}
	stamp, own := l.ownStamp(ref, object)
	if object.UID != entry.UID || !own || stamp.Command < entry.Stamp || entry.Gone || entry.Deleting && !going(object) {
		var err error
		if object, err = l.readChild(ctx, ref, entry.Version, entry.As); err != nil {
			return finding{}, err
		}
		if object.UID != entry.UID {
			if !entry.Gone {
				turn.Learn(events.ObjectMissed{Object: ref})
			}
			return finding{}, nil
		}
		stamp, own = l.ownStamp(ref, object)
		if !own && entry.Gone && object.Labels[events.LabelIncarnation] != "" {
			return finding{}, nil // it is another's, as after a restore of etcd, and a command would find it gone again
		}
		if !own {
			l.wakeIn(pollPeriod)
		}
		held = &projections.Copy{} // unlike any in the world, so it is worked out again next time
	}
	found := finding{held: held}
	if entry.Deleting && going(object) {
		found.sight.Terminating = true
		return found, nil
	}
	fields, err := object.Fields()
	if err != nil {
		return found, err
	}
	found.sight = events.Sight{Stamp: stamp.Command, Terminating: object.Terminating() && !entry.Deleting, OwnsData: l.OwnsData(ref, object.Metadata)}
	executor.NoteDrift(&found.sight, entry.Applied, entry.Fingerprint, fields)
	if entry.Job.Over() {
		found.sight.Verdict = events.Verdict{Ready: !entry.Job.Failed, Failed: entry.Job.Failed}
	} else if found.sight.Verdict, err = l.judge(ctx, entry, object.ResourceVersion, fields); err != nil {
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
		if fields, err = l.readAnnotations(ctx, ref, object.Metadata, fields, annotations); err != nil {
			return found, err
		}
		found.sight.Values = encode(paths.Project(engine.Readable(fields)))
	}
	return found, nil
}

// going reports whether all of a delete has happened to an object.
func going(object kube.Object) bool {
	return object.Terminating() && !object.HasFinalizer(events.JobFinalizer)
}

func sameSight(a, b events.Sight) bool {
	x, y := a.Verdict, b.Verdict
	return a.Stamp == b.Stamp && a.OwnsData == b.OwnsData && a.Terminating == b.Terminating && a.Drifted == b.Drifted && a.Rival == b.Rival &&
		a.OnlyAdded == b.OnlyAdded && a.ScaledToZero == b.ScaledToZero && a.Field == b.Field && a.Unrecorded == b.Unrecorded && bytes.Equal(a.Values, b.Values) &&
		x.Ready == y.Ready && x.Failed == y.Failed && x.Outdated == y.Outdated && x.Reconciling == y.Reconciling && x.Message == y.Message &&
		x.Running == y.Running && x.Cause == y.Cause && x.Unstarted == y.Unstarted && reflect.DeepEqual(x.Replace, y.Replace)
}

// strays returns the objects in the world that bear this incarnation's stamp but that a state does not account for, where they can be reached.
func (l *look) strays(state *engine.State) []*projections.Copy {
	return slices.DeleteFunc(l.allStrays(state), func(held *projections.Copy) bool { return !state.Ended && !state.Reachable(held.Ref.Target) })
}

func (l *look) allStrays(state *engine.State) []*projections.Copy {
	var copies []*projections.Copy
	children := l.children()
	for _, s := range l.inc.compared.suspects(state.Objects, children) {
		if entry := state.Objects.Get(s.ref); entry == nil || entry.Gone && entry.Job.Over() {
			if held := copyOf(s.ref, children); held != nil && (entry == nil || entry.UID != held.UID) {
				copies = append(copies, held)
			}
		}
	}
	incarnation := []byte(l.inc.id.Incarnation)
	return slices.DeleteFunc(copies, func(held *projections.Copy) bool {
		if !bytes.Contains(held.Object, incarnation) { // spares parsing those of other incarnations
			return true
		}
		stamp, own := l.ownStamp(held.Ref, parse(held))
		return !own || stamp.Retain
	})
}

// learnStrays rebuilds the inventory from stamps, where the history has lost the commands that wrote them.
func (l *look) learnStrays(ctx context.Context, turn *engine.Turn) error {
	local, err := l.listStamped(ctx)
	if err != nil || turn.Deletion != nil && turn.Deletion.Orphan {
		return err
	}
	remote, err := l.searchTargets(ctx, turn)
	if err != nil {
		return err
	}
	if err := l.learnReturned(ctx, turn); err != nil {
		return err
	}
	strays := l.withListed(turn.State, l.strays(turn.State), slices.Concat(local, remote))
	number := func(held *projections.Copy) int64 {
		stamp, _ := l.ownStamp(held.Ref, parse(held))
		return stamp.Command
	}
	if !turn.Incomplete && !slices.ContainsFunc(strays, func(held *projections.Copy) bool { return number(held) > turn.LastCommand }) {
		return nil
	}
	for _, held := range strays {
		if turn.Kept(held.Ref) || turn.Objects.Get(held.Ref) != nil {
			continue
		}
		object, err := l.readChild(ctx, held.Ref, "", "")
		if err != nil {
			return err
		}
		if stamp, own := l.ownStamp(held.Ref, object); own && !stamp.Retain && !slices.Contains(turn.Doubted, stamp.CommandID) {
			turn.Learn(events.ObjectFound{Object: held.Ref, UID: object.UID, Stamp: stamp, Owned: ownedBy(object, turn.Instance.UID)})
		}
	}
	return nil
}

// withListed adds to the world's strays those that only a list has shown. The world cannot be relied on
// for them: it drops a response when a watch starts a new epoch, as watches do just after a loss.
func (l *look) withListed(state *engine.State, strays, listed []*projections.Copy) []*projections.Copy {
	for _, held := range listed {
		if stamp, own := l.ownStamp(held.Ref, parse(held)); own && !stamp.Retain && state.Objects.Get(held.Ref) == nil {
			strays = append(strays, held)
		}
	}
	slices.SortStableFunc(strays, func(a, b *projections.Copy) int { return a.Ref.Compare(b.Ref) })
	return slices.CompactFunc(strays, func(a, b *projections.Copy) bool { return a.Ref == b.Ref })
}

// listStamped lists the incarnation's local objects after a loss, since the world may not have caught up with them.
func (l *look) listStamped(ctx context.Context) (listed []*projections.Copy, err error) {
	if !l.listChildren {
		return nil, nil
	}
	revision := l.revision()
	if revision == nil {
		return nil, nil
	}
	for _, source := range controllers.Sources(revision) {
		if source.Role != events.RoleChild {
			continue
		}
		var era int
		l.locked(func() { era = l.world.Era() })
		kind := kube.Kind{Group: source.Group, Version: source.Version, Kind: source.Kind}
		list, err := l.config.Cluster.List(ctx, kube.Query{Kind: kind, LabelSelector: events.LabelIncarnation + "=" + l.inc.id.Incarnation})
		if err != nil && !kube.Absent(err) && !forbidden(err) {
			return nil, fmt.Errorf("listing its %s objects: %w", kind.Kind, err)
		}
		for _, object := range list.Items {
			if object, err = l.config.Redactor.Redact(kind, object); err != nil {
				return nil, err
			}
			listed = append(listed, l.enterListed(era, events.Local, kind, object))
		}
	}
	l.listChildren = false
	return listed, nil
}

// enterListed offers the world an object from a list, and returns a copy of it that is not the world's.
func (l *look) enterListed(era int, target string, kind kube.Kind, object kube.Object) *projections.Copy {
	ref := events.Ref{Target: target, Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}
	sighting{w: l.Worker, role: events.RoleChild, ref: ref, era: era}.enter(object)
	return &projections.Copy{Role: events.RoleChild, Ref: ref, UID: object.UID, Object: object.Raw}
}
