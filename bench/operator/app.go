package main

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// appChildren are a ConfigMap, a Secret, a Service and a Deployment, all with the instance's name.
type appChildren struct{ client.Client }

// supporting gives an empty object for each child that comes before the Deployment, in order.
func supporting() []client.Object {
	return []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.Service{}}
}

// watch wakes an instance for drift, for the end of a rollout and for the Deployment's going, and not for an echo.
func (c appChildren) watch(ctx context.Context, controller *builder.Builder) {
	drifted := func(child client.Object) bool {
		app := livingOwner(ctx, c, child)
		return app != nil && !upToDate(app, child)
	}
	for _, child := range supporting() {
		controller.Owns(child, builder.WithPredicates(predicate.Funcs{
			CreateFunc: func(event.CreateEvent) bool { return false },
			UpdateFunc: func(updated event.UpdateEvent) bool { return drifted(updated.ObjectNew) },
			DeleteFunc: func(deleted event.DeleteEvent) bool { return livingOwner(ctx, c, deleted.Object) != nil },
		}))
	}
	done := func(child client.Object) bool { return rolledOut(child.(*appsv1.Deployment)) }
	controller.Owns(&appsv1.Deployment{}, builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(created event.CreateEvent) bool { return done(created.Object) },
		UpdateFunc: func(updated event.UpdateEvent) bool {
			if updated.ObjectNew.GetGeneration() != updated.ObjectOld.GetGeneration() {
				return done(updated.ObjectNew) || drifted(updated.ObjectNew)
			}
			return done(updated.ObjectNew) && !done(updated.ObjectOld)
		},
	}))
}

func (c appChildren) ensure(ctx context.Context, app *Instance) (bool, error) {
	for _, child := range supporting() {
		if _, err := c.ensureChild(ctx, app, child); err != nil {
			return false, err
		}
	}
	var deployment appsv1.Deployment
	applied, err := c.ensureChild(ctx, app, &deployment)
	return !applied && rolledOut(&deployment), err
}

// ensureChild fills child from the cache, and applies it unless that copy is up to date.
func (c appChildren) ensureChild(ctx context.Context, app *Instance, child client.Object) (applied bool, err error) {
	err = c.Get(ctx, client.ObjectKeyFromObject(app), child)
	if err == nil && upToDate(app, child) {
		return false, nil
	}
	return true, c.Apply(ctx, manifest(app, child), forcedApply...)
}

// remove deletes nothing else until the Deployment has gone, and with it the pods that use the rest.
func (c appChildren) remove(ctx context.Context, app *Instance) (bool, error) {
	var deployment appsv1.Deployment
	err := c.Get(ctx, client.ObjectKeyFromObject(app), &deployment)
	if err == nil && deployment.DeletionTimestamp == nil {
		return false, c.Delete(ctx, &deployment, client.PropagationPolicy(metav1.DeletePropagationForeground))
	}
	if err == nil || client.IgnoreNotFound(err) != nil {
		return false, err
	}
	for _, child := range slices.Backward(supporting()) {
		child.SetNamespace(app.Namespace)
		child.SetName(app.Name)
		if err := client.IgnoreNotFound(c.Delete(ctx, child)); err != nil {
			return false, err
		}
	}
	return true, nil
}

// rolledOut is what "kubectl rollout status" waits for.
func rolledOut(deployment *appsv1.Deployment) bool {
	status := deployment.Status
	return status.ObservedGeneration == deployment.Generation &&
		status.UpdatedReplicas == appReplicas && status.Replicas == appReplicas && status.AvailableReplicas == appReplicas
}
