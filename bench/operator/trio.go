package main

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const trioKind = "Trio"

var trioSuffixes = []string{"-0", "-1", "-2"}

// trioChildren are three ConfigMaps that hold the instance's value.
type trioChildren struct{ client.Client }

func (c trioChildren) watch(ctx context.Context, controller *builder.Builder) {
	controller.Owns(&corev1.ConfigMap{}, builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		DeleteFunc: func(deleted event.DeleteEvent) bool { return livingOwner(ctx, c, deleted.Object) != nil },
	}))
}

func (c trioChildren) ensure(ctx context.Context, trio *Instance) (bool, error) {
	for _, suffix := range trioSuffixes {
		var cached corev1.ConfigMap
		err := c.Get(ctx, client.ObjectKey{Namespace: trio.Namespace, Name: trio.Name + suffix}, &cached)
		if err == nil && cached.Data["value"] == trio.Spec.Value {
			continue
		}
		child := applycore.ConfigMap(trio.Name+suffix, trio.Namespace).
			WithData(map[string]string{"value": trio.Spec.Value}).
			WithOwnerReferences(ownedBy(trioKind, trio))
		if err := c.Apply(ctx, child, forcedApply...); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c trioChildren) remove(ctx context.Context, trio *Instance) (bool, error) {
	for _, suffix := range slices.Backward(trioSuffixes) {
		var child corev1.ConfigMap
		child.Namespace, child.Name = trio.Namespace, trio.Name+suffix
		if err := client.IgnoreNotFound(c.Delete(ctx, &child)); err != nil {
			return false, err
		}
	}
	return true, nil
}
