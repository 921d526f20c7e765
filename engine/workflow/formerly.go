package workflow

import "strings"

// formerly resolves each step's former names, once all the plans are known.
func (c *compiler) formerly() {
	for _, declared := range c.spec.get("plans").items() {
		plan := c.revision.Plan(declared.get("name").text())
		for _, n := range declared.get("steps").items() {
			step := plan.Step(n.get("name").text())
			for _, item := range n.get("formerly").items() {
				if key := c.formerKey(item, plan); key != "" && step != nil {
					step.Formerly = append(step.Formerly, key)
				}
			}
		}
	}
}

func (c *compiler) formerKey(n node, own *Plan) string {
	plan, step, qualified := strings.Cut(n.text(), "/")
	if !qualified {
		plan, step = own.Name, plan
	}
	switch {
	case typeOf(n.value) != typeString: // already reported
	case !namePattern.MatchString(plan) || !namePattern.MatchString(step):
		c.errorf(n, "%q must be the step's former name, or PLAN/STEP if its plan was another", n.text())
	case c.revision.Plan(plan).Step(step) != nil:
		c.errorf(n, "plan %s still has a step named %s, which would keep what the old one had done; name it otherwise", plan, step)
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
