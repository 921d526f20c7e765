package scenario

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

func (c *compiler) fail(list document.Node) (names []string) {
	for _, n := range c.oneOrMore(list, "PLAN/STEP") {
		if !c.fits(n, schema.String()) {
			continue
		}
		step := c.findStep(n, n.Text())
		if step == nil {
			continue
		}
		switch traits := step.Verb.Traits(); {
		case traits.IsGroup:
			c.Errorf(n, "a group fails only by one of its steps; name that, as in %s/%s", n.Text(), step.Steps[0].ShortName())
		case traits.AsksApproval:
			c.Errorf(n, "only a person can fail an approval; write request: reject")
		case !traits.Applies && !traits.HasSideEffects:
			c.Errorf(n, "a %s step cannot be made to fail; name one that applies resources, runs something or evicts", step.Verb)
		}
		c.failing[n.Text()] = true
		names = append(names, n.Text())
	}
	return names
}

func (c *compiler) output(n document.Node) map[string]any {
	if len(n.Keys()) == 0 {
		c.KeyErrorf(n, "give each step its result, as in output: {backup/dump: {file: a.sql}}")
	}
	outputs := map[string]any{}
	for _, name := range n.Keys() {
		value := n.Get(name)
		step := c.findStep(value.AtKey(), name)
		isEmpty := !value.Present() || value.IsObject() && len(value.Keys()) == 0
		switch {
		case step != nil && step.Verb.Traits().IsGroup:
			c.KeyErrorf(value, "a group's output is made of its steps'; name one, as in %s/%s", name, step.Steps[0].ShortName())
		case step == nil:
		case step.Verb.OutputSchema() != nil && !isEmpty:
			c.fits(c.canonical(value), step.Verb.OutputSchema())
		case step.Verb.Traits().HasOutput:
		case !c.failing[name]:
			c.KeyErrorf(value, "has no effect: this %s step has no output, and no fail is in force for it", step.Verb)
		case !isEmpty:
			c.Errorf(value, "this %s step has no output; write {} to let it succeed again", step.Verb)
		}
		delete(c.failing, name)
		outputs[name] = c.canonical(value).Value
	}
	return outputs
}
