package executor

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Fingerprint hashes the fields that a manifest sets, at the values that a redacted
// object has. It equals the fingerprint in the apply's result until one of them changes.
// Histories store it, so what it covers must stay as it is.
func Fingerprint(desired *events.Desired, object map[string]any) string {
	manifest, kind := comparedPart(desired)
	if manifest == nil {
		return ""
	}
	ignored := ignoredPaths(desired, kind)

	// Anyone may add a finalizer, so only the loss of the manifest's own is drift.
	var finalizers []string
	if !ignored.below("metadata").below("finalizers").here() {
		for _, finalizer := range kube.ListAt(manifest, "metadata", "finalizers") {
			name, _ := finalizer.(string)
			if name != events.JobFinalizer && slices.Contains(kube.ListAt(object, "metadata", "finalizers"), any(name)) {
				finalizers = append(finalizers, name)
			}
		}
	}
	delete(kube.MapAt(manifest, "metadata"), "finalizers")

	managers := ownersOf(object)
	encoded := kube.Encode([]any{project(manifest, object, ignored, append(managers.ours, managers.theirs()...)), finalizers})
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}

// comparedPart is the part of a manifest that can drift, in the shape that the server stores. It is nil for no manifest.
func comparedPart(desired *events.Desired) (map[string]any, groupKind) {
	manifest, err := settable(desired)
	if err != nil || manifest == nil {
		return nil, groupKind{}
	}
	kind := groupKind{kind: kube.TextAt(manifest, "kind")}
	if group, _, grouped := strings.Cut(kube.TextAt(manifest, "apiVersion"), "/"); grouped {
		kind.group = group
	}
	delete(manifest, "apiVersion")
	delete(manifest, "kind")
	switch kind {
	case secretKind:
		data := ensureMap(manifest, "data")
		for key, value := range kube.MapAt(manifest, "stringData") {
			data[key] = value
		}
		for _, field := range desired.Secrets {
			data[field.Key] = ""
		}
		delete(manifest, "stringData")
	case jobKind:
		delete(kube.MapAt(manifest, "spec"), "suspend")
		delete(kube.MapAt(manifest, "spec"), "ttlSecondsAfterFinished")
	}
	return manifest, kind
}

// project gives the live values in the shape of the manifest.
func project(wanted, live any, ignored paths, owners fieldSets) any {
	if wanted == nil || ignored.here() {
		return nil
	}
	switch wanted := wanted.(type) {
	case map[string]any:
		fields := make(map[string]any, len(wanted))
		for name, value := range wanted {
			fields[name] = project(value, kube.ValueAt(live, name), ignored.below(name), owners.field(name))
		}
		return fields
	case []any:
		return projectList(wanted, kube.ListAt(live), ignored, owners)
	}
	return live
}

func projectList(wanted, live []any, ignored paths, owners fieldSets) any {
	matched, byName := counterparts(wanted, live)
	items := make([]any, len(wanted), len(wanted)+1)
	for i, item := range wanted {
		var itemOwners fieldSets
		if holdsList(item) {
			itemOwners = owners.item(matched[i])
		}
		items[i] = project(item, matched[i], ignored.item(i, item), itemOwners)
	}
	// Others may add to a list that merges by name, as with a sidecar. In a list that is
	// replaced whole, such as a role binding's subjects, an added item is drift.
	if len(live) > len(wanted) && (!byName || owners.whole()) && !ignored.below().here() {
		items = append(items, len(live))
	}
	return items
}

// holdsList spares the search for an item's owners where nothing would depend on them.
func holdsList(item any) bool {
	for _, value := range kube.MapAt(item) {
		if _, isList := value.([]any); isList || holdsList(value) {
			return true
		}
	}
	return false
}
