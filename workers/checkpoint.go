package workers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// companion is the ConfigMap that holds the checkpoint of an attached object, whose status is not Reckon's.
type companion struct {
	// version is empty if there is no ConfigMap.
	version    string
	checkpoint *events.Checkpoint
}

const companionKey = "checkpoint"

func needsCompanion(revision *workflow.Revision) bool {
	return revision.Attached && revision.NeedsCheckpoint()
}

func (l *look) companionName() kube.Name {
	return kube.Name{
		Kind:      kube.Kind{Version: "v1", Kind: "ConfigMap"},
		Namespace: cmp.Or(l.inc.id.Namespace, l.config.Namespace), Name: "reckon-" + l.inc.id.Incarnation,
	}
}

// storedCheckpoint returns the checkpoint that the cluster has, or nil.
func (l *look) storedCheckpoint(ctx context.Context, revision *workflow.Revision) (*events.Checkpoint, error) {
	if !revision.Attached {
		return l.storedStatus().checkpoint, nil
	}
	if l.inc.companion == nil && needsCompanion(revision) {
		object, err := l.config.Cluster.Get(ctx, l.companionName())
		if err != nil && !kube.Absent(err) {
			return nil, fmt.Errorf("reading its checkpoint: %w", err)
		}
		var fields struct {
			Data map[string]string `json:"data"`
		}
		found := &companion{version: object.ResourceVersion}
		if json.Unmarshal(object.Raw, &fields) != nil || json.Unmarshal([]byte(fields.Data[companionKey]), &found.checkpoint) != nil {
			found.checkpoint = nil
		}
		l.inc.companion = found
	}
	if l.inc.companion == nil {
		return nil, nil
	}
	return l.inc.companion.checkpoint, nil
}

func (l *look) learnCheckpoint(ctx context.Context, turn *engine.Turn) error {
	revision := l.revision()
	if revision == nil || !l.object.Exists() || turn.Ended {
		return nil
	}
	stored, err := l.storedCheckpoint(ctx, revision)
	switch {
	case err != nil:
		return err
	case stored != nil && turn.Lacks(*stored):
		turn.Learn(events.CheckpointFound{Checkpoint: withOutcomes(*stored, l.object, revision.Attached), Follows: l.inc.state.Position})
		l.listChildren = true
	case l.inc.state.Position == 0 && l.object.Terminating() && l.object.HasFinalizer(controllers.FinalizerFor(revision)):
		// The finalizer is all that shows of a history that was lost before its first checkpoint.
		turn.Learn(events.CheckpointFound{Checkpoint: events.Checkpoint{Incarnation: l.inc.id.Incarnation}})
		l.listChildren = true
	}
	return nil
}

// saveCheckpoint writes the history's newest checkpoint, if the cluster has an earlier one.
func (l *look) saveCheckpoint(ctx context.Context, revision *workflow.Revision) error {
	state := l.inc.state
	newest := state.Checkpoint
	if newest == nil || revision.Attached && !needsCompanion(revision) {
		return nil
	}
	stored, err := l.storedCheckpoint(ctx, revision)
	switch {
	case err != nil:
		return err
	case stored != nil && stored.Record == newest.Record:
		return nil
	case stored != nil && state.Lacks(*stored): // it came with the response to a write
		return errAgain
	case !revision.Attached:
		return l.writeStatus(ctx)
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	err = l.writeCompanion(ctx, newest)
	if state.Deletion != nil && (forbidden(err) || kube.Absent(err)) {
		return nil // a namespace that is being deleted takes no ConfigMap, and must not hold up the teardown
	}
	return err
}

func (l *look) writeCompanion(ctx context.Context, checkpoint *events.Checkpoint) error {
	name, instance := l.companionName(), l.instanceName()
	body := encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind,
		"metadata": kube.Metadata{
			Namespace: name.Namespace, Name: name.Name, ResourceVersion: l.inc.companion.version,
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: instance.APIVersion(), Kind: instance.Kind.Kind, Name: instance.Name, UID: types.UID(l.object.UID),
			}},
		},
		"data": map[string]string{companionKey: string(encode(checkpoint))},
	})
	var object kube.Object
	var err error
	existed := l.inc.companion.version != ""
	if existed {
		object, err = l.config.Cluster.Patch(ctx, name, kube.Patch{Merge: true, Body: body})
	} else {
		object, err = l.config.Cluster.Create(ctx, name, body, false)
	}
	if l.inc.companion = nil; apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || existed && kube.Absent(err) {
		return errAgain
	} else if err != nil {
		return fmt.Errorf("writing its checkpoint: %w", err)
	}
	l.inc.companion = &companion{version: object.ResourceVersion, checkpoint: checkpoint}
	return nil
}

// removeCompanion is for an object that lives on. Otherwise the garbage collector does it.
func (l *look) removeCompanion(ctx context.Context) error {
	revision := l.revision()
	if revision == nil || !needsCompanion(revision) || !l.object.Exists() {
		return nil
	}
	if l.stillAttached() {
		l.inc.companion = nil
	}
	if _, err := l.storedCheckpoint(ctx, revision); err != nil || l.inc.companion.version == "" {
		return err
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	if _, err := l.config.Cluster.Delete(ctx, l.companionName(), kube.Deletion{}); err != nil && !kube.Absent(err) {
		return fmt.Errorf("deleting its checkpoint: %w", err)
	}
	l.inc.companion = &companion{}
	return nil
}
