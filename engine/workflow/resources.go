package workflow

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// register notes where an id is declared. It gives false for an id that is invalid or repeated.
func (c *compiler) register(n document.Node, taken map[string]document.Node) (id string, ok bool) {
	id = n.Get("id").Text()
	_, repeated := taken[id]
	if d, known := c.objects[id]; !known || repeated || d.Field != n.Field {
		return id, false
	}
	taken[id] = n
	return id, true
}

func (c *compiler) uses() {
	var uses []*Use
	declarations := map[string]document.Node{}
	for _, n := range c.spec.Get("uses").Items() {
		id, ok := c.register(n, declarations)
		if use := c.use(id, n); ok {
			uses = append(uses, use)
		}
	}
	c.revision.Uses = inOrder(c.Report, uses, declarations, func(use *Use) (string, []string) {
		others := slices.DeleteFunc(mentions(use.ReadyWhen), func(id string) bool { return id == use.ID })
		return use.ID, append(mentions(use.Name, use.Namespace, use.Selector), others...)
	})
}

func (c *compiler) use(id string, n document.Node) *Use {
	ref, at := n.Get("ref"), site{area: inInputs}
	name, selector := ref.Get("name"), ref.Get("selector")
	if name.Present() && selector.Present() {
		c.KeyErrorf(selector, "a ref has a name or a selector, not both")
	} else if !name.Present() && !selector.Present() {
		selector.Value = map[string]any{}
	}
	use := &Use{
		ID: id, Kind: c.objects[id].kind, Hold: n.Get("hold").Bool(), Optional: n.Get("optional").Bool(),
		Name:      c.template(name, at.wanting(schema.String())),
		Namespace: c.optionalText(ref.Get("namespace"), at),
		Selector:  c.template(selector, at.wanting(selectorFormat(""))),
	}
	if !name.Present() {
		at.each = id
	}
	use.ReadyWhen = c.condition(n.Get("readyWhen"), at)
	return use
}

func (c *compiler) resourceIDs() []string {
	return slices.DeleteFunc(document.SortedKeys(c.objects), func(id string) bool { return c.objects[id].isUse })
}

func (c *compiler) resources() {
	var resources []*Resource
	declarations, ids := map[string]document.Node{}, c.resourceIDs()
	for _, n := range c.spec.Get("resources").Items() {
		id, ok := c.register(n, declarations)
		if resource := c.resource(id, n, ids); ok {
			resources = append(resources, resource)
		}
	}
	c.revision.Resources = inOrder(c.Report, resources, declarations, func(r *Resource) (string, []string) { return r.ID, r.After })
}

func (c *compiler) resource(id string, n document.Node, ids []string) *Resource {
	c.checkSource(n)
	source, body := sourceOf(n)
	r := &Resource{
		ID: id, Source: source.name,
		Deletion:    Deletion(n.Get("deletion").Text()),
		ReportDrift: n.Get("drift").Text() == "Report",
		Replace:     n.Get("replace").Bool(),
		Manual:      n.Get("manual").Bool(),
		Adopt:       cmp.Or(Adoption(n.Get("adopt").Text()), AdoptNever),
		Targets:     c.targets(n.Get("targets")),
	}
	if r.Replace && r.Deletion == DeletionRetain {
		c.Warnf(n.Get("replace"), "a retained object is never replaced, so a change to an immutable field fails; use deletion: Confirm to be asked")
	}
	c.resourceTimeout(n.Get("timeout"), r)
	at := site{area: inRun, hasTarget: r.Targets != nil}
	r.When = c.condition(n.Get("when"), at)
	r.ForEach = c.list(n.Get("forEach"), at)
	at.items = r.ForEach
	source.compile(c, body, r, at)

	at.each = id
	r.ReadyWhen = c.condition(n.Get("readyWhen"), at)
	r.FailWhen = c.condition(n.Get("failWhen"), at)

	r.Refers = slices.DeleteFunc(mentions(r.Template, r.When, r.ForEach), func(name string) bool { return !slices.Contains(ids, name) })
	c.refuseReadingItself(n, r)
	r.After = slices.Concat(c.references(n.Get("after"), "resource", ids), r.Refers)
	slices.Sort(r.After)
	r.After = slices.Compact(r.After)

	for _, item := range n.Get("ignore").Items() {
		if path := c.path(item); path != nil {
			r.Ignore = append(r.Ignore, path)
		}
	}
	return r
}

// path gives nil after reporting an error.
func (c *compiler) path(n document.Node) document.Path {
	text, ok := n.Value.(string)
	if !ok {
		return nil
	}
	path, err := document.ParsePath(text)
	if err != nil {
		c.Errorf(n, "%v", err)
	}
	return path
}

// mentions gives, sorted, the variables that any of the templates reads.
func mentions(templates ...*expr.Template) []string {
	var names []string
	for _, t := range templates {
		names = append(names, t.Mentions()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
