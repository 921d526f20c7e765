package workflow

import (
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// VerbSleep waits for the duration that the step's Body gives.
const VerbSleep Verb = "sleep"

var sleepVerb = &verbSpec{
	name:    VerbSleep,
	traits:  Traits{OnlyWaits: true},
	body:    textField("Waits for this long, such as 30s."),
	compile: compileSleep,
}

func compileSleep(c *compiler, n document.Node, s *Step, at site) {
	duration := n.Get("sleep")
	s.Body = c.template(duration, at.wanting(schema.String()))
	if !strings.Contains(duration.Text(), "${") {
		c.duration(duration)
	}
}
