package engine

import (
	"slices"
	"strconv"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// statusLag is the pause between the two looks at a ready successor. If a pod is replaced quickly, its
// workload's status may not yet show that it went, and would do so once the step was over.
const statusLag = time.Second

// evict sends one command for each stage of an [events.Eviction]. That outlasts the attempt, so a
// retry goes on waiting for the successor and does not restart it too.
func (s stepRunner) evict() progress {
	if result, sent := s.awaitReply(); sent {
		return result
	}
	eviction := s.step.work().Eviction
	if eviction == nil {
		name, err := s.definition.Body.Text(s.scope())
		if err != nil {
			return s.renderer.explain(err, events.Local)
		}
		pod, result := s.ownPod(name)
		if !result.done() {
			return result
		}
		eviction = &events.Eviction{Pod: pod, Listed: s.itemNamed(name) != nil}
	}
	if eviction.Replaced {
		return progress{}
	}
	remaking := s.awaitOwnerOf(eviction.Pod.Name)
	if !remaking.done() {
		return remaking
	}
	if eviction.Ready {
		due := s.awaitDeadline(s.step.work().EvictionAdvanced.Add(statusLag))
		if !due {
			return wait(events.ReasonRestarting, "pod %s: its successor has just become ready", eviction.Pod.Name)
		}
	}
	return s.send(events.Command{Verb: events.VerbEvict, As: s.renderer.revision.User, Eviction: s.withPresentWorkloads(*eviction)})
}

// withPresentWorkloads follows a workload that has been deleted and made again, since the successor is then the new one's pod.
func (s *State) withPresentWorkloads(eviction events.Eviction) *events.Eviction {
	present := func(workload events.Workload) events.Workload {
		if entry := s.Objects.Get(workload.Object); entry != nil && entry.UID != "" {
			workload.UID = entry.UID
		}
		return workload
	}
	eviction.Workload, eviction.Pod.Workloads = present(eviction.Workload), slices.Clone(eviction.Pod.Workloads)
	for i, workload := range eviction.Pod.Workloads {
		eviction.Pod.Workloads[i] = present(workload)
	}
	return &eviction
}

func (f *folder) evictionAdvanced(_ *Entry, command events.Command, result events.Result) {
	if result.Eviction != nil {
		work := f.step(events.StepID{Run: command.Run, Step: command.Step}).editWork()
		work.Eviction, work.EvictionAdvanced, work.Reply = result.Eviction, f.Time, nil
	}
}

// evictionUnderWay is true from when a pod may have been evicted until its successor is ready. It is false
// while that is broken or its workload is gone, since the change that waits may be the one to mend it.
func (s *State) evictionUnderWay(eviction *events.Eviction, pending *Pending) bool {
	var reason events.Reason
	if pending != nil && pending.Delay != nil {
		reason = pending.Delay.Reason
	}
	switch {
	case eviction == nil:
		return false
	case eviction.Evicted:
		return reason != events.ReasonNotReady && (pending != nil || s.exists(eviction.Workload.Object))
	}
	return pending != nil && pending.InDoubt && reason != events.ReasonDisruptionBudget
}

// exists is for the instance and its children.
func (s *State) exists(ref events.Ref) bool {
	entry := s.Objects.Get(ref)
	return ref == s.Instance.Ref || entry != nil && entry.UID != "" && !entry.Gone
}

// Restarting reports whether the active run is restarting a pod of an object, which is then expected not to be ready.
func (s *State) Restarting(entry *Entry) bool {
	run := s.Active()
	if run == nil || !entry.Object.IsWorkload() {
		return false
	}
	return run.anyStep(func(step *Step) bool {
		switch eviction := step.work().Eviction; {
		case step.Done() || !step.Traits().Evicts:
			return false
		case eviction != nil:
			return eviction.Workload.Object == entry.Object
		}
		return run.preparesRestart(step, entry.Object)
	}) != nil
}

// preparesRestart reports whether the steps that lead up to an evict have begun. Draining a member often makes its pod unready.
func (r *Run) preparesRestart(evict *Step, workload events.Ref) bool {
	group, item, _ := workflow.SplitStepName(evict.Name)
	if group == "" {
		return r.anyStep(func(step *Step) bool {
			return step.Attempt > 0 && step.Traits().RunsInPod && slices.Contains(evict.After, step.Name)
		}) != nil
	}
	_, notNumber := strconv.Atoi(item)
	if notNumber != nil && !mayOwnPod(workload, item) {
		return false
	}
	return slices.ContainsFunc(r.stepsOfItem(group, item), func(step *Step) bool { return step.Attempt > 0 && step.Traits().HasSideEffects })
}
