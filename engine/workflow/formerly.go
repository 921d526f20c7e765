package workflow

import (
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// formerly resolves each step's former names, once all the plans are known.
func (c *compiler) formerly() {
	for _, declared := range c.spec.Get("plans").Items() {
		plan := c.revision.Plan(declared.Get("name").Text())
		for _, n := range declared.Get("steps").Items() {
			step := plan.Step(n.Get("name").Text())
			for _, item := range n.Get("formerly").Items() {
				if key := c.formerKey(item, plan); key != "" && step != nil {
					step.Formerly = append(step.Formerly, key)
				}
			}
		}
	}
}

func (c *compiler) formerKey(n document.Node, own *Plan) string {
	plan, step, qualified := strings.Cut(n.Text(), "/")
	if !qualified {
		plan, step = own.Name, plan
	}
	switch {
	case document.TypeOf(n.Value) != document.TypeString: // already reported
	case !document.IsName(plan) || !document.IsName(step):
		c.Errorf(n, "%q must be the step's former name, or PLAN/STEP if its plan was another", n.Text())
	case c.revision.Plan(plan).Step(step) != nil:
		c.Errorf(n, "plan %s still has a step named %s, which would keep what the old one had done; name it otherwise", plan, step)
	default:
		return plan + "/" + step
	}
	return ""
}

// Step finds a step by its name, or gives nil. A nil Plan has none.
func (p *Plan) Step(name string) *Step {
	if p == nil {
		return nil
	}
	return find(p.Steps, func(step *Step) bool { return step.Name == name })
}
