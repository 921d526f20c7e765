package engine_test

import (
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestAnInstanceThatComesBackForgetsThatItsLastInputsWereGuessed(t *testing.T) {
	s := newStage(t)
	define := func(name string) {
		s.define("\n  resources: [{id: server, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + "}}}]")
	}
	define("first")
	s.do("spec {value: a}")
	s.do("see first {verdict: {ready: true}}")
	define("second")
	s.do("wipe {value: a}")
	if !s.state.SucceededPartial {
		t.Fatal("the checkpoint has all of the last inputs")
	}
	s.do("delete {}")
	s.play(events.ReturnSeen{}, s.inputs("{value: a}"))
	if s.state.SucceededPartial {
		t.Error("inputs that it no longer has count as guessed")
	}
	define("third")
	s.do("spec {value: a}")
	if s.state.Attempted.Revision != s.latest {
		t.Error("it has not taken the newest revision")
	}
}
