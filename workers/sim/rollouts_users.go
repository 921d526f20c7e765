package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// The first three of each are in every script.
var (
	fleetActions = []*kind{
		{"edit the Workflow", 6, (*simulation).editWorkflow},
		{"update", 2, (*simulation).updateInstance},
		{"wait for a timeout", 2, func(s *simulation, _ *rand.Rand) bool { s.runFor(6 * time.Minute); return true }},
		{"make a request of the Workflow", 3, (*simulation).steerRollout},
		{"create", 2, (*simulation).createInstance},
		{"delete", 1, (*simulation).deleteShop},
		{"suspend or resume", 2, (*simulation).suspendShop},
		{"pin or unpin", 2, (*simulation).pinShop},
		{"rename the Workflow", 2, (*simulation).renameFleet},
	}
	// Only a revision makes a fleet's workloads fail.
	fleetFaults = slices.Concat(
		[]*kind{{faultRollback, 4, (*simulation).rollBackBus}},
		slices.DeleteFunc(slices.Clone(faults), func(k *kind) bool {
			return slices.Contains([]string{faultRollback, faultPodsDie, faultWorkload, faultCutOff, faultHandler}, k.name)
		}),
		[]*kind{{faultDamage, 1, (*simulation).damageRollout}},
	)
)

func (s *simulation) fleetWorkflow() *model.Object {
	return s.findWorkflow(s.suite.revisions[0].Name)
}

// renameSuffix follows a Workflow's first name in its later ones.
const renameSuffix = "-renamed"

// findWorkflow gives the Workflow that first had a name. Of two that share it during a rename, that is the new one.
func (s *simulation) findWorkflow(name string) *model.Object {
	for renames := s.renames; renames > 0; renames-- {
		if object := s.hub.Find(workflowKey(name + renameSuffix + strconv.Itoa(renames))); object != nil {
			return object
		}
	}
	return s.hub.Find(workflowKey(name))
}

// renameFleet applies the Workflow under a new name and prunes the old, as one command would.
func (s *simulation) renameFleet(*rand.Rand) bool {
	old := s.fleetWorkflow()
	if kube.TextAt(old.Tree, "status", "revision") == "" || old.Terminating() {
		return false
	}
	s.renames++
	name, spec := s.suite.revisions[0].Name+renameSuffix+strconv.Itoa(s.renames), model.Clone(kube.MapAt(old.Tree, "spec"))
	spec["formerly"] = list{old.Name}
	s.tell(userActor, "renames Workflow/%s to %s", old.Name, name)
	manifest := tree{"apiVersion": old.Tree["apiVersion"], "kind": old.Tree["kind"], "metadata": tree{"name": name}, "spec": spec}
	if _, err := s.user(s.hub).Insert(workflowKey(name), manifest); err != nil {
		return false
	}
	s.user(s.hub).Remove(old, metav1.DeletePropagationBackground)
	return true
}

// raiseFleet comes before the script, so that every edit meets instances that are well.
func (s *simulation) raiseFleet() {
	for _, g := range s.suite.instances {
		s.create(g, nil)
	}
	s.settle()
}

// otherShop picks one of those that are not steady.
func (s *simulation) otherShop(random *rand.Rand) (*life, *model.Object) {
	l, ok := pick(random, slices.DeleteFunc(slices.Clone(s.checker.lives), func(l *life) bool {
		return !s.checker.alive(l) || !slices.Contains(otherShops, l.key.Name)
	}))
	if !ok {
		return nil, nil
	}
	return l, s.checker.object(l)
}

func (s *simulation) deleteShop(random *rand.Rand) bool {
	l, object := s.otherShop(random)
	if l != nil {
		s.user(s.hub).Remove(object, metav1.DeletePropagationBackground)
	}
	return l != nil
}

func (s *simulation) suspendShop(random *rand.Rand) bool {
	l, _ := s.otherShop(random)
	if l == nil {
		return false
	}
	if s.reader.state(l.instance).Suspended {
		return s.request(l, events.Request{Action: events.ActionResume})
	}
	return s.request(l, events.Request{Action: events.ActionSuspend})
}

func (s *simulation) pinShop(random *rand.Rand) bool {
	l, object := s.otherShop(random)
	if l == nil {
		return false
	}
	if object.Annotations[events.AnnotationRevision] != "" {
		return s.unpin(object)
	}
	pin, _ := pick(random, []string{events.LatestRevision, s.revisionOf(l).Hash, s.suite.revisions[0].Hash, "0123456789abcdef"})
	l.wasPinned = true
	return s.user(s.hub).Edit(object, func(tree map[string]any) { model.Set(tree, pin, "metadata", "annotations", events.AnnotationRevision) }) == nil
}

func (s *simulation) unpin(object *model.Object) bool {
	return s.user(s.hub).Edit(object, func(tree map[string]any) {
		delete(kube.MapAt(tree, "metadata", "annotations"), events.AnnotationRevision)
	}) == nil
}

// steerRollout mostly asks for what the rollout waits for, and sometimes for anything.
func (s *simulation) steerRollout(random *rand.Rand) bool {
	action := wayOn(s.fleetWorkflow())
	if action == "" || random.IntN(3) == 0 {
		action, _ = pick(random, []events.Action{
			events.ActionApprove, events.ActionReject, events.ActionRetry, events.ActionSuspend, events.ActionSuspend, events.ActionResume,
		})
	}
	s.checker.noteRequest(action)
	return s.askWorkflow(s.fleetWorkflow(), action)
}

func (s *simulation) damageRollout(random *rand.Rand) bool {
	records := s.records(store.Filter{Rollouts: true})
	lost, ok := pick(random, records[:max(0, len(records)-1)])
	if !ok {
		return false
	}
	s.strike(faultDamage, "record %d of the rollout history is damaged", lost.Record.Position)
	s.damage(lost)
	return true
}

// mendFleet lets a bad edition do its worst. Users then apply a good one, and take their pins off.
func (s *simulation) mendFleet() {
	if s.suite.fleet == nil || s.failure != nil {
		return
	}
	for range 1 + s.suite.fleet.maxFailures {
		s.runFor(6 * time.Minute)
	}
	s.rest()
	s.checker.checkShopsAreAlive()
	if isBad(editionIn(kube.MapAt(s.fleetWorkflow().Tree, "spec"))) {
		good, _ := pick(s.random, slices.DeleteFunc(slices.Clone(s.suite.editions), func(e *edition) bool { return isBad(editionIn(e.spec)) }))
		s.rewrite(good)
	}
	for _, l := range s.checker.lives {
		if object := s.checker.object(l); object != nil && object.Annotations[events.AnnotationRevision] != "" {
			s.unpin(object)
		}
	}
	s.settle()
}
