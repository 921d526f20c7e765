package workflow

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// advise warns of what is allowed but will probably not do what was meant.
func (k *checker) advise() {
	if k.revision.Attached {
		k.adviseKind(k.spec.Get("attachesTo"), k.revision.Kind)
	}
	for _, use := range k.revision.Uses {
		k.adviseKind(k.objects[use.ID].Get("ref"), use.Kind)
		k.adviseEveryNamespace(k.objects[use.ID].Get("ref").Get("namespace"), use)
		k.adviseUseScope(k.objects[use.ID].Get("ref"), use)
	}
	for _, resource := range k.revision.Resources {
		n := k.objects[resource.ID].Node
		k.adviseKind(n.Get("template"), resource.Kind)
		k.adviseScope(n.Get("template"), resource)
		k.adviseName(n.Get("template"), resource)
		if resource.Manual && !slices.ContainsFunc(k.revision.Plans, func(p *Plan) bool { return firstApply(p, resource.ID) >= 0 }) {
			k.Warnf(n.Get("manual"), "no step applies %s, so it will never exist", resource.ID)
		}
	}
	for _, n := range k.spec.Get("plans").Items() {
		if n.Get("name").Text() == planDeploy {
			k.adviseOrder(n, k.revision.Plan(planDeploy))
		}
		k.adviseApproval(n)
		k.advisePlanName(n)
	}
	for _, t := range k.revision.templates {
		k.expressions.CheckSecret(t.Template)
	}
}

// advisePlanName catches a slip that would otherwise leave a deletion without its last backup.
func (k *checker) advisePlanName(n document.Node) {
	name := n.Get("name").Text()
	for _, meant := range []string{planDeploy, planUpdate, planDelete} {
		declared := k.revision.Plan(meant)
		if (declared == nil || declared.Implicit) && document.EditDistance(strings.ToLower(name), meant) <= 1 {
			k.Warnf(n.Get("name"), "only a plan named %s runs by itself; did you mean that?", meant)
		}
	}
}

func (k *checker) adviseKind(n document.Node, kind kube.Kind) {
	if k.schemas == nil || kind == (kube.Kind{}) || k.schemaOf(kind) != nil {
		return
	}
	var inGroup, elsewhere []string
	for known := range k.schemas {
		if known.APIVersion() == kind.APIVersion() {
			inGroup = append(inGroup, known.Kind)
		} else if known.Kind == kind.Kind {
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

func (k *checker) adviseEveryNamespace(namespace document.Node, use *Use) {
	instance := k.schemaOf(k.revision.Kind)
	confined := instance != nil && !instance.ClusterScoped && !k.revision.OtherNamespaces
	if namespace.Text() == "*" && (use.Name != nil || confined) {
		k.Warnf(namespace, "looking in every namespace needs a selector in place of a name, and otherNamespaces: true")
	}
}

func (k *checker) adviseScope(template document.Node, resource *Resource) {
	child, instance := k.schemaOf(resource.Kind), k.schemaOf(k.revision.Kind)
	if child == nil || instance == nil {
		return
	}
	switch metadata := template.Get("metadata"); {
	case child.ClusterScoped && !instance.ClusterScoped && !k.revision.OtherNamespaces:
		k.Warnf(template.Get("kind"), "a %s has no namespace, so making one needs otherNamespaces: true", resource.Kind.Kind)
	case !child.ClusterScoped && instance.ClusterScoped && metadata.IsObject() && !metadata.Get("namespace").Present():
		k.Warnf(metadata.Get("namespace"), "is needed, because the instance has no namespace to lend")
	}
}

func (k *checker) adviseName(template document.Node, resource *Resource) {
	name := template.Get("metadata").Get("name")
	if resource.ForEach == nil || resource.Template == nil || !name.Present() {
		return
	}
	if !resource.Template.VariesByItem(name) && !resource.Template.VariesByItem(template.Get("metadata").Get("namespace")) {
		k.Warnf(name, "is the same for every item; put item or index in it")
	}
}

// adviseOrder finds a first deployment that would wait for an object which only a later step makes.
func (k *checker) adviseOrder(n document.Node, deploy *Plan) {
	for i, step := range deploy.Steps {
		for _, id := range step.Resources {
			for _, needed := range k.revision.Resource(id).Refers {
				if later := firstApply(deploy, needed); step.Verb == VerbApply && later > i && follows(deploy, deploy.Steps[later], step) {
					k.Warnf(n.Get("steps"), "step %s applies %s, which reads %s, but %[3]s is applied only later, in step %s",
						step.Name, id, needed, deploy.Steps[later].Name)
				}
			}
		}
	}
}

// adviseApproval finds a change that an earlier plan would apply before the plan that guards it has asked.
func (k *checker) adviseApproval(n document.Node) {
	asks := func(p *Plan) bool {
		return slices.ContainsFunc(p.Steps, func(s *Step) bool { return s.Verb == VerbApprove })
	}
	guard := k.revision.Plan(n.Get("name").Text())
	if guard == nil || !asks(guard) {
		return
	}
	for _, earlier := range k.revision.Plans[:slices.Index(k.revision.Plans, guard)] {
		if earlier.OnChange == nil && !earlier.OnRevision || asks(earlier) {
			continue
		}
		for _, resource := range k.revision.Resources {
			if firstApply(earlier, resource.ID) >= 0 && resource.Template.ReadsAny(guard.OnChange) {
				k.Warnf(n.Get("onChange"), "if one edit also starts plan %s, that applies %s with the new value, so it will need an approval too; put %s first",
					earlier.Name, resource.ID, guard.Name)
				return
			}
		}
	}
}

func firstApply(plan *Plan, id string) int {
	return slices.IndexFunc(plan.Steps, func(s *Step) bool { return s.Verb == VerbApply && slices.Contains(s.Resources, id) })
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
