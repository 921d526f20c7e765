package workers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// learnHowDeleted comes once for each deletion, when the inventory is up to date. The finalizer that
// asks for orphaning may have come and gone unseen, and then only a lost owner reference tells of it.
func (l *look) learnHowDeleted(ctx context.Context, turn *engine.Turn) error {
	earlier := l.inc.state.Deletion
	if turn.Deletion == nil || earlier != nil && !earlier.Detached || turn.Deletion.Orphan || turn.Deletion.Detached {
		return nil
	}
	// If every object has an owner reference and only deletes follow, the first of them finds that out by itself.
	revision := l.revision()
	if len(turn.Undo) == 0 && (revision == nil || revision.Plan("delete") == nil) && !hasUnowned(turn.State) {
		return nil
	}
	seen := *turn.Deletion
	orphaned, known, err := l.orphaned(ctx, turn.State)
	if err != nil {
		return err
	}
	seen.Orphan = orphaned
	if !orphaned && seen.Unasked == "" && hasUnowned(turn.State) {
		if err := l.learnRetention(ctx, turn); err != nil {
			return err
		}
		if seen.Unasked, err = l.deletedWithItsKind(ctx); err != nil {
			return err
		}
		if !known && !seen.Cascading {
			seen.Unasked = cmp.Or(seen.Unasked, "nothing shows whether the instance was deleted with --cascade=orphan")
		}
	}
	if seen != *turn.Deletion {
		turn.Learn(events.DeletionSeen{Deletion: seen})
	}
	return nil
}

// learnRetention reads the Workflow's spec itself, since one that was edited just before the deletion may not yet be a revision.
func (l *look) learnRetention(ctx context.Context, turn *engine.Turn) error {
	object, err := l.config.Cluster.Get(ctx, kube.Name{Kind: events.WorkflowKind, Name: turn.Instance.Workflow})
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

// hasUnowned reports whether a teardown would delete something that the garbage collector knows nothing of.
func hasUnowned(state *engine.State) bool {
	for entry := range state.Objects.All() {
		if !entry.Owned && !entry.Retain && entry.Resource != "" {
			return true
		}
	}
	return false
}

// disowns reports whether a command, which may be nil, takes the owner reference off an object that has turned out to hold data.
func disowns(state *engine.State, pending *engine.Pending) bool {
	if pending == nil || pending.Desired == nil || !pending.Desired.Confirm {
		return false
	}
	entry := state.Objects.Get(pending.Object)
	return entry != nil && entry.Owned
}

// orphaned asks whether a dependent has lost its owner reference. Known is false if the instance never had one.
func (l *look) orphaned(ctx context.Context, state *engine.State) (orphaned, known bool, err error) {
	for entry := range state.Objects.All() {
		if state.HasDependent && disowns(state, state.Pending[entry.Pending]) {
			continue // Reckon itself may have taken its reference
		}
		found := entry.Applied == nil && entry.UID != "" && entry.Resource != "" && state.CanOwn(entry.Object)
		if !entry.Owned && !found || entry.Gone && !entry.InDoubt && entry.Pending == 0 {
			known = known || entry.Owned
			continue
		}
		child, err := l.readChild(ctx, entry.Object, entry.Version, entry.As)
		if forbidden(err) {
			continue
		} else if err != nil {
			return false, false, err
		}
		// One that has its reference proves nothing: it may have been made since the others lost theirs.
		stamp, own := l.ownStamp(entry.Object, child)
		same := child.UID == entry.UID || entry.UID == "" || entry.Gone
		stripped := !own && entry.Owned && child.Exists() && child.UID == entry.UID
		if (own && same || stripped) && !stamp.Retain && !stamp.Confirm && !ownedBy(child, state.Instance.UID) {
			return true, true, nil
		}
		known = known || entry.UID != "" || own
	}
	if known && !state.HasDependent && !state.Incomplete {
		return false, true, nil
	}
	dependent, err := l.config.Cluster.Get(ctx, l.dependentName())
	if err != nil && !kube.Absent(err) && !forbidden(err) {
		return false, false, fmt.Errorf("reading ConfigMap/%s: %w", l.dependentName().Name, err)
	}
	return dependent.Exists() && !ownedBy(dependent, state.Instance.UID), known || dependent.Exists() || state.HasDependent && !forbidden(err), nil
}

// deletedWithItsKind says so if the instance goes only because its CRD was deleted.
func (l *look) deletedWithItsKind(ctx context.Context) (string, error) {
	kind := l.instanceName().Kind
	if !strings.Contains(kind.Group, ".") {
		return "", nil
	}
	resource, err := l.config.Cluster.Resolve(ctx, kind)
	var crd kube.Object
	if err == nil {
		definitions := kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
		crd, err = l.config.Cluster.Get(ctx, kube.Name{Kind: definitions, Name: resource.Plural + "." + kind.Group})
	}
	switch {
	case crd.Terminating():
		return "the instance was deleted only because its CRD was", nil
	case err != nil && !kube.Absent(err) && !forbidden(err):
		return "", fmt.Errorf("reading its CRD: %w", err)
	}
	return "", nil
}

func holdsData(entry *engine.Entry) bool {
	return entry.Confirm || entry.OwnsData || entry.Object.HoldsData()
}

// checkStillDeleted comes before a teardown destroys data. A restore of etcd may have taken the deletion back, unseen.
func (l *look) checkStillDeleted(ctx context.Context) error {
	state := l.inc.state
	if state.Deletion == nil || l.reread {
		return nil
	}
	for _, pending := range state.Commands() {
		entry := state.Objects.Get(pending.Object)
		if pending.Verb == events.VerbDelete && entry != nil && holdsData(entry) {
			return cmp.Or(l.rereadInstance(ctx), errAgain)
		}
	}
	return nil
}

func (l *look) dependentName() kube.Name {
	return kube.Name{
		Kind:      kube.Kind{Version: "v1", Kind: "ConfigMap"},
		Namespace: cmp.Or(l.inc.id.Namespace, l.config.Namespace, metav1.NamespaceDefault), Name: "reckon-" + l.inc.id.Incarnation + "-dependent",
	}
}

// ensureDependent gives an instance a ConfigMap to own, so that orphaning leaves a trace. A child that it
// owns does as well, unless data is at stake: that child may be missing just then, or not yet made.
func (l *look) ensureDependent(ctx context.Context) error {
	state := l.inc.state
	if state.HasDependent || l.inc.dependent != dependentUntried || state.Deletion != nil {
		return nil
	}
	// The ConfigMap must be there before a child gives up its owner reference.
	disowning := slices.ContainsFunc(state.Commands(), func(pending *engine.Pending) bool { return disowns(state, pending) })
	if !disowning && !hasUnowned(state) {
		return nil
	}
	entries := state.Objects.Sorted()
	ownsChild := slices.ContainsFunc(entries, func(entry *engine.Entry) bool { return entry.Owned && entry.Resource != "" && !entry.Gone })
	hasData := slices.ContainsFunc(entries, func(entry *engine.Entry) bool { return holdsData(entry) && !entry.Retain })
	if !disowning && ownsChild && !hasData {
		return nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	// An owner reference that is added after the garbage collector has orphaned the others would hide that.
	if !l.reread {
		return cmp.Or(l.rereadInstance(ctx), errAgain)
	}
	name, instance := l.dependentName(), l.instanceName()
	_, err := l.config.Cluster.Create(ctx, name, encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind,
		"metadata": kube.Metadata{Namespace: name.Namespace, Name: name.Name, OwnerReferences: []metav1.OwnerReference{{
			APIVersion: instance.APIVersion(), Kind: instance.Kind.Kind, Name: instance.Name, UID: types.UID(l.object.UID),
		}}},
		"data": map[string]string{"purpose": "Its owner reference tells Reckon whether " + l.instance().String() + " is deleted with --cascade=orphan."},
	}), false)
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		l.inc.dependent = dependentMade
		return errAgain
	case forbidden(err) || kube.Absent(err) || apierrors.IsInvalid(err):
		l.inc.dependent = dependentAbsent
		l.config.Logger.WarnContext(ctx, "while the instance owns nothing, orphaning would leave no trace, so deleting it will keep its data", "instance", l.describe(), "error", err)
		return nil
	}
	return fmt.Errorf("creating ConfigMap/%s: %w", name.Name, err)
}

