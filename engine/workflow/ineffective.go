package workflow

import (
	"slices"
	"strings"
	"time"
)

// checkEffects refuses fields that would do nothing where they stand. Load leaves it out, so a stored revision that has one still runs.
func (k *checker) checkEffects() {
	for _, use := range k.revision.Uses {
		k.checkNamespaceEffect(k.objects[use.ID].get("ref").get("namespace"), use.Kind)
	}
	for _, resource := range k.revision.Resources {
		n := k.objects[resource.ID].node
		if timeout, err := time.ParseDuration(n.get("timeout").text()); err == nil && timeout == 0 {
			k.errorf(n.get("timeout"), "has no effect; to wait without limit, put timeout: 0s on the step that applies %s", resource.ID)
		}
		k.checkManifestEffects(n.get("template"), resource.Kind)
	}
	for _, n := range k.spec.get("plans").items() {
		plan := k.revision.Plan(n.get("name").text())
		if plan == nil {
			continue
		}
		k.checkPlanEffects(n, plan)
		for _, item := range n.get("steps").items() {
			if step := find(plan.Steps, func(step *Step) bool { return step.Name == item.get("name").text() }); step != nil {
				k.checkStepEffects(item, step)
			}
		}
	}
}

func (k *checker) checkPlanEffects(n node, plan *Plan) {
	if plan.Name == planDelete && len(plan.OnFailure) > 0 {
		k.keyErrorf(n.get("onFailure"), "has no effect: a delete plan that fails waits for reckon retry, skip or abandon")
	}
	converges := plan.Name == planDeploy || plan.Name == planUpdate || n.get("onChange").present()
	if n.get("interruptible").flag() && !converges {
		k.keyErrorf(n.get("interruptible"), "has no effect: a newer input interrupts only deploy, update and plans with onChange")
	}
	if n.get("timeZone").present() && strings.HasPrefix(n.get("schedule").text(), "@every") {
		k.keyErrorf(n.get("timeZone"), "has no effect on an @every schedule")
	}
}

func (k *checker) checkStepEffects(n node, step *Step) {
	if step.Retries > 0 && step.Timeout == 0 && (step.Verb == VerbApprove || step.Verb == VerbSleep || step.Verb == VerbWait) {
		k.keyErrorf(n.get("retries"), "has no effect: %s is tried again only after a timeout, and this step has none", step.Verb)
	}
	if step.ForEach != nil && (step.Verb == VerbDelete || step.Verb == VerbApply && step.With == nil) {
		k.keyErrorf(n.get("forEach"), "has no effect: every item would %s the same objects; put forEach on the resource", step.Verb)
	}
	if step.Verb == VerbApply && step.Batch != nil && len(step.Resources) > 0 && !slices.ContainsFunc(step.Resources, k.hasCopies) {
		k.keyErrorf(n.get("batch"), "has no effect: none of the step's resources has targets or forEach")
	}
	if len(step.Resources) > 0 {
		k.checkManifestEffects(n.get("with"), k.objects[step.Resources[0]].kind)
	}
	k.checkJobEffects(n.get("job"))
}

func (k *checker) hasCopies(id string) bool { return k.objects[id].many || k.objects[id].hasTarget }

// checkManifestEffects lets empty values pass, since generated manifests are full of them.
func (k *checker) checkManifestEffects(manifest node, kind Kind) {
	if status := manifest.get("status"); !isBlank(status.value) {
		k.keyErrorf(status, "has no effect: an object's status is its controller's to write")
	}
	metadata := manifest.get("metadata")
	if name := metadata.get("generateName"); !isBlank(name.value) {
		k.keyErrorf(name, "has no effect: an object is known by its name")
	}
	// These only warn: they come with a pasted manifest, and the object is as its author expects without them.
	for _, name := range serverSetMetadata {
		if field := metadata.get(name); !isBlank(field.value) {
			k.warnf(field, "has no effect: the API server sets it")
		}
	}
	k.checkNamespaceEffect(metadata.get("namespace"), kind)
	if kind == jobKind {
		k.checkJobEffects(manifest.get("spec"))
	}
}

var serverSetMetadata = []string{
	"uid", "resourceVersion", "generation", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
}

func (k *checker) checkNamespaceEffect(namespace node, kind Kind) {
	if schema := k.schemaOf(kind); schema != nil && schema.ClusterScoped && !isBlank(namespace.value) {
		k.warnf(namespace, "has no effect: a %s has no namespace", kind.Kind)
	}
}

func (k *checker) checkJobEffects(spec node) {
	if suspend := spec.get("suspend"); !isBlank(suspend.value) {
		k.keyErrorf(suspend, "has no effect: Reckon starts a Job once it has made it; hold it back with when, or an approve step")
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
