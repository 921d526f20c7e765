package sim

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are the stories in which a generated Workflow loses records, or etcd is restored.

var part = resourceDesign{sort: anInstance, id: "part", name: "part"}

func planOf(name string, sorts ...stepSort) planDesign {
	plan := planDesign{name: name}
	for _, sort := range sorts {
		plan.steps = append(plan.steps, stepDesign{sort: sort, name: string(sort), identity: string(sort)})
	}
	return plan
}

// wipe loses all of JetStream.
func (s scene) wipe() { s.rollBack(&model.Log{}) }

func TestWhatALostHistoryMadeIsPrunedAlthoughItsNumberIsUsedAgain(t *testing.T) {
	aliased := settings
	aliased.aliased = true
	d := designOf(aliased)
	d.attached = true
	directDesign(t, d, func(s scene) {
		s.settle()
		s.set("alias", "other")
		s.wipe()
		children := s.bridge().watches[slices.IndexFunc(s.suite.sources(events.Local), func(source events.Source) bool { return source.Role == events.RoleChild })]
		children.openAt = s.now.Add(time.Second)
	})
}

func TestAJobGetsTheApplyAgainThatARestoreTookBack(t *testing.T) {
	task := model.Key{Group: "batch", Kind: "Job", Namespace: defaultNamespace, Name: "a-task"}
	d := designOf(resourceDesign{sort: aJob, id: "task", name: "task"})
	d.edits = []editDesign{{sort: renameResource, resource: "task"}}
	directDesign(t, d, func(s scene) {
		s.settle()
		uid := s.hub.Find(task).UID
		s.revise(s.suite.revisions[0], s.random)
		restore := s.backUp()
		s.runFor(lull)
		restore()
		s.runFor(lull)
		s.settle()
		if job := s.hub.Find(task); job.UID != uid || job.Labels[events.LabelResource] != "taskb" {
			t.Fatalf("the Job %s has become %s, with the labels %v", uid, job.UID, job.Labels)
		}
	})
}

func TestATeardownFindsItsJobAlthoughItsRecordsAndItsInstanceAreGone(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("delete", aJobStep)}
	directDesign(t, d, func(s scene) {
		s.settle()
		saved := s.log.Backup()
		s.remove(s.instance())
		s.awaitStartedJob()
		s.stopAll()
		s.removeFinalizer(s.random)
		s.rollBack(&saved)
		for _, watch := range s.bridge().watches {
			if watch.of.Kind == "Job" {
				watch.openAt = s.now.Add(time.Second)
			}
		}
		s.runFor(lull)
		s.settle()
		if slices.ContainsFunc(s.hub.Objects(), func(object *model.Object) bool { return object.Key.Kind == "Job" }) {
			t.Fatal("the Job remains")
		}
	})
}

func TestAJobThatCannotStartIsNotWaitedForOnceItsRunIsLost(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{{name: "upgrade", onChange: "spec.image", steps: []stepDesign{{sort: aJobStep, name: "migrate", ownImage: true}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.set("image", brokenImage)
		s.settle()
		s.set("image", "app:1")
		s.set("value", "two")
		s.wipe()
	})
}

func TestATeardownThatLostItsHistoryAndAUseStillRunsItsPlan(t *testing.T) {
	d := designOf(volume)
	d.use, d.plans = requiredUse, []planDesign{planOf("delete", aJobStep)}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.remove(s.instance())
		s.remove(s.hub.Find(model.Key{Kind: "ConfigMap", Namespace: defaultNamespace, Name: "profile"}))
		s.wipe()
	})
}

func TestARecordThatIsLostJustBeforeARecoveryIsMissed(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		s.settle()
		saved, last := s.log.Backup(), s.records(store.Filter{})[len(s.records(store.Filter{}))-1]
		s.set("value", "two")
		s.settle()
		s.rollBack(&saved)
		s.settle()
		s.log.Damage(last.Sequence)
		state := &engine.State{}
		for _, stored := range s.records(store.Filter{}) {
			if engine.Fold(state, stored.Record) != nil {
				damaged := s.log.Backup()
				s.rollBack(&damaged)
				return
			}
		}
		s.t.Fatal("the history reads as if it were whole")
	})
}

func TestAChildGoesWithAnInstanceThatIsDeletedJustAsItGivesUpOwningIt(t *testing.T) {
	d := designOf(settings)
	d.edits = []editDesign{{sort: setConfirm, resource: settings.id}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.revise(s.suite.revisions[0], s.random)
		s.await("a child with no owner", func(object *model.Object) bool {
			return object == s.childOf(settings) && len(object.OwnerReferences) == 0
		})
		s.remove(s.instance())
	})
}

func TestAChildInstanceWithDataIsNeverTheGarbageCollectors(t *testing.T) {
	d := designOf(part)
	d.plans = []planDesign{planOf("delete", aJobStep)}
	directDesign(t, d, func(s scene) {
		s.await("a child", func(object *model.Object) bool {
			if object.Key.Kind == "Part" && len(object.OwnerReferences) > 0 {
				s.t.Fatalf("%s is made with an owner reference", object.Key)
			}
			return object.Key.Kind == "Part"
		})
	})
}

