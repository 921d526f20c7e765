package workflow

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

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
