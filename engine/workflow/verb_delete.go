package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// VerbDelete deletes resources, and waits until they are gone.
const VerbDelete Verb = "delete"

var deleteVerb = &verbSpec{
	name:   VerbDelete,
	traits: Traits{Deletes: true, RunsWhenGone: true},
	body:   textList("Deletes these resources and waits until they are gone."),
	options: schema.Fields{
		"targets": stepTargetsFormat,
	},
	compile: compileDelete,
	check:   checkDelete,
}

func compileDelete(c *compiler, n document.Node, s *Step, _ site) {
	c.stepResources(n, s)
	s.Timeout = defaultTimeout
}

func checkDelete(k *checker, n document.Node, s *Step) {
	if s.ForEach != nil {
		k.refuseSameItems(n, s)
	}
}
