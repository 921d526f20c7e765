package workflow

import (
	"cmp"
	"iter"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Source is where a resource's objects come from, named as its field in a workflow.
type Source string

// sources has the default first. Each is specified in its own source_NAME.go.
var sources = []*sourceSpec{templateSource, chartSource}

// sourceSpec is how a source is written.
type sourceSpec struct {
	name Source
	// body describes the value under the source's name.
	body *schema.Schema
	// kind gives the kind of the resource's objects, against which expressions that read them are checked.
	// It is the zero value if there is no single kind.
	kind func(c *compiler, body document.Node) kube.Kind
	// many means that the resource's id is always a list.
	many bool
	// compile sets the resource's Template and Kinds.
	compile func(c *compiler, body document.Node, resource *Resource, at site)
}

// Sources lists every source.
func Sources() []Source {
	names := make([]Source, len(sources))
	for i, source := range sources {
		names[i] = source.name
	}
	return names
}

// sourceOf finds the source that a resource has, and the value under its name.
func sourceOf(n document.Node) (*sourceSpec, document.Node) {
	source := cmp.Or(find(sources, func(source *sourceSpec) bool { return n.Get(string(source.name)).Present() }), sources[0])
	return source, n.Get(string(source.name))
}

// checkSource reports a resource that has no source, or two.
func (c *compiler) checkSource(n document.Node) {
	given := slices.DeleteFunc(Sources(), func(name Source) bool { return !n.Get(string(name)).Present() })
	misspelt := slices.ContainsFunc(n.Keys(), func(key string) bool {
		return document.Nearest(key, []string{string(SourceTemplate), string(SourceChart)}) != ""
	})
	switch {
	case len(given) > 1:
		c.KeyErrorf(n.Get(string(given[1])), "a resource has a %s or a %s, not both; make two resources", given[0], given[1])
	case len(given) == 0 && n.IsObject() && (!misspelt || slices.Contains(n.Keys(), string(SourceTemplate)) || slices.Contains(n.Keys(), string(SourceChart))):
		c.Errorf(n.Get(string(SourceTemplate)), "is required, or else chart")
	}
}

// IsList reports whether the resource's id stands for a list of objects, even in one cluster.
func (r *Resource) IsList() bool { return r.ForEach != nil || r.isChart() }

// MayMake reports whether a resource may have objects of a kind with this name, in whichever API group.
func (r *Resource) MayMake(kind string) bool {
	return r.Kinds == nil || slices.ContainsFunc(r.Kinds, func(known kube.Kind) bool { return known.Kind == kind })
}

// ResourceKinds yields each resource with each of its Kinds.
func (r *Revision) ResourceKinds() iter.Seq2[*Resource, kube.Kind] {
	return func(yield func(*Resource, kube.Kind) bool) {
		for _, resource := range r.Resources {
			for _, kind := range resource.Kinds {
				if !yield(resource, kind) {
					return
				}
			}
		}
	}
}
