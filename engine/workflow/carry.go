package workflow

import (
	"maps"
	"slices"
)

// Carry gives an input, "self" or a use, as this revision would have read it when an earlier one read was.
// What the earlier one did not read is taken from now. A defined kind's spec is pruned and defaulted anew.
func (r *Revision) Carry(earlier *Revision, id string, was, now any) any {
	if id != varSelf && (earlier.Use(id) == nil || earlier.OnlyWaitsOn(id)) {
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
	object, isObject := earlier.inputPaths(id).prefer(was, now, nil).(map[string]any)
	if was == nil || !isObject {
		return was
	}
	object = r.inputPaths(id).Project(object)
	if id == varSelf && r.defines != nil {
		object = maps.Clone(object)
		object["spec"] = cloneTree(object["spec"])
		r.Conform(object)
	}
	return object
}

// Conform prunes and defaults an instance's spec, in place, as the API server does under this revision's CRD.
func (r *Revision) Conform(instance map[string]any) {
	if r.defines != nil {
		schema := r.defines.schema.Properties["spec"]
		schema.prune(instance["spec"])
		schema.fillDefaults(instance["spec"])
	}
}

func (r *Revision) inputPaths(id string) Paths {
	if id == varSelf && r.defines != nil {
		return append(Paths{{"spec"}}, r.InputReads(id)...)
	}
	return r.InputReads(id)
}

// prefer takes these paths from one value and all else from another. Nil stands for an absent value.
func (p Paths) prefer(these, rest any, at Path) any {
	if at != nil && !slices.ContainsFunc(p, at.overlaps) {
		return rest
	}
	chosen, isObject := these.(map[string]any)
	others, alsoObject := rest.(map[string]any)
	if !isObject || !alsoObject || slices.ContainsFunc(p, at.hasPrefix) {
		return these
	}
	merged := maps.Clone(chosen)
	for key, other := range others {
		if value := p.prefer(chosen[key], other, at.child(key)); value != nil {
			merged[key] = value
		}
	}
	return merged
}

// prune removes, in place, the fields that the schema lacks, as the API server would.
func (s *Schema) prune(value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if property, known := s.field(name); known {
				property.prune(field)
			} else {
				delete(value, name)
			}
		}
	case []any:
		for _, item := range value {
			s.element().prune(item)
		}
	}
}
