package workflow

import (
	"cmp"
	"slices"
	"time"
)

const (
	planDeploy   = "deploy"
	planUpdate   = "update"
	planDelete   = "delete"
	planRollback = "rollback"

	defaultTimeout = 10 * time.Minute
)

// names checks the names of plans or steps, and gives the valid ones with their declarations.
func (c *compiler) names(list []node, what string) ([]string, map[string]node) {
	var names []string
	places := map[string]node{}
	for _, n := range list {
		field := n.get("name")
		name, ok := field.value.(string)
		switch _, taken := places[name]; {
		case !ok:
		case !namePattern.MatchString(name):
			c.errorf(field, "%q must be up to 63 letters, digits, - and _, and start and end with a letter or digit", name)
		case taken:
			c.errorf(field, "another %s is named %s", what, name)
		default:
			names, places[name] = append(names, name), n
		}
	}
	return names, places
}

func (c *compiler) plans() {
	list := c.spec.get("plans").items()
	names, places := c.names(list, "plan")
	if n, ok := places[planRollback]; ok {
		c.errorf(n.get("name"), "rollback is built in; choose another name")
	}
	r := c.revision
	for _, n := range list {
		r.Plans = append(r.Plans, c.plan(n, append(slices.Clip(names), planRollback)))
	}
	inOrder(c.report, r.Plans, places, func(p *Plan) (string, []string) { return p.Name, p.OnFailure })
	for i, plan := range r.Plans {
		c.checkTriggers(list[i], plan)
	}
	if r.Plan(planDeploy) == nil {
		r.Plans = append(r.Plans, implicitDeploy(r))
	}
}

func implicitDeploy(r *Revision) *Plan {
	plan := &Plan{Name: planDeploy, Implicit: true, Interruptible: true}
	for _, resource := range r.Resources {
		if resource.Manual {
			continue
		}
		plan.Steps = append(plan.Steps, &Step{
			Name: resource.ID, Verb: VerbApply, Resources: []string{resource.ID},
			After:   slices.DeleteFunc(slices.Clone(resource.After), func(id string) bool { return r.Resource(id).Manual }),
			Timeout: cmp.Or(resource.Timeout, defaultTimeout),
		})
	}
	return plan
}

func (c *compiler) plan(n node, plans []string) *Plan {
	p := &Plan{
		Name:          n.get("name").text(),
		Interruptible: n.get("interruptible").value != false,
		OnFailure:     c.references(n.get("onFailure"), "plan", plans),
		args:          c.types.object(n.get("args"), 0),
	}
	if p.args.contains(func(s *Schema) bool { return len(s.Rules) > 0 }) {
		c.keyErrorf(n.get("args"), "the validation and immutable markers do not apply to arguments")
	}
	c.onChange(n.get("onChange"), p)
	c.schedule(n, p)

	list := n.get("steps").items()
	names, places := c.names(list, "step")
	var steps []*Step
	for i, item := range list {
		step := c.step(item, site{area: inRun, plan: p})
		if after := item.get("after"); after.present() {
			step.After = c.references(after, "step of this plan", names)
		} else if i > 0 && steps[i-1].Name != step.Name {
			step.After = []string{steps[i-1].Name}
		}
		steps = append(steps, step)
	}
	if p.Steps = steps; len(names) == len(steps) {
		p.Steps = inOrder(c.report, steps, places, func(s *Step) (string, []string) { return s.Name, s.After })
	}
	return p
}

func (c *compiler) onChange(list node, p *Plan) {
	for _, item := range list.items() {
		if item.text() == "revision" {
			p.OnRevision = true
			continue
		}
		path := c.path(item)
		if path == nil {
			continue
		}
		object, isID := c.objects[path[0]]
		// spec and metadata are the instance's even if a resource has that id.
		if !object.isUse && path[0] != varSelf {
			if isID && path[0] != "spec" && path[0] != "metadata" {
				c.errorf(item, "%s is a resource; a plan can start only on a change to the instance or to what it uses", path[0])
				continue
			}
			path = append(Path{varSelf}, path...)
		}
		if slices.Contains(path, "*") {
			c.errorf(item, "name the whole list, without [*]")
		} else if fault := c.forbidden(path[0], path[1:], inInputs); fault != "" {
			c.errorf(item, "%s", fault)
		}
		p.OnChange, c.watched = append(p.OnChange, path), append(c.watched, watchedPath{item, path})
	}
}

func (c *compiler) schedule(n node, p *Plan) {
	schedule, zone := n.get("schedule"), n.get("timeZone")
	p.Schedule, p.TimeZone = c.optionalText(schedule, site{area: inInputs}), zone.text()
	if _, err := loadZone(p.TimeZone); err != nil {
		c.errorf(zone, "%v", err)
	} else if zone.present() && !schedule.present() {
		c.keyErrorf(zone, "has no effect without a schedule")
	}
}

// checkTriggers refuses ways of starting a plan that could never work.
func (c *compiler) checkTriggers(n node, p *Plan) {
	if p.Name == planDelete {
		for _, key := range []string{"onChange", "schedule"} {
			if n.get(key).present() {
				c.keyErrorf(n.get(key), "the delete plan runs only when the instance is deleted")
			}
		}
	}
	if i := slices.Index(p.OnFailure, planDelete); i >= 0 {
		c.errorf(n.get("onFailure"), "the delete plan runs only when the instance is deleted")
	}
	startsItself := p.Name == planDeploy || p.Name == planUpdate || p.Name == planDelete || p.Schedule != nil || p.OnChange != nil || p.OnRevision ||
		slices.ContainsFunc(c.revision.Plans, func(other *Plan) bool { return slices.Contains(other.OnFailure, p.Name) })
	for _, name := range p.args.Required {
		if startsItself && p.args.Properties[name].Default == nil {
			c.errorf(n.get("args").get(name), "needs a default, because this plan can start without a request")
		}
	}
}
