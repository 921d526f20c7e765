package scenario

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

const planRollback = "rollback"

// everyRevision lists all that the workflow under test has in the scenario, since a step may name what an edit adds or removes.
func (c *compiler) everyRevision() []*workflow.Revision {
	applied := slices.DeleteFunc(slices.Clone(c.revisions[len(c.files.Revisions):]), func(r *workflow.Revision) bool { return r.Name != c.revision().Name })
	return append(applied, c.tested[0])
}

func (c *compiler) planNames() []string {
	names := []string{planRollback}
	for _, revision := range c.everyRevision() {
		for _, plan := range revision.Plans {
			names = append(names, plan.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// steps gives the workflow's steps by PLAN/STEP.
func (c *compiler) steps() map[string]*workflow.Step {
	steps := map[string]*workflow.Step{}
	for _, revision := range append(c.everyRevision(), c.revision()) {
		for _, plan := range revision.Plans {
			for _, step := range plan.Steps {
				steps[plan.Name+"/"+step.Name] = step
			}
		}
	}
	return steps
}

// isPlan reports a name that is no plan's.
func (c *compiler) isPlan(n document.Node, name string) bool {
	if slices.Contains(c.planNames(), name) {
		return true
	}
	if meant := c.stepsNamed(name); meant != nil {
		c.Errorf(n, "%s is a step and no plan; write %s", name, document.OrList(meant))
	} else {
		c.Errorf(n, "workflow %s has no plan %q%s", c.revision().Name, name, document.Suggest(name, c.planNames()))
	}
	return false
}

func (c *compiler) isGroup(name string) bool {
	steps := c.steps()
	return slices.ContainsFunc(c.stepsNamed(name), func(full string) bool { return steps[full].Verb.Traits().IsGroup })
}

func (c *compiler) stepsNamed(name string) (found []string) {
	for _, full := range document.SortedKeys(c.steps()) {
		if strings.HasSuffix(full, "/"+name) {
			found = append(found, full)
		}
	}
	return found
}

// findStep gives the step that PLAN/STEP, PLAN/GROUP/STEP or PLAN/GROUP/ITEM/STEP names, or nil after reporting that there is none.
func (c *compiler) findStep(n document.Node, name string) *workflow.Step {
	steps := c.steps()
	plan, short, isPath := strings.Cut(name, "/")
	if step := steps[plan+"/"+workflow.DeclaredName(short)]; step != nil {
		return step
	}
	isOfPlan := func(full string) bool { return strings.HasPrefix(full, plan+"/") }
	var known []string
	for _, full := range document.SortedKeys(steps) {
		if isOfPlan(full) {
			known = append(known, full)
		}
	}
	switch {
	case !isPath:
		c.Errorf(n, "name a step as PLAN/STEP%s", document.Suggest("", append(c.stepsNamed(name), known...)))
	case !c.isPlan(n, plan):
	case slices.ContainsFunc(c.stepsNamed(short), isOfPlan):
		c.Errorf(n, "%s is in a group; write %s", short, document.OrList(slices.DeleteFunc(c.stepsNamed(short), func(full string) bool { return !isOfPlan(full) })))
	case len(known) == 0:
		c.Errorf(n, "plan %s has no steps to name", plan)
	default:
		c.Errorf(n, "plan %s has no step %q%s", plan, short, document.Suggest(name, known))
	}
	return nil
}
