package workflow

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// VerbApply applies resources, and waits until they are ready.
const VerbApply Verb = "apply"

var applyVerb = &verbSpec{
	name:   VerbApply,
	traits: Traits{Applies: true},
	body:   textList("Applies these resources and waits until they are ready."),
	options: schema.Fields{
		"with":    schema.AnyObject().Describe("Fields that apply lays over the resources' templates. For a chart, its kind and metadata.name pick the objects."),
		"targets": stepTargetsFormat,
		"batch": schema.ObjectOf(schema.Fields{
			"size":        countField(1, "How many targets, or items, go at a time."),
			"maxFailures": countField(0, "How many targets, or items, may fail before the step does; 0 by default."),
			"pause":       textField("How long to wait between batches, such as 5m."),
		}).Require("size").Describe("Applies to targets in stages or, if no resource has targets, to the items of those with forEach."),
	},
	compile: compileApply,
	check:   checkApply,
}

func compileApply(c *compiler, n document.Node, s *Step, at site) {
	resources := c.stepResources(n, s)
	var kinds []kube.Kind
	at.hasTarget, at.isOverlay = len(resources) > 0, true
	for _, resource := range resources {
		kinds = append(kinds, c.objects[resource.ID].kind)
		at.hasTarget = at.hasTarget && resource.isRemote()
		s.Timeout = max(s.Timeout, cmp.Or(resource.Timeout, defaultTimeout))
	}
	if batch := n.Get("batch"); batch.Present() {
		s.Batch = &Batch{Size: batch.Get("size").Int(), MaxFailures: batch.Get("maxFailures").Int(), Pause: c.duration(batch.Get("pause"))}
	}
	with := n.Get("with")
	fixed := []document.Node{with.Get("apiVersion"), with.Get("metadata").Get("namespace")}
	if slices.ContainsFunc(resources, (*Resource).isChart) {
		c.compileChartOverlay(with, resources)
	} else {
		fixed = append(fixed, with.Get("kind"), with.Get("metadata").Get("name"))
	}
	for _, identity := range fixed {
		if identity.Present() {
			c.KeyErrorf(identity, "with cannot change which object is applied")
		}
	}
	s.With = c.template(with, at.making(kinds...))
	s.needs(s.With)
}

func checkApply(k *checker, n document.Node, s *Step) {
	if s.ForEach != nil && s.With == nil {
		k.refuseSameItems(n, s)
	}
	if len(s.Resources) == 0 {
		return
	}
	if s.Batch != nil && !slices.ContainsFunc(s.Resources, k.hasCopies) {
		k.KeyErrorf(n.Get("batch"), "has no effect: none of the step's resources has targets, or is a template with forEach")
	}
	k.checkManifestEffects(n.Get("with"), k.objects[s.Resources[0]].kind)
}

func (k *checker) hasCopies(id string) bool {
	return k.objects[id].many && !k.revision.Resource(id).isChart() || k.objects[id].hasTarget
}
