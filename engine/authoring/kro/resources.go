package kro

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// entry is a converted resource or use, before its when is final.
type entry struct {
	id    string
	out   *yaml.Node
	isUse bool
	when  []string
	// from is its node in the definition.
	from *yaml.Node
	// reads holds the ids that it refers to, as kro names them.
	reads map[string]bool
	// rest holds the fields that follow when.
	rest *yaml.Node
}

func (c *conversion) resources(list *yaml.Node) (uses, resources *yaml.Node) {
	if list != nil && list.Kind != yaml.SequenceNode {
		c.refuse(list, "spec.resources must be a list")
	}
	var entries []*entry
	for _, from := range items(list) {
		entries = append(entries, c.entry(from))
	}
	uses, resources = newList(), newList()
	for _, e := range entries {
		when := conditionsOf(e, entries, map[*entry]bool{})
		if e.isUse {
			uses.Content = append(uses.Content, e.out)
		} else {
			set(e.out, "when", positioned(conjunction(when), get(e.from, "includeWhen")))
			resources.Content = append(resources.Content, e.out)
		}
		if e.isUse && len(when) > 0 {
			set(e.rest, "optional", newTrue())
			if ready := get(e.rest, "readyWhen"); ready != nil {
				ready.SetString("${!" + operand(sourceOf(conjunction(when))) + " || " + operand(sourceOf(ready)) + "}")
			}
		}
		e.out.Content = append(e.out.Content, e.rest.Content...)
	}
	return uses, resources
}

func sourceOf(expression *yaml.Node) string {
	return expression.Value[len("${") : len(expression.Value)-len("}")]
}

// conditionsOf adds to an entry's own conditions those of the external references that it reads. kro leaves out what
// reads a reference that is left out, and a use cannot be left out.
func conditionsOf(e *entry, entries []*entry, seen map[*entry]bool) []string {
	seen[e] = true
	var when []string
	for _, other := range entries {
		if other.isUse && e.reads[other.id] && !seen[other] {
			when = append(when, conditionsOf(other, entries, seen)...)
		}
	}
	for _, own := range e.when {
		if !slices.Contains(when, own) {
			when = append(when, own)
		}
	}
	return when
}

func (c *conversion) entry(from *yaml.Node) *entry {
	r := c.renamer()
	e := &entry{from: from, id: text(get(from, "id")), out: newObject(), rest: newObject(), reads: r.seen}
	where := "resources[" + e.id + "]"
	c.refuseUnknownFields(from, where, "id", "template", "externalRef", "readyWhen", "includeWhen", "forEach")
	e.out.HeadComment = from.HeadComment
	copyField(e.out, "id", from, "id")
	if id := get(e.out, "id"); id != nil {
		id.Value = cmp.Or(c.renamed[e.id], e.id)
	}
	e.when = r.conditions(get(from, "includeWhen"))
	readyWhen := positioned(conjunction(c.renamer().conditions(get(from, "readyWhen"))), get(from, "readyWhen"))

	template, reference := get(from, "template"), get(from, "externalRef")
	switch {
	case (template == nil) == (reference == nil):
		c.refuse(from, "%s needs a template or an externalRef, and not both", where)
	case reference != nil:
		if forEach := get(from, "forEach"); forEach != nil {
			c.refuse(forEach, "forEach on an externalRef cannot be converted; use a selector")
		}
		if len(e.when) > 0 {
			c.warn(get(from, "includeWhen"), "%s becomes an optional use, and its condition moves to the resources that read it", e.id)
		}
		e.isUse = true
		set(e.rest, "ref", c.reference(r, reference, where+".externalRef"))
		set(e.rest, "readyWhen", readyWhen)
		if get(reference, "metadata", "name") == nil {
			set(e.rest, "optional", newTrue()) // kro does not wait for a first match
		}
	default:
		set(e.rest, "forEach", positioned(r.forEach(get(from, "forEach")), get(from, "forEach")))
		set(e.rest, "readyWhen", readyWhen)
		if c.options.Adopt {
			set(e.rest, "adopt", newText("Unowned"))
		}
		c.noteScope(r.tree(template))
		copyField(e.rest, "template", from, "template")
	}
	return e
}

func (c *conversion) scopeOf(object *yaml.Node) (clusterScoped, known bool) {
	clusterScoped, known = c.clusterScoped[[2]string{text(get(object, "apiVersion")), text(get(object, "kind"))}]
	return clusterScoped, known
}

// leavesNamespace reports whether a converted namespace may be other than the instance's.
func leavesNamespace(namespace *yaml.Node) bool {
	return namespace != nil && namespace.Value != "${self.metadata.namespace}"
}

// noteScope finds out whether a template needs otherNamespaces, which kro has no need to be told.
func (c *conversion) noteScope(template *yaml.Node) {
	clusterScoped, known := c.scopeOf(template)
	namespace := get(template, "metadata", "namespace")
	c.otherNamespaces = c.otherNamespaces || clusterScoped || leavesNamespace(namespace)
	if kind := get(template, "kind"); !known && namespace == nil && kind != nil {
		c.warn(kind, "the scope of %s is not known; if it has no namespace, add otherNamespaces: true", kind.Value)
	}
}

func (c *conversion) reference(r *renamer, from *yaml.Node, where string) *yaml.Node {
	c.refuseUnknownFields(from, where, "apiVersion", "kind", "metadata")
	metadata := r.tree(get(from, "metadata"))
	c.refuseUnknownFields(metadata, where+".metadata", "name", "namespace", "selector")
	out := newObject()
	copyField(out, "apiVersion", from, "apiVersion")
	copyField(out, "kind", from, "kind")
	for _, key := range []string{"name", "selector", "namespace"} {
		copyField(out, key, metadata, key)
	}
	clusterScoped, _ := c.scopeOf(from)
	c.otherNamespaces = c.otherNamespaces || clusterScoped || leavesNamespace(get(out, "namespace"))
	if get(out, "name") == nil && get(out, "namespace") == nil && !clusterScoped {
		set(out, "namespace", newText("*")) // kro looks in every namespace
		c.otherNamespaces = true
	}
	return out
}
