package admission

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func (c Checker) containerRules(n document.Node, zero any) {
	switch zero.(type) {
	case corev1.Container:
		c.require(n, "name", "image")
		c.optionalName(n.Get("name"), validation.IsDNS1123Label)
		c.unique(n.Get("ports"), []listKey{{name: "name"}})
		for _, probe := range []string{"livenessProbe", "startupProbe"} {
			if threshold := n.Get(probe).Get("successThreshold"); threshold.Int() > 1 {
				c.Errorf(threshold, "must be 1")
			}
		}
	case corev1.ContainerPort:
		c.require(n, "containerPort")
		c.port(n.Get("containerPort"))
		c.optionalPort(n.Get("hostPort"))
		c.optionalName(n.Get("name"), validation.IsValidPortName)
	case corev1.EnvVar:
		c.require(n, "name")
		c.optionalName(n.Get("name"), validation.IsRelaxedEnvVarName)
		c.atMostOne(n, "value", "valueFrom")
	case corev1.EnvVarSource:
		c.exactlyOne(n, fieldsOf[corev1.EnvVarSource]()...)
		c.podField(n.Get("fieldRef"))
	case corev1.EnvFromSource:
		c.exactlyOne(n, "configMapRef", "secretRef")
	case corev1.ConfigMapEnvSource, corev1.SecretEnvSource:
		c.require(n, "name")
	case corev1.ConfigMapKeySelector, corev1.SecretKeySelector:
		c.require(n, "name", "key")
		c.optionalName(n.Get("name"), validation.IsDNS1123Subdomain)
		c.optionalName(n.Get("key"), validation.IsConfigMapKey)
	case corev1.VolumeMount:
		c.require(n, "name", "mountPath")
		c.relativePath(n.Get("subPath"))
		c.atMostOne(n, "subPath", "subPathExpr")
	case corev1.Probe:
		c.exactlyOne(n, fieldsOf[corev1.ProbeHandler]()...)
		c.atLeast(0, n, "initialDelaySeconds", "periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold")
	case corev1.LifecycleHandler:
		c.exactlyOne(n, fieldsOf[corev1.LifecycleHandler]()...)
	case corev1.HTTPGetAction, corev1.TCPSocketAction, corev1.GRPCAction:
		c.require(n, "port")
		c.port(n.Get("port"))
	case corev1.ExecAction:
		c.require(n, "command")
	case corev1.ResourceRequirements:
		c.resourceNames(n.Get("requests"))
		c.resourceNames(n.Get("limits"))
		c.requestsWithinLimits(n)
	case corev1.SecurityContext:
		if n.Get("privileged").Bool() && n.Get("allowPrivilegeEscalation").Value == false {
			c.Errorf(n.Get("allowPrivilegeEscalation"), "cannot be false in a privileged container")
		}
	}
}

// podField checks the field of its pod that a variable is given.
func (c Checker) podField(ref document.Node) {
	c.require(ref, "fieldPath")
	const formerNodeName = "spec.host"
	if path := ref.Get("fieldPath"); !strings.Contains(path.Text(), "['") && path.Text() != formerNodeName {
		c.oneOf(path, "metadata.name metadata.namespace metadata.uid spec.nodeName spec.serviceAccountName status.hostIP status.hostIPs status.podIP status.podIPs")
	}
}

// resourceNames passes any name with a domain, which an extended resource has.
func (c Checker) resourceNames(n document.Node) {
	for _, name := range n.Keys() {
		if !strings.Contains(name, "/") && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) {
			c.oneOf(n.Get(name).AtKey().WithValue(name), "cpu memory ephemeral-storage")
		}
	}
}

func (c Checker) requestsWithinLimits(n document.Node) {
	for _, name := range n.Get("requests").Keys() {
		request, _ := document.ScalarText(n.Get("requests").Get(name).Value)
		limit, _ := document.ScalarText(n.Get("limits").Get(name).Value)
		if !isQuantity(request) || !isQuantity(limit) {
			continue
		}
		if most := resource.MustParse(strings.TrimSpace(limit)); most.Cmp(resource.MustParse(strings.TrimSpace(request))) < 0 {
			c.Errorf(n.Get("requests").Get(name), "must be at most the limit, %s", limit)
		}
	}
}
