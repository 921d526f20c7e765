package workflow

import (
	"fmt"

	"github.com/reckon-dev/reckon/internal/kube"
)

// checkDuplicates refuses two resources that are sure to be one object: the same kind, name and namespace under the same conditions.
func (k *checker) checkDuplicates() {
	byIdentity := map[string][]*Resource{}
	for _, resource := range k.revision.Resources {
		n := k.objects[resource.ID].Node
		name := n.Get("template").Get("metadata").Get("name")
		if name.Text() == "" || k.kindOf(resource.ID) == (kube.Kind{}) {
			continue
		}
		namespace := n.Get("template").Get("metadata").Get("namespace")
		if isOwnNamespace(namespace) {
			namespace.Value = nil
		}
		identity := fmt.Sprintf("%s %s %q %q %v %v", k.kindOf(resource.ID).Group, k.kindOf(resource.ID).Kind, name.Text(), namespace.Text(), n.Get("forEach").Value, n.Get("targets").Value)
		for _, other := range byIdentity[identity] {
			if k.coexist(other, resource) {
				k.Errorf(name, "resources[%s] and resources[%s] are the same %s; give each its own name", other.ID, resource.ID, k.kindOf(resource.ID).Kind)
				break
			}
		}
		byIdentity[identity] = append(byIdentity[identity], resource)
	}
}

// coexist is true if one of two resources exists whenever the other does.
func (k *checker) coexist(a, b *Resource) bool {
	if a.Manual && b.Manual {
		return false
	}
	if k.alwaysExists(a) || k.alwaysExists(b) {
		return true
	}
	return a.When != nil && b.When != nil && a.When.Source() == b.When.Source() && len(a.Refers)+len(b.Refers) == 0
}

// alwaysExists is false of a resource that has a when, or reads one that has.
func (k *checker) alwaysExists(resource *Resource) bool {
	seen := map[string]bool{resource.ID: true}
	for next := []*Resource{resource}; len(next) > 0; next = next[1:] {
		if next[0].When != nil {
			return false
		}
		for _, id := range next[0].Refers {
			if source := k.revision.Resource(id); source != nil && !seen[id] {
				seen[id] = true
				next = append(next, source)
			}
		}
	}
	return true
}
