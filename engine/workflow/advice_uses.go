package workflow

import "strings"

// adviseUseScope warns of a use that a worker would refuse, or that an instance could point at another namespace.
func (k *checker) adviseUseScope(ref node, use *Use) {
	instance, used := k.schemaOf(k.revision.Kind), k.schemaOf(use.Kind)
	if instance == nil || instance.ClusterScoped || k.revision.OtherNamespaces {
		return
	}
	namespace := ref.get("namespace")
	switch {
	case used != nil && used.ClusterScoped:
		ownNamespace := use.Kind.Group == "" && use.Kind.Kind == "Namespace" && isOwnNamespace(ref.get("name")) && !use.Hold
		if !ownNamespace {
			k.warnf(ref.get("kind"), "a %s has no namespace, so using one needs otherNamespaces: true", use.Kind.Kind)
		}
	case namespace.text() != "" && namespace.text() != "*" && !isOwnNamespace(namespace):
		k.warnf(namespace, "an instance for which this is not its own namespace will stall; to allow that, set otherNamespaces: true")
	}
}

func isOwnNamespace(n node) bool {
	return strings.ReplaceAll(n.text(), " ", "") == "${self.metadata.namespace}"
}
