package kube

import (
	"slices"
	"strings"
)

// builtInGroups are those of the API server's own groups that have a dot in their name.
var builtInGroups = []string{
	"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "certificates.k8s.io", "coordination.k8s.io",
	"discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "networking.k8s.io", "node.k8s.io",
	"rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io",
}

// MayBeCustom reports whether a CRD could define the kinds of an API group.
func MayBeCustom(group string) bool {
	return strings.Contains(group, ".") && !slices.Contains(builtInGroups, group)
}
