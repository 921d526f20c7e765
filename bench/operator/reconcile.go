package main

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const finalizer = "operator.bench.reckon.dev/children"

var forcedApply = []client.ApplyOption{client.FieldOwner("operator"), client.ForceOwnership}

// children are what an instance of one kind owns. Where a method is not done, a child's event brings the next call.
type children interface {
	watch(ctx context.Context, controller *builder.Builder)
	ensure(ctx context.Context, instance *Instance) (done bool, err error)
	remove(ctx context.Context, instance *Instance) (done bool, err error)
}

type reconciler struct {
	client.Client
	children children
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var instance Instance
	err := r.Get(ctx, request.NamespacedName, &instance)
	switch {
	case err != nil:
	case instance.DeletionTimestamp == nil:
		err = r.converge(ctx, &instance)
	case controllerutil.ContainsFinalizer(&instance, finalizer):
		err = r.release(ctx, &instance)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func (r reconciler) converge(ctx context.Context, instance *Instance) error {
	added := controllerutil.AddFinalizer(instance, finalizer)
	if added {
		if err := r.Update(ctx, instance); err != nil {
			return err
		}
	}
	ready, err := r.children.ensure(ctx, instance)
	if err != nil || !ready || instance.Status.ObservedGeneration == instance.Generation {
		return err
	}
	patch, err := json.Marshal(map[string]instanceStatus{"status": {instance.Generation, []condition{{"Ready", "True"}}}})
	if err != nil {
		return err
	}
	return r.Status().Patch(ctx, instance, client.RawPatch(types.MergePatchType, patch))
}

func (r reconciler) release(ctx context.Context, instance *Instance) error {
	gone, err := r.children.remove(ctx, instance)
	if err != nil || !gone {
		return err
	}
	controllerutil.RemoveFinalizer(instance, finalizer)
	return r.Update(ctx, instance)
}

func ownedBy(kind string, instance *Instance) *applymeta.OwnerReferenceApplyConfiguration {
	return applymeta.OwnerReference().WithAPIVersion(groupVersion.String()).WithKind(kind).WithName(instance.Name).WithUID(instance.UID).WithController(true)
}

// livingOwner is nil if the child's owner is gone or going.
func livingOwner(ctx context.Context, cache client.Reader, child client.Object) *Instance {
	owner := metav1.GetControllerOf(child)
	if owner == nil {
		return nil
	}
	var instance Instance
	err := cache.Get(ctx, client.ObjectKey{Namespace: child.GetNamespace(), Name: owner.Name}, &instance)
	if err != nil || instance.DeletionTimestamp != nil {
		return nil
	}
	return &instance
}
