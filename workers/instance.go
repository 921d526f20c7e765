package workers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// locate finds the instance and its definition, asking the cluster where the world's word is not enough.
func (l *look) locate(ctx context.Context) error {
	state, instance := l.inc.state, l.instance()
	if !l.definitionReread {
		l.locked(func() { l.definition = l.definitions[instance.Workflow] })
	}
	if l.definition.exists() && !l.definition.governs(instance.Ref) {
		l.definition = definition{} // the Workflow was made again for another kind
	}
	// Once the cluster has been asked, only a later version can be news.
	if held := l.sight(events.RoleInstance, instance.Ref).held; !l.reread {
		if held == nil || !bytes.Equal(held.Object, l.object.Raw) {
			if held == nil || !bytes.Equal(held.Object, l.parsed.Raw) {
				l.parsed = parse(held)
			}
			l.setObject(l.parsed)
		}
	} else if held != nil && l.object.Exists() && held.Version > l.object.Version() && held.UID == instance.UID && !l.rewound {
		l.setObject(parse(held))
	}
	knownGone := state.Ended || state.Deletion != nil && state.Deletion.Gone
	looksGone := !l.object.Exists() && !knownGone && state.Position > 0
	looksBack := l.object.Exists() && state.Deletion != nil && !state.Deletion.Detached && (!l.object.Terminating() || state.Deletion.Gone && !state.Ended)
	// A history that was cut short may lack what the instance's checkpoint has.
	midRun := l.inc.inherited && (state.Active() != nil || len(state.Pending) > 0)
	if !l.reread && (looksGone || looksBack || midRun) {
		return l.rereadInstance(ctx)
	}
	return nil
}

func (l *look) setObject(object kube.Object) {
	if l.object = object; object.UID != l.instance().UID {
		l.object = kube.Object{}
	}
}

func (l *look) instanceName() kube.Name {
	instance := l.instance()
	if l.definition.exists() {
		instance = l.definition.instanceOf(instance.Ref, instance.UID)
	}
	return instance.Ref.KubeName(instance.Version)
}

func (l *look) rereadInstance(ctx context.Context) error {
	name, sighting := l.instanceName(), l.sight(events.RoleInstance, l.instance().Ref)
	object, err := l.config.Cluster.Get(ctx, name)
	if err != nil && !kube.Absent(err) {
		return fmt.Errorf("reading it: %w", err)
	}
	if object, err = l.config.Redactor.Redact(name.Kind, object); err != nil {
		return err
	}
	sighting.enter(object)
	entered := l.sight(events.RoleInstance, l.instance().Ref).held
	if entered != nil && entered.UID != l.instance().UID && (sighting.held == nil || sighting.held.UID != entered.UID) {
		l.locked(func() { l.Worker.wake(l.inc.id.Key, fresh) }) // a successor, whose observation will now be an echo
	}
	l.setObject(object)
	l.reread, l.rewound = true, sighting.held != nil && sighting.held.Version > object.Version()
	return nil
}

// checkInstance comes before the first write that follows the loading of a history. The
// world's copy may be from before that history's last status, or from before a rollback.
func (l *look) checkInstance(ctx context.Context) error {
	if l.inc.unchecked = l.inc.unchecked && !l.reread; !l.inc.unchecked {
		return nil
	}
	return cmp.Or(l.rereadInstance(ctx), errAgain)
}

// patchInstance writes under the version that the look has. If that is out of date, the look starts again.
func (l *look) patchInstance(ctx context.Context, patch kube.Patch) error {
	if err := l.checkInstance(ctx); err != nil {
		return err
	}
	name, sighting, version := l.instanceName(), l.sight(events.RoleInstance, l.instance().Ref), l.object.ResourceVersion
	object, err := l.config.Cluster.Patch(ctx, name, patch)
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) || kube.Absent(err) {
		if rereadErr := l.rereadInstance(ctx); rereadErr != nil {
			return rereadErr
		}
		if l.object.ResourceVersion != version {
			return errAgain
		}
	}
	if err != nil {
		if name.Group == "" && name.Kind.Kind == "Secret" { // a refusal may quote its data
			return fmt.Errorf("the API server answered %q", apierrors.ReasonForError(err))
		}
		return err
	}
	if object, err = l.config.Redactor.Redact(name.Kind, object); err != nil {
		return err
	}
	if object.Terminating() && len(object.Finalizers) == 0 {
		object = kube.Object{}
	}
	sighting.enter(object)
	l.setObject(object)
	return nil
}

