package sim

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are races that seeds have found, spelled out, since a seed's meaning changes with the code.

// scene is a simulation with one instance that the test directs.
type scene struct {
	*simulation
	t *testing.T
}

func direct(t *testing.T, workflow string, script func(s scene)) {
	directOver(t, workflow, 1, 3, script)
}

// directOver plays on a number of multiples of the first schedule. A race that a script only sets up needs more than a few.
func directOver(t *testing.T, workflow string, first, count uint64, script func(s scene)) {
	r := &runner{suite: prepare(t, "testdata/sound/"+workflow+".yaml")}
	defer r.close()
	playScenes(t, r, first, count, script)
}

// directDesign plays on schedules that run the Workflow controller.
func directDesign(t *testing.T, d design, script func(s scene)) {
	r := &runner{}
	defer r.close()
	if _, err := d.suite(r); err != nil {
		t.Fatal(err)
	}
	playScenes(t, r, 2, 3, script)
}

func playScenes(t *testing.T, r *runner, first, count uint64, script func(s scene)) {
	for schedule := first; schedule <= count*first; schedule += first {
		s := r.open(schedule, true)
		s.create(s.suite.instances[0], nil)
		script(scene{s, t})
		s.conclude()
		if s.finish(); s.failure != nil {
			for _, line := range s.story.abridged() {
				t.Logf("%8.3f %-12s %s", line.Seconds, line.Actor, line.Text)
			}
			t.Fatalf("%s: %s", s.failure.Guarantee, s.failure.Message)
		}
	}
}

func (s scene) instance() *model.Object { return s.hub.Find(s.suite.instances[0].key) }

func (s scene) await(what string, holds func(*model.Object) bool) {
	s.t.Helper()
	for !slices.ContainsFunc(s.hub.Objects(), holds) {
		if !s.step() && !s.sleepUntil(s.lastEffect.Add(lull)) && (len(s.alarms) == 0 || s.failure != nil) {
			s.t.Fatalf("there is never %s; failure: %+v", what, s.failure)
		}
	}
}

func (s scene) awaitEntry(what string, holds func(*engine.Entry) bool) {
	s.t.Helper()
	s.await(what, func(*model.Object) bool {
		return slices.ContainsFunc(s.reader.state(s.checker.lives[0].instance).Objects.Sorted(), holds)
	})
}

func (s scene) made(object *model.Object) bool { return s.checker.works[object.UID] != nil }

// orphan deletes the instance, and lets the garbage collector finish before Reckon hears of it.
func (s scene) orphan() {
	s.noteOrphaning(s.instance())
	s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationOrphan)
	s.collect()
}

func (s scene) collect() {
	for len(s.hub.Chores()) > 0 {
		s.hub.Chores()[0]()
	}
}

func (s scene) crashWorker() {
	p, _ := s.anyWorker(s.random)
	s.crash(p)
}

func (s scene) killWorker() {
	p, _ := s.anyWorker(s.random)
	p.dead = true
}

// backUp returns what restores etcd.
func (s scene) backUp() func() {
	saved := s.backUpEtcd()
	return func() {
		s.restore(saved)
		s.lastEffect = s.now
	}
}

// holdAnswer has a new worker take over and wait for the answer to one call, while a rival does its work. It returns what lets the answer through.
func (s scene) holdAnswer(call string) func() {
	s.killWorker()
	s.startWorker()
	s.traps = []trap{{fault: faultSlowAnswer, mishap: slowAnswer, classes: reads, only: call}}
	s.await("a "+call, func(*model.Object) bool { return len(s.alarms) > 0 })
	release := s.alarms[0].ring
	s.alarms = nil
	return release
}

func (s scene) state() *engine.State {
	return s.reader.state(s.checker.lives[len(s.checker.lives)-1].instance)
}

func (s scene) awaitCommand() {
	s.t.Helper()
	s.await("a pending command", func(*model.Object) bool { return len(s.state().Pending) > 0 })
}

func (s scene) first() *model.Object {
	return s.hub.Find(model.Key{Kind: "ConfigMap", Namespace: defaultNamespace, Name: s.suite.instances[0].key.Name + "-first"})
}

func (s scene) bridge() *process {
	return s.processes[slices.IndexFunc(s.processes, func(p *process) bool { return p.site == s.hub && !p.dead })]
}

func TestALaggingUpdateDoesNotUndoAnOrphaning(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		s.update(s.suite.instances[0], s.instance(), rand.New(rand.NewPCG(0, 0)))
		s.await("a pending update", func(*model.Object) bool { return len(s.reader.state(s.checker.lives[0].instance).Pending) > 0 })
		s.orphan()
	})
}

func TestAChildWhoseCreationWasNeverRecordedIsOrphanedAndNotSwept(t *testing.T) {
	direct(t, "plans", func(s scene) {
		s.await("a Secret", func(object *model.Object) bool { return s.made(object) && object.Key.Kind == "Secret" })
		s.crashWorker()
		s.orphan()
	})
}

