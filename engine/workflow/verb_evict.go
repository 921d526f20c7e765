package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
)

// VerbEvict restarts the pod that the step's Body names.
const VerbEvict Verb = "evict"

var evictVerb = &verbSpec{
	name:   VerbEvict,
	traits: Traits{Evicts: true, HasSideEffects: true},
	body: schema.ObjectOf(schema.Fields{"pod": podField}).Require("pod").
		Describe("Evicts one of the instance's pods once its disruption budgets allow, and waits until its successor is ready."),
	compile: compileEvict,
	check:   checkEvict,
}

func compileEvict(c *compiler, n document.Node, s *Step, at site) {
	s.Body, s.Timeout = c.template(n.Get("evict").Get("pod"), at.wanting(schema.String())), defaultTimeout
	s.Refers = append(s.Refers, s.Body.Mentions()...)
}

func checkEvict(k *checker, n document.Node, s *Step) {
	k.checkHasPods(n, s, events.Ref.IsWorkload)
	if pod := n.Get("evict").Get("pod"); s.Body != nil && s.ItemsArePods() && !s.Body.VariesByItem(pod) {
		k.Warnf(pod, "is the same for every item; write ${item.name}")
	}
}
