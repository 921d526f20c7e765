package workflow

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// warn reports what is allowed but will probably not do what was meant.
func (k *checker) warn() {
	if k.revision.Attached {
		k.warnUnknownKind(k.spec.Get("attachesTo"), k.revision.Kind)
	}
	for _, use := range k.revision.Uses {
		ref := k.objects[use.ID].Get("ref")
		k.warnUnknownKind(ref, use.Kind)
		k.warnEveryNamespace(ref.Get("namespace"), use)
		k.warnUseScope(ref, use)
	}
	for _, resource := range k.revision.Resources {
		n := k.objects[resource.ID].Node
		k.warnUnknownKind(n.Get("template"), k.kindOf(resource.ID))
		k.warnChildScope(n.Get("template"), resource)
		k.warnSameName(n.Get("template"), resource)
		k.warnAutoscaled(resource)
		if resource.Manual && !slices.ContainsFunc(k.revision.Plans, func(p *Plan) bool { return firstApply(p, resource.ID) >= 0 }) {
			k.Warnf(n.Get("manual"), "no step applies %s, so it will never exist", resource.ID)
		}
	}
	for _, n := range k.spec.Get("plans").Items() {
		if n.Get("name").Text() == planDeploy {
			k.warnLateApply(n, k.revision.Plan(planDeploy))
		}
		k.warnLateApproval(n)
		k.warnMisspeltPlan(n)
	}
	for _, t := range k.revision.templates {
		k.expressions.CheckSecret(t.Template)
	}
}

// warnMisspeltPlan catches a name such as "delet", which would leave a deletion without its last backup.
func (k *checker) warnMisspeltPlan(n document.Node) {
	name := n.Get("name").Text()
	for _, meant := range []string{planDeploy, planUpdate, planDelete} {
		declared := k.revision.Plan(meant)
		if (declared == nil || declared.Implicit) && document.EditDistance(strings.ToLower(name), meant) <= 1 {
			k.Warnf(n.Get("name"), "only a plan named %s runs by itself; did you mean that?", meant)
		}
	}
}

func (k *checker) warnUnknownKind(n document.Node, kind kube.Kind) {
	if k.schemas == nil || kind == (kube.Kind{}) || k.schemaOf(kind) != nil {
		return
	}
	var inGroup, elsewhere []string
	for known := range k.schemas {
		if known.APIVersion() == kind.APIVersion() {
			inGroup = append(inGroup, known.Kind)
		} else if known.Kind == kind.Kind && mayBeMeant(known.Group, kind.Group) {
			elsewhere = append(elsewhere, known.String())
		}
	}
	slices.Sort(inGroup)
	hint := ""
	if len(elsewhere) > 0 {
		hint = "; did you mean " + slices.Max(elsewhere) + "?"
	} else if near := document.Nearest(kind.Kind, inGroup); near != "" {
		hint = "; did you mean " + near + "?"
	}
	k.Warnf(n.Get("kind"), "the schema of %s is not known, so its fields are not checked%s", kind, hint)
}

// mayBeMeant reports whether a group that was written could be a mistake for a known one. Another domain with a kind
// of the same name, such as a cloud's Role, is none.
func mayBeMeant(known, written string) bool {
	return !strings.Contains(written, ".") || strings.HasPrefix(known, written) || strings.HasPrefix(written, known+".k8s") ||
		document.EditDistance(known, written) <= 2
}

func (k *checker) warnEveryNamespace(namespace document.Node, use *Use) {
	instance := k.schemaOf(k.revision.Kind)
	confined := instance != nil && !instance.ClusterScoped && !k.revision.OtherNamespaces
	if namespace.Text() == "*" && (use.Name != nil || confined) {
		k.Warnf(namespace, "looking in every namespace needs a selector in place of a name, and otherNamespaces: true")
	}
}

