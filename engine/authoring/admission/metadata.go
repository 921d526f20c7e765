package admission

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// identity checks an object's name and namespace.
func (c Checker) identity(metadata document.Node, kind kube.Kind) {
	c.name(metadata.Get("name"), c.nameTest(kind))
	if namespace := metadata.Get("namespace"); namespace.Text() != "" {
		c.name(namespace, validation.IsDNS1123Label)
	}
}

func (c Checker) nameTest(kind kube.Kind) func(string) []string {
	if schemas.GoType(kind) == nil {
		if c.Custom[kind] == nil && strings.HasSuffix(kind.Group, ".openshift.io") || strings.HasSuffix(kind.Group, "apiregistration.k8s.io") {
			return content.IsPathSegmentName // these are not custom resources, and have rules of their own
		}
		return validation.IsDNS1123Subdomain
	}
	switch kind.Kind {
	case "Namespace", "Service", "StatefulSet":
		return validation.IsDNS1123Label
	case "Job": // its name becomes a label
		return subdomainOfAtMost(63)
	case "CronJob": // its Jobs' names are 11 characters longer
		return subdomainOfAtMost(52)
	case "CertificateSigningRequest", "ClusterTrustBundle", "CSIDriver", "Event", "IPAddress", "PodDisruptionBudget":
		return content.IsPathSegmentName
	}
	if kind.Group == rbacv1.GroupName {
		return content.IsPathSegmentName
	}
	return validation.IsDNS1123Subdomain
}

func subdomainOfAtMost(length int) func(string) []string {
	return func(name string) []string {
		if len(name) > length {
			return []string{validation.MaxLenError(length)}
		}
		return validation.IsDNS1123Subdomain(name)
	}
}

func (c Checker) metadataRules(n document.Node, zero any) {
	switch zero.(type) {
	case metav1.ObjectMeta:
		c.objectMeta(n)
	case metav1.LabelSelector:
		c.labels(n.Get("matchLabels"))
	case metav1.LabelSelectorRequirement, corev1.NodeSelectorRequirement:
		c.requirement(n)
	}
}

func (c Checker) objectMeta(n document.Node) {
	c.labels(n.Get("labels"))
	c.keys(n.Get("annotations"), func(key string) []string { return content.IsLabelKey(strings.ToLower(key)) })
	for _, finalizer := range n.Get("finalizers").Items() {
		c.name(finalizer, content.IsLabelKey)
	}
}

func (c Checker) labels(n document.Node) {
	c.keys(n, content.IsLabelKey)
	for _, key := range n.Keys() {
		c.name(n.Get(key), content.IsLabelValue)
	}
}

func (c Checker) keys(n document.Node, test func(string) []string) {
	for _, key := range n.Keys() {
		c.name(n.Get(key).AtKey().WithValue(key), test)
	}
}

// requirement checks one of a selector's matchExpressions.
func (c Checker) requirement(n document.Node) {
	c.require(n, "key", "operator")
	switch operator := c.word(n, "operator", ""); operator {
	case "In", "NotIn":
		c.require(n, "values")
	case "Exists", "DoesNotExist":
		if len(n.Get("values").Items()) > 0 {
			c.forbid(n.Get("values"), "with the operator "+operator)
		}
	}
}
