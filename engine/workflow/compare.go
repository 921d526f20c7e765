package workflow

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// keepSources notes how each resource and plan was written, so that two revisions can be compared.
func (c *compiler) keepSources() {
	byKey := func(list document.Node, key string) map[string]map[string]any {
		sources := map[string]map[string]any{}
		for _, n := range list.Items() {
			sources[n.Get(key).Text()], _ = n.Value.(map[string]any)
		}
		return sources
	}
	c.revision.resourceSources = byKey(c.spec.Get("resources"), "id")
	c.revision.planSources = byKey(c.spec.Get("plans"), "name")
}

// ResourceEdits lists the fields of a resource, such as "template", that differ from an earlier revision's.
func (r *Revision) ResourceEdits(earlier *Revision, id string) []string {
	return document.DifferingKeys(earlier.resourceSources[id], r.resourceSources[id])
}

// SamePlan reports whether a run of a plan would take the same steps under an earlier revision. What starts
// the plan does not count, nor do descriptions or the renaming of a field.
// Two implicit plans are the same, since they only follow the resources.
func (r *Revision) SamePlan(earlier *Revision, name string) bool {
	was, is := earlier.Plan(name), r.Plan(name)
	if was == nil || is == nil {
		return false
	}
	before, _ := document.EncodeJSON(withoutTriggers(earlier.planSources[name])) // both were read as JSON
	after, _ := document.EncodeJSON(withoutTriggers(r.planSources[name]))
	isSame := r.withPresentNames(string(before)) == string(after) || earlier.withPresentNames(string(after)) == string(before)
	return was.Implicit == is.Implicit && was.args.Equivalent(is.args) && isSame
}

func withoutTriggers(plan map[string]any) map[string]any {
	effects := without(plan, "description", "onChange", "schedule", "timeZone", fieldWindow, "args")
	effects["steps"] = withoutDescriptions(plan["steps"])
	return effects
}

func withoutDescriptions(list any) (steps []any) {
	declared, _ := list.([]any)
	for _, step := range declared {
		fields, _ := step.(map[string]any)
		effects := without(fields, "description", "formerly")
		if inner, isGroup := effects["steps"]; isGroup {
			effects["steps"] = withoutDescriptions(inner)
		}
		steps = append(steps, effects)
	}
	return steps
}

func without(object map[string]any, keys ...string) map[string]any {
	rest := map[string]any{}
	maps.Copy(rest, object)
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

// ReadsAny reports whether a step of the plan reads at, above or below any of the paths. See [Template.ReadsAny].
func (r *Revision) ReadsAny(plan *Plan, paths document.Paths) bool {
	return slices.ContainsFunc(r.templates, func(t sitedTemplate) bool { return t.site.plan == plan && t.ReadsAny(paths) })
}

// Carry converts a recorded input, "self" or a use, from an earlier revision to this one. The fields that the earlier
// revision read keep the values in was; those that only this one reads are taken from now.
// The spec of a defined kind is pruned and defaulted again.
func (r *Revision) Carry(earlier *Revision, id string, was, now any) any {
	if id != expr.VarSelf && (earlier.Use(id) == nil || earlier.OnlyWaitsOn(id)) {
		was = now
	}
	if list, isList := was.([]any); isList {
		present, _ := now.([]any)
		carried := make([]any, len(list))
		for i, element := range list {
			counterpart := element
			if len(present) == len(list) {
				counterpart = present[i]
			}
			carried[i] = r.Carry(earlier, id, element, counterpart)
		}
		return carried
	}
	object, isObject := prefer(earlier.inputPaths(id), was, now, nil).(map[string]any)
	if was == nil || !isObject {
		return was
	}
	object = r.inputPaths(id).Project(object)
	if id == expr.VarSelf && r.defines != nil {
		object = maps.Clone(object)
		object["spec"] = runtime.DeepCopyJSONValue(object["spec"])
		r.RenameFieldsFrom(earlier, object)
		r.Conform(object)
	}
	return object
}

func (r *Revision) inputPaths(id string) document.Paths {
	if id == expr.VarSelf && r.defines != nil {
		return append(document.Paths{{"spec"}}, r.InputReads(id)...)
	}
	return r.InputReads(id)
}

// prefer takes the paths p from these, and all else from rest. Nil stands for an absent value.
func prefer(p document.Paths, these, rest any, at document.Path) any {
	if at != nil && !slices.ContainsFunc(p, at.Overlaps) {
		return rest
	}
	chosen, isObject := these.(map[string]any)
	others, alsoObject := rest.(map[string]any)
	if !isObject || !alsoObject || slices.ContainsFunc(p, at.HasPrefix) {
		return these
	}
	merged := maps.Clone(chosen)
	for key, other := range others {
		if value := prefer(p, chosen[key], other, at.Child(key)); value != nil {
			merged[key] = value
		}
	}
	return merged
}