func (k *checker) warnChildScope(template document.Node, resource *Resource) {
	child, instance := k.schemaOf(k.kindOf(resource.ID)), k.schemaOf(k.revision.Kind)
	if child == nil || instance == nil {
		return
	}
	switch metadata := template.Get("metadata"); {
	case child.ClusterScoped && !instance.ClusterScoped && !k.revision.OtherNamespaces:
		k.Warnf(template.Get("kind"), "a %s has no namespace, so making one needs otherNamespaces: true", k.kindOf(resource.ID).Kind)
	case !child.ClusterScoped && instance.ClusterScoped && metadata.IsObject() && !metadata.Get("namespace").Present():
		k.Warnf(metadata.Get("namespace"), "is needed, because the instance has no namespace to lend")
	}
}

func (k *checker) warnSameName(template document.Node, resource *Resource) {
	name := template.Get("metadata").Get("name")
	if resource.ForEach == nil || resource.Template == nil || !name.Present() {
		return
	}
	if !resource.Template.VariesByItem(name) && !resource.Template.VariesByItem(template.Get("metadata").Get("namespace")) {
		k.Warnf(name, "is the same for every item; put item or index in it")
	}
}

// warnLateApply finds a first deployment that would wait for an object which only a later step makes.
func (k *checker) warnLateApply(n document.Node, deploy *Plan) {
	for i, step := range deploy.Steps {
		for _, id := range step.Resources {
			for _, needed := range k.revision.Resource(id).Refers {
				if later := firstApply(deploy, needed); step.Verb.Traits().Applies && later > i && follows(deploy, deploy.Steps[later], step) {
					k.Warnf(n.Get("steps"), "step %s applies %s, which reads %s, but %[3]s is applied only later, in step %s",
						step.Name, id, needed, deploy.Steps[later].Name)
				}
			}
		}
	}
}

// warnLateApproval finds a change that needs approval in one plan, but that an earlier plan would apply first.
func (k *checker) warnLateApproval(n document.Node) {
	guard := k.revision.Plan(n.Get("name").Text())
	if !guard.AsksApproval() {
		return
	}
	for _, earlier := range k.revision.Plans[:slices.Index(k.revision.Plans, guard)] {
		if !earlier.HasOnChange() || earlier.AsksApproval() {
			continue
		}
		for _, resource := range k.revision.Resources {
			if firstApply(earlier, resource.ID) >= 0 && (resource.Template.ReadsAny(guard.OnChange) || slices.Contains(guard.OnResources, resource.ID)) {
				k.Warnf(n.Get("onChange"), "if one edit also starts plan %s, that applies %s with the new value, so it will need an approval too; put %s first",
					earlier.Name, resource.ID, guard.Name)
				return
			}
		}
	}
}

func firstApply(plan *Plan, id string) int {
	return slices.IndexFunc(plan.Steps, func(s *Step) bool { return s.Verb.Traits().Applies && slices.Contains(s.Resources, id) })
}

// follows reports whether one step waits for another, directly or not.
func follows(plan *Plan, later, earlier *Step) bool {
	waiting := map[string]bool{earlier.Name: true}
	for _, step := range plan.Steps {
		if slices.ContainsFunc(step.After, func(name string) bool { return waiting[name] }) {
			waiting[step.Name] = true
		}
	}
	return waiting[later.Name]
}

// warnUseScope warns of a use that a worker would refuse, or that an instance could point at another namespace.
func (k *checker) warnUseScope(ref document.Node, use *Use) {
	instance, used := k.schemaOf(k.revision.Kind), k.schemaOf(use.Kind)
	if instance == nil || instance.ClusterScoped || k.revision.OtherNamespaces {
		return
	}
	namespace := k.throughLet(ref.Get("namespace"))
	switch {
	case used != nil && used.ClusterScoped:
		ownNamespace := use.Kind.Group == "" && use.Kind.Kind == "Namespace" && isOwnNamespace(k.throughLet(ref.Get("name"))) && !use.Hold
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
