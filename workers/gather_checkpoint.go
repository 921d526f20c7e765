package workers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// checkpointConfigMap is where an attached object's checkpoint is kept, since its status is not Reckon's to write.
type checkpointConfigMap struct {
	// version is empty if there is no ConfigMap.
	version    string
	checkpoint *events.Checkpoint
}

const checkpointKey = "checkpoint"

func needsCheckpointConfigMap(revision *workflow.Revision) bool {
	return revision.Attached && revision.Needs().Checkpoint
}

// configMapName names one of the incarnation's own ConfigMaps. The checkpoint's has no suffix.
func (g *gatherer) configMapName(suffix string) kube.Name {
	return kube.Name{
		Kind:      kube.Kind{Version: "v1", Kind: "ConfigMap"},
		Namespace: cmp.Or(g.inc.id.Namespace, g.namespace, metav1.NamespaceDefault), Name: "reckon-" + g.inc.id.Incarnation + suffix,
	}
}

// storedCheckpoint returns the checkpoint that the cluster has, or nil.
func (g *gatherer) storedCheckpoint(ctx context.Context, revision *workflow.Revision) (*events.Checkpoint, error) {
	if !revision.Attached {
		return g.storedStatus().checkpoint, nil
	}
	if g.inc.checkpointConfigMap == nil && needsCheckpointConfigMap(revision) {
		object, err := g.cluster.Get(ctx, g.configMapName(""))
		if err != nil && !kube.Absent(err) {
			return nil, fmt.Errorf("reading its checkpoint: %w", err)
		}
		var fields struct {
			Data map[string]string `json:"data"`
		}
		found := &checkpointConfigMap{version: object.ResourceVersion}
		if json.Unmarshal(object.Raw, &fields) != nil || json.Unmarshal([]byte(fields.Data[checkpointKey]), &found.checkpoint) != nil {
			found.checkpoint = nil
		}
		g.inc.checkpointConfigMap = found
	}
	if g.inc.checkpointConfigMap == nil {
		return nil, nil
	}
	return g.inc.checkpointConfigMap.checkpoint, nil
}

func (g *gatherer) learnCheckpoint(ctx context.Context, turn *engine.Turn) error {
	revision := g.revision()
	if !g.object.Exists() || turn.Ended {
		return nil
	}
	if revision == nil {
		if turn.HistoryLost && g.from.workflow == fromMemory {
			return resumeAt(readingWorkflow) // a teardown must not go without its checkpoint and its plan
		}
		return nil
	}
	stored, err := g.storedCheckpoint(ctx, revision)
	switch {
	case err != nil:
		return err
	case stored != nil && turn.Lacks(*stored):
		turn.Learn(events.CheckpointFound{Checkpoint: withOutcomes(*stored, g.object, revision.Attached), Follows: g.inc.state.Position})
		g.from.children = fromServer
	case g.inc.state.Position == 0 && g.object.Terminating() && g.object.HasFinalizer(controllers.FinalizerFor(revision)):
		// The finalizer is all that shows of a history that was lost before its first checkpoint.
		turn.Learn(events.CheckpointFound{Checkpoint: events.Checkpoint{Incarnation: g.inc.id.Incarnation}})
		g.from.children = fromServer
	}
	return nil
}

// storedStatus is what is needed of an instance's status. It is kept, since most looks find the same bytes again.
type storedStatus struct {
	// object is the instance that it was read from, and raw the status in it.
	object     []byte
	raw        json.RawMessage
	conditions []projections.Condition
	checkpoint *events.Checkpoint
	// describes is a state for which this status is known to be right. It stays nil if the workflow has status fields.
	describes *engine.State
}

func (g *gatherer) storedStatus() *storedStatus {
	stored := &g.inc.progress.status
	if bytes.Equal(stored.object, g.object.Raw) {
		return stored
	}
	status := g.object.Member("status")
	stored.object, stored.describes = g.object.Raw, nil
	if bytes.Equal(stored.raw, status) {
		return stored
	}
	var parts struct {
		Conditions []projections.Condition `json:"conditions"`
		Checkpoint *events.Checkpoint      `json:"checkpoint"`
	}
	// Anyone may have written anything there, and what does not parse is replaced.
	if kube.Unmarshal(status, &parts) != nil {
		parts.Checkpoint = nil
	}
	stored.raw, stored.conditions, stored.checkpoint = status, parts.Conditions, parts.Checkpoint
	return stored
}

// withOutcomes completes a checkpoint of format 1, which lists the once steps that have started but not how they
// ended. The status that was written with it names the step that was running, and those that had failed. An
// attached object has no such status, so all its once steps are in doubt unless a deploy has succeeded.
func withOutcomes(checkpoint events.Checkpoint, instance kube.Object, attached bool) events.Checkpoint {
	if len(checkpoint.Once) == 0 || checkpoint.Unfinished != nil {
		return checkpoint
	}
	var status struct {
		ActivePlan struct {
			Name string `json:"name"`
			Step string `json:"step"`
		} `json:"activePlan"`
		Summary struct {
			Failures []struct {
				Plan string `json:"plan"`
				Step string `json:"step"`
			} `json:"failures"`
		} `json:"summary"`
	}
	hasStatus := !attached && kube.Unmarshal(instance.Member("status"), &status) == nil
	open := []string{status.ActivePlan.Name + "/" + status.ActivePlan.Step}
	for _, failure := range status.Summary.Failures {
		open = append(open, failure.Plan+"/"+failure.Step)
	}
	checkpoint.Unfinished, checkpoint.InDoubt = []string{}, map[string]string{}
	for _, key := range checkpoint.Once {
		if hasStatus && slices.Contains(open, key) || !hasStatus && checkpoint.Inputs == "" {
			checkpoint.Unfinished, checkpoint.InDoubt[key] = append(checkpoint.Unfinished, key), ""
		}
	}
	return checkpoint
}
