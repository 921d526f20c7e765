package main

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	applyapps "k8s.io/client-go/applyconfigurations/apps/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	appKind     = "App"
	appReplicas = 2
)

// appRequests gives a new map, since an apply decodes its response into the manifest.
func appRequests() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
}

func appLabels(app *Instance) map[string]string { return map[string]string{"app": app.Name} }

func appSettings(app *Instance) map[string]string {
	return map[string]string{"VERSION": app.Spec.Value, "LOG_LEVEL": "info"}
}

func appToken(app *Instance) string { return app.Name + "-token" }

func appImage(app *Instance) string { return "example.com/app:" + app.Spec.Value }

// manifest gives the child of the same kind as like. The benchmark's Workflow has the same four.
func manifest(app *Instance, like client.Object) runtime.ApplyConfiguration {
	owner, labels := ownedBy(appKind, app), appLabels(app)
	switch like.(type) {
	case *corev1.ConfigMap:
		return applycore.ConfigMap(app.Name, app.Namespace).WithOwnerReferences(owner).WithData(appSettings(app))
	case *corev1.Secret:
		return applycore.Secret(app.Name, app.Namespace).WithOwnerReferences(owner).WithStringData(map[string]string{"TOKEN": appToken(app)})
	case *corev1.Service:
		port := applycore.ServicePort().WithName("http").WithPort(80).WithTargetPort(intstr.FromString("http"))
		return applycore.Service(app.Name, app.Namespace).WithOwnerReferences(owner).WithSpec(applycore.ServiceSpec().WithSelector(labels).WithPorts(port))
	}
	container := applycore.Container().WithName("app").WithImage(appImage(app)).
		WithPorts(applycore.ContainerPort().WithName("http").WithContainerPort(8080)).
		WithEnvFrom(
			applycore.EnvFromSource().WithConfigMapRef(applycore.ConfigMapEnvSource().WithName(app.Name)),
			applycore.EnvFromSource().WithSecretRef(applycore.SecretEnvSource().WithName(app.Name))).
		WithReadinessProbe(applycore.Probe().WithHTTPGet(applycore.HTTPGetAction().WithPath("/ready").WithPort(intstr.FromString("http")))).
		WithResources(applycore.ResourceRequirements().WithRequests(appRequests()))
	return applyapps.Deployment(app.Name, app.Namespace).WithOwnerReferences(owner).WithSpec(applyapps.DeploymentSpec().
		WithReplicas(appReplicas).
		WithSelector(applymeta.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(applycore.PodTemplateSpec().WithLabels(labels).WithSpec(applycore.PodSpec().WithContainers(container))))
}

// upToDate compares the fields that matter most, as hand-written operators do.
func upToDate(app *Instance, child client.Object) bool {
	switch child := child.(type) {
	case *corev1.ConfigMap:
		return maps.Equal(child.Data, appSettings(app))
	case *corev1.Secret:
		return string(child.Data["TOKEN"]) == appToken(app)
	case *corev1.Service:
		return maps.Equal(child.Spec.Selector, appLabels(app))
	case *appsv1.Deployment:
		return *child.Spec.Replicas == appReplicas && child.Spec.Template.Spec.Containers[0].Image == appImage(app)
	}
	return false
}
