package workers

import (
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// Observe puts an observation in the world, and queues the tasks that it calls for.
func (w *Worker) Observe(observation events.Observation) { w.observe(observation, urgent) }

func (w *Worker) observe(observation events.Observation, level priority) {
	// An agent is believed only about children and the Secrets that they copy. Everything else lives in the hub.
	remote := observation.Target != events.Local
	if observation.Instance != "" && !w.owns(observation.Instance) || remote && observation.Role != events.RoleChild && !isSourceWatch(observation.Watch) {
		return
	}
	w.locked(func() {
		for _, change := range w.world.Observe(observation) {
			level := min(level, w.priorityOf(change, observation.Gap))
			w.changed(change, level)
			if observation.Gap && observation.Role == events.RoleChild && change.After != nil {
				w.relisted[observation.Instance] = true
				w.enqueue(observation.Instance, level) // Even an echo needs the look that clears this.
			}
		}
		if observation.Change == events.Compared {
			w.compared(observation.Watch)
		}
	})
}

// priorityOf keeps changes ahead of a new epoch, in which every object is published again. It needs the lock.
func (w *Worker) priorityOf(change projections.Change, gap bool) priority {
	before, after := change.Before, change.After
	switch {
	case before != nil && after != nil && before.UID == after.UID && before.Version == after.Version && gap:
		return bulk
	case before == nil && gap && !w.takeover.done:
		return timed // It may be a change, and bulk work waits for the takeover.
	}
	return urgent
}

func (w *Worker) changed(change projections.Change, level priority) {
	object := change.Either()
	switch object.Role {
	case events.RoleInstance, events.RoleChild:
		w.wakeForChange(change, level)
		if change.Before != nil && change.Before.Instance != object.Instance {
			w.enqueue(change.Before.Instance, level)
		}
	case events.RoleShared, events.RoleReference:
		before, after := metadataOf(change.Before), metadataOf(change.After)
		if isWorkflow(object) {
			w.push(Task{kind: loadWorkflow, object: object.Ref}, urgent)
			for _, name := range controllers.Relatives(parse(object)) {
				w.push(Task{kind: loadWorkflow, object: events.WorkflowRef(name)}, urgent)
			}
		}
		w.rereadFor(object.Ref, before, after)
		if object.Role == events.RoleReference && object.Ref.Target == events.Local {
			w.holdsChanged(object.Ref, before, after)
		}
	}
}

// compared follows the bridge's comparison of a kind, which is a relist. It rechecks whatever rests on an object's absence, which no observation of an object reports.
func (w *Worker) compared(watch events.Watch) {
	switch watch.Role {
	case events.RoleInstance:
		w.reloadWorkflows()
	case events.RoleShared, events.RoleReference:
		w.rereadWhere(func(q query) bool {
			return q.kind.Group == watch.Group && q.kind.Kind == watch.Kind && q.ref().Target == watch.Target
		})
		if watch.Target == events.Local {
			w.recheckHolds()
		}
	case events.RoleChild:
	}
}

func isWorkflow(cached *projections.Copy) bool {
	return cached.Role == events.RoleShared && cached.Ref == events.WorkflowRef(cached.Ref.Name)
}

// isSourceWatch is true of the watch of Secrets that secretValue copies from.
func isSourceWatch(watch events.Watch) bool {
	return watch.Role == events.RoleReference && watch.Group == secretKind.Group && watch.Kind == secretKind.Kind
}

// RecheckWorkflows is for when [Config.WatchProblem] has another answer.
func (w *Worker) RecheckWorkflows() { w.locked(w.reloadWorkflows) }

// reloadWorkflows needs the lock.
func (w *Worker) reloadWorkflows() {
	for _, stored := range w.world.All(workflowWatch) {
		w.push(Task{kind: loadWorkflow, object: stored.Ref}, urgent)
	}
}
