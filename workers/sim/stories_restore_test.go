package sim

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are the stories in which etcd or JetStream goes back in time.

func TestADeletionThatARestoreTakesBackIsNotWaitedFor(t *testing.T) {
	direct(t, "holds", func(s scene) {
		s.settle()
		restore := s.backUp()
		s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationBackground)
		s.awaitEntry("a child that is being deleted", func(entry *engine.Entry) bool { return entry.Deleting })
		restore()
	})
}

func TestAJobWhoseStartARestoreTakesBackIsStartedAgain(t *testing.T) {
	direct(t, "plans", func(s scene) {
		s.await("a suspended Job", func(object *model.Object) bool { return object.Key.Kind == "Job" })
		restore := s.backUp()
		s.awaitEntry("a recorded start", func(entry *engine.Entry) bool { return entry.Job.Started })
		restore()
	})
}

func TestARestoreThatTheBridgeCannotNoticeIsRepaired(t *testing.T) {
	direct(t, "trio", func(s scene) {
		restore := s.backUp()
		s.await("a history", func(*model.Object) bool { return s.reader.state(s.checker.lives[0].instance).Position > 0 })
		bridge := s.processes[0]
		bridge.deaf++
		s.settle()
		restore()
		bridge.deaf--
	})
}

func TestAJobWhoseHistoryIsLostCanStillBeDeleted(t *testing.T) {
	direct(t, "attached", func(s scene) {
		s.await("a Job", func(object *model.Object) bool { return object.Key.Kind == "Job" })
		s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationBackground)
		s.rollBack(&model.Log{})
	})
}

func TestASuccessorThatARestoreTakesBackIsNotLookedAtWithoutEnd(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationBackground)
		s.awaitCommand()
		s.bridge().deaf++
		restore := s.backUp()
		s.removeFinalizer(s.random)
		s.create(s.suite.instances[0], nil)
		s.await("a child of the successor", func(object *model.Object) bool { return object.OwnedBy(s.instance().UID) })
		restore()
		s.settle()
		s.bridge().deaf--
	})
}

func TestAHistoryThatEndedAndRecoveredIsReadWholeAfterARestart(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		restore := s.backUp()
		s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationBackground)
		s.settle()
		ended := s.log.Backup()
		restore()
		s.settle()
		s.rollBack(&ended)
	})
}

func TestInputsThatGoBackToTheCheckpointsAreRepairedTo(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		s.request(s.checker.lives[0], events.Request{Action: events.ActionSuspend})
		s.settle()
		s.update(s.suite.instances[0], s.instance(), s.random)
		s.rollBack(&model.Log{})
		s.settle()
		s.update(s.suite.instances[0], s.instance(), s.random)
		s.user(s.hub).Remove(s.first(), metav1.DeletePropagationBackground)
	})
}

func TestABridgeThatCrashesAsItBeginsAnEpochDoesNotGoBackToTheOldOne(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		restore := s.backUp()
		_ = s.user(s.hub).Edit(s.instance(), func(tree map[string]any) { model.Set(tree, "x", "metadata", "labels", "lost") })
		s.settle()
		instances := events.Watch{Target: events.Local, Role: events.RoleInstance, Group: s.instance().Key.Group, Kind: s.instance().Key.Kind}
		old := s.log.Latest(&instances)[0].Epoch
		restore()
		s.await("a new epoch", func(*model.Object) bool {
			return slices.ContainsFunc(s.log.Latest(&instances), func(last model.Published) bool { return last.Epoch > old })
		})
		s.bridge().dead = true
		s.settle()
		for range 3 {
			s.update(s.suite.instances[0], s.instance(), s.random)
		}
		s.startBridge(s.hub)
	})
}

func TestAResumedWatchDoesNotOverwriteTheSignsOfARestore(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		restore := s.backUp()
		for _, value := range []string{"x", "y", "z"} {
			_ = s.user(s.hub).Edit(s.instance(), func(tree map[string]any) { model.Set(tree, value, "metadata", "labels", "lost") })
		}
		s.await("an observation", func(*model.Object) bool {
			return slices.ContainsFunc(s.log.Latest(nil), func(last model.Published) bool { return last.ResourceVersion == s.instance().Version() })
		})
		s.bridge().dead = true
		s.settle()
		restore()
		s.update(s.suite.instances[0], s.instance(), s.random)
		s.startBridge(s.hub)
	})
}

