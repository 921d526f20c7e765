package workers

import (
	"bytes"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// Observe enters an observation in the world, and marks what it affects as worth a look.
func (w *Worker) Observe(observation events.Observation) { w.observe(observation, fresh) }

func (w *Worker) observe(observation events.Observation, level urgency) {
	// An agent speaks only of children, and of the Secrets that they copy. Instances, workflows and what they use are the hub's.
	remote := observation.Target != events.Local
	if observation.Instance != "" && !w.owns(observation.Instance) || remote && observation.Role != events.RoleChild && !isSourceWatch(observation.Watch) {
		return
	}
	w.locked(func() {
		for _, change := range w.world.Observe(observation) {
			w.changed(change, level)
			if observation.Gap && observation.Role == events.RoleChild && change.After != nil {
				w.surfaced[observation.Instance] = true
			}
		}
		if observation.Change == events.Compared {
			w.compared(observation.Watch)
		}
	})
}

func (w *Worker) changed(change projections.Change, level urgency) {
	object := change.Either()
	switch object.Role {
	case events.RoleInstance, events.RoleChild:
		w.wake(object.Instance, level)
		if change.Before != nil {
			w.wake(change.Before.Instance, level)
		}
	case events.RoleShared, events.RoleReference:
		before, after := metadataOf(change.Before), metadataOf(change.After)
		if isWorkflow(object) {
			w.push(Task{kind: loadWorkflow, object: object.Ref}, fresh)
		}
		w.rereadFor(object.Ref, before, after)
		if object.Role == events.RoleReference && object.Ref.Target == events.Local {
			w.holdsChanged(object.Ref, before, after)
		}
	}
}

// compared rechecks whatever rests on an object's absence, which no observation of an object reports.
func (w *Worker) compared(watch events.Watch) {
	switch watch.Role {
	case events.RoleInstance:
		for _, held := range w.world.Select(isWorkflow) {
			w.push(Task{kind: loadWorkflow, object: held.Ref}, fresh)
		}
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

func isWorkflow(held *projections.Copy) bool {
	return held.Role == events.RoleShared && held.Ref == workflowRef(held.Ref.Name)
}

func workflowRef(name string) events.Ref {
	return events.Ref{Target: events.Local, Group: events.WorkflowKind.Group, Kind: events.WorkflowKind.Kind, Name: name}
}

// parse gives the zero object for no copy, or for bytes that are not an object.
func parse(held *projections.Copy) kube.Object {
	if held == nil {
		return kube.Object{}
	}
	object, _ := kube.Parse(held.Object)
	return object
}

func metadataOf(held *projections.Copy) kube.Metadata { return parse(held).Metadata }

// sighting is what the world held of an object just before a call about it, so that the response can be entered safely.
type sighting struct {
	w    *Worker
	role events.Role
	ref  events.Ref
	era  int
	held *projections.Copy
	// by is the incarnation that is looking, if any.
	by string
}

func (l *look) sight(role events.Role, ref events.Ref) sighting {
	s := l.Worker.sight(role, ref)
	s.by = l.inc.id.Incarnation
	return s
}

func (w *Worker) sight(role events.Role, ref events.Ref) sighting {
	s := sighting{w: w, role: role, ref: ref}
	w.locked(func() { s.era, s.held = w.world.Era(), w.world.Get(role, ref) })
	return s
}

// tellOwner needs the lock. The echo of a response wakes nobody, so another incarnation must hear now of a change in its child.
func (s sighting) tellOwner(before *projections.Copy) {
	if s.role != events.RoleChild || before == nil || s.by != "" && bytes.Contains(before.Object, []byte(s.by)) {
		return
	}
	if after := s.w.world.Get(s.role, s.ref); after == nil || after.UID != before.UID || after.Version != before.Version {
		s.w.wake(before.Instance, fresh)
	}
}

// enter takes a response, in which the zero object means that there is none. A
// child without its label is not entered, since no watch would keep it current.
func (s sighting) enter(object kube.Object) {
	response := projections.Copy{Role: s.role, Ref: s.ref, UID: object.UID, Version: object.Version(), Object: object.Raw}
	watched := object.Exists()
	switch s.role {
	case events.RoleInstance:
		response.Instance = s.ref.Key()
	case events.RoleChild:
		response.Instance = events.Key(object.Labels[events.LabelInstance])
		watched = response.Instance.Valid() && s.w.owns(response.Instance)
	case events.RoleShared, events.RoleReference:
	}
	s.w.locked(func() {
		defer s.tellOwner(s.w.world.Get(s.role, s.ref))
		if watched && s.held != nil && s.held.Version > response.Version {
			s.w.world.Retract(s.held)
		}
		if watched {
			s.w.world.Enter(s.era, response)
		} else {
			s.w.world.Strike(s.held)
		}
	})
}
