package scenario

import (
	"cmp"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// instance is the scenario's instance as of the present step.
type instance struct {
	first document.Document
	// live is nil once it has been deleted, and applied is its last whole manifest.
	live, applied map[string]any
	wasSelected   bool
}

func namespaceOf(object document.Node) string {
	return object.Get("metadata").Get("namespace").Text()
}

// isInstance takes an object with no namespace to be in the instance's.
func (c *compiler) isInstance(object document.Node) bool {
	first := c.instance.first
	own := cmp.Or(namespaceOf(first.Root()), "default")
	return kindOf(object) == kindOf(first.Root()) && object.Document().Name == first.Name && cmp.Or(namespaceOf(object), own) == own
}

// create gives the manifest.
func (c *compiler) create(n document.Node) map[string]any {
	n = c.canonical(n)
	c.instance.first = n.Document()
	c.reapply(n)
	return c.instance.first.Object
}

func (c *compiler) reapply(n document.Node) {
	manifest := c.canonical(n).Document().Object
	if c.instance.live == nil {
		c.instance.live, c.instance.applied = map[string]any{}, nil
	}
	c.change(n, func(live map[string]any) { Reapply(live, c.instance.applied, manifest) })
	c.instance.applied = manifest
}

func (c *compiler) patch(n document.Node) map[string]any {
	patch := n.Document().Object
	before := c.ErrorCount()
	for _, field := range []document.Node{n.Get("apiVersion"), n.Get("kind"), n.Get("status"), n.Get("metadata").Get("name"), n.Get("metadata").Get("namespace")} {
		if field.Present() {
			c.KeyErrorf(field, "a patch is for the instance's spec, labels and annotations; use apply for another object")
		}
	}
	switch {
	case c.ErrorCount() > before:
	case len(patch) == 0:
		c.KeyErrorf(n, "give the fields of the instance to change, as in patch: {spec: {replicas: 3}}")
	case c.instance.live == nil:
		c.KeyErrorf(n, "an earlier step has deleted the instance; create it again with apply")
	default:
		c.checkRemovals(n, c.instanceSchema())
		changed := c.change(n, func(live map[string]any) { MergePatch(live, patch) })
		if !changed && c.ErrorCount() == before {
			c.KeyErrorf(n, "changes nothing: the instance has these values already")
		}
	}
	return patch
}

func (c *compiler) instanceSchema() *schema.Schema {
	return c.revision().ObjectSchema(c.revision().Kind, c.files.Schemas)
}

// change edits the instance, reports at n what the API server would refuse, and says whether anything has changed.
func (c *compiler) change(n document.Node, edit func(live map[string]any)) bool {
	before := c.instance.live
	if len(before) > 0 {
		c.revision().Conform(before)
	}
	after := c.canonical(n.WithValue(before)).Document().Object
	edit(after)
	edited := c.canonical(n.WithValue(after))
	c.checkObject(edited, before)
	c.instance.live = edited.Document().Object
	c.revision().Conform(c.instance.live)
	c.noteSelection()
	return !reflect.DeepEqual(before, c.instance.live)
}

// checkRemovals reports a null for a field that does not exist, which would leave no trace in the patched object.
func (c *compiler) checkRemovals(patch document.Node, format *schema.Schema) {
	for _, key := range patch.Keys() {
		field, exists := format.Field(key)
		if exists {
			c.checkRemovals(patch.Get(key), field)
		} else if !patch.Get(key).Present() {
			c.KeyErrorf(patch.Get(key), "%s", format.UnknownField(key))
		}
	}
}

func (c *compiler) noteSelection() {
	object := unstructured.Unstructured{Object: c.instance.live}
	c.instance.wasSelected = c.instance.wasSelected || c.revision().Selector.Matches(labels.Set(object.GetLabels()))
}
