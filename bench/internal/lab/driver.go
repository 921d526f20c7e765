package lab

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

const (
	writers    = 16
	firstValue = "first"
)

// Driver plays the users of a kind that has spec.value and a Ready condition.
// Its methods are safe for concurrent use, on different instances.
type Driver struct {
	// Spec has further fields for new instances.
	Spec map[string]any

	kind                Kind
	instances, children dynamic.ResourceInterface
	writers             int
	// created and deleted follow the driver's own write.
	created func(context.Context, *unstructured.Unstructured) error
	deleted func(context.Context, string) error

	expected sync.Map // of *Expectation, by name
	watching context.Context
	stop     context.CancelCauseFunc
}

// Drive watches a kind in a namespace until [Driver.Close].
func (l *Lab) Drive(ctx context.Context, kind Kind, namespace string) (*Driver, error) {
	d := &Driver{
		kind: kind, writers: writers,
		instances: l.client.Resource(kind.resource()).Namespace(namespace),
		children:  l.client.Resource(configMaps).Namespace(namespace),
	}
	return d, d.watch(ctx)
}

// Close ends the watch.
func (d *Driver) Close() { d.stop(nil) }

// Names gives count names. None is a prefix of another.
func Names(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%07d", prefix, i)
	}
	return names
}

// Create makes instances, and returns the time from the first request until the last is Ready.
func (d *Driver) Create(ctx context.Context, names ...string) (time.Duration, error) {
	spec := map[string]any{"value": firstValue}
	maps.Copy(spec, d.Spec)
	return d.time(ctx, names, readyWith(firstValue, "spec", "value"), func(ctx context.Context, name string) error {
		object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		object.SetGroupVersionKind(d.kind.resource().GroupVersion().WithKind(d.kind.Name))
		object.SetName(name)
		object, err := d.instances.Create(ctx, object, metav1.CreateOptions{})
		if err != nil || d.created == nil {
			return err
		}
		return d.created(ctx, object)
	})
}

// Edit gives instances a new value, and returns the time until the last is Ready with it.
func (d *Driver) Edit(ctx context.Context, value string, names ...string) (time.Duration, error) {
	return d.time(ctx, names, readyWith(value, "spec", "value"), func(ctx context.Context, name string) error {
		return d.patch(ctx, name, fmt.Sprintf(`{"spec":{"value":%q}}`, value))
	})
}

// Delete returns the time until the last instance is gone.
func (d *Driver) Delete(ctx context.Context, names ...string) (time.Duration, error) {
	return d.time(ctx, names, gone, func(ctx context.Context, name string) error {
		if err := d.instances.Delete(ctx, name, metav1.DeleteOptions{}); err != nil || d.deleted == nil {
			return err
		}
		return d.deleted(ctx, name)
	})
}

// WarmUp takes some instances through their lives. It also shows that the contender is at work.
func (d *Driver) WarmUp(ctx context.Context, count int) error {
	names := Names("warm", count)
	if _, err := d.Create(ctx, names...); err != nil {
		return err
	}
	_, err := d.Delete(ctx, names...)
	return err
}

// ExpectChildren fails unless the namespace has so many ConfigMaps, since a status alone proves no work.
func (d *Driver) ExpectChildren(ctx context.Context, want int) error {
	list, err := d.children.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	found := len(list.Items)
	if more := list.GetRemainingItemCount(); more != nil {
		found += int(*more)
	}
	if found != want {
		return fmt.Errorf("there are %d ConfigMaps where the instances of %s should have %d", found, d.kind.Name, want)
	}
	return nil
}

// ExpectUpgrade waits for Reckon's instances to be Ready on a revision other than this one.
func (d *Driver) ExpectUpgrade(names []string, from string) *Expectation {
	return d.expect(names, readyPast(from))
}

func (d *Driver) time(ctx context.Context, names []string, outcome outcome, write func(context.Context, string) error) (time.Duration, error) {
	began := time.Now()
	expectation := d.expect(names, outcome)
	if err := Each(ctx, d.writers, len(names), func(ctx context.Context, i int) error { return write(ctx, names[i]) }); err != nil {
		return 0, err
	}
	ended, err := expectation.Wait(ctx)
	return ended.Sub(began), err
}

func (d *Driver) patch(ctx context.Context, name, body string, subresources ...string) error {
	_, err := d.instances.Patch(ctx, name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresources...)
	return err
}

var childSuffixes = []string{"-0", "-1", "-2"}

// PlayOperator has the driver make a Trio operator's nine writes itself, with
// no watch of children and no queue between. That finds the API server's limit.
func (d *Driver) PlayOperator() {
	// As many requests are in flight as with the driver's writers and the operator's workers together.
	d.writers, d.created, d.deleted = 2*writers, d.deploy, d.tearDown
}

func (d *Driver) deploy(ctx context.Context, instance *unstructured.Unstructured) error {
	if err := d.patch(ctx, instance.GetName(), `{"metadata":{"finalizers":["bench.reckon.dev/limit"]}}`); err != nil {
		return err
	}
	for _, suffix := range childSuffixes {
		child := &unstructured.Unstructured{Object: map[string]any{"data": instance.Object["spec"]}}
		child.SetGroupVersionKind(configMaps.GroupVersion().WithKind("ConfigMap"))
		child.SetName(instance.GetName() + suffix)
		child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(instance, instance.GroupVersionKind())})
		if _, err := d.children.Apply(ctx, child.GetName(), child, metav1.ApplyOptions{FieldManager: driverAgent, Force: true}); err != nil {
			return err
		}
	}
	return d.patch(ctx, instance.GetName(), `{"status":{"observedGeneration":1,"conditions":[{"type":"Ready","status":"True"}]}}`, "status")
}

func (d *Driver) tearDown(ctx context.Context, name string) error {
	for _, suffix := range slices.Backward(childSuffixes) {
		if err := d.children.Delete(ctx, name+suffix, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return d.patch(ctx, name, `{"metadata":{"finalizers":null}}`)
}
