package sim

import (
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are the stories that one seed in tens of thousands has found, and others of their kinds.

func TestADeletionThatWasOnlyObservedIsReadBeforeDataGoes(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		s.settle()
		restore := s.backUp()
		s.set("value", "two")
		release := s.holdAnswer("get " + s.instance().Key.String())
		s.processes[len(s.processes)-1].dead = true // A rival would delete the claim in time.
		s.remove(s.instance())
		s.settle()
		s.bridge().deaf++
		restore()
		release()
		s.settle()
		s.bridge().deaf--
	})
}

func TestAnOrphanThatARestoreBringsBackIsNotSwept(t *testing.T) {
	directDesign(t, designOf(settings), func(s scene) {
		s.settle()
		s.stopAll()
		s.orphan()
		restore := s.backUp()
		s.remove(s.childOf(settings))
		s.startAll()
		s.settle()
		restore()
	})
}

func TestAnOrphanThatARestoreBringsBackDuringTheTeardownIsKept(t *testing.T) {
	slow := resourceDesign{sort: aConfigMap, id: "slow", name: "slow"}
	directDesign(t, designOf(settings, slow), func(s scene) {
		s.settle()
		s.stopAll()
		s.orphan()
		_ = s.user(s.hub).Edit(s.childOf(slow), func(tree map[string]any) { model.Set(tree, []any{"example.com/slow"}, "metadata", "finalizers") })
		s.remove(s.childOf(slow))
		restore := s.backUp()
		s.remove(s.childOf(settings))
		s.startAll()
		s.settle()
		restore()
		s.stopOutages()
		_ = s.user(s.hub).Edit(s.childOf(slow), func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "finalizers") })
	})
}

func (s scene) ask(action events.Action) {
	s.request(s.checker.lives[len(s.checker.lives)-1], events.Request{Action: action})
}

func TestAnAdoptionThatARestoreTakesBackIsMadeAgain(t *testing.T) {
	directDesign(t, designOf(settings), func(s scene) {
		s.settle()
		s.takeName(s.random)
		s.settle()
		restore := s.backUp()
		s.ask(events.ActionAdopt)
		s.settle()
		restore()
	})
}

func TestWhatAnInstanceAdoptedIsLeftAloneOnceARestoreHasTakenTheInstanceAway(t *testing.T) {
	directDesign(t, designOf(settings), func(s scene) {
		s.settle()
		child := s.childOf(settings)
		s.remove(s.instance())
		s.settle()
		s.addStranger(s.hub, child.Key, child, map[string]any{})
		restore := s.backUp()
		s.create(s.suite.instances[0], nil)
		s.settle()
		s.ask(events.ActionAdopt)
		s.await("an adopted object", s.made)
		s.settle()
		restore()
	})
}

// holdUpCreate returns what lets the first apply of an object land.
func (s scene) holdUpCreate(object string) func() {
	s.traps = []trap{{fault: faultLateCall, mishap: landLate, classes: writes, only: "apply " + object}}
	s.await("a create that is held up", func(*model.Object) bool { return len(s.alarms) > 0 })
	land := s.alarms[0].ring
	s.alarms = nil
	return land
}

func TestANamespaceIsKeptWithDataInItThatNoQuestionNamed(t *testing.T) {
	space := resourceDesign{sort: aNamespace, id: "space", name: "space", ifEnabled: true}
	inner := resourceDesign{sort: aClaim, id: "inner", name: "inner", inside: space.id}
	key := model.Key{Kind: "PersistentVolumeClaim", Namespace: "a-space", Name: "a-inner"}
	directDesign(t, designOf(space, inner), func(s scene) {
		land := s.holdUpCreate(key.String())
		s.settle()
		s.set("enabled", false)
		s.settle()
		s.remove(s.hub.Find(key))
		s.settle()
		land()
	})
}

func (s scene) awaitStartedJob() {
	s.t.Helper()
	s.await("a Job that has started", func(*model.Object) bool {
		return slices.ContainsFunc(s.state().Objects.Sorted(), func(entry *engine.Entry) bool { return entry.Job.Started })
	})
}

