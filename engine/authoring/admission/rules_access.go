package admission

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func (c Checker) accessRules(n document.Node, zero any) {
	switch zero.(type) {
	case rbacv1.PolicyRule:
		c.require(n, "verbs")
		if c.lacks(n, "nonResourceURLs") {
			c.require(n, "apiGroups", "resources")
		}
	case rbacv1.RoleBinding:
		c.require(n, "roleRef")
		c.oneOf(n.Get("roleRef").Get("kind"), "Role ClusterRole")
	case rbacv1.ClusterRoleBinding:
		c.require(n, "roleRef")
		c.oneOf(n.Get("roleRef").Get("kind"), "ClusterRole")
		for _, subject := range n.Get("subjects").Items() {
			if subject.Get("kind").Text() == rbacv1.ServiceAccountKind {
				c.require(subject, "namespace")
			}
		}
	case rbacv1.RoleRef:
		c.require(n, "kind", "name")
		c.oneOf(n.Get("apiGroup"), rbacv1.GroupName)
	case rbacv1.Subject:
		c.require(n, "kind", "name")
		c.oneOf(n.Get("kind"), "ServiceAccount User Group")
		if n.Get("kind").Text() == rbacv1.ServiceAccountKind {
			c.forbid(n.Get("apiGroup"), "for a ServiceAccount")
		}
	}
}
