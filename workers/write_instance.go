package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// checkInstance has the instance read before the first write that follows the loading of a history.
// The world's copy may be from before that history's last status, or from before a rollback.
func (l *look) checkInstance() error {
	if l.inc.unchecked && l.from.instance == fromMemory {
		return resumeAt(readingInstance)
	}
	l.inc.unchecked = false
	return nil
}

// patchInstance writes under the resource version that the look has.
func (l *look) patchInstance(ctx context.Context, patch kube.Patch) error {
	if err := l.checkInstance(); err != nil {
		return err
	}
	name, lookup, version := l.instanceName(), l.lookUp(events.RoleInstance, l.instance().Ref), l.object.ResourceVersion
	object, err := l.config.Cluster.Patch(ctx, name, patch)
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) || kube.Absent(err) {
		if rereadErr := l.rereadInstance(ctx); rereadErr != nil {
			return rereadErr
		}
		if l.object.ResourceVersion != version {
			return resumeAt(loading)
		}
	}
	if err != nil {
		if name.Group == "" && name.Kind.Kind == "Secret" { // a refusal may quote its data
			return fmt.Errorf("the API server answered %q", apierrors.ReasonForError(err))
		}
		return err
	}
	if object, err = l.redactor.Redact(name.Kind, object); err != nil {
		return err
	}
	if object.Terminating() && len(object.Finalizers) == 0 {
		object = kube.Object{}
	}
	lookup.update(object)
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

// editMetadata writes nothing if the edit is empty.
func (l *look) editMetadata(ctx context.Context, edit metadataEdit) error {
	if edit.Finalizers == nil && len(edit.Labels) == 0 && len(edit.Annotations) == 0 {
		return nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	edit.UID, edit.ResourceVersion = l.object.UID, l.object.ResourceVersion
	if err := l.patchInstance(ctx, kube.Patch{Merge: true, Body: kube.Encode(map[string]metadataEdit{"metadata": edit})}); err != nil {
		return fmt.Errorf("updating its finalizers, labels and annotations: %w", err)
	}
	return nil
}

// withFinalizer gives the instance's finalizers with the workflow's added, or nil if it has that one or can take no more.
func (l *look) withFinalizer(revision *workflow.Revision) *[]string {
	finalizer := controllers.FinalizerFor(revision)
	if l.object.Terminating() || l.object.HasFinalizer(finalizer) {
		return nil
	}
	finalizers := append(slices.Clone(l.object.Finalizers), finalizer)
	return &finalizers
}

// attachedFinalizer is the one that a workflow puts on objects of a kind that it does not define. It depends only on the workflow's name.
func (l *look) attachedFinalizer() string {
	return controllers.FinalizerFor(&workflow.Revision{Name: l.instance().Workflow, Attached: true})
}

// prepareForCommands writes what must come before any command: the finalizer, the dependent and the checkpoint.
func (l *look) prepareForCommands(ctx context.Context) error {
	revision, state := l.revision(), l.inc.state
	if !l.object.Exists() || revision == nil || state.Ended {
		return nil
	}
	if finalizers := l.withFinalizer(revision); finalizers != nil && state.NeedsFinalizer(revision) {
		if state.HasDependent { // The finalizer came first, so a restore that has taken it has taken both.
			l.inc.dependent = dependentInDoubt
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

// cleanUpMetadata takes off the instance what is finished with: answered requests, holds, and at the end the finalizer.
func (l *look) cleanUpMetadata(ctx context.Context) error {
	state := l.inc.state
	edit := metadataEdit{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	for name := range l.object.Annotations {
		if id, ok := strings.CutPrefix(name, events.RequestPrefix); ok && state.Answered(id) {
			edit.Annotations[name] = nil
		}
	}
	needed := l.holdLabels(state)
	recovering := holdsUnknown(state) && !state.Ended
	for name := range l.object.Labels {
		_, answered := edit.Annotations[name]
		_, asked := l.object.Annotations[name]
		if isRequest(name) && (answered || !asked) || controllers.IsHoldLabel(name, state.Instance.Workflow) && !needed[name] && !recovering {
			edit.Labels[name] = nil
		}
	}
	if state.Ended {
		own := []string{l.attachedFinalizer()}
		if revision := l.revision(); revision != nil && !revision.Attached || revision == nil && !l.Defines(state.Instance.Group, state.Instance.Kind) {
			own = append(own, events.TeardownFinalizer)
		}
		kept := slices.DeleteFunc(slices.Clone(l.object.Finalizers), func(name string) bool { return slices.Contains(own, name) })
		if len(kept) < len(l.object.Finalizers) {
			edit.Finalizers = &kept
		}
	}
	if err := l.editMetadata(ctx, edit); err != nil {
		return err
	}
	if len(edit.Annotations) > 0 && l.hasRequests() {
		l.requeue(urgent) // there were more requests than one record takes
	}
	return nil
}

// holdLabels are those that the inputs still in play need.
func (l *look) holdLabels(state *engine.State) map[string]bool {
	needed := map[string]bool{}
	for _, inputs := range state.InPlay() {
		for _, hold := range inputs.Holds {
			needed[controllers.HoldLabel(hold.UID, state.Instance.Workflow)] = true
		}
	}
	return needed
}
