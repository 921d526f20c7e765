package model

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Key is an object's place in a cluster.
type Key struct{ Group, Kind, Namespace, Name string }

// String gives the short form that stories use.
func (k Key) String() string { return k.Kind + "/" + k.Name }

// Request names the object in a call to a cluster.
func (k Key) Request() kube.Name {
	return kube.Name{Kind: kube.Kind{Group: k.Group, Kind: k.Kind}, Namespace: k.Namespace, Name: k.Name}
}

// Object is one version of an object. It never changes, so it may be shared.
type Object struct {
	Key  Key
	Tree map[string]any
	kube.Metadata
	managers []manager
	raw      []byte
}

// Raw is the object's JSON. Its managed fields are shown once there is more than one manager,
// since until then they say nothing and would double the cost of every observation.
func (o *Object) Raw() []byte {
	if o.raw == nil {
		tree := o.Tree
		if len(o.managers) > 1 {
			tree = maps.Clone(tree)
			tree["metadata"] = maps.Clone(kube.MapAt(tree, "metadata"))
			kube.MapAt(tree, "metadata")["managedFields"] = managedFields(o.managers)
		}
		o.raw = marshal(tree)
	}
	return o.raw
}

// answer gives the caller metadata of its own, which it is free to change.
func (o *Object) answer(metadataOnly bool) kube.Object {
	metadata := o.Metadata
	metadata.Labels, metadata.Annotations = maps.Clone(o.Labels), maps.Clone(o.Annotations)
	metadata.Finalizers, metadata.OwnerReferences = slices.Clone(o.Finalizers), slices.Clone(o.OwnerReferences)
	if !metadataOnly {
		return kube.Object{Raw: o.Raw(), Metadata: metadata}
	}
	raw := marshal(map[string]any{"apiVersion": o.Tree["apiVersion"], "kind": o.Tree["kind"], "metadata": o.Tree["metadata"]})
	return kube.Object{Raw: raw, Metadata: metadata}
}

func metadataOf(tree map[string]any) kube.Metadata {
	fields := kube.MapAt(tree, "metadata")
	metadata := kube.Metadata{
		Namespace: kube.TextAt(fields, "namespace"), Name: kube.TextAt(fields, "name"),
		UID: kube.TextAt(fields, "uid"), ResourceVersion: kube.TextAt(fields, "resourceVersion"),
		Labels: textMap(fields["labels"]), Annotations: textMap(fields["annotations"]),
	}
	metadata.Generation, _ = fields["generation"].(int64)
	metadata.CreationTimestamp.Time, _ = time.Parse(time.RFC3339, kube.TextAt(fields, "creationTimestamp"))
	if text := kube.TextAt(fields, "deletionTimestamp"); text != "" {
		deleted, _ := time.Parse(time.RFC3339, text)
		metadata.DeletionTimestamp = &metav1.Time{Time: deleted}
	}
	for _, finalizer := range kube.ListAt(fields, "finalizers") {
		metadata.Finalizers = append(metadata.Finalizers, kube.TextAt(finalizer))
	}
	for _, item := range kube.ListAt(fields, "ownerReferences") {
		owner := metav1.OwnerReference{
			APIVersion: kube.TextAt(item, "apiVersion"), Kind: kube.TextAt(item, "kind"), Name: kube.TextAt(item, "name"), UID: types.UID(kube.TextAt(item, "uid")),
		}
		if controller, ok := kube.ValueAt(item, "controller").(bool); ok {
			owner.Controller = &controller
		}
		if blocks, ok := kube.ValueAt(item, "blockOwnerDeletion").(bool); ok {
			owner.BlockOwnerDeletion = &blocks
		}
		metadata.OwnerReferences = append(metadata.OwnerReferences, owner)
	}
	return metadata
}

func textMap(value any) map[string]string {
	fields := kube.MapAt(value)
	if len(fields) == 0 {
		return nil
	}
	texts := make(map[string]string, len(fields))
	for key, value := range fields {
		texts[key] = kube.TextAt(value)
	}
	return texts
}

// Set puts a value in a tree, making maps on the way.
func Set(tree map[string]any, value any, keys ...string) {
	for _, key := range keys[:len(keys)-1] {
		if kube.MapAt(tree, key) == nil {
			tree[key] = map[string]any{}
		}
		tree = kube.MapAt(tree, key)
	}
	tree[keys[len(keys)-1]] = value
}

// Clone copies a JSON tree.
func Clone(tree map[string]any) map[string]any { return runtime.DeepCopyJSON(tree) }

// Equal compares JSON trees.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		other, ok := b.(map[string]any)
		if !ok || len(a) != len(other) {
			return false
		}
		for key, value := range a {
			if theirs, ok := other[key]; !ok || !Equal(value, theirs) {
				return false
			}
		}
		return true
	case []any:
		other, ok := b.([]any)
		return ok && slices.EqualFunc(a, other, Equal)
	case string:
		other, ok := b.(string)
		return ok && a == other
	case nil:
		return b == nil
	}
	return reflect.DeepEqual(a, b)
}

func formatVersion(version uint64) string { return strconv.FormatUint(version, 10) }
