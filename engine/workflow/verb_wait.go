package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// VerbWait waits until the step's Body is true.
const VerbWait Verb = "wait"

var waitVerb = &verbSpec{
	name:    VerbWait,
	traits:  Traits{OnlyWaits: true},
	body:    schema.AnyValue().Describe("Waits until this expression is true."),
	compile: compileWait,
}

func compileWait(c *compiler, n document.Node, s *Step, at site) {
	at.isWait = true
	s.Body, s.Timeout = c.condition(n.Get("wait"), at), defaultTimeout
	s.needs(s.Body)
}
