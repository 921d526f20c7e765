package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// resources lists the ids in a plan's onChange whose objects the new inputs would change.
func (c *inputChange) resources(plan *workflow.Plan) (changed []string) {
	for _, id := range plan.OnResources {
		if c.partial || c.differences(id) != nil || c.renderer(c.to).hasMoved(c.revision.Resource(id), withRotations) {
			changed = append(changed, id)
		}
	}
	return changed
}

func (c *inputChange) renderer(inputs *events.Inputs) *renderer {
	if c.renderers[inputs] == nil {
		revision := c.revision
		if inputs.Revision != c.to.Revision {
			revision = c.revisions(inputs.Revision)
		}
		if revision == nil {
			return nil
		}
		put(&c.renderers, inputs, newRenderer(c.state, revision, c.revisions, inputs, nil, nil))
	}
	return c.renderers[inputs]
}

// differences gives the paths, from a resource's id down, at which its objects would change.
// What cannot be told beforehand counts as changed, so that no backup or approval is missed.
func (c *inputChange) differences(id string) document.Paths {
	if _, known := c.compared[id]; !known && c.from.Hash != c.to.Hash {
		paths := c.compare(id)
		put(&c.compared, id, paths)
	}
	return c.compared[id]
}

func (c *inputChange) compare(id string) document.Paths {
	whole, resource, before := document.Paths{{id}}, c.revision.Resource(id), c.renderer(c.from)
	if before == nil {
		return whole
	}
	// It is rendered with the live values of today, which the same run may change first.
	for _, other := range resource.Refers {
		if readsAny(resource, c.differences(other)) {
			return whole
		}
	}
	were, known := before.allObjectsOf(id)
	are, alsoKnown := c.renderer(c.to).allObjectsOf(id)
	switch {
	case !known || !alsoKnown || !slices.Equal(before.requestKeys(id), c.renderer(c.to).requestKeys(id)):
		return whole
	case slices.EqualFunc(were, are, sameObject):
		return nil
	case len(were) != 1 || len(are) != 1 || were[0].ref != are[0].ref || resource.IsList() || resource.Targets != nil:
		return whole
	}
	paths := document.Differences(document.Path{id}, decode(were[0].desired.Manifest), decode(are[0].desired.Manifest))
	return append(paths, document.Path{id, "metadata", "generation"})
}

func templatesOf(resource *workflow.Resource) []*expr.Template {
	return []*expr.Template{resource.Template, resource.When, resource.ForEach}
}

func readsAny(resource *workflow.Resource, paths document.Paths) bool {
	return slices.ContainsFunc(templatesOf(resource), func(template *expr.Template) bool { return template.ReadsAny(paths) })
}

// Whether [renderer.hasMoved] counts the rotation of a Secret.
const withRotations, withoutRotations = true, false

// hasMoved reports whether a live value or an output has changed what a resource asks for, since its objects were applied.
// For a chart, a Secret in its values may count too.
func (r *renderer) hasMoved(resource *workflow.Resource, rotations bool) bool {
	mayMove := resource.Chart != nil || len(resource.Refers) > 0 || readsAny(resource, document.Paths{{expr.VarOutputs}})
	if r.dryRun != nil || resource.Manual || readsItsRun(resource) || !mayMove {
		return false
	}
	return slices.ContainsFunc(r.targetsOf(resource), func(target string) bool {
		// A target that is behind only catches up with a change that has had its plan.
		if r.state.Behind[target] || !r.state.Reachable(target) || !r.state.Excluded.includesAllOf(resource, target) {
			return false
		}
		if resource.Chart != nil {
			return r.chartHasMoved(resource, target, rotations)
		}
		rendering := r.render(resource, target)
		return rendering.progress.done() && r.differsFromInventory(resource, target, rendering.items)
	})
}

func (r *renderer) differsFromInventory(resource *workflow.Resource, target string, items []item) bool {
	declared := map[events.Ref]bool{}
	for _, item := range items {
		declared[item.ref] = true
		entry := r.state.Objects.Get(item.ref)
		switch {
		case entry == nil:
			if !r.state.HistoryLost {
				return true
			}
		case entry.Applied != nil && entry.Pending == 0 && entry.Applied.Base != item.desired.Base && !sameJSON(entry.Applied.Manifest, item.desired.Manifest):
			return true
		}
	}
	for entry := range r.state.Objects.in(target) {
		if entry.Resource == resource.ID && entry.Applied != nil && !declared[entry.Object] && !entry.Deleting && !entry.Gone {
			return true
		}
	}
	return false
}

// includesAllOf is false if the latest change may have given up on an object of a resource.
func (s exclusions) includesAllOf(resource *workflow.Resource, target string) bool {
	return !slices.Contains(s.Resources, resource.ID) && !slices.Contains(s.Targets, target) && len(s.Objects) == 0
}

// movedResources lists those that have changed between runs and are charts, or in some plan's onChange. They are a change's to apply, and not a repair's.
func (t *Turn) movedResources() (moved []string) {
	if t.Succeeded == nil || t.SucceededPartial || !t.Converged {
		return nil
	}
	revision := t.revision(t.Succeeded.Revision)
	for _, resource := range revision.Resources {
		isWatched := slices.ContainsFunc(revision.Plans, func(plan *workflow.Plan) bool { return slices.Contains(plan.OnResources, resource.ID) })
		if (isWatched || resource.Chart != nil) && t.rendererFor(t.Succeeded, nil).hasMoved(resource, withoutRotations) {
			moved = append(moved, resource.ID)
		}
	}
	return moved
}

// followsMovedResources reports whether a change should start although the inputs are the same.
func (t *Turn) followsMovedResources() bool {
	isSettled := !t.Outdated() && t.Awaited.Reason == "" && t.Change() == nil && t.HalfDone() == nil && t.LostRun() == nil
	return isSettled && t.movedResources() != nil && t.Succeeded.Hash == t.Desired.Hash
}