func TestAnAdoptedJobThatARestoreGivesBackIsNotReleasedWithoutEnd(t *testing.T) {
	task := resourceDesign{sort: aJob, id: "task", name: "task", adopt: true}
	directDesign(t, designOf(task), func(s scene) {
		s.settle()
		s.orphan()
		s.settle()
		s.create(s.suite.instances[0], nil)
		restore := s.backUp()
		s.settle()
		restore()
	})
}

func TestASecretThatOthersDeletedIsNotSweptWhenARestoreBringsItBack(t *testing.T) {
	login := resourceDesign{sort: aPassword, id: "login", name: "login"}
	d := designOf(login)
	d.plans = []planDesign{planOf("delete", aJobStep)}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.remove(s.instance())
		restore := s.backUp()
		s.remove(s.hub.Find(model.Key{Kind: "Namespace", Name: defaultNamespace}))
		s.collect()
		s.settle()
		restore()
	})
}

func TestAOnceStepTakesTheJobThatARestoreBringsBack(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("deploy", aOnceJob)}
	directDesign(t, d, func(s scene) {
		s.await("a Job that may run", func(object *model.Object) bool { return kube.ValueAt(object.Tree, "spec", "suspend") == false })
		restore := s.backUp()
		s.pace.chores = 0
		s.remove(s.instance())
		s.settle()
		s.pace.chores = briskWeight
		s.settle()
		restore()
	})
}

func TestAOnceStepDoesNotWaitForAJobThatWasNeverFound(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("deploy", aOnceJob)}
	directDesign(t, d, func(s scene) {
		s.awaitCommand()
		saved := s.log.Backup()
		s.await("a Job that may run", func(object *model.Object) bool { return kube.ValueAt(object.Tree, "spec", "suspend") == false })
		job := s.hub.Objects()[slices.IndexFunc(s.hub.Objects(), s.made)]
		s.remove(job)
		_ = s.user(s.hub).Edit(s.hub.Find(job.Key), func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "finalizers") })
		s.set("value", "two")
		s.rollBack(&saved)
	})
}

func TestATeardownAfterDamageWaitsToKnowItsWorkflow(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("deploy", aCallWithUndo)}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.killWorker()
		s.remove(s.instance())
		s.settle()
		damaged := s.log.Backup()
		damaged.Damage(s.records(store.Filter{})[0].Sequence)
		s.rollBack(&damaged)
		s.await("a history that starts again", func(*model.Object) bool {
			return slices.ContainsFunc(s.records(store.Filter{}), func(stored events.Stored) bool { return stored.Record.Lost != "" })
		})
		s.killWorker()
		s.startWorker()
		for range 6 {
			s.traps = append(s.traps, trap{fault: faultRefused, mishap: refuse, classes: reads, only: "read a revision"})
		}
		s.runFor(time.Minute)
	})
}

func TestOrphaningIsNoticedAfterARestoreHasTakenBackAPlainDeletion(t *testing.T) {
	d := designOf(volume)
	d.plans = []planDesign{planOf("delete", anApproval)}
	directDesign(t, d, func(s scene) {
		s.settle()
		restore := s.backUp()
		s.remove(s.instance())
		s.runFor(5 * time.Second)
		restore()
		s.orphan()
	})
}

func TestAChildThatARestoreGivesBackIsNoSignOfOrphaning(t *testing.T) {
	adopted := settings
	adopted.adopt = true
	d := designOf(adopted)
	d.plans = []planDesign{planOf("deploy", aCallWithUndo)}
	directDesign(t, d, func(s scene) {
		s.settle()
		restore := s.backUp()
		s.orphan()
		s.settle()
		s.create(s.suite.instances[0], nil)
		s.settle()
		restore()
	})
}

func TestAChildThatARestoreBringsBackIsNotSweptForHavingBeenInDoubt(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("deploy", aSleep)}
	directDesign(t, d, func(s scene) {
		s.awaitCommand()
		s.crashWorker()
		s.await("a child", s.made)
		s.settle()
		restore := s.backUp()
		s.remove(s.instance())
		s.settle()
		restore()
	})
}

func TestATeardownRemovesARemoteObjectThatALostRecordMadeAgain(t *testing.T) {
	remote := settings
	remote.remote = true
	directDesign(t, designOf(remote), func(s scene) {
		s.settle()
		saved := s.log.Backup()
		for _, edge := range s.sites[1:] {
			s.user(edge).Remove(edge.Find(model.Key{Kind: "ConfigMap", Namespace: defaultNamespace, Name: "a-settings"}), metav1.DeletePropagationBackground)
		}
		s.settle()
		s.stopAll()
		s.remove(s.instance())
		s.rollBack(&saved)
	})
}
