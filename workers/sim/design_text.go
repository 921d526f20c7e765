package sim

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// tree and list keep the manifests below readable.
type (
	tree = map[string]any
	list = []any
)

const (
	designGroup   = "test.reckon.dev"
	designVersion = designGroup + "/v1"
	designName    = "app"
	// brokenImage is one that no node can pull.
	brokenImage = "missing.invalid/app"
	// loopingValue makes an instance that uses its own child keep changing it.
	loopingValue = "loop"
	// onceLabel is on the pods of a once step, and stays the same when the step is renamed.
	onceLabel = "sim.reckon.dev/once"
)

func manifestOf(apiVersion, kind, name string, fields tree) tree {
	fields["apiVersion"], fields["kind"] = apiVersion, kind
	model.Set(fields, name, "metadata", "name")
	return fields
}

// setIf leaves a field out unless it is wanted.
func setIf(wanted bool, fields tree, value any, path ...string) {
	if wanted {
		model.Set(fields, value, path...)
	}
}

// workflow writes the design out.
func (d *design) workflow() tree {
	spec := tree{}
	if d.attached {
		spec["attachesTo"] = tree{"apiVersion": designVersion, "kind": "Host", "selector": tree{"matchLabels": tree{"managed": "true"}}}
	} else {
		spec["defines"] = tree{"group": designGroup, "version": "v1", "kind": "App", "spec": tree{
			"value": "string", "image": "string", "enabled": "boolean", "items": "[]string", "class": "string", "alias": "string", d.shardsField(): "integer",
		}}
	}
	use := tree{"id": "profile", "ref": tree{"apiVersion": "v1", "kind": "ConfigMap", "name": "profile"}}
	setIf(d.use == heldUse, use, true, "hold")
	setIf(d.use == ownChildUse, use, "${self.metadata.name}-echo", "ref", "name")
	setIf(d.use == optionalUse || d.use == ownChildUse, use, true, "optional")
	setIf(d.use != noUse, spec, list{use}, "uses")
	setIf(d.notifies, spec, notifyText(), "notify")
	setIf(d.has(aNamespace), spec, true, "otherNamespaces")

	var resources, plans list
	for _, r := range d.resources {
		resources = append(resources, d.resourceText(r))
	}
	if d.use == ownChildUse {
		resources = append(resources, echoText())
	}
	for _, p := range d.plans {
		plans = append(plans, d.planText(p))
	}
	if d.reworded && plans != nil {
		kube.MapAt(plans[0])["description"] = "Reworded"
	} else if d.reworded && !d.attached {
		model.Set(spec, "Reworded", "defines", "description")
	}
	setIf(d.misspelt, kube.MapAt(resources[0]), "${slef.spec.enabled}", "when")
	spec["resources"] = resources
	setIf(plans != nil, spec, plans, "plans")
	if d.withLets {
		moveToLets(spec)
	}
	return manifestOf(reckonGroup+"/v1alpha1", "Workflow", designName, tree{"spec": spec})
}

func echoText() tree {
	const flipped = `${self.spec.value == "` + loopingValue + `" && profile != null && profile.data.?side.orValue("") == "heads" ? "tails" : "heads"}`
	return tree{"id": "echo", "template": manifestOf("v1", "ConfigMap", "${self.metadata.name}-echo", tree{"data": tree{"side": flipped}})}
}

func (d *design) shardsField() string {
	if d.fieldRenamed {
		return "shardCount"
	}
	return "shards"
}

func (d *design) resourceText(r resourceDesign) tree {
	template := d.template(r)
	text := tree{"id": r.id, "template": template}
	var conditions []string
	if r.ifEnabled {
		conditions = append(conditions, "self.spec.enabled")
	}
	if r.ifUsed && d.use == optionalUse {
		conditions = append(conditions, "profile != null")
	}
	setIf(conditions != nil, text, "${"+strings.Join(conditions, " && ")+"}", "when")
	setIf(r.forEach, text, "${self.spec.items}", "forEach")
	setIf(d.resource(r.after) != nil, text, list{r.after}, "after")
	setIf(r.deletion != "", text, r.deletion, "deletion")
	setIf(r.adopt, text, "Retained", "adopt")
	setIf(r.replace, text, true, "replace")
	setIf(r.manual, text, true, "manual")
	setIf(r.reportDrift, text, "Report", "drift")
	setIf(r.ignoreReplicas, text, list{"spec.replicas"}, "ignore")
	setIf(r.remote, text, tree{"matchLabels": tree{"edge": "true"}}, "targets", "selector")

	if r.sort == aChart {
		delete(text, "template")
		text["chart"] = d.chartText(r)
	}
	setIf(d.resource(r.inside) != nil, template, "${"+r.inside+".metadata.name}", "metadata", "namespace")
	setIf(d.resource(r.reads) != nil, template, "${"+r.reads+".metadata.uid}", "metadata", "annotations", "reads")
	setIf(d.annotated && r.sort != aJob, template, "2", "metadata", "annotations", editionAnnotation)
	return text
}

