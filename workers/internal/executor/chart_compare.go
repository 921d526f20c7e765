package executor

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const rbacGroup = "rbac.authorization.k8s.io"

// unmatched gives the path of the first field of a stored manifest that neither a fresh render nor the live object has, or nothing.
func unmatched(stored, rendered, live any, path string) string {
	if reflect.DeepEqual(stored, rendered) {
		return ""
	}
	switch stored := stored.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(stored)) {
			if below := unmatched(stored[key], kube.ValueAt(rendered, key), kube.ValueAt(live, key), strings.TrimPrefix(path+"."+key, ".")); below != "" {
				return below
			}
		}
	case []any:
		for i, item := range stored {
			isRendered := func(other any) bool { return reflect.DeepEqual(item, other) }
			isLive := func(other any) bool { return unmatched(item, nil, other, path) == "" }
			if !slices.ContainsFunc(kube.ListAt(rendered), isRendered) && !slices.ContainsFunc(kube.ListAt(live), isLive) {
				return fmt.Sprintf("%s[%d]", path, i)
			}
		}
	default:
		if !isStoredAs(stored, live) {
			return path
		}
	}
	return ""
}

// isStoredAs allows for what the API server does to a value: it drops a zero, and writes a quantity in its own way.
func isStoredAs(sent, live any) bool {
	if sent == nil || live == nil {
		return live == nil && (sent == nil || reflect.ValueOf(sent).IsZero())
	}
	if reflect.DeepEqual(sent, live) || sent == "" { // an empty text gets the default
		return true
	}
	quantity, err := resource.ParseQuantity(fmt.Sprint(sent))
	return err == nil && quantity.String() == fmt.Sprint(live)
}

// editorOfPods names a field manager other than Helm that has written to a workload's pod template, or is empty.
func editorOfPods(workload map[string]any) string {
	for _, other := range ownersOf(workload).field("spec").field("template").others {
		if !isHelm(other.manager) && other.manager != kube.FieldManager {
			return other.manager
		}
	}
	return ""
}

// isHelm is true of the field managers of the helm command and of Flux.
func isHelm(manager string) bool {
	return manager == charts.FieldManager || manager == "helm-controller"
}
