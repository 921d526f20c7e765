package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	prose "github.com/reckon-dev/reckon/projections/story"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are the stories of objects that bear a stamp and are in no inventory.

// restoreUnseenIn restores etcd, and keeps the bridge from seeing what that did to one kind until the history has been reopened.
func (s scene) restoreUnseenIn(kind string, restore func()) {
	s.t.Helper()
	if !s.state().Ended {
		s.t.Fatal("the history has not ended")
	}
	watches := slices.DeleteFunc(slices.Clone(s.bridge().watches), func(w *watch) bool { return w.of.Kind != kind })
	for _, w := range watches {
		w.busy = true
	}
	restore()
	s.lastEffect = s.now.Add(time.Minute) // Nothing is written until the bridge has compared.
	s.await("a history that is reopened", func(*model.Object) bool { return !s.state().Ended })
	for _, w := range watches {
		w.busy = false
	}
}

func TestAChildThatARestoreBringsBackWithItsWorkflowIsNotSwept(t *testing.T) {
	d := designOf(settings)
	d.attached = true
	directDesign(t, d, func(s scene) {
		s.settle()
		restore := s.backUp()
		s.deleteWorkflow(s.random)
		s.settle()
		s.restoreUnseenIn("Workflow", restore)
	})
}

func TestAnAbandonedChildThatARestoreBringsBackWithItsInstanceIsNotSwept(t *testing.T) {
	directDesign(t, designOf(settings), func(s scene) {
		s.awaitCommand()
		s.crashWorker()
		s.await("a child", s.made)
		s.settle()
		restore, kind := s.backUp(), s.instance().Key.Kind
		_ = s.user(s.hub).Edit(s.childOf(settings), func(tree map[string]any) { model.Set(tree, []any{"example.com/slow"}, "metadata", "finalizers") })
		s.remove(s.instance())
		s.settle()
		s.ask(events.ActionAbandon)
		s.settle()
		s.restoreUnseenIn(kind, restore)
	})
}

// wantTold holds that the histories tell of something exactly once, also after a restart.
func (s scene) wantTold(text string) {
	s.t.Helper()
	s.settle()
	s.stopAll()
	s.startAll()
	s.settle()
	var told strings.Builder
	narrators := map[events.HistoryID]*prose.Narrator{}
	for _, stored := range slices.DeleteFunc(s.records(store.Filter{}), func(stored events.Stored) bool { return stored.History.Rollout }) {
		if narrators[stored.History] == nil {
			narrators[stored.History] = &prose.Narrator{}
		}
		lines, err := narrators[stored.History].Next(stored.Record)
		if err != nil {
			s.t.Fatal(err)
		}
		for _, line := range prose.Concise(lines) {
			told.WriteString(line.Text + "\n")
		}
	}
	if count := strings.Count(told.String(), text); count != 1 {
		s.t.Fatalf("the histories have %q %d times; failure: %+v\n%s", text, count, s.failure, &told)
	}
}

func TestAClaimThatIsCreatedLateIsToldOfOnce(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		land := s.holdUpCreate("PersistentVolumeClaim/a-volume")
		s.settle()
		s.remove(s.instance())
		s.settle()
		land()
		s.wantTold("PersistentVolumeClaim/a-volume is kept: it was restored from a backup or made by a write that arrived late")
	})
}

func TestAnAdoptionIsWithdrawnOnceARestoreHasTakenTheInstanceAway(t *testing.T) {
	adopted := volume
	adopted.adopt = true
	directDesign(t, designOf(adopted), func(s scene) {
		s.settle()
		restore := s.backUp()
		s.remove(s.instance())
		s.settle()
		s.create(s.suite.instances[0], nil)
		s.await("a create", func(*model.Object) bool {
			return slices.ContainsFunc(s.tasks, func(t *task) bool { return t.order != nil })
		})
		s.bridge().deaf++
		restore()
		s.settle()
		s.bridge().deaf--
		s.wantTold("no longer adopting PersistentVolumeClaim/a-volume, since the instance has gone")
	})
}

func TestAJobWhoseHistoryIsLostIsReleasedInItsSuccessors(t *testing.T) {
	task := resourceDesign{sort: aJob, id: "task", name: "task"}
	directDesign(t, designOf(task), func(s scene) {
		isJob := func(object *model.Object) bool { return object.HasFinalizer(events.JobFinalizer) }
		s.await("a Job", isJob)
		job := s.hub.Objects()[slices.IndexFunc(s.hub.Objects(), isJob)].Key
		s.stopAll()
		s.orphan()
		s.removeFinalizer(s.random)
		s.wipe()
		s.create(s.suite.instances[0], nil)
		s.settle()
		s.remove(s.hub.Find(job))
		s.wantTold("taking Reckon's finalizer off " + job.String() + ": someone has deleted it, and the history of the earlier instance")
	})
}

func TestAPasswordThatAPersonHasRestoredIsNotTakenForALateCreate(t *testing.T) {
	login := resourceDesign{sort: aPassword, id: "login", name: "login"}
	directDesign(t, designOf(login), func(s scene) {
		s.traps = []trap{{fault: faultLostAnswer, mishap: loseAnswer, classes: writes, only: "apply Secret/a-login"}}
		s.settle()
		if len(s.traps) > 0 {
			s.t.Fatal("the create was never in doubt")
		}
		secret := s.childOf(login)
		s.remove(s.instance())
		s.settle()
		restored := s.addStranger(s.hub, secret.Key, secret, map[string]any{"labels": kube.ValueAt(secret.Tree, "metadata", "labels")})
		s.copies[restored.UID] = s.checker.lives[0]
		s.wantTold("it was restored from a backup or made by a write that arrived late")
	})
}

func TestAJobThatIsLeftInATargetWithItsFinalizerCanBeDeleted(t *testing.T) {
	task := resourceDesign{sort: aJob, id: "task", name: "task", remote: true}
	directDesign(t, designOf(task), func(s scene) {
		edge, key := s.sites[1], model.Key{Group: "batch", Kind: "Job", Namespace: defaultNamespace, Name: "a-task"}
		s.settle()
		s.orphan()
		s.settle()
		_ = s.user(edge).Edit(edge.Find(key), func(tree map[string]any) { model.Set(tree, []any{events.JobFinalizer}, "metadata", "finalizers") })
		s.user(edge).Remove(edge.Find(key), metav1.DeletePropagationBackground)
		if edge.Find(key) == nil {
			t.Fatal("it went at once")
		}
		s.settle()
		if job := edge.Find(key); job != nil {
			t.Fatalf("it still has %v", job.Finalizers)
		}
	})
}

func TestAPasswordThatWasKeptInDoubtIsNotSweptAfterAReturn(t *testing.T) {
	login := resourceDesign{sort: aPassword, id: "login", name: "login"}
	d := designOf(login)
	d.attached = true
	directDesign(t, d, func(s scene) {
		selectAs := func(value string) {
			_ = s.user(s.hub).Edit(s.instance(), func(tree map[string]any) { model.Set(tree, value, "metadata", "labels", "managed") })
		}
		s.await("the Secret", func(object *model.Object) bool { return object == s.childOf(login) })
		s.stopAll()
		s.checker.lives[0].unselected = true
		selectAs("false")
		s.startAll()
		s.stopOutages()
		s.settle()
		selectAs("true")
		s.await("a return", func(*model.Object) bool { return !s.state().Ended })
		selectAs("false")
		s.settle()
		if s.childOf(login) == nil {
			t.Fatalf("it has gone; failure: %+v", s.failure)
		}
	})
}