func (d *design) template(r resourceDesign) tree {
	name := "${self.metadata.name}-" + r.name
	switch {
	case r.aliased:
		name = "${self.metadata.name}-${self.spec.alias}"
	case r.forEach:
		name += "-${item}"
	}
	switch r.sort {
	case aDeployment, aStatefulSet:
		return workloadText(r, name)
	case aClaim:
		spec := tree{"accessModes": list{"ReadWriteOnce"}, "resources": tree{"requests": tree{"storage": "1Gi"}}}
		setIf(r.classed, spec, "${self.spec.class}", "storageClassName")
		return manifestOf("v1", "PersistentVolumeClaim", name, tree{"spec": spec})
	case aPassword:
		return manifestOf("v1", "Secret", name, tree{"stringData": tree{"password": "${randomSecret(16)}", "user": "${self.spec.value}"}})
	case aSecretCopy:
		return manifestOf("v1", "Secret", name, tree{"stringData": tree{"token": `${secretValue("source", "token")}`}})
	case aNamespace:
		return manifestOf("v1", "Namespace", name, tree{})
	case aJob:
		return manifestOf("batch/v1", "Job", name, tree{"spec": (&design{}).jobText("tool")})
	case aCustomKind:
		return manifestOf(designVersion, "Widget", name, tree{"spec": tree{"value": "${self.spec.value}"}})
	case anInstance:
		return manifestOf(designVersion, "Part", name, tree{"spec": tree{"value": "${self.spec.value}"}})
	case aConfigMap, aChart:
	}
	data := tree{"from": r.name, "value": "${self.spec.value}"}
	setIf(d.use == requiredUse || d.use == heldUse, data, "${profile.data.tier}", "tier")
	return manifestOf("v1", "ConfigMap", name, tree{"data": data})
}

func workloadText(r resourceDesign, name string) tree {
	spec := tree{
		"replicas": int64(1), "selector": tree{"matchLabels": tree{"app": r.name}},
		"template": tree{"metadata": tree{"labels": tree{"app": r.name}}, "spec": tree{"containers": list{tree{"name": "main", "image": "${self.spec.image}"}}}},
	}
	setIf(r.replicated, spec, int64(3), "replicas")
	if r.sort == aDeployment {
		return manifestOf("apps/v1", "Deployment", name, tree{"spec": spec})
	}
	setIf(r.updateOnDelete, spec, "OnDelete", "updateStrategy", "type")
	return manifestOf("apps/v1", "StatefulSet", name, tree{"spec": spec})
}

// jobText gives the Job a password, if the Workflow has one.
func (d *design) jobText(image string) tree {
	container := tree{"name": "main", "image": image}
	for _, r := range d.resources {
		password := tree{"name": "${self.metadata.name}-" + r.name, "key": "password", "optional": true}
		setIf(r.sort == aPassword, container, list{tree{"name": "PASSWORD", "valueFrom": tree{"secretKeyRef": password}}}, "env")
	}
	return tree{"template": tree{"spec": tree{"restartPolicy": "Never", "containers": list{container}}}}
}

func (d *design) planText(p planDesign) tree {
	var steps list
	for _, step := range p.steps {
		steps = append(steps, d.stepTexts(step)...)
	}
	text := tree{"name": p.name, "steps": steps}
	handled := p.onFailure == "rollback" || slices.ContainsFunc(d.plans, func(other planDesign) bool { return other.name == p.onFailure })
	setIf(handled, text, list{p.onFailure}, "onFailure")
	setIf(p.onChange != "", text, list{p.onChange}, "onChange")
	if p.onChangeOfChart && d.chart() != nil {
		text["onChange"] = list{d.chart().id}
	}
	setIf(p.uninterruptible, text, false, "interruptible")
	setIf(p.windowed, text, windowText(), "window")
	setIf(p.scheduled, text, "@every 4m", "schedule")
	return text
}

// upTo gives a resource's id and those before it, among which are all that it reads.
func (d *design) upTo(id string) list {
	var ids list
	for _, r := range d.resources {
		ids = append(ids, r.id)
		if r.id == id {
			break
		}
	}
	return ids
}