func TestOrphansThatWereOnceInDoubtAreNotSweptDuringTheTeardown(t *testing.T) {
	direct(t, "plans", func(s scene) {
		s.await("a child", s.made)
		s.crashWorker()
		s.await("a ready instance", func(object *model.Object) bool { return object == s.instance() && kube.Holds(object.Tree, "Ready") })
		s.orphan()
	})
}

func TestARestartWritesNothingForAnObjectThatLeftTheSelector(t *testing.T) {
	direct(t, "attached", func(s scene) {
		s.await("a child", s.made)
		s.crashWorker()
		s.await("a Job", func(object *model.Object) bool { return object.Key.Kind == "Job" })
		s.toggleSelector(s.random)
	})
}

func TestAChildLostWhileItsCommandWasPendingIsNotTakenForReady(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		first := s.first()
		s.update(s.suite.instances[0], s.instance(), s.random)
		s.awaitEntry("a pending update", func(entry *engine.Entry) bool { return entry.Pending != 0 })
		s.user(s.hub).Remove(first, metav1.DeletePropagationBackground)
		s.addStranger(s.hub, first.Key, first, map[string]any{})
		s.settle()
		s.update(s.suite.instances[0], s.instance(), s.random)
	})
}

func TestAReadFromBeforeADeletionDoesNotReopenTheHistory(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		s.update(s.suite.instances[0], s.instance(), s.random)
		s.awaitCommand()
		release := s.holdAnswer("get " + s.instance().Key.String())
		s.settle()
		s.orphan()
		s.settle()
		release()
	})
}

func TestAChildThatIsRelabelledAndDeletedUnseenIsMissed(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		_ = s.user(s.hub).Edit(s.first(), func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "labels") })
		s.awaitCommand()
		s.bridge().deaf++
		s.settle()
		s.user(s.hub).Remove(s.first(), metav1.DeletePropagationBackground)
		s.hub.ExpireWatches()
		s.bridge().deaf--
	})
}

func TestARunFinishesOnTheRevisionThatItBeganWith(t *testing.T) {
	directOver(t, "plans", controlledOneIn, 3, func(s scene) {
		s.await("a child", s.made)
		if !s.revise(s.suite.revisions[0], s.random) {
			s.t.Fatalf("the Workflow cannot be edited: %v", s.suite.Assumptions)
		}
	})
}

func TestASlowReadOfAWorkflowDoesNotOutlastItsNewerRevision(t *testing.T) {
	directOver(t, "trio", controlledOneIn, 20, func(s scene) {
		s.settle()
		s.revise(s.suite.revisions[0], s.random)
		s.await("a second revision", func(object *model.Object) bool {
			return kube.TextAt(object.Tree, "status", "revision") == s.suite.editions[1].revision.Hash
		})
		s.killWorker()
		s.revise(s.suite.revisions[0], s.random)
		s.update(s.suite.instances[0], s.instance(), s.random)
		s.settle()
		s.startWorker()
		s.traps = []trap{{fault: faultSlowAnswer, mishap: slowAnswer, classes: reads, only: "read a revision", skip: s.random.IntN(2)}}
		s.await("a read", func(*model.Object) bool { return len(s.traps) == 0 })
		s.processes[len(s.processes)-1].dead = true // A rival would put things right.
	})
}

func TestNothingIsAdoptedForAnInstanceThatHasGone(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		first := s.first()
		s.user(s.hub).Remove(first, metav1.DeletePropagationBackground)
		s.addStranger(s.hub, first.Key, first, map[string]any{})
		s.settle()
		s.request(s.checker.lives[0], events.Request{Action: events.ActionAdopt})
		s.await("an answer", func(*model.Object) bool { return len(s.state().Answers) > 0 && len(s.state().Pending) > 0 })
		s.await("a status", func(object *model.Object) bool {
			return object == s.instance() && kube.ValueAt(object.Tree, "status", "checkpoint", "position") == any(s.state().Checkpoint.Position)
		})
		s.removeFinalizer(s.random)
	})
}

func TestATeardownHearsOfAChildThatItsSuccessorHasReplaced(t *testing.T) {
	direct(t, "trio", func(s scene) {
		s.settle()
		child := s.first()
		setFinalizers := func(names ...any) {
			_ = s.user(s.hub).Edit(s.hub.Find(child.Key), func(tree map[string]any) { model.Set(tree, names, "metadata", "finalizers") })
		}
		setFinalizers("example.com/slow")
		s.removeFinalizer(s.random)
		s.create(s.suite.instances[0], nil)
		s.settle()
		s.bridge().deaf++
		setFinalizers()
		s.runFor(time.Minute)
		s.bridge().deaf--
	})
}
