package sim

import (
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// The editions of renamingOnceStep.
const (
	withoutFormerly = 1 + iota
	withFormerly
)

func renamingOnceStep() design {
	d := designOf(settings)
	d.plans, d.edits = []planDesign{planOf("deploy", aOnceJob)}, []editDesign{{sort: renameOnceStepBarely}, {sort: renameOnceStep}}
	return d
}

// accept edits the Workflow, and waits until that is its revision.
func (s scene) accept(edition int) {
	s.t.Helper()
	s.rewrite(s.suite.editions[edition])
	s.await("the revision", func(object *model.Object) bool {
		return object.Key.Kind == "Workflow" && kube.TextAt(object.Tree, "status", "revision") == s.suite.editions[edition].revision.Hash
	})
}

// removeInstance lets a rename be accepted, since no instance then has begun the step.
func (s scene) removeInstance() {
	s.settle()
	s.remove(s.instance())
	s.settle()
}

// runUnderFormerName has a new instance run the step on the first revision, after the rename has been accepted.
func (s scene) runUnderFormerName() {
	s.removeInstance()
	s.accept(withoutFormerly)
	s.create(s.suite.instances[0], nil)
	s.pinTo(s.suite.editions[0].revision.Hash)
	s.letRun()
	s.unpin()
}

func (s scene) pinTo(revision string) {
	s.t.Helper()
	pin := func(tree map[string]any) {
		model.Set(tree, revision, "metadata", "annotations", events.AnnotationRevision)
	}
	if err := s.user(s.hub).Edit(s.instance(), pin); err != nil {
		s.t.Fatal(err)
	}
}

func (s scene) unpin() {
	s.t.Helper()
	unpin := func(tree map[string]any) {
		delete(kube.MapAt(tree, "metadata", "annotations"), events.AnnotationRevision)
	}
	if err := s.user(s.hub).Edit(s.instance(), unpin); err != nil {
		s.t.Fatal(err)
	}
}

func (s scene) letRun() {
	s.runFor(lull)
	s.settle()
}

func (s scene) wantStalledBy(advice string) {
	s.t.Helper()
	s.letRun()
	stalled := kube.Condition(s.instance().Tree, "Stalled")
	if !kube.Holds(s.instance().Tree, "Stalled") || kube.TextAt(stalled, "reason") != string(events.ReasonBreaking) || !strings.Contains(kube.TextAt(stalled, "message"), advice) {
		s.t.Fatalf("the condition Stalled is %v; failure: %+v", stalled, s.failure)
	}
}

func (s scene) wantReadyAfter(steps ...string) {
	s.t.Helper()
	s.letRun()
	ran := s.checker.lives[len(s.checker.lives)-1].succeeded
	if !saysReady(s.instance()) || len(ran) != len(steps) || slices.ContainsFunc(steps, func(step string) bool { return !ran[step] }) {
		s.t.Fatalf("the Jobs of %v have run, and the condition Ready is %v", ran, kube.Condition(s.instance().Tree, "Ready"))
	}
}

func TestAOnceStepThatRanAfterItsRenameWasAcceptedWaitsForFormerly(t *testing.T) {
	directDesign(t, renamingOnceStep(), func(s scene) {
		s.runUnderFormerName()
		s.wantStalledBy("formerly: [deploy/init]")
		for range 2 { // the second finds the checkpoint that the first has left
			s.wipe()
			s.wantStalledBy("formerly: [deploy/init]")
		}
		s.accept(withFormerly)
		s.wantReadyAfter("deploy/init")
	})
}

func TestAOnceStepThatReplacesAnotherRunsOnceThatIsAllowed(t *testing.T) {
	directDesign(t, renamingOnceStep(), func(s scene) {
		s.runUnderFormerName()
		s.wantStalledBy(events.AnnotationAllowBreaking)
		s.allowBreaking()
		s.wantReadyAfter("deploy/init", "deploy/format")
	})
}

func TestANewInstanceRunsAOnceStepOnceWhateverItsRenameRaces(t *testing.T) {
	for _, isObserved := range []bool{true, false} {
		stalls := 0
		directDesign(t, renamingOnceStep(), func(s scene) {
			if isObserved { // the instance begins on the stable revision, and awaits its turn
				s.accept(withoutFormerly)
			} else {
				s.removeInstance()
				s.accept(withoutFormerly)
				workflows := s.bridge().watches[slices.IndexFunc(s.bridge().watches, func(w *watch) bool { return w.of.Kind == "Workflow" })]
				workflows.deaf++
				s.create(s.suite.instances[0], nil)
				s.settle()
				workflows.deaf--
			}
			s.letRun()
			if ran := s.checker.lives[len(s.checker.lives)-1].succeeded; len(ran) != 1 {
				t.Fatalf("the Jobs of %v have run", ran)
			}
			if kube.Holds(s.instance().Tree, "Stalled") {
				stalls++
				s.accept(withFormerly)
				s.wantReadyAfter("deploy/init")
			}
		})
		if stalls == 0 {
			t.Errorf("with the rename observed %t, the step never ran under its former name", isObserved)
		}
	}
}

func TestAPinDoesNotTakeAOnceStepBackToItsFormerName(t *testing.T) {
	directDesign(t, renamingOnceStep(), func(s scene) {
		s.removeInstance()
		s.accept(withFormerly)
		s.letRun()
		s.create(s.suite.instances[0], nil)
		s.wantReadyAfter("deploy/format")
		s.pinTo(s.suite.editions[0].revision.Hash)
		s.wantStalledBy("or remove the instance's annotation")
		s.unpin()
		s.wantReadyAfter("deploy/format")
	})
}

func TestARestoreDoesNotTakeAOnceStepBackToItsFormerName(t *testing.T) {
	directDesign(t, renamingOnceStep(), func(s scene) {
		restore := s.backUp()
		s.pinTo("unknown") // keeps it from beginning
		s.accept(withFormerly)
		s.pinTo(events.LatestRevision)
		s.wantReadyAfter("deploy/format")
		restore()
		s.wantStalledBy("lacks the once step deploy/format")
	})
}
