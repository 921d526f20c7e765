package workers

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Defines reports whether some Workflow defines a kind.
func (c *cache) Defines(group, kind string) (defined bool) {
	c.locked(func() {
		for _, revision := range c.revisions {
			defined = defined || !revision.Attached && revision.Kind.Group == group && revision.Kind.Kind == kind
		}
	})
	return defined
}

// nestedWorkflows gives the original names of the workflows that manage what a revision makes, however indirectly.
func (c *cache) nestedWorkflows(revision *workflow.Revision) map[string]bool {
	reached := map[string]bool{}
	c.locked(func() {
		for next := []*workflow.Revision{revision}; len(next) > 0; next = next[1:] {
			for resource, kind := range next[0].ResourceKinds() {
				for _, d := range c.definitions {
					if name := d.latest.Name; resource.Targets == nil && !reached[name] && d.governs(events.Ref{Group: kind.Group, Kind: kind.Kind}) {
						reached[name], next = true, append(next, d.latest)
					}
				}
			}
		}
	})
	return reached
}

// ChildKinds lists the kinds that the loaded revisions make on the hub. It may have repeats.
func (c *cache) ChildKinds() (kinds []kube.Kind) {
	var rendered []kube.Kind
	c.locked(func() {
		for _, hash := range slices.Sorted(maps.Keys(c.revisions)) {
			kinds = append(kinds, c.revisions[hash].Needs().Children...)
		}
		for kind := range c.chartKinds {
			rendered = append(rendered, kube.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind})
		}
	})
	slices.SortFunc(rendered, func(a, b kube.Kind) int { return cmp.Compare(a.String(), b.String()) })
	return append(kinds, rendered...)
}

// OwnsData reports whether an object is an instance of a workflow that makes objects which hold data, however indirectly.
func (c *cache) OwnsData(ref events.Ref, object kube.Metadata) bool {
	var definitions []definition
	if ref.Target == events.Local {
		c.locked(func() { definitions = c.governing(ref) })
	}
	return slices.ContainsFunc(definitions, func(d definition) bool {
		// It may have either revision, or be on its way from one to the other.
		revision := d.revisionFor(knownInstance{metadata: object})
		if !revision.Selector.Matches(labels.Set(object.Labels)) && !d.latest.Selector.Matches(labels.Set(object.Labels)) {
			return false
		}
		revisions, nested := []*workflow.Revision{revision, d.latest}, c.nestedWorkflows(revision)
		maps.Copy(nested, c.nestedWorkflows(d.latest))
		c.locked(func() {
			for _, other := range c.definitions {
				if nested[other.latest.Name] && other.latest.Selector.Empty() {
					revisions = append(revisions, other.latest)
				}
			}
		})
		return slices.ContainsFunc(revisions, func(revision *workflow.Revision) bool {
			return slices.ContainsFunc(revision.Resources, engine.MayHoldData)
		})
	})
}

// definerOf names the Workflow that defines an object's kind, and so writes its status. It is empty if there is none.
func (c *cache) definerOf(ref events.Ref) (name string) {
	c.locked(func() {
		for _, d := range c.governing(ref) {
			if !d.latest.Attached {
				name = d.latest.Name
			}
		}
	})
	return name
}
