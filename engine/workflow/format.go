package workflow

import "sync"

const (
	apiGroup     = "reckon.dev"
	apiVersion   = "v1alpha1"
	workflowKind = "Workflow"
)

// format describes a Workflow's spec once, for the compiler, for kubectl explain and for editors.
var format = sync.OnceValue(func() *Schema {
	return objectOf(fields{
		"defines": definesFormat(),
		"attachesTo": objectOf(fields{
			"apiVersion": textField("The API version of the kind, such as apps/v1."),
			"kind":       textField("The kind, such as Deployment."),
			"selector":   selectorFormat("Which objects to manage; all by default. One that stops matching is torn down."),
		}).needs("apiVersion", "kind").about("An existing kind whose objects are the instances. Give this or defines."),
		"otherNamespaces": flagField("Allows children outside the instance's namespace, cluster-scoped ones included."),
		"serviceAccount": objectOf(fields{
			"name":      textField("The service account's name."),
			"namespace": textField("The service account's namespace."),
		}).needs("name", "namespace").about("The service account that Reckon impersonates for this workflow."),
		"uses":      boundedList(useFormat(), maxUses, "Objects that the workflow reads but does not own. A run waits for them."),
		"resources": boundedList(resourceFormat(), maxResources, "The objects that should exist for each instance."),
		"plans":     boundedList(planFormat(), maxPlans, "In which order things happen, and what else. With no deploy plan, resources are applied in dependency order."),
	}).about("A kind, the resources that each of its instances should have, and the plans that make and change them.")
})

func textField(description string) *Schema { return ofType(typeString).about(description) }
func flagField(description string) *Schema { return ofType(typeBoolean).about(description) }
func textList(description string) *Schema  { return listOf(ofType(typeString)).about(description) }

func countField(least float64, description string) *Schema {
	return &Schema{Type: typeInteger, Minimum: &least, Description: description}
}

func boundedList(items *Schema, most int64, description string) *Schema {
	return &Schema{Type: typeArray, Items: items, MaxItems: &most, Description: description}
}

func selectorFormat(description string) *Schema {
	return objectOf(fields{
		"matchLabels": mapOf(ofType(typeString)).about("Labels that must all have these values."),
		"matchExpressions": listOf(objectOf(fields{
			"key":      textField("The label."),
			"operator": enumOf("In NotIn Exists DoesNotExist").about("How the label relates to the values."),
			"values":   textList("The values, for In and NotIn."),
		}).needs("key", "operator")).about("Requirements that must all hold."),
	}).about(description)
}

func targetsFormat(description string) *Schema {
	return objectOf(fields{"selector": selectorFormat("Which Targets, by their labels; all by default.")}).about(description)
}

func definesFormat() *Schema {
	return objectOf(fields{
		"group":       textField("The API group, such as examples.reckon.dev."),
		"version":     textField("The API version, such as v1."),
		"kind":        textField("The kind, such as Database."),
		"description": textField("What kubectl explain says about the kind."),
		"plural":      textField("The plural, in lower case. By default it is made from the kind."),
		"shortNames":  textList("Short names for kubectl."),
		"categories":  textList("Groups of kinds, such as all, that kubectl get lists this kind with."),
		"metadata": objectOf(fields{
			"labels":      mapOf(ofType(typeString)).about("Labels for the CRD."),
			"annotations": mapOf(ofType(typeString)).about("Annotations for the CRD."),
		}).about("Metadata for the generated CRD."),
		"scope":  enumOf("Namespaced Cluster").about("Whether instances are Namespaced (the default) or belong to the Cluster."),
		"spec":   anyObject().about("The fields of an instance's spec, each as TYPE | MARKERS or as nested fields. For example, replicas: integer | default=1 minimum=1."),
		"types":  anyObject().about("Named types that spec and args may use, written like spec."),
		"status": anyObject().about("Fields to add to an instance's status, each an expression. One with no value is left out."),
		"printerColumns": listOf(objectOf(fields{
			"name":        textField("The column's heading."),
			"jsonPath":    textField("The value, such as .status.readyReplicas."),
			"type":        enumOf("string integer number boolean date").about("The value's type; string by default."),
			"format":      enumOf("int32 int64 float double byte date date-time password").about("An OpenAPI format for the value."),
			"description": textField("What the column shows."),
			"priority":    countField(0, "Above 0, the column shows only with -o wide."),
		}).needs("name", "jsonPath")).about("Columns for kubectl get, beside Ready, Plan and Age."),
	}).needs("group", "version", "kind").about("A new kind, whose CRD Reckon generates. Give this or attachesTo.")
}

func useFormat() *Schema {
	return objectOf(fields{
		"id": textField("The name by which expressions read the object."),
		"ref": objectOf(fields{
			"apiVersion": textField("The object's API version."),
			"kind":       textField("The object's kind."),
			"name":       textField("The object's name. With none, the id is a list of objects."),
			"namespace":  textField("The object's namespace; the instance's by default. With a selector, * is every namespace."),
			"selector":   anyValue().about("A label selector, in place of a name. It may hold expressions."),
		}).needs("apiVersion", "kind").about("Which object or objects."),
		"readyWhen": anyValue().about("An expression that must be true before a run starts. For a list it is about each."),
		"hold":      flagField("Keeps the object alive until the instance has finished its teardown."),
		"optional":  flagField("Lets a run go on without the object, which is then null, or with an empty list."),
	}).needs("id", "ref")
}

