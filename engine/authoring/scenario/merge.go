package scenario

import "k8s.io/apimachinery/pkg/runtime"

// MergePatch changes an object in place, as kubectl patch --type merge does.
func MergePatch(object, patch map[string]any) {
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(object, key)
		case map[string]any:
			inner, ok := object[key].(map[string]any)
			if !ok {
				inner = map[string]any{}
			}
			MergePatch(inner, value)
			object[key] = inner
		default:
			object[key] = runtime.DeepCopyJSONValue(value)
		}
	}
}

// Reapply changes an object in place, as kubectl apply does: it loses the fields that only the last manifest had.
// Lists are replaced whole.
func Reapply(object, last, manifest map[string]any) {
	dropFields(object, last, manifest)
	MergePatch(object, manifest)
}

func dropFields(object, last, manifest map[string]any) {
	for key, was := range last {
		wasInner, wasObject := was.(map[string]any)
		inner, isObject := object[key].(map[string]any)
		if wasObject && isObject {
			wanted, _ := manifest[key].(map[string]any)
			dropFields(inner, wasInner, wanted)
		}
		// A map stays for the sake of keys that others have added, such as Reckon's labels.
		if manifest[key] == nil && len(inner) == 0 {
			delete(object, key)
		}
	}
}
