package workflow

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const (
	planDeploy   = "deploy"
	planUpdate   = "update"
	planDelete   = "delete"
	planRollback = "rollback"

	defaultTimeout = 10 * time.Minute
)

// names checks the names of plans or steps, and gives the valid ones with their declarations.
func (c *compiler) names(list []document.Node, what string) ([]string, map[string]document.Node) {
	var names []string
	declarations := map[string]document.Node{}
	for _, n := range list {
		field := n.Get("name")
		name, ok := field.Value.(string)
		switch _, taken := declarations[name]; {
		case !ok:
		case !document.IsName(name):
			c.Errorf(field, "%q must be up to 63 letters, digits, - and _, and start and end with a letter or digit", name)
		case taken:
			c.Errorf(field, "another %s is named %s", what, name)
		default:
			names = append(names, name)
			declarations[name] = n
		}
	}
	return names, declarations
}

func (c *compiler) plans() {
	list := c.spec.Get("plans").Items()
	names, declarations := c.names(list, "plan")
	if n, ok := declarations[planRollback]; ok {
		c.Errorf(n.Get("name"), "rollback is built in; choose another name")
	}
	r := c.revision
	for _, n := range list {
		r.Plans = append(r.Plans, c.plan(n, append(slices.Clip(names), planRollback)))
	}
	inOrder(c.Report, r.Plans, declarations, func(p *Plan) (string, []string) { return p.Name, p.OnFailure })
	for i, plan := range r.Plans {
		c.checkTriggers(list[i], plan)
	}
	if r.Plan(planDeploy) == nil {
		r.Plans = append(r.Plans, implicitDeploy(r))
	}
	if test := implicitTest(r); test != nil {
		r.Plans = append(r.Plans, test)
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

func (c *compiler) plan(n document.Node, plans []string) *Plan {
	p := &Plan{
		Name:          n.Get("name").Text(),
		Interruptible: n.Get("interruptible").Value != false,
		OnFailure:     c.references(n.Get("onFailure"), "plan", plans),
		node:          n,
		args:          c.types.Object(n.Get("args")),
	}
	if p.args.Contains(func(s *schema.Schema) bool { return len(s.Rules) > 0 }) {
		c.KeyErrorf(n.Get("args"), "the validation and immutable markers do not apply to arguments")
	}
	if p.args.HasRenames() {
		c.KeyErrorf(n.Get("args"), "the marker formerly does not apply to arguments")
	}
	c.onChange(n.Get("onChange"), p)
	c.schedule(n, p)
	p.Window = c.planWindow(n.Get(fieldWindow), p)

	p.Steps = withGroupSteps(c.steps(n.Get("steps").Items(), site{area: inRun, plan: p}, "step of this plan"))
	return p
}

func (c *compiler) onChange(list document.Node, p *Plan) {
	for _, item := range list.Items() {
		if item.Text() == "revision" {
			p.OnRevision = true
			continue
		}
		path := c.path(item)
		if path == nil {
			continue
		}
		object, isID := c.objects[path[0]]
		// spec and metadata are the instance's even if a resource has that id.
		if !object.isUse && path[0] != expr.VarSelf {
			if isID && path[0] != "spec" && path[0] != "metadata" {
				if len(path) > 1 {
					c.Errorf(item, "%s is a resource; write its id alone, or the path of the input that it is made from", path[0])
				}
				p.OnResources = append(p.OnResources, path[0])
				continue
			}
			path = append(document.Path{expr.VarSelf}, path...)
		}
		if slices.Contains(path, "*") {
			c.Errorf(item, "name the whole list, without [*]")
		} else if reason := c.forbidden(path[0], path[1:], inInputs); reason != "" {
			c.Errorf(item, "%s", reason)
		}
		p.OnChange = append(p.OnChange, path)
		c.watched = append(c.watched, watchedPath{item, path})
	}
}

func (c *compiler) schedule(n document.Node, p *Plan) {
	schedule, zone := n.Get("schedule"), n.Get("timeZone")
	p.Schedule, p.TimeZone = c.optionalText(schedule, site{area: inInputs}), zone.Text()
	if _, err := loadZone(p.TimeZone); err != nil {
		c.Errorf(zone, "%v", err)
	} else if zone.Present() && !schedule.Present() {
		c.KeyErrorf(zone, "has no effect without a schedule")
	}
}

// checkTriggers refuses ways of starting a plan that could never work.
func (c *compiler) checkTriggers(n document.Node, p *Plan) {
	if p.Name == planDelete {
		for _, key := range []string{"onChange", "schedule"} {
			if n.Get(key).Present() {
				c.KeyErrorf(n.Get(key), "the delete plan runs only when the instance is deleted")
			}
		}
	}
	if i := slices.Index(p.OnFailure, planDelete); i >= 0 {
		c.Errorf(n.Get("onFailure"), "the delete plan runs only when the instance is deleted")
	}
	startsItself := p.Name == planDeploy || p.Name == planUpdate || p.Name == planDelete || p.Schedule != nil || p.HasOnChange() ||
		slices.ContainsFunc(c.revision.Plans, func(other *Plan) bool { return slices.Contains(other.OnFailure, p.Name) })
	for _, name := range p.args.Required {
		if startsItself && p.args.Properties[name].Default == nil {
			c.Errorf(n.Get("args").Get(name), "needs a default, because this plan can start without a request")
		}
	}
}

var failureSchema = schema.ObjectOf(schema.Fields{"plan": schema.String(), "step": schema.String(), "reason": schema.String(), "message": schema.String()})

// refuseFailure says why a step cannot read run.failure, or gives "".
func (c *compiler) refuseFailure(read expr.Read, at site) string {
	if read.Variable != expr.VarRun || !read.Path.HasPrefix(document.Path{"failure"}) || at.plan == nil {
		return ""
	}
	for _, plan := range c.spec.Get("plans").Items() {
		if slices.ContainsFunc(plan.Get("onFailure").Items(), func(name document.Node) bool { return name.Text() == at.plan.Name }) {
			return ""
		}
	}
	return "run.failure exists only in a plan that another names in its onFailure"
}
