package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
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
