package workflow

import (
	"cmp"
	"slices"
)

// own reports whether n is the declaration that its id stands for, and not a faulty or repeated one.
func (c *compiler) own(n node, taken map[string]node) (id string, ok bool) {
	id = n.get("id").text()
	_, repeated := taken[id]
	if d, known := c.objects[id]; !known || repeated || d.field != n.field {
		return id, false
	}
	taken[id] = n
	return id, true
}

func (c *compiler) uses() {
	var uses []*Use
	places := map[string]node{}
	for _, n := range c.spec.get("uses").items() {
		id, ok := c.own(n, places)
		if use := c.use(id, n); ok {
			uses = append(uses, use)
		}
	}
	c.revision.Uses = inOrder(c.report, uses, places, func(use *Use) (string, []string) {
		others := slices.DeleteFunc(mentions(use.ReadyWhen), func(id string) bool { return id == use.ID })
		return use.ID, append(mentions(use.Name, use.Namespace, use.Selector), others...)
	})
}

func (c *compiler) use(id string, n node) *Use {
	ref, at := n.get("ref"), site{area: inInputs}
	name, selector := ref.get("name"), ref.get("selector")
	if name.present() && selector.present() {
		c.keyErrorf(selector, "a ref has a name or a selector, not both")
	} else if !name.present() && !selector.present() {
		selector.value = map[string]any{}
	}
	use := &Use{
		ID: id, Kind: c.objects[id].kind, Hold: n.get("hold").flag(), Optional: n.get("optional").flag(),
		Name:      c.template(name, at.wanting(ofType(typeString))),
		Namespace: c.optionalText(ref.get("namespace"), at),
		Selector:  c.template(selector, at.wanting(selectorFormat(""))),
	}
	if !name.present() {
		at.each = id
	}
	use.ReadyWhen = c.condition(n.get("readyWhen"), at)
	return use
}

func (c *compiler) resourceIDs() []string {
	return slices.DeleteFunc(sortedKeys(c.objects), func(id string) bool { return c.objects[id].isUse })
}

func (c *compiler) resources() {
	var resources []*Resource
	places, ids := map[string]node{}, c.resourceIDs()
	for _, n := range c.spec.get("resources").items() {
		id, ok := c.own(n, places)
		if resource := c.resource(id, n, ids); ok {
			resources = append(resources, resource)
		}
	}
	c.revision.Resources = inOrder(c.report, resources, places, func(r *Resource) (string, []string) { return r.ID, r.After })
}

func (c *compiler) resource(id string, n node, ids []string) *Resource {
	r := &Resource{
		ID: id, Kind: c.objects[id].kind,
		Timeout:     c.duration(n.get("timeout")),
		Deletion:    Deletion(n.get("deletion").text()),
		ReportDrift: n.get("drift").text() == "Report",
		Replace:     n.get("replace").flag(),
		Manual:      n.get("manual").flag(),
		Adopt:       cmp.Or(Adoption(n.get("adopt").text()), AdoptNever),
		Targets:     c.targets(n.get("targets")),
	}
	if r.Replace && r.Deletion == DeletionRetain {
		c.warnf(n.get("replace"), "a retained object is never replaced, so a change to an immutable field fails; use deletion: Confirm to be asked")
	}
	at := site{area: inRun, hasTarget: r.Targets != nil}
	r.When = c.condition(n.get("when"), at)
	r.ForEach = c.list(n.get("forEach"), at)
	at.items = r.ForEach

	template := n.get("template")
	if metadata := template.get("metadata"); template.isObject() && typeOf(metadata.value) != typeString && !metadata.get("name").present() {
		c.errorf(metadata.get("name"), "is required")
	}
	r.Template = c.template(template, at.making(r.Kind))

	at.each = id
	r.ReadyWhen = c.condition(n.get("readyWhen"), at)
	r.FailWhen = c.condition(n.get("failWhen"), at)

	r.Refers = slices.DeleteFunc(mentions(r.Template, r.When, r.ForEach), func(name string) bool { return !slices.Contains(ids, name) })
	r.After = slices.Concat(c.references(n.get("after"), "resource", ids), r.Refers)
	slices.Sort(r.After)
	r.After = slices.Compact(r.After)

	for _, item := range n.get("ignore").items() {
		if path := c.path(item); path != nil {
			r.Ignore = append(r.Ignore, path)
		}
	}
	return r
}

// path gives nil after reporting a fault.
func (c *compiler) path(n node) Path {
	text, ok := n.value.(string)
	if !ok {
		return nil
	}
	path, err := parsePath(text)
	if err != nil {
		c.errorf(n, "%v", err)
	}
	return path
}

// mentions gives, sorted, the variables that any of the templates reads.
func mentions(templates ...*Template) []string {
	var names []string
	for _, t := range templates {
		names = append(names, t.Mentions()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
