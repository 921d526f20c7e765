package lab

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

var childSuffixes = []string{"-0", "-1", "-2"}

// trioWrites are those that an operator makes.
type trioWrites struct{ instances, children dynamic.ResourceInterface }

// PlayOperator has a driver make a Trio operator's nine writes itself, with
// no watch of children and no queue between. That finds the API server's limit.
func (l *Lab) PlayOperator(d *Driver) {
	var client dynamic.Interface = l.client
	if l.proxy != nil {
		client = l.proxy.client
	}
	w := trioWrites{client.Resource(d.kind.resource()).Namespace(d.namespace), client.Resource(ConfigMap.resource()).Namespace(d.namespace)}
	// As many requests are in flight as with the driver's writers and the operator's workers together.
	d.writers, d.created, d.deleted = 2*writers, w.deploy, w.tearDown
}

func (w trioWrites) deploy(ctx context.Context, instance *unstructured.Unstructured) error {
	if err := w.patch(ctx, instance.GetName(), `{"metadata":{"finalizers":["bench.reckon.dev/limit"]}}`); err != nil {
		return err
	}
	for _, suffix := range childSuffixes {
		child := &unstructured.Unstructured{Object: map[string]any{"data": instance.Object["spec"]}}
		child.SetGroupVersionKind(ConfigMap.resource().GroupVersion().WithKind(ConfigMap.Name))
		child.SetName(instance.GetName() + suffix)
		child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(instance, instance.GroupVersionKind())})
		if _, err := w.children.Apply(ctx, child.GetName(), child, metav1.ApplyOptions{FieldManager: driverAgent, Force: true}); err != nil {
			return err
		}
	}
	return w.patch(ctx, instance.GetName(), `{"status":{"observedGeneration":1,"conditions":[{"type":"Ready","status":"True"}]}}`, "status")
}

func (w trioWrites) tearDown(ctx context.Context, name string) error {
	for _, suffix := range slices.Backward(childSuffixes) {
		if err := w.children.Delete(ctx, name+suffix, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return w.patch(ctx, name, `{"metadata":{"finalizers":null}}`)
}

func (w trioWrites) patch(ctx context.Context, name, body string, subresources ...string) error {
	_, err := w.instances.Patch(ctx, name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresources...)
	return err
}
