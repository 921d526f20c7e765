package workers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// pollPeriod is for the few waits that no watch can end: a missing permission or kind, an object without its labels.
	pollPeriod = 3 * time.Second
	// maxRequestBytes is far above what the command line writes.
	maxRequestBytes = 16 << 10
)

// gather tells a turn every way in which the world differs from the history. Each part sees what those before it learned.
func (l *look) gather(ctx context.Context, turn *engine.Turn) error {
	if l.inc.state.Position == 0 {
		turn.Learn(events.InstanceSeen{Instance: l.inc.instance})
	}
	l.learnResults(turn)
	l.learnStatus(turn)
	for _, learn := range []func(context.Context, *engine.Turn) error{
		l.loadRevisions, l.learnDeletion, l.learnCheckpoint, l.learnInputs, l.learnWaitValues, l.learnTargets, l.learnKinds,
		l.learnLostResults, l.learnObjects, l.learnDependent, l.learnHowDeleted, l.learnRotations,
	} {
		if err := learn(ctx, turn); err != nil {
			return err
		}
	}
	l.learnRequests(ctx, turn)
	return nil
}

func (l *look) loadRevisions(ctx context.Context, turn *engine.Turn) error {
	for i, inputs := range turn.InPlay() {
		revision, err := l.loadRevision(ctx, inputs.Revision)
		if err != nil {
			return err
		}
		if i == 0 {
			l.recorded = revision
		}
	}
	return nil
}

// inPlay lists the revisions that a decision may read.
func (l *look) inPlay(turn *engine.Turn) []*workflow.Revision {
	var revisions []*workflow.Revision
	for _, inputs := range turn.InPlay() {
		if revision := l.loadedRevision(inputs.Revision); !slices.Contains(revisions, revision) {
			revisions = append(revisions, revision)
		}
	}
	return revisions
}

func (l *look) learnDeletion(ctx context.Context, turn *engine.Turn) error {
	detached, err := l.detached(ctx, turn)
	if err != nil {
		return err
	}
	var seen events.Deletion
	if turn.Deletion != nil {
		seen = *turn.Deletion
	}
	if l.object.Exists() && !l.object.Terminating() && !detached {
		// A detached object's teardown is finished before the workflow takes it on again.
		if turn.Deletion != nil && (turn.Ended || !seen.Detached) {
			turn.Learn(events.ReturnSeen{})
			l.listChildren, l.inc.dependent = true, dependentUntried
		}
		return nil
	}
	if turn.Ended {
		return nil
	}
	seen.Gone = !l.object.Exists()
	if seen.Detached && !detached {
		seen.Unasked = "its teardown began when the workflow ceased to apply to it, before it was deleted"
	}
	seen.Detached = detached
	seen.Orphan = seen.Orphan || l.object.HasFinalizer(metav1.FinalizerOrphanDependents)
	seen.Cascading = seen.Cascading || l.object.HasFinalizer(metav1.FinalizerDeleteDependents)
	if turn.Teardown() == nil {
		if seen.Held, err = l.heldBy(ctx, seen.Held); err != nil {
			return err
		}
	}
	if turn.Deletion == nil {
		l.listChildren = turn.Incomplete
	}
	if turn.Deletion == nil || seen != *turn.Deletion {
		turn.Learn(events.DeletionSeen{Deletion: seen})
	}
	return nil
}

// detached reports whether a workflow no longer applies to a living object.
// A change of mind is checked with the cluster, and so is what would reopen an ended history.
func (l *look) detached(ctx context.Context, turn *engine.Turn) (bool, error) {
	if !l.object.Exists() || l.object.Terminating() {
		return false, nil
	}
	believed := turn.Deletion != nil && turn.Deletion.Detached
	revision := l.revision()
	detached := revision == nil && believed
	if revision != nil && revision.Attached {
		detached = !l.definition.selects(l.object.Metadata)
	}
	if detached == believed && (detached || !turn.Ended) || l.reread && l.definitionReread {
		return detached, nil
	}
	return false, l.rereadBoth(ctx)
}

func (l *look) rereadBoth(ctx context.Context) (err error) {
	if l.definition, err = l.rereadDefinition(ctx, l.instance().Workflow); err != nil {
		return err
	}
	l.definitionReread = true
	if err := l.rereadInstance(ctx); err != nil {
		return err
	}
	return errAgain
}

