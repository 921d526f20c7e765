package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Verb is what a step does, named as in a workflow.
type Verb string

// verbs is in the order in which messages list them. Each is specified in its own verb_NAME.go.
var verbs = []*verbSpec{applyVerb, deleteVerb, jobVerb, waitVerb, sleepVerb, approveVerb, callVerb, httpVerb, execVerb, evictVerb, stepsVerb}

// Traits are all that code outside a verb's own files may ask about it.
type Traits struct {
	// Applies and Deletes say what it does with the step's Resources.
	Applies, Deletes bool
	// RunsJob means that it runs a Job whose spec is the step's Body.
	RunsJob bool
	// RunsInPod means that it runs a command in one of the instance's pods, and Evicts that it restarts one.
	RunsInPod, Evicts bool
	// IsGroup means that it runs the step's own Steps for each item.
	IsGroup bool
	// AsksApproval means that only a person can let it finish.
	AsksApproval bool
	// OnlyWaits means that it has no effect, and fails only by timing out.
	OnlyWaits bool
	// HasOutput means that later steps and resources may read its result under outputs.
	HasOutput bool
	// HasSideEffects means that Reckon cannot know what it does, so doing it twice may do harm.
	HasSideEffects bool
	// ActsOutside means that it does not need the instance's children, so their going is no reason to skip it.
	ActsOutside bool
	// RunsWhenGone means that a teardown still runs it after the instance has gone.
	RunsWhenGone bool
}

// verbSpec is how a verb is written, and what it is like.
type verbSpec struct {
	name   Verb
	traits Traits
	// body describes the value under the verb's name, and options the other fields of a step that go with it.
	body    *schema.Schema
	options schema.Fields
	// output describes what the step puts out, if that is known.
	output *schema.Schema
	// compile fills in the step from its node.
	compile func(c *compiler, n document.Node, step *Step, at site)
	// check, which may be nil, reports what would have no effect.
	check func(k *checker, n document.Node, step *Step)
}

// Verbs lists every verb.
func Verbs() []Verb {
	names := make([]Verb, len(verbs))
	for i, verb := range verbs {
		names[i] = verb.name
	}
	return names
}

// spec is nil for an unknown verb.
func (v Verb) spec() *verbSpec {
	return find(verbs, func(verb *verbSpec) bool { return verb.name == v })
}

// Traits gives none for an unknown verb, whose steps the engine fails.
func (v Verb) Traits() Traits {
	if spec := v.spec(); spec != nil {
		return spec.traits
	}
	return Traits{}
}

// OutputSchema describes what each item of a step puts out. It is nil if that may be anything.
func (v Verb) OutputSchema() *schema.Schema {
	if spec := v.spec(); spec != nil {
		return spec.output
	}
	return nil
}

func (s *Step) outputSchema() *schema.Schema {
	each := s.Verb.OutputSchema()
	if each != nil && s.ForEach != nil {
		return schema.ListOf(each)
	}
	return each
}
