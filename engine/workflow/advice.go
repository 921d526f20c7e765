package workflow

import (
	"slices"
	"strings"
)

// advise warns of what is allowed but will probably not do what was meant.
func (k *checker) advise() {
	if k.revision.Attached {
		k.adviseKind(k.spec.get("attachesTo"), k.revision.Kind)
	}
	for _, use := range k.revision.Uses {
		k.adviseKind(k.objects[use.ID].get("ref"), use.Kind)
		k.adviseEveryNamespace(k.objects[use.ID].get("ref").get("namespace"), use)
		k.adviseUseScope(k.objects[use.ID].get("ref"), use)
	}
	for _, resource := range k.revision.Resources {
		n := k.objects[resource.ID].node
		k.adviseKind(n.get("template"), resource.Kind)
		k.adviseScope(n.get("template"), resource)
		k.adviseName(n.get("template"), resource)
		if resource.Manual && !slices.ContainsFunc(k.revision.Plans, func(p *Plan) bool { return firstApply(p, resource.ID) >= 0 }) {
			k.warnf(n.get("manual"), "no step applies %s, so it will never exist", resource.ID)
		}
	}
	for _, n := range k.spec.get("plans").items() {
		if n.get("name").text() == planDeploy {
			k.adviseOrder(n, k.revision.Plan(planDeploy))
		}
		k.adviseApproval(n)
		k.advisePlanName(n)
	}
	k.adviseSecretValues()
}

// advisePlanName catches a slip that would otherwise leave a deletion without its last backup.
func (k *checker) advisePlanName(n node) {
	name := n.get("name").text()
	for _, meant := range []string{planDeploy, planUpdate, planDelete} {
		declared := k.revision.Plan(meant)
		if (declared == nil || declared.Implicit) && editDistance(strings.ToLower(name), meant) <= 1 {
			k.warnf(n.get("name"), "only a plan named %s runs by itself; did you mean that?", meant)
		}
	}
}

func (k *checker) adviseKind(n node, kind Kind) {
	if k.schemas == nil || kind == (Kind{}) || k.schemaOf(kind) != nil {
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
	} else if near := nearest(kind.Kind, inGroup); near != "" {
		hint = "; did you mean " + near + "?"
	}
	k.warnf(n.get("kind"), "the schema of %s is not known, so its fields are not checked%s", kind, hint)
}

func (k *checker) adviseEveryNamespace(namespace node, use *Use) {
	instance := k.schemaOf(k.revision.Kind)
	confined := instance != nil && !instance.ClusterScoped && !k.revision.OtherNamespaces
	if namespace.text() == "*" && (use.Name != nil || confined) {
		k.warnf(namespace, "looking in every namespace needs a selector in place of a name, and otherNamespaces: true")
	}
}

func (k *checker) adviseScope(template node, resource *Resource) {
	child, instance := k.schemaOf(resource.Kind), k.schemaOf(k.revision.Kind)
	if child == nil || instance == nil {
		return
	}
	switch metadata := template.get("metadata"); {
	case child.ClusterScoped && !instance.ClusterScoped && !k.revision.OtherNamespaces:
		k.warnf(template.get("kind"), "a %s has no namespace, so making one needs otherNamespaces: true", resource.Kind.Kind)
	case !child.ClusterScoped && instance.ClusterScoped && metadata.isObject() && !metadata.get("namespace").present():
		k.warnf(metadata.get("namespace"), "is needed, because the instance has no namespace to lend")
	}
}

func (k *checker) adviseName(template node, resource *Resource) {
	name := template.get("metadata").get("name")
	if resource.ForEach == nil || resource.Template == nil || !name.present() {
		return
	}
	for _, e := range resource.Template.expressions {
		identifies := e.field == name.field || e.field == template.get("metadata").get("namespace").field
		if identifies && (e.program == nil || slices.ContainsFunc(e.reads, func(r read) bool { return r.root == varItem || r.root == varIndex })) {
			return
		}
	}
	k.warnf(name, "is the same for every item; put item or index in it")
}

// adviseOrder finds a first deployment that would wait for an object which only a later step makes.
func (k *checker) adviseOrder(n node, deploy *Plan) {
	for i, step := range deploy.Steps {
		for _, id := range step.Resources {
			for _, needed := range k.revision.Resource(id).Refers {
				if later := firstApply(deploy, needed); step.Verb == VerbApply && later > i && follows(deploy, deploy.Steps[later], step) {
					k.warnf(n.get("steps"), "step %s applies %s, which reads %s, but %[3]s is applied only later, in step %s",
						step.Name, id, needed, deploy.Steps[later].Name)
				}
			}
		}
	}
}

// adviseApproval finds a change that an earlier plan would apply before the plan that guards it has asked.
func (k *checker) adviseApproval(n node) {
	asks := func(p *Plan) bool {
		return slices.ContainsFunc(p.Steps, func(s *Step) bool { return s.Verb == VerbApprove })
	}
	guard := k.revision.Plan(n.get("name").text())
	if guard == nil || !asks(guard) {
		return
	}
	for _, earlier := range k.revision.Plans[:slices.Index(k.revision.Plans, guard)] {
		if earlier.OnChange == nil && !earlier.OnRevision || asks(earlier) {
			continue
		}
		for _, resource := range k.revision.Resources {
			if firstApply(earlier, resource.ID) >= 0 && resource.Template.ReadsAny(guard.OnChange) {
				k.warnf(n.get("onChange"), "if one edit also starts plan %s, that applies %s with the new value, so it will need an approval too; put %s first",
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
