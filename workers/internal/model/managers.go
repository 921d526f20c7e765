package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/internal/kube"
)

// manager is an entry of managedFields.
type manager struct {
	Name, Operation, Time string
	Fields                fieldSet
}

func managedFields(managers []manager) []any {
	entries := make([]any, len(managers))
	for i, m := range managers {
		entries[i] = map[string]any{"manager": m.Name, "operation": m.Operation, "time": m.Time, "fieldsV1": m.Fields}
	}
	return entries
}

// fieldSet is a tree of paths in the notation of managedFields. Sets are shared, and never changed.
type fieldSet map[string]fieldSet

// mergesByItem is true of the two lists whose items have owners of their own.
func mergesByItem(element string) bool {
	return element == "f:finalizers" || element == "f:ownerReferences"
}

func itemElement(item any) string {
	if text, ok := item.(string); ok {
		return `v:"` + text + `"`
	}
	return `k:{"uid":"` + kube.TextAt(item, "uid") + `"}`
}

// owned reports whether a field of the value at an element can have an owner.
func owned(element, field string) bool {
	switch element {
	case "":
		return field != "apiVersion" && field != "kind" && field != "status"
	case "f:metadata":
		return field == "labels" || field == "annotations" || field == "finalizers" || field == "ownerReferences"
	}
	return true
}

// written gives the leaves of after that are new or differ from before.
func written(element string, before, after any) (set fieldSet, some bool) {
	if after == nil {
		return nil, false
	}
	fields, isMap := after.(map[string]any)
	items, isList := after.([]any)
	if (!isMap || strings.HasPrefix(element, "k:")) && (!isList || !mergesByItem(element)) {
		return leaf, !Equal(before, after)
	}
	set = fieldSet{}
	for name, child := range fields {
		if earlier := kube.ValueAt(before, name); owned(element, name) && !Equal(earlier, child) {
			if below, some := written("f:"+name, earlier, child); some {
				set["f:"+name] = below
			}
		}
	}
	for _, item := range items {
		if !slices.ContainsFunc(kube.ListAt(before), func(earlier any) bool { return Equal(earlier, item) }) {
			set[itemElement(item)] = leaf
		}
	}
	return set, len(set) > 0
}

var leaf = fieldSet{}

func (s fieldSet) minus(other fieldSet) fieldSet {
	rest := make(fieldSet, len(s))
	for name, below := range s {
		theirs, shared := other[name]
		if shared {
			below = below.minus(theirs)
			if len(below) == 0 || len(theirs) == 0 {
				continue
			}
		}
		rest[name] = below
	}
	return rest
}

func (s fieldSet) plus(other fieldSet) fieldSet {
	all := make(fieldSet, len(s)+len(other))
	maps.Copy(all, s)
	for name, below := range other {
		all[name] = s[name].plus(below)
	}
	return all
}

// prune removes a set's leaves from a tree.
func prune(tree map[string]any, set fieldSet) {
	for element, below := range set {
		name := strings.TrimPrefix(element, "f:")
		switch {
		case len(below) == 0:
			delete(tree, name)
		case mergesByItem(element):
			tree[name] = slices.DeleteFunc(kube.ListAt(tree, name), func(item any) bool { return below[itemElement(item)] != nil })
		default:
			prune(kube.MapAt(tree, name), below)
			if len(kube.MapAt(tree, name)) == 0 {
				delete(tree, name)
			}
		}
	}
}

// overlay merges an applied configuration into a tree.
func overlay(tree, config map[string]any) {
	for name, value := range config {
		switch fields := kube.MapAt(value); {
		case value == nil:
		case fields != nil:
			if kube.MapAt(tree, name) == nil {
				tree[name] = map[string]any{}
			}
			overlay(kube.MapAt(tree, name), fields)
		case mergesByItem("f:" + name):
			items := kube.ListAt(tree, name)
			for _, item := range kube.ListAt(value) {
				if i := slices.IndexFunc(items, func(other any) bool { return itemElement(other) == itemElement(item) }); i >= 0 {
					items[i] = item
				} else {
					items = append(items, item)
				}
			}
			tree[name] = items
		default:
			tree[name] = value
		}
	}
}

// applied gives the tree and the managers after a forced server-side apply. The old object may be nil.
func applied(old *Object, by manager, config map[string]any) (map[string]any, []manager) {
	by.Fields, _ = written("", nil, config)
	tree := map[string]any{}
	if old == nil {
		overlay(tree, config)
		return tree, []manager{by}
	}
	tree = Clone(old.Tree)
	var others []manager
	var dropped fieldSet
	for _, m := range old.managers {
		if m.Name == by.Name && m.Operation == by.Operation {
			dropped = m.Fields.minus(by.Fields)
		} else {
			others = append(others, m)
		}
	}
	for _, m := range others {
		dropped = dropped.minus(m.Fields)
	}
	prune(tree, dropped)
	overlay(tree, config)
	if len(others) > 0 {
		taken, _ := written("", old.Tree, tree)
		others = without(others, taken)
	}
	return tree, append(others, by)
}

// updated gives the managers after any other kind of write.
func updated(old *Object, by manager, tree map[string]any) []manager {
	by.Fields, _ = written("", old.Tree, tree)
	lost, _ := written("", tree, old.Tree)
	managers := without(old.managers, by.Fields.plus(lost))
	if len(by.Fields) == 0 {
		return managers
	}
	if i := slices.IndexFunc(managers, func(m manager) bool { return m.Name == by.Name && m.Operation == by.Operation }); i >= 0 {
		by.Fields = by.Fields.plus(managers[i].Fields)
		managers = slices.Delete(managers, i, i+1)
	}
	return append(managers, by)
}

func without(managers []manager, taken fieldSet) []manager {
	var rest []manager
	for _, m := range managers {
		m.Fields = m.Fields.minus(taken)
		if len(m.Fields) > 0 {
			rest = append(rest, m)
		}
	}
	return rest
}