// dependentState is what a worker knows of the ConfigMap before the history does.
type dependentState int

const (
	dependentUntried dependentState = iota
	dependentMade
	// dependentAbsent means that it was refused, or has been deleted. That is believed until the next resync.
	dependentAbsent
)

func (l *look) learnDependent(_ context.Context, turn *engine.Turn) error {
	if l.inc.dependent == dependentMade && !turn.HasDependent && !turn.Ended {
		turn.Learn(events.DependentMade{})
	}
	return nil
}

// stillAttached reports whether a detached object has the workflow's finalizer. A restore of etcd may
// have brought that back, and with it the ConfigMaps that were removed just before it.
func (l *look) stillAttached() bool {
	return !l.object.Terminating() && l.object.HasFinalizer(controllers.FinalizerFor(&workflow.Revision{Name: l.instance().Workflow, Attached: true}))
}

// removeDependent is for an object that lives on. Otherwise the garbage collector does it.
func (l *look) removeDependent(ctx context.Context) error {
	state := l.inc.state
	if !state.HasDependent || !state.Deletion.Detached || l.inc.dependent == dependentAbsent && !l.stillAttached() {
		return nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	// It is read first, or every restart would send the delete again.
	_, err := l.config.Cluster.Get(ctx, l.dependentName())
	if err == nil {
		_, err = l.config.Cluster.Delete(ctx, l.dependentName(), kube.Deletion{})
	}
	if err != nil && !kube.Absent(err) && !forbidden(err) {
		return fmt.Errorf("deleting ConfigMap/%s: %w", l.dependentName().Name, err)
	}
	l.inc.dependent = dependentAbsent
	return nil
}

func ownedBy(child kube.Object, uid string) bool {
	return slices.ContainsFunc(child.OwnerReferences, func(owner metav1.OwnerReference) bool { return string(owner.UID) == uid })
}
