package model

import (
	"slices"
	"strings"
	"sync"

	"github.com/reckon-dev/reckon/internal/kube"
)

type groupKind struct{ group, kind string }

func (k Key) groupKind() groupKind { return groupKind{k.Group, k.Kind} }

var (
	claimKind     = groupKind{"", "PersistentVolumeClaim"}
	configMapKind = groupKind{"", "ConfigMap"}
	namespaceKind = groupKind{"", "Namespace"}
	podKind       = groupKind{"", "Pod"}
	secretKind    = groupKind{"", "Secret"}
	serviceKind   = groupKind{"", "Service"}
	crdKind       = groupKind{"apiextensions.k8s.io", "CustomResourceDefinition"}
	jobKind       = groupKind{"batch", "Job"}
)

// served is a kind that a cluster knows.
type served struct {
	kube.Resource
	// schema gives a custom kind its defaults.
	schema map[string]any
}

// builtIn has each group's version, its namespaced kinds and its cluster-scoped ones.
var builtIn = map[string][3]string{
	"": {"v1", "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount", "Namespace Node PersistentVolume"},

	"admissionregistration.k8s.io": {"v1", "", "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"},
	"apiextensions.k8s.io":         {"v1", "", "CustomResourceDefinition"},
	"apps":                         {"v1", "DaemonSet Deployment ReplicaSet StatefulSet", ""},
	"autoscaling":                  {"v2", "HorizontalPodAutoscaler", ""},
	"batch":                        {"v1", "CronJob Job", ""},
	"coordination.k8s.io":          {"v1", "Lease", ""},
	"discovery.k8s.io":             {"v1", "EndpointSlice", ""},
	"events.k8s.io":                {"v1", "Event", ""},
	"networking.k8s.io":            {"v1", "Ingress NetworkPolicy", "IngressClass"},
	"node.k8s.io":                  {"v1", "", "RuntimeClass"},
	"policy":                       {"v1", "PodDisruptionBudget", ""},
	"rbac.authorization.k8s.io":    {"v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"},
	"scheduling.k8s.io":            {"v1", "", "PriorityClass"},
	"storage.k8s.io":               {"v1", "", "StorageClass"},
}

// builtInKinds is shared, and never changed.
var builtInKinds = sync.OnceValue(func() map[groupKind]served {
	kinds := map[groupKind]served{}
	for group, entry := range builtIn {
		for scope, names := range entry[1:] {
			for name := range strings.FieldsSeq(names) {
				kinds[groupKind{group, name}] = served{Resource: resourceOf(kube.Kind{Group: group, Version: entry[0], Kind: name}, scope == 0)}
			}
		}
	}
	return kinds
})

func resourceOf(kind kube.Kind, namespaced bool) kube.Resource {
	return kube.Resource{Kind: kind, Plural: strings.ToLower(kind.Kind) + "s", Namespaced: namespaced}
}

// BuiltIn reports whether Kubernetes itself serves a group.
func BuiltIn(group string) bool {
	_, ok := builtIn[group]
	return ok
}

func (k groupKind) countsGenerations() bool {
	return k == podKind || !slices.Contains([]string{"", "rbac.authorization.k8s.io", "storage.k8s.io", "coordination.k8s.io", "events.k8s.io"}, k.group)
}

func (k groupKind) replicated() bool { return k.group == "apps" }

// immutableFields lists the fields of an existing object that cannot change.
func immutableFields(old *Object) [][]string {
	switch kind := old.Key.groupKind(); {
	case kind == jobKind:
		return [][]string{{"spec", "template"}}
	case kind == claimKind:
		return [][]string{{"spec", "storageClassName"}}
	case kind.kind == "StatefulSet":
		return [][]string{{"spec", "selector"}, {"spec", "serviceName"}, {"spec", "volumeClaimTemplates"}}
	case kind.replicated():
		return [][]string{{"spec", "selector"}}
	case (kind == configMapKind || kind == secretKind) && old.Tree["immutable"] == true:
		return [][]string{{"data"}}
	}
	return nil
}

// applyDefaults fills in what an OpenAPI schema gives defaults for.
func applyDefaults(value any, schema map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		for name, property := range kube.MapAt(schema, "properties") {
			if fallback := kube.ValueAt(property, "default"); fallback != nil && value[name] == nil {
				value[name] = Clone(map[string]any{"": fallback})[""]
			}
			applyDefaults(value[name], kube.MapAt(property))
		}
		if additional := kube.MapAt(schema, "additionalProperties"); additional != nil {
			for _, field := range value {
				applyDefaults(field, additional)
			}
		}
	case []any:
		for _, item := range value {
			applyDefaults(item, kube.MapAt(schema, "items"))
		}
	}
}

// definedKind reads a CRD.
func definedKind(crd map[string]any) served {
	spec := kube.MapAt(crd, "spec")
	var version any
	if versions := kube.ListAt(spec, "versions"); len(versions) > 0 {
		version = versions[0]
	}
	kind := kube.Kind{Group: kube.TextAt(spec, "group"), Version: kube.TextAt(version, "name"), Kind: kube.TextAt(spec, "names", "kind")}
	return served{
		Resource: kube.Resource{Kind: kind, Plural: kube.TextAt(spec, "names", "plural"), Namespaced: kube.TextAt(spec, "scope") != "Cluster"},
		schema:   kube.MapAt(version, "schema", "openAPIV3Schema"),
	}
}
