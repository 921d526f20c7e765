package sim

import (
	"testing"

	"github.com/reckon-dev/reckon/events"
)

// These hold that what excuses the destruction of data ends. A seed that passes cannot show that.

// wantGuarded fails if the checker would let Reckon delete the claim now.
func (s scene) wantGuarded() {
	s.t.Helper()
	s.stopOutages()
	s.rest()
	if s.checker.whyToKeep(s.checker.works[s.childOf(volume).UID]) == "" {
		s.t.Fatal("the checker would let Reckon delete the claim")
	}
}

func claimThatIsEdited(sort editSort) design {
	d := designOf(volume)
	d.edits = []editDesign{{sort: sort, resource: volume.id}}
	return d
}

func TestADeletionThatARestoreTookBackExcusesNoOther(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		s.settle()
		restore := s.backUp()
		s.remove(s.instance())
		s.settle()
		restore()
		s.wantGuarded()
	})
}

func TestAPolicyOfDeleteThatWasTakenBackExcusesNothing(t *testing.T) {
	directDesign(t, claimThatIsEdited(setDelete), func(s scene) {
		for range 2 {
			s.settle()
			s.revise(s.suite.revisions[0], s.random)
		}
		s.wantGuarded()
	})
}

func TestAnApprovalCoversOnlyWhatItsQuestionSaid(t *testing.T) {
	directDesign(t, designOf(volume), func(s scene) {
		s.settle()
		l, step := s.checker.lives[0], events.StepID{Run: 1, Step: "ask"}
		approved := s.checker.ledgers.of(l.instance.Incarnation()).approved
		claim := s.checker.works[s.childOf(volume).UID]
		for _, text := range []string{
			"give a-volume more room?", "Secret/a-volume would be deleted",
			"PersistentVolumeClaim/a-volume would be kept, but a new, empty PersistentVolumeClaim/a-other would take its place",
		} {
			approved[step] = question{text: text}
			s.checker.noteApproval(l, step)
			if claim.approved {
				t.Fatalf("%q lets the claim be deleted", text)
			}
		}
		approved[step] = question{text: "waiting for approval: PersistentVolumeClaim/a-volume would be deleted"}
		s.checker.noteApproval(l, step)
		if !claim.approved {
			t.Fatal("the claim's deletion is not approved")
		}
		s.wantGuarded() // The approval was not used.
	})
}