func (d *design) stepTexts(step stepDesign) list {
	text, r := tree{"name": step.name}, d.resource(step.resource)
	then := func(suffix, verb string, value any) tree { return tree{"name": step.name + "-" + suffix, verb: value} }
	setIf(step.ifEnabled, text, "${self.spec.enabled}", "when")
	setIf(step.forEach, text, "${self.spec.items}", "forEach")
	setIf(step.formerly != "", text, list{step.formerly}, "formerly")
	setIf(step.retried && slices.Contains([]stepSort{aJobStep, aOnceJob, aCall, aCallWithUndo, aRequest, aPoll}, step.sort), text, int64(1), "retries")
	switch {
	case step.sort == aJobStep && step.ownImage:
		text["job"] = d.jobText("${self.spec.image}")
	case step.sort == aJobStep, step.sort == aStop && (r == nil || !r.runsPods()):
		text["job"] = d.jobText("tool")
	case step.sort == aOnceJob:
		job := d.jobText("tool")
		model.Set(job, step.identity, "template", "metadata", "labels", onceLabel)
		text["once"], text["job"] = true, job
	case step.sort == aCall:
		text["call"] = tree{"handler": "notify", "input": tree{"value": "${self.spec.value}"}}
	case step.sort == aCallWithUndo:
		text["call"] = tree{"handler": "register", "undo": "unregister", "input": tree{"value": "${self.spec.value}"}}
	case step.sort == aRequest, step.sort == aPoll:
		text["http"] = requestText(step)
	case step.sort == aRestart && r != nil:
		return d.restartTexts(step, r)
	case step.sort == aReport:
		text["call"] = reportText()
	case step.sort == aSleep:
		text["sleep"] = "1s"
	case step.sort == anApproval:
		text["approve"] = tree{}
	case step.sort == aStop:
		text["apply"], text["with"] = list{r.id}, tree{"spec": tree{"replicas": int64(0)}}
		return list{text, then("load", "job", d.jobText("tool")), then("start", "apply", list{r.id})}
	case step.sort == aRemake && r != nil && r.sort != aNamespace:
		text["delete"] = list{r.id}
		return list{text, then("make", "apply", d.upTo(r.id))}
	case step.sort == aWait && r != nil && !r.forEach && !r.remote:
		text["apply"] = d.upTo(r.id)
		return list{text, then("check", "wait", "${"+r.id+".metadata.uid != ''}")}
	default:
		text["apply"] = d.upTo(step.resource)
		setIf(step.batched && r != nil && r.forEach && r.sort != aChart, text, int64(1), "batch", "size")
	}
	return list{text}
}

// manifests gives the Workflow, its instances and all that they need.
func (d *design) manifests() []tree {
	all := []tree{d.workflow()}
	if d.has(anInstance) {
		all = append(all, partWorkflow())
	}
	if d.has(aCustomKind) {
		all = append(all, widgetCRD())
	}
	if d.has(aSecretCopy) || d.sendsToken() || d.chart() != nil && d.chart().chart.token {
		all = append(all, manifestOf("v1", "Secret", "source", tree{"data": tree{"token": encoded("first-token")}}))
	}
	if d.use != noUse && d.use != ownChildUse {
		all = append(all, manifestOf("v1", "ConfigMap", "profile", tree{"data": tree{"tier": "gold"}}))
	}
	all = append(all, d.instance("a"))
	if d.twin {
		all = append(all, d.instance("b"))
	}
	return all
}

func (d *design) instance(name string) tree {
	fields := tree{"spec": tree{"value": "one", "image": "app:1", "enabled": true, "items": list{"x", "z"}, "class": "slow", "alias": "extra", "shards": int64(5)}}
	if !d.attached {
		return manifestOf(designVersion, "App", name, fields)
	}
	model.Set(fields, "true", "metadata", "labels", "managed")
	return manifestOf(designVersion, "Host", name, fields)
}

// partWorkflow defines a kind whose instances take a claim along when they go.
func partWorkflow() tree {
	claim := (&design{}).template(resourceDesign{sort: aClaim, name: "data"})
	return manifestOf(reckonGroup+"/v1alpha1", "Workflow", "part", tree{"spec": tree{
		"defines":   tree{"group": designGroup, "version": "v1", "kind": "Part", "spec": tree{"value": "string"}},
		"resources": list{tree{"id": "data", "template": claim}},
	}})
}

// widgetCRD declares conditions, which another controller writes.
func widgetCRD() tree {
	object := func(properties tree) tree { return tree{"type": "object", "properties": properties} }
	text := tree{"type": "string"}
	schema := object(tree{
		"spec":   object(tree{"value": text}),
		"status": object(tree{"conditions": tree{"type": "array", "items": object(tree{"type": text, "status": text})}}),
	})
	return manifestOf("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets."+designGroup, tree{"spec": tree{
		"group": designGroup, "scope": "Namespaced", "names": tree{"kind": "Widget", "plural": "widgets"},
		"versions": list{tree{"name": "v1", "served": true, "storage": true, "subresources": tree{"status": tree{}}, "schema": tree{"openAPIV3Schema": schema}}},
	}})
}
