package workflow

import (
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// adviseUseScope warns of a use that a worker would refuse, or that an instance could point at another namespace.
func (k *checker) adviseUseScope(ref document.Node, use *Use) {
	instance, used := k.schemaOf(k.revision.Kind), k.schemaOf(use.Kind)
	if instance == nil || instance.ClusterScoped || k.revision.OtherNamespaces {
		return
	}
	namespace := ref.Get("namespace")
	switch {
	case used != nil && used.ClusterScoped:
		ownNamespace := use.Kind.Group == "" && use.Kind.Kind == "Namespace" && isOwnNamespace(ref.Get("name")) && !use.Hold
		if !ownNamespace {
			k.Warnf(ref.Get("kind"), "a %s has no namespace, so using one needs otherNamespaces: true", use.Kind.Kind)
		}
	case namespace.Text() != "" && namespace.Text() != "*" && !isOwnNamespace(namespace):
		k.Warnf(namespace, "an instance for which this is not its own namespace will stall; to allow that, set otherNamespaces: true")
	}
}

func isOwnNamespace(n document.Node) bool {
	return strings.ReplaceAll(n.Text(), " ", "") == "${self.metadata.namespace}"
}
