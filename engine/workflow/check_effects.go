package workflow

import (
	"fmt"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// checkEffects refuses fields that would do nothing where they stand. Load leaves it out, so a stored revision that has one still runs.
func (k *checker) checkEffects() {
	for _, use := range k.revision.Uses {
		k.checkNamespaceEffect(k.objects[use.ID].Get("ref").Get("namespace"), use.Kind)
	}
	for _, resource := range k.revision.Resources {
		n := k.objects[resource.ID].Node
		if timeout, err := time.ParseDuration(n.Get("timeout").Text()); err == nil && timeout == 0 {
			k.Errorf(n.Get("timeout"), "has no effect; to wait without limit, put timeout: 0s on the step that applies %s", resource.ID)
		}
		k.checkManifestEffects(n.Get("template"), k.kindOf(resource.ID))
		if resource.isChart() {
			k.checkChart(n.Get(string(SourceChart)), resource)
		}
	}
	for _, n := range k.spec.Get("plans").Items() {
		plan := k.revision.Plan(n.Get("name").Text())
		if plan == nil {
			continue
		}
		k.checkPlanEffects(n, plan)
		for _, step := range plan.Steps {
			if step.node.Present() {
				k.checkStepEffects(step.node, step)
			}
			if step.Group != nil {
				k.checkItemOutputs(plan, step)
			}
		}
	}
}

func (k *checker) checkPlanEffects(n document.Node, plan *Plan) {
	if plan.Name == planDelete && len(plan.OnFailure) > 0 {
		k.KeyErrorf(n.Get("onFailure"), "has no effect: a delete plan that fails waits for reckon retry, skip or abandon")
	}
	converges := plan.Name == planDeploy || plan.Name == planUpdate || n.Get("onChange").Present()
	if n.Get("interruptible").Bool() && !converges {
		k.KeyErrorf(n.Get("interruptible"), "has no effect: a newer input interrupts only deploy, update and plans with onChange")
	}
	if n.Get("timeZone").Present() && strings.HasPrefix(n.Get("schedule").Text(), "@every") {
		k.KeyErrorf(n.Get("timeZone"), "has no effect on an @every schedule")
	}
}

func (k *checker) checkStepEffects(n document.Node, step *Step) {
	if (step.Retries > 0 || step.limits.retries != nil) && !step.MayTimeOut() && step.Verb.Traits().OnlyWaits {
		k.KeyErrorf(n.Get("retries"), "has no effect: %s is tried again only after a timeout, and this step has none", step.Verb)
	}
	if verb := step.Verb.spec(); verb != nil && verb.check != nil {
		verb.check(k, n, step)
	}
}

func (k *checker) refuseSameItems(n document.Node, step *Step) {
	k.KeyErrorf(n.Get("forEach"), "has no effect: every item would %s the same objects; put forEach on the resource", step.Verb)
}

// checkManifestEffects lets empty values pass, since generated manifests are full of them.
func (k *checker) checkManifestEffects(manifest document.Node, kind kube.Kind) {
	if status := manifest.Get("status"); !isBlank(status.Value) {
		k.KeyErrorf(status, "has no effect: an object's status is its controller's to write")
	}
	metadata := manifest.Get("metadata")
	if name := metadata.Get("generateName"); !isBlank(name.Value) {
		k.KeyErrorf(name, "has no effect: an object is known by its name")
	}
	// These only warn: they come with a pasted manifest, and dropping them does no harm.
	for _, name := range serverSetMetadata {
		if field := metadata.Get(name); !isBlank(field.Value) {
			k.Warnf(field, "has no effect: the API server sets it")
		}
	}
	k.checkNamespaceEffect(metadata.Get("namespace"), kind)
	if kind == jobKind {
		k.checkJobEffects(manifest.Get("spec"))
	}
}

var serverSetMetadata = []string{
	"uid", "resourceVersion", "generation", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
}

func (k *checker) checkNamespaceEffect(namespace document.Node, kind kube.Kind) {
	if s := k.schemaOf(kind); s != nil && s.ClusterScoped && !isBlank(namespace.Value) {
		k.Warnf(namespace, "has no effect: a %s has no namespace", kind.Kind)
	}
}

func (k *checker) checkJobEffects(spec document.Node) {
	if suspend := spec.Get("suspend"); !isBlank(suspend.Value) {
		k.KeyErrorf(suspend, "has no effect: Reckon starts a Job once it has made it; hold it back with when, or an approve step")
	}
}

// isBlank is true of a tree that holds nothing but zero values.
func isBlank(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range value {
			if !isBlank(field) {
				return false
			}
		}
		return true
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false || value == int64(0)
}

// checkDuplicates refuses two resources that are sure to be one object: the same kind, name and namespace under the same conditions.
func (k *checker) checkDuplicates() {
	byIdentity := map[string][]*Resource{}
	for _, resource := range k.revision.Resources {
		n := k.objects[resource.ID].Node
		name := k.throughLet(n.Get("template").Get("metadata").Get("name"))
		if name.Text() == "" || k.kindOf(resource.ID) == (kube.Kind{}) {
			continue
		}
		namespace := k.throughLet(n.Get("template").Get("metadata").Get("namespace"))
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
