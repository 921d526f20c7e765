package engine

import (
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// overlay returns the item with a step's `with` laid over its manifest.
func (r *renderer) overlay(base item, fields *expr.Template, variables map[string]any) (item, progress) {
	patch, secrets, err := fields.Manifest(with(r.scopeOf(base), variables))
	if err != nil {
		return base, r.explain(err, base.ref.Target)
	}
	manifest, _ := merge(decode(base.desired.Manifest), patch).(map[string]any)
	if base.resource.Chart == nil { // a chart's objects are picked by their kind and name
		ref, result := r.place(kubenames.Of(base.ref, base.version).Kind, base.ref.Target, manifest, "with")
		if !result.done() || ref != base.ref {
			return base, fail(events.ReasonInvalid, "with: it may not rename or move %s", base.ref)
		}
	}
	desired := *base.desired
	desired.Manifest = encode(manifest)
	desired.Secrets = slices.Concat(desired.Secrets, secrets)
	// A field that the step sets on purpose is sent even if others usually own it.
	desired.Ignore = nil
	for _, path := range base.desired.Ignore {
		if sets(patch, path) {
			desired.Unignored = append(desired.Unignored, path)
		} else {
			desired.Ignore = append(desired.Ignore, path)
		}
	}
	base.desired = &desired
	return base, progress{}
}

// sets reports whether a patch has anything at an ignored path.
func sets(patch any, path []string) bool {
	if len(path) == 0 {
		return true
	}
	switch patch := patch.(type) {
	case map[string]any:
		for key, value := range patch {
			if (path[0] == "*" || path[0] == key) && sets(value, path[1:]) {
				return true
			}
		}
	case []any:
		for i, value := range patch {
			if slices.Contains([]string{"*", strconv.Itoa(i), nameOf(value)}, path[0]) && sets(value, path[1:]) {
				return true
			}
		}
	}
	return false
}

// restoringIgnored makes an item send the template's values for the ignored paths that the last apply's overlay set. Otherwise
// a server that one step scaled to zero would stay there. Another apply then follows, with the paths ignored again.
func (i item) restoringIgnored(applied *events.Desired) item {
	if applied == nil || len(applied.Unignored) == 0 {
		return i
	}
	desired := *i.desired
	desired.Ignore = slices.DeleteFunc(slices.Clone(desired.Ignore), func(path []string) bool {
		return slices.ContainsFunc(applied.Unignored, func(unignored []string) bool { return slices.Equal(unignored, path) })
	})
	i.desired = &desired
	return i
}

// merge lays patch over base, which it may change. Maps merge by key and null
// removes one. Lists merge by name if every element has one, and are otherwise replaced.
func merge(base, patch any) any {
	switch patch := patch.(type) {
	case map[string]any:
		fields, isMap := base.(map[string]any)
		if !isMap {
			fields = map[string]any{}
		}
		for key, value := range patch {
			if value == nil {
				delete(fields, key)
			} else {
				fields[key] = merge(fields[key], value)
			}
		}
		return fields
	case []any:
		list, _ := base.([]any)
		if len(patch) == 0 || !allNamed(list) || !allNamed(patch) {
			return patch
		}
		for _, element := range patch {
			if i := slices.IndexFunc(list, func(old any) bool { return nameOf(old) == nameOf(element) }); i >= 0 {
				list[i] = merge(list[i], element)
			} else {
				list = append(list, element)
			}
		}
		return list
	}
	return patch
}

func allNamed(list []any) bool {
	return !slices.ContainsFunc(list, func(element any) bool { return nameOf(element) == "" })
}

func nameOf(element any) string { return kube.TextAt(element, "name") }
