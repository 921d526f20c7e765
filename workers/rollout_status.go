package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// countsDelay is how long mere progress waits to be written, so that a quick life, or a thousand slow ones, add next to nothing.
const countsDelay = time.Second

// publish puts the history's decisions in the Workflow's status, which is what makes them take effect.
func (t *rolloutTurn) publish(ctx context.Context) error {
	w, now := t.worker, t.worker.now()
	workflows := w.workflows()
	update, err := workflows.PrepareRollout(ctx, t.object, t.state)
	if err != nil {
		return err
	}
	t.nextWrite = cmp.Or(t.nextWrite, now.Add(countsDelay))
	switch {
	case !update.Changed:
		t.nextWrite = time.Time{}
	case !update.Urgent && now.Before(t.nextWrite):
		t.wakeAt(t.nextWrite)
	default:
		if err := t.write(ctx, func() (kube.Object, error) { return workflows.WriteRollout(ctx, update) }); err != nil {
			return err
		}
		t.nextWrite = time.Time{}
		t.announce(ctx, update.Summary, update.Reason)
	}
	return t.removeAnswered(ctx)
}

// write changes the Workflow. The response is applied at once, since its observation will then be no news.
func (t *rolloutTurn) write(ctx context.Context, request func() (kube.Object, error)) error {
	w := t.worker
	lookup := w.lookUp(events.RoleShared, events.WorkflowRef(t.name))
	written, err := request()
	t.rereads = err != nil
	if apierrors.IsConflict(err) || kube.Absent(err) {
		return events.ErrConflict
	} else if err != nil {
		return fmt.Errorf("writing to the Workflow: %w", err)
	}
	lookup.update(written)
	// The CRD suits the revisions that are kept, and no observation follows a write that the world already has.
	isCRDDue := !slices.Equal(controllers.AcceptedBy(t.object).Kept, controllers.AcceptedBy(written).Kept)
	t.object = written
	_, err = w.define(ctx, t.name, written)
	if err != nil || isCRDDue {
		w.locked(func() { w.push(Task{kind: loadWorkflow, object: events.WorkflowRef(t.name)}, urgent) })
	}
	return err
}

// announce gives an Event when the rollout comes to need a person.
func (t *rolloutTurn) announce(ctx context.Context, summary rollout.Summary, before events.Reason) {
	severity := map[events.Reason]string{rollout.ReasonHalted: warning, rollout.ReasonRejected: warning, rollout.ReasonApproval: normal}[summary.Reason]
	if severity == "" || before == summary.Reason || before == rollout.ReasonNotAccepted {
		return
	}
	if severity == warning {
		t.worker.logger.WarnContext(ctx, summary.Message, "workflow", t.name)
	}
	t.worker.createEvent(ctx, t.workflowName(), t.object.UID, kubeEvent{severity, string(summary.Reason), summary.Message})
}

// removeAnswered comes once the status has the answers, which are never held back as progress is.
func (t *rolloutTurn) removeAnswered(ctx context.Context) error {
	edit := metadataEdit{UID: t.object.UID, ResourceVersion: t.object.ResourceVersion, Labels: map[string]*string{}, Annotations: map[string]*string{}}
	for name := range t.object.Annotations {
		if id, ok := strings.CutPrefix(name, events.RequestPrefix); ok && t.state.HasAnswered(id) {
			edit.Annotations[name], edit.Labels[name] = nil, nil
		}
	}
	if len(edit.Annotations) == 0 {
		return nil
	}
	err := t.write(ctx, func() (kube.Object, error) {
		return t.worker.config.Cluster.Patch(ctx, t.workflowName(), kube.Patch{Merge: true, Body: kube.Encode(map[string]metadataEdit{"metadata": edit})})
	})
	if err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(t.object.Annotations)), isRequest) {
		t.again()
	}
	return err
}

// Rollouts returns the state of the rollouts of each Workflow in the worker's buckets. They must not be changed.
func (w *Worker) Rollouts() []*rollout.State {
	var states []*rollout.State
	w.locked(func() {
		for _, name := range slices.Sorted(maps.Keys(w.rollouts)) {
			if state := w.rollouts[name].state; state.Workflow.UID != "" && w.owns(events.WorkflowRef(name).Key()) {
				states = append(states, state)
			}
		}
	})
	return states
}
