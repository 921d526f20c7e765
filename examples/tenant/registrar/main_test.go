package main

import (
	"os"
	"testing"

	"github.com/reckon-dev/reckon/workers/handler"
	"github.com/reckon-dev/reckon/workers/handler/handlertest"
)

func TestAHostBelongsToOneCallUntilThatIsUndone(t *testing.T) {
	hosts, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = hosts.Close() }()
	r, host := registry{hosts}, registration{Host: "shop.test"}
	register := func(key string, want handlertest.Outcome) {
		t.Helper()
		answer, err := handlertest.Do(t.Context(), r.register, handler.Call[registration]{Key: key, Input: host})
		if err != nil || answer.Outcome != want {
			t.Fatalf("registering for %s: got %+v and %v, want %s", key, answer, err, want)
		}
	}
	release := func(key string) {
		t.Helper()
		undo := handler.Undo[registration, registration]{Call: handler.Call[registration]{Key: key, Input: host}}
		answer, err := handlertest.Undo(t.Context(), r.release, undo)
		if err != nil || answer.Outcome != handlertest.Done {
			t.Fatalf("releasing for %s: got %+v and %v, want done", key, answer, err)
		}
	}

	release("first") // There is nothing to reverse yet.
	register("first", handlertest.Done)
	register("first", handlertest.Done)
	register("second", handlertest.GaveUp)
	release("second") // It must not take the host from its owner.
	register("second", handlertest.GaveUp)
	release("first")
	register("second", handlertest.Done)
}
