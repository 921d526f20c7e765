package sim

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are the stories that generated Workflows have found.

var (
	volume   = resourceDesign{sort: aClaim, id: "volume", name: "volume"}
	settings = resourceDesign{sort: aConfigMap, id: "settings", name: "settings"}
)

func designOf(resources ...resourceDesign) design { return design{resources: resources} }

// childOf finds the object of a resource of the first instance.
func (s scene) childOf(r resourceDesign) *model.Object {
	kind := kube.TextAt(s.suite.design.template(r), "kind")
	return s.hub.Find(model.Key{Kind: kind, Namespace: defaultNamespace, Name: "a-" + r.name})
}

func (s scene) remove(object *model.Object) {
	s.user(s.hub).Remove(object, metav1.DeletePropagationBackground)
}

func (s scene) set(field string, value any) {
	s.t.Helper()
	if err := s.user(s.hub).Edit(s.instance(), func(tree map[string]any) { model.Set(tree, value, "spec", field) }); err != nil {
		s.t.Fatal(err)
	}
}

func TestATeardownKeepsDataOnceARestoreHasTakenTheDeletionBack(t *testing.T) {
	d := designOf(volume)
	d.plans = []planDesign{{name: "delete", steps: []stepDesign{{sort: aSleep, name: "pause"}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		restore := s.backUp()
		s.remove(s.instance())
		s.await("a teardown that sleeps", func(*model.Object) bool { return s.state().Teardown() != nil && len(s.tasks) == 0 })
		s.bridge().deaf++
		restore()
		s.settle()
		s.bridge().deaf--
	})
}

func TestOrphaningIsNoticedWhileTheOnlyOwnedChildIsMissing(t *testing.T) {
	directDesign(t, designOf(settings, volume), func(s scene) {
		s.settle()
		s.stopAll()
		s.remove(s.childOf(settings))
		s.orphan()
		s.startAll()
	})
}

func TestARestartWritesNothingForDataThatLeftTheSelector(t *testing.T) {
	d := designOf(volume)
	d.attached = true
	directDesign(t, d, func(s scene) {
		s.settle()
		s.toggleSelector(s.random)
	})
}

func TestAManualObjectThatIsFoundAfterAWipeGoesInOrder(t *testing.T) {
	d := designOf(settings, resourceDesign{sort: aConfigMap, id: "extra", name: "extra", manual: true, after: settings.id})
	d.plans = []planDesign{{name: "deploy", steps: []stepDesign{{sort: anApply, name: "all"}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.rollBack(&model.Log{})
	})
}

func TestARestartRecordsNothingAboutAKindThatAnEditHasRemoved(t *testing.T) {
	d := designOf(resourceDesign{sort: aNamespace, id: "space", name: "space"}, volume)
	d.edits = []editDesign{{sort: removeResource, resource: "space"}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.revise(s.suite.revisions[0], s.random)
	})
}

func TestASuccessorDoesNotWaitForALateCreateThatIsKept(t *testing.T) {
	confirmed := settings
	confirmed.deletion = policyConfirm
	directDesign(t, designOf(confirmed), func(s scene) {
		land := s.holdUpCreate("ConfigMap/a-settings")
		s.settle()
		s.remove(s.instance())
		s.settle()
		land()
	})
}

func TestAClaimThatIsMissingAfterAWipeIsNotReplacedUnaskedByAChange(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		s.settle()
		s.stopAll()
		s.remove(s.childOf(volume))
		s.set("value", "two")
		s.rollBack(&model.Log{})
	})
}

func TestAnObjectThatAPlanHasDeletedAndCannotMakeAgainIsNotReady(t *testing.T) {
	d := designOf(resourceDesign{sort: aSecretCopy, id: "token", name: "token"})
	d.plans = []planDesign{{name: "rotate", steps: []stepDesign{{sort: aRemake, name: "drop", resource: "token"}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.remove(s.hub.Find(model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: "source"}))
		s.request(s.checker.lives[0], events.Request{Action: events.ActionRun, Plan: "rotate"})
	})
}

func TestOrphaningIsNoticedDuringTheTeardownOfWhatLeftTheSelector(t *testing.T) {
	d := designOf(volume)
	d.attached = true
	d.plans = []planDesign{{name: "delete", steps: []stepDesign{{sort: aSleep, name: "pause"}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.toggleSelector(s.random)
		s.await("a teardown that sleeps", func(*model.Object) bool { return s.state().Teardown() != nil && len(s.tasks) == 0 })
		s.stopAll()
		s.orphan()
		s.startAll()
	})
}

func TestAnInstanceWithDataIsKeptAlthoughItsCreationWasNeverRecorded(t *testing.T) {
	d := designOf(resourceDesign{sort: anInstance, id: "part", name: "part"})
	d.attached = true
	d.plans = []planDesign{{name: "delete", steps: []stepDesign{{sort: aSleep, name: "pause"}}}}
	directDesign(t, d, func(s scene) {
		s.await("a Part", func(object *model.Object) bool { return object.Key.Kind == "Part" })
		s.stopAll()
		s.toggleSelector(s.random)
		s.startAll()
	})
}

func TestANamespaceIsKeptWithAnotherInstancesObjectOfAnyKindInIt(t *testing.T) {
	space := resourceDesign{sort: aNamespace, id: "space", name: "space", adopt: true}
	widget := resourceDesign{sort: aCustomKind, id: "widget", name: "widget", inside: space.id, deletion: policyConfirm}
	directDesign(t, designOf(space, widget), func(s scene) {
		s.settle()
		s.orphan()
		s.settle()
		s.create(s.suite.instances[0], nil)
		s.settle()
		s.remove(s.instance())
	})
}

func TestALostClaimWhoseNameAnotherHasTakenIsNoLossToAskAbout(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		s.settle()
		claim := s.childOf(volume)
		s.remove(claim)
		s.settle()
		s.addStranger(s.hub, claim.Key, claim, map[string]any{})
		s.request(s.checker.lives[0], approval(s.state()))
	})
}