func TestWhatALostHistoryMadeOnATargetThatIsNoLongerSelectedIsRemoved(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		directOver(t, "fleet", 1, 6, func(s scene) {
			s.settle()
			s.killWorker()
			s.relabelTarget(s.random)
			if s.rollBack(&model.Log{}); deleted {
				s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationBackground)
			}
		})
	}
}

func TestAResponseIsNotTakenForAnotherChangeAtItsVersionAfterARestore(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		s.request(s.checker.lives[0], events.Request{Action: events.ActionRetry})
		s.await("an answer", func(*model.Object) bool { return len(s.state().Answers) > 0 })
		s.bridge().deaf++
		restore := s.backUp()
		s.settle()
		lost := s.instance().Version()
		for restore(); s.instance().Version() < lost; {
			s.update(s.suite.instances[0], s.instance(), s.random)
		}
		s.bridge().deaf--
	})
}

func TestAHoldOnADeletedObjectOutlastsAWipe(t *testing.T) {
	direct(t, "tenancy", func(s scene) {
		s.create(s.suite.instances[1], nil)
		s.settle()
		s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationBackground)
		s.settle()
		s.rollBack(&model.Log{})
		if s.settle(); s.instance() == nil {
			s.t.Fatal("the Pool has gone while a Tenancy holds it")
		}
		if tenancy := s.hub.Find(s.suite.instances[1].key); !kube.Holds(tenancy.Tree, "Ready") {
			s.t.Fatalf("the Tenancy has not recovered: %v", kube.Condition(tenancy.Tree, "Ready"))
		}
	})
}

func TestAnInstanceThatARestoreBringsBackStillHoldsADeletedObject(t *testing.T) {
	direct(t, "tenancy", func(s scene) {
		tenancy := func() *model.Object { return s.hub.Find(s.suite.instances[1].key) }
		s.create(s.suite.instances[1], nil)
		s.settle()
		s.remove(s.instance())
		s.settle()
		restore := s.backUp()
		s.remove(tenancy())
		s.await("the Tenancy's end", func(*model.Object) bool { return tenancy() == nil })
		restore()
		s.settle()
		if s.instance() == nil || !kube.Holds(tenancy().Tree, "Ready") {
			s.t.Fatalf("the Tenancy has lost its Pool: %v", kube.Condition(tenancy().Tree, "Ready"))
		}
	})
}

func TestACopyThatTakesThePlaceOfARestoredChildIsNotSwept(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationBackground)
		restore := s.backUp()
		s.settle()
		restore()
		s.lastEffect = s.now.Add(time.Minute) // Nothing is written until the bridge has compared.
		s.pace.chores = 0                     // The garbage collector would be there first.
		s.await("a sweep", func(*model.Object) bool {
			return slices.ContainsFunc(s.tasks, func(t *task) bool { return t.order != nil && s.first() != nil && t.order.Command.UID == s.first().UID })
		})
		first := s.first()
		s.pace.chores = briskWeight
		s.user(s.hub).Remove(first, metav1.DeletePropagationBackground)
		s.addStranger(s.hub, first.Key, first, map[string]any{"labels": kube.ValueAt(first.Tree, "metadata", "labels")})
	})
}

func TestAJobWhoseCreationARollbackHasWithoutItsResultIsTakenUp(t *testing.T) {
	direct(t, "plans", func(s scene) {
		s.awaitEntry("a Job that is yet to be made", func(entry *engine.Entry) bool { return entry.IsJob() && entry.UID == "" })
		saved := s.log.Backup()
		s.awaitEntry("a recorded start", func(entry *engine.Entry) bool { return entry.Job.Started })
		s.rollBack(&saved)
	})
}

func TestAListAfterARestoreOutranksTheWorldsTerminatingCopy(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		s.settle()
		restore := s.backUp()
		_ = s.user(s.hub).Edit(s.childOf(volume), func(tree map[string]any) { model.Set(tree, []any{"example.com/slow"}, "metadata", "finalizers") })
		s.remove(s.instance())
		s.awaitEntry("a claim that is being deleted", func(entry *engine.Entry) bool { return entry.Deleting })
		s.settle()
		s.bridge().deaf++
		restore()
		s.killWorker()
		s.startWorker()
		s.settle()
		if state := s.state(); state.Deletion != nil || state.Objects.Sorted()[0].Deleting {
			s.t.Fatalf("the restore has taken both deletions back, but the history has %+v and %+v", state.Deletion, state.Objects.Sorted()[0])
		}
		s.bridge().deaf--
	})
}
