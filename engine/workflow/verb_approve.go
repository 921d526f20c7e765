package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// VerbApprove waits for a person. The step's Body, if it has one, is what they are asked.
const VerbApprove Verb = "approve"

var approveVerb = &verbSpec{
	name:    VerbApprove,
	traits:  Traits{AsksApproval: true, OnlyWaits: true},
	body:    schema.ObjectOf(schema.Fields{"message": textField("What the approver is asked.")}).Describe("Waits for reckon approve or reckon reject."),
	compile: compileApprove,
}

func compileApprove(c *compiler, n document.Node, s *Step, at site) {
	s.Body = c.optionalText(n.Get("approve").Get("message"), at)
}
