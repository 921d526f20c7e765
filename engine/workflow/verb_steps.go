package workflow

import (
	"fmt"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// VerbSteps makes a step a group, which runs its own steps for each of its items.
const VerbSteps Verb = "steps"

// The limits are stated in docs/workflows.md.
const (
	maxGroupSteps = 50
	maxParallel   = 100
)

// stepsVerb has its steps compiled by [compiler.group], and described by stepFormat.
var stepsVerb = &verbSpec{
	name:   VerbSteps,
	traits: Traits{IsGroup: true, HasOutput: true, ActsOutside: true, RunsWhenGone: true},
	body:   boundedList(schema.AnyObject(), maxGroupSteps, "Makes the step a group: these steps run for each item of its forEach. They cannot be groups themselves."),
	options: schema.Fields{
		"parallel": schema.AnyValue().Describe("How many items of a group may be under way at once, or an expression that gives that; 1 by default."),
	},
	compile: compileSteps,
}

func compileSteps(c *compiler, n document.Node, s *Step, at site) {
	if s.ForEach == nil {
		c.KeyErrorf(n.Get("steps"), "a group needs forEach, such as ${pods(servers)}; without one, put these steps in the plan itself")
	}
	if list := n.Get("steps"); document.TypeOf(list.Value) == document.TypeArray && len(list.Items()) == 0 {
		c.Errorf(list, "names no step")
	}
	for _, key := range []string{"timeout", "retries"} {
		if n.Get(key).Present() {
			c.KeyErrorf(n.Get(key), "a group has no attempts of its own; put %s on the steps inside it", key)
		}
	}
	at.items = nil
	parallel := n.Get("parallel")
	s.Parallel = c.singleValue(parallel, at.wanting(schema.Integer()), "${self.spec.maxUnavailable}")
	if count, isLiteral := parallel.Value.(int64); isLiteral && checkParallel(count) != nil {
		c.Errorf(parallel, "%v", checkParallel(count))
	}
}

func checkParallel(value any) error {
	if count, _ := value.(int64); count < 1 || count > maxParallel {
		return fmt.Errorf("must be a whole number from 1 to %d, not %v", maxParallel, value)
	}
	return nil
}

// ParallelIn gives how many of a group's items may be under way at once. In a dry run it is 0 if that is not known.
func (s *Step) ParallelIn(scope expr.Scope) (int, error) {
	if s.Parallel == nil {
		return 1, nil
	}
	value, err := s.Parallel.Eval(scope)
	if err != nil || s.Parallel.IsUnknown(scope) {
		return 0, err
	}
	if err := checkParallel(value); err != nil {
		return 0, fmt.Errorf("steps[%s].parallel: %w", s.Name, err)
	}
	count, _ := value.(int64)
	return int(count), nil
}
