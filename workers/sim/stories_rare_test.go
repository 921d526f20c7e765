package sim

import (
	"testing"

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
