package executor

import (
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// paths are what is left of the ignored paths at some place in an object.
type paths [][]string

func ignoredPaths(desired *events.Desired, kind groupKind) paths {
	var ignored paths
	for _, path := range desired.Ignore {
		if len(path) == 0 {
			continue
		}
		if kind == secretKind && path[0] == "stringData" {
			path = append([]string{"data"}, path[1:]...)
		}
		ignored = append(ignored, path)
	}
	return ignored
}

// here reports that the place itself is ignored.
func (p paths) here() bool {
	return slices.ContainsFunc(p, func(path []string) bool { return len(path) == 0 })
}

// below descends to a child that goes by any of the names.
func (p paths) below(names ...string) paths {
	var rest paths
	for _, path := range p {
		switch {
		case len(path) == 0:
			rest = append(rest, path)
		case path[0] == "*" || slices.Contains(names, path[0]):
			rest = append(rest, path[1:])
		}
	}
	return rest
}

func (p paths) item(index int, item any) paths {
	if len(p) == 0 {
		return nil
	}
	return p.below(strconv.Itoa(index), kube.TextAt(item, "name"))
}

// keepIgnored changes a manifest so that applying it leaves the ignored paths as they are.
func keepIgnored(manifest, live map[string]any, ignored paths) {
	managers := ownersOf(live)
	apiVersion, kind := manifest["apiVersion"], manifest["kind"]
	keepFields(manifest, live, ignored, managers.ours, managers.theirs())
	manifest["apiVersion"], manifest["kind"] = apiVersion, kind
}

func keepFields(wanted, live map[string]any, ignored paths, ours, theirs fieldSets) {
	for name := range wanted {
		if _, exists := live[name]; !exists && ignored.below(name).here() {
			delete(wanted, name)
		}
	}
	for name, value := range live {
		rest := ignored.below(name)
		if len(rest) == 0 {
			continue
		}
		// Reckon may own a field from an earlier manifest, and leaving that out would reset it too.
		if _, set := wanted[name]; !set && len(ours.field(name)) == 0 && !ours.whole() && !theirs.whole() {
			continue
		}
		if kept := keep(wanted[name], value, rest, ours.field(name), theirs.field(name)); kept != nil {
			wanted[name] = kept
		} else {
			delete(wanted, name)
		}
	}
}

// keep gives the value to send for one place, or nil to leave it out. A field that others
// have taken over is left out, because a share in it would make their applies conflict.
func keep(wanted, live any, ignored paths, ours, theirs fieldSets) any {
	fields, isMap := live.(map[string]any)
	if ignored.here() {
		if len(ours) == 0 && len(theirs) > 0 {
			return nil
		}
		if !isMap || len(ours) == 0 || ours.whole() {
			return live
		}
	}
	if isMap && unsetOr[map[string]any](wanted) {
		kept := kube.MapAt(wanted)
		if kept == nil {
			kept = map[string]any{}
		}
		keepFields(kept, fields, ignored, ours, theirs)
		if wanted == nil && len(kept) == 0 {
			return nil
		}
		return kept
	}
	items := kube.ListAt(wanted)
	matched, _ := counterparts(items, kube.ListAt(live))
	for i, item := range matched {
		rest := ignored.item(i, items[i])
		switch {
		case item == nil || len(rest) == 0:
		case rest.here():
			items[i] = item
		default:
			items[i] = keep(items[i], item, rest, ours.item(item), theirs.item(item))
		}
	}
	return wanted
}
