package engine

import (
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// Pods are not watched. A step that reads pods(ID) has them read by a command when its turn comes, and keeps the answer for its attempt.

// readPods is done once the step has the pods of each id.
func (s stepRunner) readPods(ids []string) (result progress) {
	for _, id := range ids {
		if s.step.work().PodLists[id] != nil {
			continue
		}
		if reply := s.step.work().Reply; reply != nil && reply.Outcome == events.Failed {
			return fail(reply.Reason, "%s", reply.Message)
		}
		missing := s.awaitWorkloads(id)
		if !missing.done() {
			return missing
		}
		result = result.and(s.queryPods(id))
	}
	return result
}

// rereadPods asks to hear of a change in the pods, if the step waits for something that they may bring.
func (s stepRunner) rereadPods(ids []string, result progress) {
	if result.problem.Reason != events.ReasonCondition && result.problem.Reason != events.ReasonMissingValue {
		return
	}
	for _, id := range ids {
		s.queryPods(id)
	}
}

func (s stepRunner) queryPods(id string) progress {
	query := events.PodQuery{ID: id, Workloads: s.workloadsOf(id)}
	for _, pending := range s.Commands() {
		if !s.isQuery(pending) || pending.PodQuery.ID != id {
			continue
		}
		if slices.Equal(pending.PodQuery.Workloads, query.Workloads) {
			return awaitCommand(pending)
		}
		s.emit(events.CommandDropped{Number: pending.Number})
	}
	if known := s.step.work().PodLists[id]; known != nil {
		query.Unless = events.Digest(known)
	} else if query.Workloads == nil {
		return progress{}
	}
	return s.send(events.Command{Verb: events.VerbQuery, As: s.renderer.revision.User, PodQuery: &query})
}

func (s stepRunner) isQuery(pending *Pending) bool {
	return pending.Run == s.id.Run && pending.Step == s.id.Step && pending.PodQuery != nil
}

func (s stepRunner) stopReadingPods() {
	if s.definition != nil && s.definition.Pods != nil {
		s.withdrawAll(s.isQuery)
	}
}

// awaitWorkloads keeps a run from taking a workload that should exist, and is missing, for one with no pods.
func (s stepRunner) awaitWorkloads(id string) progress {
	remaking := s.awaitDeleted(id, events.Ref.IsWorkload)
	if !remaking.done() {
		return remaking
	}
	awaited := s.Objects.Get(s.step.Problem.Object)
	if awaited != nil && awaited.Resource == id && s.step.Problem.Reason != events.ReasonBackoff && awaited.mayLackPods() {
		return wait(events.ReasonNotReady, "%s has been made again, and is not ready yet", awaited.Object).about(awaited.Object)
	}
	resource := s.renderer.revision.Resource(id)
	if resource == nil || resource.Manual || s.run.Purpose != events.Operate {
		return progress{}
	}
	for _, item := range s.renderer.render(resource, events.Local).items {
		if entry := s.Objects.Get(item.ref); item.ref.IsWorkload() && (entry == nil || entry.UID == "" || entry.Gone) {
			return wait(events.ReasonMissingObject, "%s does not exist, so its pods cannot be listed", item.ref).about(item.ref)
		}
	}
	return progress{}
}

// mayLackPods is for a workload that a step has waited for. A StatefulSet's pods are listed before they exist.
func (e *Entry) mayLackPods() bool {
	return e.Object.IsWorkload() && !isStatefulSet(e.Object) && e.UID != "" && !e.Gone && (e.Live == nil || !e.Live.Verdict.Ready)
}

// awaitOwnerOf makes a step wait while a deleted object that may own a pod is made again.
func (s stepRunner) awaitOwnerOf(pod string) (result progress) {
	for _, resource := range s.renderer.revision.Resources {
		result = result.and(s.awaitDeleted(resource.ID, func(ref events.Ref) bool { return mayOwnPod(ref, pod) }))
	}
	return result
}

// podsValue is pods(ID). That of a resource with no workload is empty.
func (s stepRunner) podsValue(id string) any {
	if pods, isRead := decode(s.step.work().PodLists[id]).([]any); isRead {
		return pods
	}
	return []any{}
}

func (f *folder) podsRead(_ *Entry, command events.Command, result events.Result) {
	if command.PodQuery == nil {
		return
	}
	work := f.step(events.StepID{Run: command.Run, Step: command.Step}).editWork()
	work.PodLists = maps.Clone(work.PodLists)
	put(&work.PodLists, command.PodQuery.ID, result.Output)
}

// workloadsOf leaves out, once the run has applied the resource, those that only wait to be pruned. Nothing
// would mend their pods. Until then they count, since a step such as a backup needs the pods that run now.
func (s stepRunner) workloadsOf(id string) []events.Workload {
	workloads := s.podOwners(func(ref events.Ref, resource string) bool { return ref.IsWorkload() && resource == id })
	if !s.hasApplied(id) {
		return workloads
	}
	rendering := s.renderer.render(s.renderer.revision.Resource(id), events.Local)
	var declared []events.Workload
	for _, workload := range workloads {
		if !rendering.progress.done() || slices.ContainsFunc(rendering.items, func(item item) bool { return item.ref == workload.Object }) {
			declared = append(declared, workload)
		}
	}
	return declared
}

// hasApplied reports whether a step of the run has applied a resource.
func (s stepRunner) hasApplied(id string) bool {
	return slices.ContainsFunc(s.plan(s.run).Steps, func(definition *workflow.Step) bool {
		step := s.run.Step(definition.Name)
		return step != nil && step.Phase == Succeeded && definition.Verb.Traits().Applies && slices.Contains(definition.Resources, id)
	})
}

// podOwners lists the instance's objects in the hub that match, and the instance itself, as the resource "self".
func (s *State) podOwners(matches func(ref events.Ref, resource string) bool) (owners []events.Workload) {
	if matches(s.Instance.Ref, expr.VarSelf) {
		owners = append(owners, events.Workload{Object: s.Instance.Ref, UID: s.Instance.UID})
	}
	for entry := range s.Objects.in(events.Local) {
		if entry.UID != "" && !entry.Gone && !entry.Deleting && matches(entry.Object, entry.Resource) {
			owners = append(owners, events.Workload{Object: entry.Object, UID: entry.UID})
		}
	}
	return owners
}

// keptNameLength is how much of a workload's name is sure to start its pods' names. The API server cuts what it generates a name from.
const keptNameLength = 58

func mayOwnPod(owner events.Ref, pod string) bool {
	if owner.IsPod() {
		return owner.Name == pod
	}
	start := owner.Name + "-"
	return owner.IsWorkload() && strings.HasPrefix(pod, start[:min(len(start), keptNameLength)])
}

// ownPod narrows down whose a pod can be. The executor then checks that it is.
func (s stepRunner) ownPod(name string) (events.OwnPod, progress) {
	remaking := s.awaitOwnerOf(name)
	if !remaking.done() {
		return events.OwnPod{}, remaking
	}
	item := s.itemNamed(name)
	namespace, _ := document.Path{"namespace"}.Get(item)
	owners := s.podOwners(func(ref events.Ref, _ string) bool {
		return mayOwnPod(ref, name) && (namespace == nil || namespace == ref.Namespace)
	})
	if len(owners) == 0 {
		return events.OwnPod{}, fail(events.ReasonNoSuchPod, "the instance has no pod %q; %s", name, s.describeWorkloads())
	}
	if slices.ContainsFunc(owners, func(owner events.Workload) bool { return owner.Object.Namespace != owners[0].Object.Namespace }) {
		return events.OwnPod{}, fail(events.ReasonInvalid, "the instance may have a pod %s in several namespaces; take it from a forEach over pods()", name)
	}
	return events.OwnPod{Name: name, Workloads: owners}, progress{}
}

// itemNamed gives the step's present item if that came from pods() and is the pod with this name, or else nil.
func (s stepRunner) itemNamed(pod string) any {
	if !s.definition.ItemsArePods() {
		return nil
	}
	item := s.variables(len(s.step.work().Outputs))[expr.VarItem]
	if text, _ := item.(string); text != pod && nameOf(item) != pod {
		return nil
	}
	return item
}

// namesDeletedPod reports whether a step has failed for a pod that is gone for good, and would name the same one in any further attempt.
func namesDeletedPod(definition *workflow.Step, cause events.Problem) bool {
	if definition == nil || cause.Reason != events.ReasonPodDeleted {
		return false
	}
	traits := definition.Verb.Traits()
	return (traits.RunsInPod || traits.Evicts) && (definition.ItemsArePods() || definition.PodsInAttempt == nil)
}

func (s stepRunner) describeWorkloads() string {
	var names []string
	for _, workload := range s.podOwners(func(ref events.Ref, _ string) bool { return ref.IsWorkload() }) {
		names = append(names, workload.Object.String())
	}
	if names == nil {
		return "none of its workloads exists yet"
	}
	return "only the pods of " + strings.Join(names, ", ") + " are its own"
}