func resourceFormat() *Schema {
	return objectOf(fields{
		"id":        textField("The name by which expressions and steps refer to the resource."),
		"template":  anyObject().about("The object, with ${expressions} in it. Its apiVersion and kind are literal."),
		"after":     textList("Resources that must be ready first, beyond those that the expressions refer to."),
		"when":      anyValue().about("An expression. If false, the resource and what refers to it are left out."),
		"forEach":   anyValue().about("An expression that gives a list. One object is made for each item."),
		"readyWhen": anyValue().about("An expression that says when the object is ready, in place of the built-in rule."),
		"failWhen":  anyValue().about("An expression that says when the object has failed."),
		"timeout":   textField("How long the object may take to become ready, such as 90s; 10m by default."),
		"deletion":  enumOf("Confirm Delete Retain").about("What pruning, replacing and teardown do. Confirm, the default for what holds data, asks for approval first, and at teardown deletes only if the delete plan ran in full. Delete is the default for the rest. Retain keeps the object."),
		"drift":     enumOf("Correct Report").about("Whether to Correct changes made by others (the default) or only Report them."),
		"ignore":    textList("Paths that others own once the object exists, such as spec.replicas."),
		"adopt":     enumOf("Never Retained Unowned").about("Which existing object may be taken over: Never (the default), one Retained by a predecessor of the same name, or any that is Unowned."),
		"replace":   flagField("Deletes and creates the object when an immutable field changes."),
		"manual":    flagField("Applies the resource only when a step names it."),
		"targets":   targetsFormat("Makes one copy in each matching remote cluster."),
	}).needs("id", "template")
}

func planFormat() *Schema {
	return objectOf(fields{
		"name":          textField("The plan's name. deploy, update and delete run by themselves."),
		"description":   textField("What the plan is for."),
		"steps":         boundedList(stepFormat(), maxSteps, "The steps, which run in order unless after says otherwise."),
		"onChange":      textList("Runs the plan when one of these changes: a path such as spec.image or USE.data, or revision."),
		"interruptible": flagField("If false, a newer input waits for the plan once it has had an effect. True by default."),
		"onFailure":     textList("Plans to run if this one fails. rollback converges on the last successful inputs."),
		"schedule":      textField("A cron schedule such as \"0 3 * * *\", or an expression that gives one. Empty means off."),
		"timeZone":      textField("The schedule's time zone, such as Europe/Paris; UTC by default."),
		"args":          anyObject().about("The arguments of reckon run, written like defines.spec and read as run.args."),
	}).needs("name")
}

func stepFormat() *Schema {
	return objectOf(fields{
		"name":        textField("The step's name, unique in its plan."),
		"description": textField("What the step is for."),
		"after":       textList("The steps to wait for, in place of the one before. An empty list starts the step at once."),
		"when":        anyValue().about("An expression. If false, the step is skipped."),
		"forEach":     anyValue().about("An expression that gives a list. The step runs for each item."),
		"timeout":     textField("How long an attempt may take: 10m by default, and unlimited for approve, sleep and job."),
		"retries":     countField(0, "How many more attempts follow a failure; 0 by default."),
		"once":        flagField("The step succeeds at most once for an instance, and later runs skip it."),
		"formerly":    textList("The step's former names, each STEP or PLAN/STEP. It keeps what they had done: a once step, its output and its calls."),
		"apply":       textList("Applies these resources and waits until they are ready."),
		"with":        anyObject().about("Fields that apply lays over the resources' templates."),
		"targets":     targetsFormat("Narrows the step to some of the resources' targets."),
		"batch": objectOf(fields{
			"size":        countField(1, "How many targets, or items, go at a time."),
			"maxFailures": countField(0, "How many targets, or items, may fail before the step does; 0 by default."),
			"pause":       textField("How long to wait between batches, such as 5m."),
		}).needs("size").about("Applies to targets in stages or, if no resource has targets, to the items of those with forEach."),
		"delete":    textList("Deletes these resources and waits until they are gone."),
		"job":       anyObject().about("Runs a Job with this spec. The JSON of its termination message is the step's output."),
		"namespace": textField("The namespace of the Job; the instance's by default. A cluster-scoped kind must give one."),
		"wait":      anyValue().about("Waits until this expression is true."),
		"sleep":     textField("Waits for this long, such as 30s."),
		"approve":   objectOf(fields{"message": textField("What the approver is asked.")}).about("Waits for reckon approve or reckon reject."),
		"call": objectOf(fields{
			"handler": textField("The handler's name."),
			"input":   anyValue().about("What the handler is given. It may hold expressions."),
			"undo":    textField("A handler to call with the recorded input and result when the input changes, and at teardown."),
		}).needs("handler").about("Calls a Go function served over NATS. Its result is the step's output."),
	}).needs("name")
}
