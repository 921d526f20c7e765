package workflow

import (
	"maps"
	"reflect"
	"slices"
)

// keepSources notes how each resource and plan was written, so that two revisions can be compared.
func (c *compiler) keepSources() {
	byKey := func(list node, key string) map[string]map[string]any {
		sources := map[string]map[string]any{}
		for _, n := range list.items() {
			sources[n.get(key).text()], _ = n.value.(map[string]any)
		}
		return sources
	}
	c.revision.templates = c.templates
	c.revision.resourceSources = byKey(c.spec.get("resources"), "id")
	c.revision.planSources = byKey(c.spec.get("plans"), "name")
}

// ResourceEdits lists the fields of a resource, such as "template", that an earlier revision wrote otherwise.
func (r *Revision) ResourceEdits(earlier *Revision, id string) []string {
	return differingKeys(earlier.resourceSources[id], r.resourceSources[id])
}

// SamePlan reports whether a run of a plan would take the same steps under an earlier revision. What starts
// the plan does not count, nor do descriptions. Two implicit plans are the same, since they only follow the resources.
func (r *Revision) SamePlan(earlier *Revision, name string) bool {
	was, is := earlier.Plan(name), r.Plan(name)
	if was == nil || is == nil {
		return false
	}
	return was.Implicit == is.Implicit && was.args.sameDemands(is.args) &&
		reflect.DeepEqual(effectsOf(earlier.planSources[name]), effectsOf(r.planSources[name]))
}

func effectsOf(plan map[string]any) map[string]any {
	effects := without(plan, "description", "onChange", "schedule", "timeZone", "args")
	declared, _ := plan["steps"].([]any)
	var steps []any
	for _, step := range declared {
		fields, _ := step.(map[string]any)
		steps = append(steps, without(fields, "description", "formerly"))
	}
	effects["steps"] = steps
	return effects
}

func without(object map[string]any, keys ...string) map[string]any {
	rest := map[string]any{}
	maps.Copy(rest, object)
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

// sameDemands compares all but descriptions.
func (s *Schema) sameDemands(other *Schema) bool {
	if s == nil || other == nil {
		return s == other
	}
	own := func(schema Schema) Schema {
		schema.Description, schema.Properties, schema.Items, schema.AdditionalProperties = "", nil, nil, nil
		return schema
	}
	return reflect.DeepEqual(own(*s), own(*other)) && maps.EqualFunc(s.Properties, other.Properties, (*Schema).sameDemands) &&
		s.Items.sameDemands(other.Items) && s.AdditionalProperties.sameDemands(other.AdditionalProperties)
}

// ReadsAny reports whether a step of the plan reads at, above or below any of the paths. See [Template.ReadsAny].
func (r *Revision) ReadsAny(plan *Plan, paths Paths) bool {
	return slices.ContainsFunc(r.templates, func(t *Template) bool { return t.site.plan == plan && t.ReadsAny(paths) })
}

// Differences lists the paths, under a root, at which two values differ. A list counts as one value.
func Differences(root Path, a, b any) Paths {
	x, isObject := a.(map[string]any)
	y, alsoObject := b.(map[string]any)
	if !isObject || !alsoObject {
		if reflect.DeepEqual(a, b) {
			return nil
		}
		return Paths{root}
	}
	var paths Paths
	for _, key := range differingKeys(x, y) {
		paths = append(paths, Differences(root.child(key), x[key], y[key])...)
	}
	return paths
}

func differingKeys(a, b map[string]any) []string {
	keys := slices.Concat(sortedKeys(a), sortedKeys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return reflect.DeepEqual(a[key], b[key]) })
}
