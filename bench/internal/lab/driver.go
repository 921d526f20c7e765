package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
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

	kind      Kind
	namespace string
	client    dynamic.Interface
	instances dynamic.ResourceInterface
	writers   int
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
		kind: kind, namespace: namespace, client: l.client, writers: writers,
		instances: l.client.Resource(kind.resource()).Namespace(namespace),
	}
	return d, d.watch(ctx)
}

// Kind is that of the instances.
func (d *Driver) Kind() Kind { return d.kind }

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

// Submit makes one instance, and does not wait for it to be Ready.
func (d *Driver) Submit(ctx context.Context, name string) (*Expectation, error) {
	expectation := d.expect([]string{name}, readyWith(firstValue, "spec", "value"))
	return expectation, d.create(ctx, name)
}

// Create makes instances, and returns the time from the first request until the last is Ready.
func (d *Driver) Create(ctx context.Context, names ...string) (time.Duration, error) {
	return d.time(ctx, names, readyWith(firstValue, "spec", "value"), d.create)
}

func (d *Driver) create(ctx context.Context, name string) error {
	spec := map[string]any{"value": firstValue}
	maps.Copy(spec, d.Spec)
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(d.kind.resource().GroupVersion().WithKind(d.kind.Name))
	object.SetName(name)
	object, err := d.instances.Create(ctx, object, metav1.CreateOptions{})
	if err != nil || d.created == nil {
		return err
	}
	return d.created(ctx, object)
}

// Edit gives instances a new value, and returns the time until the last is Ready with it.
func (d *Driver) Edit(ctx context.Context, value string, names ...string) (time.Duration, error) {
	return d.EditField(ctx, "value", value, names...)
}

// EditField is [Driver.Edit] for any text in the spec.
func (d *Driver) EditField(ctx context.Context, field, value string, names ...string) (time.Duration, error) {
	patch, err := json.Marshal(map[string]any{"spec": map[string]string{field: value}})
	if err != nil {
		return 0, err
	}
	return d.time(ctx, names, readyWith(value, "spec", field), func(ctx context.Context, name string) error {
		_, err := d.instances.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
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

// ExpectChildren fails unless the namespace has so many objects of a kind, since a status alone proves no work.
func (d *Driver) ExpectChildren(ctx context.Context, kind Kind, want int) error {
	list, err := d.client.Resource(kind.resource()).Namespace(d.namespace).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	found := len(list.Items)
	if more := list.GetRemainingItemCount(); more != nil {
		found += int(*more)
	}
	if found != want {
		return fmt.Errorf("there are %d %ss where the instances of %s should have %d", found, kind.Name, d.kind.Name, want)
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
