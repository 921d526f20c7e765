package workflow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// steps compiles those of a plan or a group, and puts them in dependency order.
func (c *compiler) steps(list []document.Node, at site, what string) []*Step {
	names, declarations := c.names(list, "step")
	var steps []*Step
	for i, item := range list {
		step := c.step(item, at)
		if after := item.Get("after"); after.Present() {
			step.After = c.references(after, what, names)
		} else if i > 0 && steps[i-1].Name != step.Name {
			step.After = []string{steps[i-1].Name}
		}
		if step.Verb.Traits().IsGroup {
			c.group(item, step, at)
		}
		steps = append(steps, step)
	}
	if len(names) != len(steps) { // with a bad or repeated name, the order means nothing
		return steps
	}
	return inOrder(c.Report, steps, declarations, func(s *Step) (string, []string) { return s.Name, s.After })
}

func (c *compiler) step(n document.Node, at site) *Step {
	s := &Step{Name: n.Get("name").Text(), Verb: c.verb(n), Once: n.Get("once").Bool()}
	s.node = n
	compiled := len(c.revision.templates)
	s.When = c.condition(n.Get("when"), at)
	s.ForEach = c.list(n.Get("forEach"), at)
	s.Refers = mentions(s.ForEach)
	at.items = cmp.Or(s.ForEach, at.items)
	if verb := s.Verb.spec(); verb != nil {
		verb.compile(c, n, s, at)
		c.refuseOtherOptions(n, verb)
	}
	c.stepLimits(n, s, at)
	for _, t := range c.revision.templates[compiled:] {
		s.reads = append(s.reads, t.Reads()...)
	}
	s.notePods(c.revision.templates[compiled:])
	return s
}

// verb gives "" after reporting that a step has none.
func (c *compiler) verb(n document.Node) Verb {
	var names []string
	for _, verb := range verbs {
		names = append(names, string(verb.name))
	}
	given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !n.Get(name).Present() })
	if len(given) == 0 {
		misspelt := slices.ContainsFunc(n.Keys(), func(key string) bool { return document.Nearest(key, names) != "" })
		if n.IsObject() && !misspelt {
			c.Errorf(n, "needs one of %s, with a value (approve: {} asks with no message)", document.OrList(names))
		}
		return ""
	}
	if len(given) > 1 {
		c.KeyErrorf(n.Get(given[1]), "a step has one verb, and this one has %s too; make two steps", given[0])
	}
	return Verb(given[0])
}

// refuseOtherOptions reports the fields of a step that go only with another verb.
func (c *compiler) refuseOtherOptions(n document.Node, own *verbSpec) {
	for _, key := range n.Keys() {
		other := find(verbs, func(verb *verbSpec) bool { return verb.options[key] != nil })
		if other != nil && own.options[key] == nil && n.Get(key).Present() {
			c.KeyErrorf(n.Get(key), "goes with %s, not with %s", other.name, own.name)
		}
	}
}

// needs notes that the step cannot do without what a template reads.
func (s *Step) needs(template *expr.Template) { s.Refers = append(s.Refers, template.Mentions()...) }

// stepResources compiles the list of resources that a step applies or deletes, and its targets.
func (c *compiler) stepResources(n document.Node, s *Step) (resources []*Resource) {
	list := n.Get(string(s.Verb))
	if document.TypeOf(list.Value) == document.TypeArray && len(list.Items()) == 0 {
		c.Errorf(list, "names no resource")
	}
	named := c.references(list, "resource", c.resourceIDs())
	for _, resource := range c.revision.Resources {
		if slices.Contains(named, resource.ID) {
			resources = append(resources, resource)
			s.Resources = append(s.Resources, resource.ID)
		}
	}
	s.Targets = c.targets(n.Get("targets"))
	if s.Targets != nil && len(resources) > 0 && !slices.ContainsFunc(resources, (*Resource).isRemote) {
		c.KeyErrorf(n.Get("targets"), "none of the step's resources has targets")
	}
	return resources
}

func (r *Resource) isRemote() bool { return r.Targets != nil }

var stepTargetsFormat = targetsFormat("Narrows the step to some of the resources' targets.")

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