func TestAOnceJobThatEndsAsADeletionIsSeenIsDoneIfTheInstanceComesBack(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("deploy", aOnceJob)}
	directDesign(t, d, func(s scene) {
		restore := s.backUp()
		s.awaitStartedJob()
		s.stopAll()
		s.settle()
		s.remove(s.instance())
		s.startAll()
		s.settle()
		restore()
	})
}

func TestAOnceJobThatEndedDuringASuspensionIsDoneAlthoughItsRunIsCancelled(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("deploy", aOnceJob)}
	directDesign(t, d, func(s scene) {
		s.awaitStartedJob()
		s.stopAll()
		s.settle()
		s.ask(events.ActionSuspend)
		s.startAll()
		s.settle()
		s.ask(events.ActionCancel)
	})
}

func TestAClaimThatIsDeletedForAnotherClassIsMadeWithThatClass(t *testing.T) {
	classed := volume
	classed.classed = true
	d := designOf(classed)
	d.plans = []planDesign{planOf("update", aSleep)}
	d.plans[0].onFailure = "rollback"
	directDesign(t, d, func(s scene) {
		s.settle()
		s.set("class", "fast")
		s.rest()
		s.remove(s.childOf(classed))
		s.rest()
		s.ask(events.ActionRetry)
		s.rest()
		s.request(s.checker.lives[0], approval(s.state()))
		s.rest()
		if !saysReady(s.instance()) {
			s.t.Fatalf("the instance is not ready: %v", kube.Condition(s.instance().Tree, "Ready"))
		}
	})
}

func TestASecretWhoseCreationWasNeverRecordedIsKeptWhenARestoreBringsItBack(t *testing.T) {
	login := resourceDesign{sort: aPassword, id: "login", name: "login"}
	directDesign(t, designOf(login), func(s scene) {
		s.await("a Secret", s.made)
		s.stopAll()
		s.remove(s.instance())
		restore := s.backUp()
		s.startAll()
		s.settle()
		restore()
		s.stopOutages()
		s.settle()
		if s.childOf(login) == nil {
			s.t.Fatal("the Secret was taken for a late create, and swept")
		}
	})
}

func TestASuccessorDoesNotWaitForARestoredSecretThatIsKept(t *testing.T) {
	login := resourceDesign{sort: aPassword, id: "login", name: "login"}
	directDesign(t, designOf(login), func(s scene) {
		s.holdUpCreate("Secret/a-login") // which puts it in doubt
		s.settle()
		s.stopAll()
		s.remove(s.instance())
		restore := s.backUp()
		s.remove(s.childOf(login))
		s.startAll()
		s.settle()
		restore()
	})
}

// restarting has a deploy that evicts the pod of a StatefulSet.
func restarting() design {
	d := designOf(resourceDesign{sort: aStatefulSet, id: "members", name: "members"})
	d.plans = []planDesign{{name: "deploy", steps: []stepDesign{{sort: aRestart, name: "member", resource: "members"}}}}
	return d
}

func (s scene) awaitEviction(evicted bool) {
	s.t.Helper()
	s.await("an eviction", func(*model.Object) bool {
		return slices.ContainsFunc(s.state().Commands(), func(pending *engine.Pending) bool {
			return pending.Eviction != nil && pending.Eviction.Evicted == evicted
		})
	})
}

func TestAnEvictWaitsForThePodOfAWorkloadThatWasMadeAgain(t *testing.T) {
	directDesign(t, restarting(), func(s scene) {
		s.awaitEviction(true)
		s.remove(s.hub.Find(model.Key{Group: "apps", Kind: "StatefulSet", Namespace: defaultNamespace, Name: "a-members"}))
	})
}

func TestAnEvictionThatARestoreTakesBackIsMadeAgain(t *testing.T) {
	directDesign(t, restarting(), func(s scene) {
		s.awaitEviction(false)
		restore := s.backUp()
		s.awaitEviction(true)
		restore()
	})
}