func TestAnObjectThatIsSelectedAgainDuringItsTeardownIsTakenOnAtItsEnd(t *testing.T) {
	d := designOf(volume)
	d.attached, d.plans = true, []planDesign{planOf("delete", anApproval)}
	directDesign(t, d, func(s scene) {
		for range 2 {
			s.settle()
			s.toggleSelector(s.random)
		}
		s.settle()
		s.answer()
		s.await("its return", func(*model.Object) bool {
			if len(s.instance().Finalizers) == 0 {
				s.t.Fatal("the object is let go although it is selected")
			}
			return s.state().Deletion == nil
		})
	})
}

func TestADependentThatOneWorkerRemovedIsMadeAgainAfterAnotherReopenedTheHistory(t *testing.T) {
	d := designOf(resourceDesign{sort: aNamespace, id: "space", name: "space", deletion: policyDelete})
	d.attached, d.plans = true, []planDesign{planOf("deploy", anApproval)}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.answer()
		s.settle()
		s.toggleSelector(s.random)
		s.settle()
		first, _ := s.anyWorker(s.random)
		first.paused = true
		rival := s.startWorker()
		s.toggleSelector(s.random)
		s.settle()
		rival.dead, first.paused = true, false
	})
}

func TestANewPolicyDoesNotReachAnotherResourcesObjectOfTheSameName(t *testing.T) {
	aliased := resourceDesign{sort: aConfigMap, id: "aliased", name: "aliased", aliased: true}
	d := designOf(aliased, settings)
	d.edits = []editDesign{{sort: setRetain, resource: aliased.id}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.set("alias", settings.name)
		s.settle()
		s.revise(s.suite.revisions[0], s.random)
		s.settle()
		if s.childOf(settings).Labels[events.LabelRetain] != "" {
			s.t.Fatal("the other resource's object is now retained")
		}
		s.set("alias", "extra")
	})
}

func TestWhatAJobSaidIsWithheldOnceItsOptionalSecretHasGone(t *testing.T) {
	login := resourceDesign{sort: aPassword, id: "login", name: "login", deletion: policyDelete}
	d := designOf(login)
	d.plans = []planDesign{planOf("maintain", aJobStep)}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.failNext = 1
		s.request(s.checker.lives[0], events.Request{Action: events.ActionRun, Plan: "maintain"})
		s.await("a Job that has failed", func(object *model.Object) bool { return kube.Holds(object.Tree, "Failed") })
		s.remove(s.childOf(login))
	})
}

func TestAClaimThatWasReplacedInDoubtIsNotTakenForDeleted(t *testing.T) {
	claim := resourceDesign{sort: aClaim, id: "volume", name: "volume", classed: true, replace: true}
	directDesign(t, designOf(claim), func(s scene) {
		s.settle()
		first, class := s.childOf(claim).UID, kube.ValueAt(s.instance().Tree, "spec", "class")
		s.set("class", "fast")
		s.settle()
		s.ask(events.ActionApprove)
		s.await("the new claim", func(object *model.Object) bool { return object == s.childOf(claim) && object.UID != first })
		s.stopAll()
		s.set("class", class)
		s.startAll()
		s.runFor(lull)
		s.settle()
		if why := s.why(s.checker.lives[0]); !strings.Contains(why, "would be deleted and made again") {
			t.Fatalf("it says: %s", why)
		}
	})
}

func TestAFieldIsGuardedAgainWhenItsRemovalWasNeverAccepted(t *testing.T) {
	d := designOf(settings)
	d.edits = []editDesign{{sort: renameField}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.remove(s.instance())
		s.settle()
		s.traps = []trap{{fault: faultCrashAfter, mishap: crashAfter, classes: writes, only: "patch CustomResourceDefinition/apps.test.reckon.dev"}}
		s.revise(s.suite.revisions[0], s.random)
		s.await("a CRD that is ahead of its Workflow", func(*model.Object) bool { return len(s.traps) == 0 })
		s.stopAll()
		s.create(s.suite.instances[0], nil)
		s.stopOutages()
		s.startAll()
		s.runFor(lull)
		s.settle()
		if !kube.Holds(s.findWorkflow(designName).Tree, "Stalled") || kube.ValueAt(s.instance().Tree, "spec", "shards") == nil {
			t.Fatalf("the instance has %v, and the Workflow says %v", s.instance().Tree["spec"], s.findWorkflow(designName).Tree["status"])
		}
	})
}
