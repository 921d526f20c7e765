package sim

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const membersDown = "members down"

// podLedger is what has been done in and to pods. A restore of etcd empties it, since that takes the checkpoints back too.
type podLedger struct {
	// repeats counts the times that a step has rightly begun again: by retries, for another item, or at a person's request.
	repeats   map[stepOfRun]int
	attemptOf map[string]attempt // by the id of a command
	ran       map[attempt]bool
	// down has the evicted pods whose successors are not yet ready.
	down []evicted
}

type stepOfRun struct {
	life *life
	events.StepID
}

type attempt struct {
	stepOfRun
	ofStep, ofRun int
}

type evicted struct {
	// group is the step's group, or else the step.
	group           stepOfRun
	controller, pod string
	// parallel is how many of the group's pods may be down.
	parallel int
}

func newPodLedger() podLedger {
	return podLedger{repeats: map[stepOfRun]int{}, attemptOf: map[string]attempt{}, ran: map[attempt]bool{}}
}

func (p *podLedger) note(l *life, event events.Event) {
	switch e := event.(type) {
	case events.StepRetried:
		p.repeats[stepOfRun{l, e.StepID}]++
	case events.ItemFinished:
		p.repeats[stepOfRun{l, e.StepID}]++
	case events.RunResumed:
		p.repeats[stepOfRun{l, events.StepID{Run: e.Run}}]++
	case events.CommandIssued:
		if step := (stepOfRun{l, events.StepID{Run: e.Run, Step: e.Step}}); e.Traits().AtMostOnce {
			p.attemptOf[e.ID] = attempt{step, p.repeats[step], p.repeats[stepOfRun{l, events.StepID{Run: e.Run}}]}
		}
	}
}

func (c *checker) ranInPod(order executor.Order, pod kube.Object) {
	l := c.byID[order.Instance.Incarnation()]
	if live := c.hub.FindUID(pod.UID); live != nil && !c.ownsPod(l, live) {
		c.fail(isolation, "%s ran a command in %s, which is not its own", l.key, live.Key)
	}
	attempt, known := c.pods.attemptOf[order.Command.ID]
	if known && c.pods.ran[attempt] {
		c.fail(deduplication, "step %s of %s ran its command twice in one attempt", order.Command.Step, l.key)
	}
	c.pods.ran[attempt] = true
}

// ownsPod gives a pod whose owner has just gone the benefit of the doubt.
func (c *checker) ownsPod(l *life, object *model.Object) bool {
	if w := c.works[object.UID]; object.UID == l.instance.UID || w != nil && w.life == l || c.copies[object.UID] == l {
		return true
	}
	if len(object.OwnerReferences) == 0 {
		return l.orphaned
	}
	owner := c.hub.FindUID(string(object.OwnerReferences[0].UID))
	return owner == nil || c.ownsPod(l, owner)
}

func controllerOf(pod *model.Object) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	return string(pod.OwnerReferences[0].UID)
}

func (c *checker) evicted(l *life, command events.Command, pod *model.Object) {
	if !c.ownsPod(l, pod) {
		c.fail(noWrongDelete, "%s evicted %s, which is not its own", l.key, pod.Key)
	}
	c.giveCause()
	l.succeeded[c.stepOf[command.ID]] = true
	step := c.revisionOf(l).Plan(l.plans[command.Run]).Step(command.Step)
	if step == nil || l.skipped {
		return
	}
	name, allowed := command.Step, 1
	if step.Group != nil {
		var err error
		allowed, err = step.Group.ParallelIn(func(string) (any, bool) { return nil, false })
		if err != nil { // only a literal is known here
			return
		}
		name, _, _ = workflow.SplitStepName(name)
	}
	group := stepOfRun{l, events.StepID{Run: command.Run, Step: name}}
	c.pods.down = append(c.pods.down, evicted{group, controllerOf(pod), pod.Name, allowed})
	if down := c.pods.downIn(group); len(down) > allowed {
		c.fail(membersDown, "step %s of %s has %d pods down at once, and its parallel is %d", name, l.key, len(down), allowed)
	}
}

func (p *podLedger) downIn(group stepOfRun) []evicted {
	return where(p.down, func(other evicted) bool { return other.group == group })
}

// checkRoomForItem catches a group that goes on too early, even if the successor is ready before the next eviction.
func (c *checker) checkRoomForItem(l *life, e events.ItemStarted) {
	if down := c.pods.downIn(stepOfRun{l, e.StepID}); len(down) > 0 && len(down) >= down[0].parallel && !l.skipped {
		c.fail(membersDown, "step %s of %s began item %s while %s had no successor that was ready", e.Step, l.key, e.Item, down[0].pod)
	}
}

// notePods takes a pod that becomes ready for a successor. A workload that is changed or deleted may need none.
func (p *podLedger) notePods(change model.Change) {
	object := change.Object()
	switch {
	case len(p.down) == 0 || change.Before == nil:
	case object.Key.Group == "apps" && (change.After == nil || change.After.Generation != change.Before.Generation):
		p.down = nil
	case object.Key.Kind == "Pod" && change.After != nil && kube.Holds(object.Tree, "Ready") && !kube.Holds(change.Before.Tree, "Ready"):
		i := slices.IndexFunc(p.down, func(e evicted) bool {
			return e.controller == controllerOf(object) && (e.pod == object.Name || object.OwnerReferences[0].Kind != "StatefulSet")
		})
		if i >= 0 {
			p.down = slices.Delete(p.down, i, i+1)
		}
	}
}
