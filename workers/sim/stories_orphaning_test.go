package sim

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are the stories in which lost records bear on a hand-back or an orphaning.

func chartThatIsRemoved() design {
	d := designOf(hookedChart, settings)
	d.edits = []editDesign{{sort: removeResource, resource: hookedChart.id}}
	return d
}

// orphanWithNoArchive removes the chart from the Workflow, wipes JetStream while that awaits approval, and orphans the release.
func (s scene) orphanWithNoArchive() {
	s.settle()
	s.revise(s.suite.revisions[0], s.random)
	s.settle()
	s.wipe()
	s.stopOutages()
	s.settle()
	s.orphan()
	s.settle()
	if !s.lacksArchive(s.checker.lives[0]) {
		s.t.Fatalf("the hand-back has not failed: %s", s.why(s.checker.lives[0]))
	}
}

func TestAReleaseWhoseArchiveCannotBeFetchedIsAbandoned(t *testing.T) {
	directDesign(t, chartThatIsRemoved(), scene.orphanWithNoArchive)
}

func TestAReleaseIsHandedBackOnceTheWorkflowNamesItsChartAgain(t *testing.T) {
	directDesign(t, chartThatIsRemoved(), func(s scene) {
		s.orphanWithNoArchive()
		s.revise(s.suite.revisions[0], s.random)
		s.settle()
		s.ask(events.ActionRetry)
		s.settle()
		record := model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: charts.ReleaseSecretName("a-db", 1)}
		if s.hub.Find(record) == nil {
			t.Fatalf("Helm has no release: %s", s.why(s.checker.lives[0]))
		}
	})
}

func TestAnOwnerReferenceThatALostRecordTookOffShowsNoOrphaning(t *testing.T) {
	d := designOf(settings)
	d.edits = []editDesign{{sort: setConfirm, resource: settings.id}}
	directDesign(t, d, func(s scene) {
		s.settle()
		saved := s.log.Backup()
		s.revise(s.suite.revisions[0], s.random)
		s.await("a child that is marked as data", func(object *model.Object) bool {
			return object == s.childOf(settings) && object.Labels[events.LabelConfirm] != ""
		})
		s.stopAll()
		s.remove(s.instance())
		s.rollBack(&saved)
		s.stopOutages()
		s.settle()
		isKept := slices.ContainsFunc(s.state().Removed, func(removal engine.Removal) bool { return removal.Kept == events.ReasonRetained })
		if s.state().Orphaning() || !isKept {
			t.Fatalf("the deletion is %+v, and it removed %+v", s.state().Deletion, s.state().Removed)
		}
	})
}

func TestAnOrphanThatHasLostItsLabelsOutlastsARestoreOfTheLog(t *testing.T) {
	directDesign(t, designOf(settings), func(s scene) {
		s.settle()
		saved := s.log.Backup()
		s.orphan()
		s.settle()
		_ = s.user(s.hub).Edit(s.childOf(settings), func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "labels") })
		s.rollBack(&saved)
		s.stopOutages()
		s.settle()
		if s.childOf(settings) == nil || !s.state().Ended {
			t.Fatalf("the orphan is %v; failure: %+v", s.childOf(settings), s.failure)
		}
	})
}

func TestADependentThatARestoreTookAwayIsMadeAgain(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		isDependent := func(object *model.Object) bool { return strings.HasSuffix(object.Key.Name, "-dependent") }
		restore := s.backUp()
		s.await("the dependent", isDependent)
		s.await("the claim", func(object *model.Object) bool { return object.Key.Kind == "PersistentVolumeClaim" })
		s.settle()
		restore()
		s.stopOutages()
		s.settle()
		if !slices.ContainsFunc(s.hub.Objects(), isDependent) {
			t.Fatal("an orphaning would now leave no trace")
		}
	})
}

func TestAnOrphanedSecretThatHasLostItsLabelsIsKept(t *testing.T) {
	login := resourceDesign{sort: aPassword, id: "login", name: "login", deletion: policyDelete}
	directDesign(t, designOf(login), func(s scene) {
		s.settle()
		s.stopAll()
		s.orphan()
		s.settle()
		_ = s.user(s.hub).Edit(s.childOf(login), func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "labels") })
		s.startAll()
		s.settle()
		if s.childOf(login) == nil || !s.state().Ended {
			t.Fatalf("the orphan is %v; failure: %+v", s.childOf(login), s.failure)
		}
	})
}

func TestDataIsKeptWhenAllElseThatWasOrphanedHasBeenDeleted(t *testing.T) {
	for _, d := range []design{designOf(volume), designOf(volume, settings)} {
		directDesign(t, d, func(s scene) {
			s.settle()
			s.stopAll()
			s.orphan()
			for _, object := range slices.Clone(s.hub.Objects()) {
				if object.Key.Kind == "ConfigMap" && object.Namespace == defaultNamespace {
					s.remove(object)
				}
			}
			s.startAll()
			s.settle()
			if s.childOf(volume) == nil || !s.state().Ended {
				t.Fatalf("the claim is %v; failure: %+v", s.childOf(volume), s.failure)
			}
		})
	}
}

func TestADeletionInTheForegroundThatIsOverBeforeTheLookDeletesTheData(t *testing.T) {
	directDesign(t, designOf(volume, settings), func(s scene) {
		s.settle()
		s.user(s.hub).Remove(s.instance(), metav1.DeletePropagationForeground)
		s.collect()
		s.settle()
		if s.childOf(volume) != nil || !s.state().Ended {
			t.Fatalf("the claim is %v, and the deletion %+v", s.childOf(volume), s.state().Deletion)
		}
	})
}

func TestADependentThatIsMadeJustAfterAnOrphaningProvesNothing(t *testing.T) {
	d := designOf(volume)
	d.attached = true
	directDesign(t, d, func(s scene) {
		selectAs := func(value string) {
			_ = s.user(s.hub).Edit(s.instance(), func(tree map[string]any) { model.Set(tree, value, "metadata", "labels", "managed") })
		}
		s.settle()
		s.checker.lives[0].unselected = true
		selectAs("false")
		s.settle()
		selectAs("true")
		s.traps = []trap{{fault: faultPause, mishap: pauseBefore, classes: writes, only: "create ConfigMap/reckon-" + s.checker.lives[0].instance.Incarnation() + "-dependent"}}
		s.await("a worker that is about to make the dependent", func(*model.Object) bool { return len(s.traps) == 0 })
		s.orphan()
		s.stopOutages()
		s.settle()
		if s.childOf(volume) == nil || s.instance() != nil {
			t.Fatalf("the claim is %v, and the object %v", s.childOf(volume), s.instance())
		}
	})
}