// metadataEdit is a change to the instance's metadata, in which a nil value removes a key.
type metadataEdit struct {
	UID             string             `json:"uid"`
	ResourceVersion string             `json:"resourceVersion"`
	Finalizers      *[]string          `json:"finalizers,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

func (l *look) editMetadata(ctx context.Context, edit metadataEdit) error {
	if edit.Finalizers == nil && len(edit.Labels) == 0 && len(edit.Annotations) == 0 {
		return nil
	}
	edit.UID, edit.ResourceVersion = l.object.UID, l.object.ResourceVersion
	body, err := json.Marshal(map[string]metadataEdit{"metadata": edit})
	if err == nil {
		err = l.patchInstance(ctx, kube.Patch{Merge: true, Body: body})
	}
	if err != nil {
		return fmt.Errorf("updating its finalizers, labels and annotations: %w", err)
	}
	return nil
}

func (l *look) withFinalizer(revision *workflow.Revision) *[]string {
	finalizer := controllers.FinalizerFor(revision)
	if l.object.Terminating() || l.object.HasFinalizer(finalizer) {
		return nil
	}
	finalizers := append(slices.Clone(l.object.Finalizers), finalizer)
	return &finalizers
}

// secure does what must come before any command: the finalizer, and then the checkpoint.
func (l *look) secure(ctx context.Context) error {
	revision, state := l.revision(), l.inc.state
	if !l.object.Exists() || revision == nil || state.Ended {
		return nil
	}
	if finalizers := l.withFinalizer(revision); finalizers != nil && state.Deletion == nil && l.needsFinalizer(revision) {
		if err := l.verifyHead(ctx); err != nil {
			return err
		}
		if err := l.editMetadata(ctx, metadataEdit{Finalizers: finalizers}); err != nil {
			return err
		}
	}
	if err := l.ensureDependent(ctx); err != nil {
		return err
	}
	return l.saveCheckpoint(ctx, revision)
}

// needsFinalizer spares an attached object one, if owner references can do the whole teardown.
func (l *look) needsFinalizer(revision *workflow.Revision) bool {
	state := l.inc.state
	if !revision.Attached || revision.Plan("delete") != nil || len(state.Undo) > 0 {
		return true
	}
	for entry := range state.Objects.All() {
		owned := entry.Owned
		if pending := state.Pending[entry.Pending]; pending != nil && pending.Desired != nil {
			owned = pending.Desired.Owned
		}
		if !owned && !entry.Retain && (entry.UID != "" || entry.Pending != 0) {
			return true
		}
	}
	return false
}

// tidy takes off the instance what is finished with: answered requests, holds, and at the end the finalizer.
func (l *look) tidy(ctx context.Context) error {
	state := l.inc.state
	edit := metadataEdit{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	for name := range l.object.Annotations {
		if id, ok := strings.CutPrefix(name, events.RequestPrefix); ok && state.Answered(id) {
			edit.Annotations[name] = nil
		}
	}
	for name := range l.object.Labels {
		_, answered := edit.Annotations[name]
		if _, asked := l.object.Annotations[name]; isRequest(name) && (answered || !asked) {
			edit.Labels[name] = nil
		}
	}
	needed := l.holdLabels(state)
	recovering := state.Found != nil && !state.Ended // so it does not know yet what it holds
	for name := range l.object.Labels {
		if controllers.IsHoldLabel(name, state.Instance.Workflow) && !needed[name] && !recovering {
			edit.Labels[name] = nil
		}
	}
	if state.Ended {
		// Which finalizer is the workflow's does not depend on a revision, and none may be left.
		own := []string{controllers.FinalizerFor(&workflow.Revision{Name: state.Instance.Workflow, Attached: true})}
		if revision := l.revision(); revision != nil && !revision.Attached || revision == nil && !l.Defines(state.Instance.Group, state.Instance.Kind) {
			own = append(own, events.TeardownFinalizer)
		}
		kept := slices.DeleteFunc(slices.Clone(l.object.Finalizers), func(name string) bool { return slices.Contains(own, name) })
		if len(kept) < len(l.object.Finalizers) {
			edit.Finalizers = &kept
		}
	}
	if edit.Finalizers == nil && len(edit.Labels) == 0 && len(edit.Annotations) == 0 {
		return nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	if err := l.editMetadata(ctx, edit); err != nil {
		return err
	}
	if len(edit.Annotations) > 0 && slices.ContainsFunc(slices.Collect(maps.Keys(l.object.Annotations)), isRequest) {
		l.locked(func() { l.Worker.wake(l.inc.id.Key, fresh) }) // more than one record's worth were waiting
	}
	return nil
}

func isRequest(annotation string) bool { return strings.HasPrefix(annotation, events.RequestPrefix) }