// learnKinds says which kinds are cluster-scoped or not served, which the engine needs to name an object.
func (l *look) learnKinds(ctx context.Context, turn *engine.Turn) error {
	holdData, err := l.newDataKinds(ctx, turn)
	if err != nil {
		return err
	}
	resolved := events.KindsResolved{HoldData: holdData}
	var names []string
	for _, revision := range l.inPlay(turn) {
		for _, resource := range revision.Resources {
			name := engine.KindName(resource.Kind)
			names = append(names, name)
			switch namespaced, err := l.namespaced(ctx, turn, resource); {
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
	// That a kind has gone out of play is no news.
	differs := func(now, recorded []string) bool {
		return !slices.Equal(now, slices.DeleteFunc(slices.Clone(recorded), func(name string) bool { return !slices.Contains(names, name) }))
	}
	if !turn.Ended && (holdData != nil || differs(resolved.Missing, turn.MissingKinds) || differs(resolved.ClusterScoped, turn.ClusterScoped)) {
		turn.Learn(resolved)
	}
	// A kind that only a left-out resource has is no reason to keep asking.
	if len(resolved.Missing) > 0 && turn.Deletion == nil && (turn.Active() != nil || turn.Change() != nil || turn.Outdated() || len(turn.Behind) > 0) {
		l.wakeIn(pollPeriod)
	}
	return nil
}

// namespaced asks the hub and, for a remote resource whose kind the hub lacks, a target.
func (l *look) namespaced(ctx context.Context, turn *engine.Turn, resource *workflow.Resource) (namespaced bool, err error) {
	known := false
	if l.locked(func() { namespaced, known = l.scopes[resource.Kind] }); known {
		return namespaced, nil
	}
	namespaced, err = l.config.Executor(events.Local).Namespaced(ctx, resource.Kind)
	if errors.Is(err, kube.ErrNoKind) && resource.Targets != nil && turn.Desired != nil {
		for _, target := range turn.Desired.Targets {
			if turn.Reachable(target.Name) && resource.Targets.Matches(labels.Set(target.Labels)) {
				if remote, remoteErr := l.config.Executor(target.Name).Namespaced(ctx, resource.Kind); remoteErr == nil {
					namespaced, err = remote, nil
					break
				}
			}
		}
	}
	if err == nil {
		l.locked(func() { l.scopes[resource.Kind] = namespaced })
	}
	return namespaced, err
}

// learnRequests takes new requests only when those answered are off the object, so that a checkpoint lists all that are on it.
func (l *look) learnRequests(ctx context.Context, turn *engine.Turn) {
	var fresh []events.RequestSeen
	for _, name := range slices.Sorted(maps.Keys(l.object.Annotations)) {
		id, ok := strings.CutPrefix(name, events.RequestPrefix)
		if !ok {
			continue
		}
		if turn.Answered(id) {
			return
		}
		if seen, mine := l.readRequest(id, l.object.Annotations[name]); mine {
			fresh = append(fresh, seen)
		}
	}
	slices.SortStableFunc(fresh, func(a, b events.RequestSeen) int { return a.Request.At.Compare(b.Request.At) })
	for _, seen := range fresh[:min(len(fresh), engine.RequestsPerTurn)] {
		if err := l.checkAuthor(ctx, &seen); err != nil {
			l.config.Logger.WarnContext(ctx, "will try again", "instance", l.describe(), "error", err)
			l.wakeIn(pollPeriod)
			continue
		}
		turn.Learn(seen)
	}
}

// readRequest reports whether this incarnation is the one to answer. Where
// several workflows manage an object, the first answers what names none of them.
func (l *look) readRequest(id, text string) (events.RequestSeen, bool) {
	seen := events.RequestSeen{ID: id}
	if len(text) > maxRequestBytes {
		seen.Unreadable = "it is larger than 16 KiB"
	} else if err := jsonv2.Unmarshal([]byte(text), &seen.Request); err != nil {
		// This decoder refuses a repeated field and heeds case, so it reads the action and author that the admission policy saw.
		seen.Request, seen.Unreadable = events.Request{}, err.Error()
	}
	own, named := l.instance().Workflow, seen.Request.Workflow
	var managers []string
	l.locked(func() {
		for _, inc := range l.names[l.inc.id.Key].incarnations {
			if instance := inc.state.Instance; inc != l.inc && instance.UID == l.object.UID && !inc.state.Ended {
				managers = append(managers, instance.Workflow)
			}
		}
	})
	if named == own || named == "" && len(managers) == 0 {
		return seen, true
	}
	if slices.Contains(managers, named) || len(managers) > 0 && (slices.Min(managers) < own || l.inc.state.Ended) {
		return seen, false
	}
	managers = append(managers, own)
	slices.Sort(managers)
	seen.Unreadable = "it must name its workflow, one of " + strings.Join(managers, ", ")
	return seen, true
}
