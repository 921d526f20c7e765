package workflow

import (
	"regexp"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// VerbCall calls a handler, with the step's Body as its input.
const VerbCall Verb = "call"

var callVerb = &verbSpec{
	name:   VerbCall,
	traits: Traits{HasOutput: true, HasSideEffects: true, ActsOutside: true, RunsWhenGone: true},
	body: schema.ObjectOf(schema.Fields{
		"handler": textField("The handler's name."),
		"input":   schema.AnyValue().Describe("What the handler is given. It may hold expressions."),
		"undo":    textField("A handler to call with the recorded input and result when the input changes, and at teardown."),
	}).Require("handler").Describe("Calls a Go function served over NATS. Its result is the step's output."),
	compile: compileCall,
}

func compileCall(c *compiler, n document.Node, s *Step, at site) {
	call := n.Get("call")
	s.Handler, s.Undo = c.name(call.Get("handler"), isHandler), c.name(call.Get("undo"), isHandler)
	s.Body, s.Timeout = c.template(call.Get("input"), at), defaultTimeout
	s.needs(s.Body)
}

var handlerPattern = regexp.MustCompile(`^\w[-\w./]{0,252}$`)

func isHandler(name string) []string {
	if !handlerPattern.MatchString(name) {
		return []string{"a handler's name is up to 253 letters, digits, _, -, . and /, such as dns.register"}
	}
	return nil
}
