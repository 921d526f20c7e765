package workers

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// ownedConfigMap is the manifest of a ConfigMap that has one key and that the instance owns.
func (l *look) ownedConfigMap(name kube.Name, resourceVersion, key, value string) []byte {
	instance := l.instanceName()
	owner := metav1.OwnerReference{APIVersion: instance.APIVersion(), Kind: instance.Kind.Kind, Name: instance.Name, UID: types.UID(l.object.UID)}
	return kube.Encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind, "data": map[string]string{key: value},
		"metadata": kube.Metadata{Namespace: name.Namespace, Name: name.Name, ResourceVersion: resourceVersion, OwnerReferences: []metav1.OwnerReference{owner}},
	})
}

// saveCheckpoint writes the history's newest checkpoint, if the cluster has an earlier one.
func (l *look) saveCheckpoint(ctx context.Context, revision *workflow.Revision) error {
	state := l.inc.state
	newest := state.Checkpoint
	if newest == nil || revision.Attached && !needsCheckpointConfigMap(revision) {
		return nil
	}
	stored, err := l.storedCheckpoint(ctx, revision)
	switch {
	case err != nil:
		return err
	case stored != nil && stored.Record == newest.Record:
		return nil
	case stored != nil && state.Lacks(*stored): // the response to a write has shown that records were lost
		return resumeAt(loading)
	case !revision.Attached:
		return l.writeStatus(ctx)
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	err = l.writeCheckpointConfigMap(ctx, newest)
	if state.Deletion != nil && (forbidden(err) || kube.Absent(err)) {
		return nil // a namespace that is being deleted takes no ConfigMap, and must not block the teardown
	}
	return err
}

func (l *look) writeCheckpointConfigMap(ctx context.Context, checkpoint *events.Checkpoint) (err error) {
	name, version := l.configMapName(""), l.inc.checkpointConfigMap.version
	body := l.ownedConfigMap(name, version, checkpointKey, string(kube.Encode(checkpoint)))
	var object kube.Object
	if version != "" {
		object, err = l.config.Cluster.Patch(ctx, name, kube.Patch{Merge: true, Body: body})
	} else {
		object, err = l.config.Cluster.Create(ctx, name, body, false)
	}
	l.inc.checkpointConfigMap = nil
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || version != "" && kube.Absent(err) {
		return resumeAt(loading)
	} else if err != nil {
		return fmt.Errorf("writing its checkpoint: %w", err)
	}
	l.inc.checkpointConfigMap = &checkpointConfigMap{version: object.ResourceVersion, checkpoint: checkpoint}
	return nil
}

// removeCheckpointConfigMap is for an object that outlives its incarnation. Otherwise the garbage collector does it.
func (l *look) removeCheckpointConfigMap(ctx context.Context) error {
	revision := l.revision()
	if revision == nil || !needsCheckpointConfigMap(revision) || !l.object.Exists() {
		return nil
	}
	if l.stillAttached() {
		l.inc.checkpointConfigMap = nil
	}
	stored, err := l.storedCheckpoint(ctx, revision)
	if err != nil || l.inc.checkpointConfigMap.version == "" {
		return err
	}
	// JetStream has been rolled back, and the world with it. The workflow may have taken the object on again since.
	if stored != nil && l.inc.state.Lacks(*stored) && l.from.instance == fromMemory {
		return resumeAt(readingInstance)
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	if _, err := l.config.Cluster.Delete(ctx, l.configMapName(""), kube.Deletion{}); err != nil && !kube.Absent(err) {
		return fmt.Errorf("deleting its checkpoint: %w", err)
	}
	l.inc.checkpointConfigMap = &checkpointConfigMap{}
	return nil
}

// ensureDependent gives an instance a ConfigMap to own, so that orphaning leaves a trace.
func (l *look) ensureDependent(ctx context.Context) error {
	if isDue, err := l.isDependentDue(ctx); !isDue {
		return err
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	// The instance may just have been orphaned, and a new owner reference would hide that.
	if l.from.instance == fromMemory {
		return resumeAt(readingInstance)
	}
	name := l.dependentName()
	purpose := "Its owner reference tells Reckon whether " + l.instance().String() + " is deleted with --cascade=orphan."
	_, err := l.config.Cluster.Create(ctx, name, l.ownedConfigMap(name, "", "purpose", purpose), false)
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		l.inc.dependent = dependentMade
		// The history must have it before any command, and any deletion that came first before the instance changes again.
		return resumeAt(readingInstance)
	case forbidden(err) || kube.Absent(err) || apierrors.IsInvalid(err):
		l.inc.dependent = dependentAbsent
		l.warn(ctx, "while the instance owns nothing, orphaning would leave no trace, so deleting it will keep its data", "error", err)
		return nil
	}
	return fmt.Errorf("creating ConfigMap/%s: %w", name.Name, err)
}

// isDependentDue reports whether the dependent must be made. After a restore of etcd it reads the one that
// the history has, since without it a teardown may have to keep the data.
func (l *look) isDependentDue(ctx context.Context) (bool, error) {
	inc, restores := l.inc, 0
	l.locked(func() { restores = l.world.Restores() })
	if inc.state.HasDependent && restores != inc.restoresSeen {
		inc.dependent = dependentInDoubt
	}
	inc.restoresSeen = restores
	if inc.dependent != dependentInDoubt || inc.state.Deletion != nil {
		return inc.dependent == dependentUntried && inc.state.NeedsDependent(), nil
	}
	_, err := l.config.Cluster.Get(ctx, l.dependentName())
	switch {
	case kube.Absent(err):
		return true, nil
	case err != nil && !forbidden(err):
		return false, fmt.Errorf("reading ConfigMap/%s: %w", l.dependentName().Name, err)
	}
	inc.dependent = dependentMade
	return false, nil
}

// removeDependent is for an object that outlives its incarnation. Otherwise the garbage collector does it.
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

// stillAttached reports whether a detached object has the workflow's finalizer. A restore of etcd may
// have brought that back, and with it the ConfigMaps that were removed just before it.
func (l *look) stillAttached() bool {
	return !l.object.Terminating() && l.object.HasFinalizer(l.attachedFinalizer())
}
