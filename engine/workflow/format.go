package workflow

import (
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const (
	apiGroup     = "reckon.dev"
	apiVersion   = "v1alpha1"
	workflowKind = "Workflow"
)

// format describes a Workflow's spec once, for the compiler, for kubectl explain and for editors.
var format = sync.OnceValue(func() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"defines": definesFormat(),
		"attachesTo": schema.ObjectOf(schema.Fields{
			"apiVersion": textField("The API version of the kind, such as apps/v1."),
			"kind":       textField("The kind, such as Deployment."),
			"selector":   selectorFormat("Which objects to manage; all by default. One that stops matching is torn down."),
		}).Require("apiVersion", "kind").Describe("An existing kind whose objects are the instances. Give this or defines."),
		"otherNamespaces": flagField("Allows children outside the instance's namespace, cluster-scoped ones included."),
		"serviceAccount": schema.ObjectOf(schema.Fields{
			"name":      textField("The service account's name."),
			"namespace": textField("The service account's namespace."),
		}).Require("name", "namespace").Describe("The service account that Reckon impersonates for this workflow."),
		fieldLet:      schema.AnyObject().Describe("Named values that every expression may read. They may hold expressions, and read each other."),
		fieldFiles:    schema.MapOf(schema.String()).Describe("Texts in which nothing is evaluated, such as scripts. An expression reads one as files[\"NAME\"]."),
		fieldRollout:  rolloutFormat(),
		fieldNotify:   notifyFormat(),
		fieldFormerly: boundedList(schema.String(), maxFormerNames, "The Workflow's former names. It takes over the instances of the Workflow that has one of them."),
		"uses":        boundedList(useFormat(), maxUses, "Objects that the workflow reads but does not own. A run waits for them."),
		"resources":   boundedList(resourceFormat(), maxResources, "The objects that should exist for each instance."),
		"plans":       boundedList(planFormat(), maxPlans, "In which order things happen, and what else. With no deploy plan, resources are applied in dependency order."),
	}).Describe("A kind, the resources that each of its instances should have, and the plans that make and change them.")
})

func textField(description string) *schema.Schema { return schema.String().Describe(description) }
func flagField(description string) *schema.Schema {
	return schema.OfType(document.TypeBoolean).Describe(description)
}
func textList(description string) *schema.Schema {
	return schema.ListOf(schema.String()).Describe(description)
}

func countField(least float64, description string) *schema.Schema {
	return &schema.Schema{Type: document.TypeInteger, Minimum: &least, Description: description}
}

func boundedList(items *schema.Schema, most int64, description string) *schema.Schema {
	return &schema.Schema{Type: document.TypeArray, Items: items, MaxItems: &most, Description: description}
}

func selectorFormat(description string) *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"matchLabels": schema.MapOf(schema.String()).Describe("Labels that must all have these values."),
		"matchExpressions": schema.ListOf(schema.ObjectOf(schema.Fields{
			"key":      textField("The label."),
			"operator": enumOf("In NotIn Exists DoesNotExist").Describe("How the label relates to the values."),
			"values":   textList("The values, for In and NotIn."),
		}).Require("key", "operator")).Describe("Requirements that must all hold."),
	}).Describe(description)
}

func targetsFormat(description string) *schema.Schema {
	return schema.ObjectOf(schema.Fields{"selector": selectorFormat("Which Targets, by their labels; all by default.")}).Describe(description)
}

func definesFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"group":       textField("The API group, such as examples.reckon.dev."),
		"version":     textField("The API version, such as v1."),
		"kind":        textField("The kind, such as Database."),
		"description": textField("What kubectl explain says about the kind."),
		"plural":      textField("The plural, in lower case. By default it is made from the kind."),
		"shortNames":  textList("Short names for kubectl."),
		"categories":  textList("Groups of kinds, such as all, that kubectl get lists this kind with."),
		"metadata": schema.ObjectOf(schema.Fields{
			"labels":      schema.MapOf(schema.String()).Describe("Labels for the CRD."),
			"annotations": schema.MapOf(schema.String()).Describe("Annotations for the CRD."),
		}).Describe("Metadata for the generated CRD."),
		"scope":  enumOf("Namespaced Cluster").Describe("Whether instances are Namespaced (the default) or belong to the Cluster."),
		"spec":   schema.AnyObject().Describe("The fields of an instance's spec, each as TYPE | MARKERS or as nested fields. For example, replicas: integer | default=1 minimum=1."),
		"types":  schema.AnyObject().Describe("Named types that spec and args may use, written like spec."),
		"status": schema.AnyObject().Describe("Fields to add to an instance's status, each an expression. One with no value is left out."),
		"printerColumns": schema.ListOf(schema.ObjectOf(schema.Fields{
			"name":        textField("The column's heading."),
			"jsonPath":    textField("The value, such as .status.readyReplicas."),
			"type":        enumOf("string integer number boolean date").Describe("The value's type; string by default."),
			"format":      enumOf("int32 int64 float double byte date date-time password").Describe("An OpenAPI format for the value."),
			"description": textField("What the column shows."),
			"priority":    countField(0, "Above 0, the column shows only with -o wide."),
		}).Require("name", "jsonPath")).Describe("Columns for kubectl get, beside Ready, Plan and Age."),
	}).Require("group", "version", "kind").Describe("A new kind, whose CRD Reckon generates. Give this or attachesTo.")
}

func useFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"id": textField("The name by which expressions read the object."),
		"ref": schema.ObjectOf(schema.Fields{
			"apiVersion": textField("The object's API version."),
			"kind":       textField("The object's kind."),
			"name":       textField("The object's name. With none, the id is a list of objects."),
			"namespace":  textField("The object's namespace; the instance's by default. With a selector, * is every namespace."),
			"selector":   schema.AnyValue().Describe("A label selector, in place of a name. It may hold expressions."),
		}).Require("apiVersion", "kind").Describe("Which object or objects."),
		"readyWhen": schema.AnyValue().Describe("An expression that must be true before a run starts. For a list it is about each."),
		"hold":      flagField("Keeps the object alive until the instance has finished its teardown."),
		"optional":  flagField("Lets a run go on without the object, which is then null, or with an empty list."),
	}).Require("id", "ref")
}

func resourceFormat() *schema.Schema {
	fields := schema.Fields{
		"id":        textField("The name by which expressions and steps refer to the resource."),
		"after":     textList("Resources that must be ready first, beyond those that the expressions refer to."),
		"when":      schema.AnyValue().Describe("An expression. If false, the resource and what refers to it are left out."),
		"forEach":   schema.AnyValue().Describe("An expression that gives a list. One object, or one release of a chart, is made for each item."),
		"readyWhen": schema.AnyValue().Describe("An expression that says when the object is ready, in place of the built-in rule."),
		"failWhen":  schema.AnyValue().Describe("An expression that says when the object has failed."),
		"timeout":   textField("How long the object may take to become ready, such as 90s; 10m by default. It may hold expressions over self and the uses."),
		"deletion":  enumOf("Confirm Delete Retain").Describe("What pruning, replacing and teardown do. Confirm, the default for what holds data, asks for approval first, and at teardown deletes only if the delete plan ran in full. Delete is the default for the rest. Retain keeps the object."),
		"drift":     enumOf("Correct Report").Describe("Whether to Correct changes made by others (the default) or only Report them."),
		"ignore":    textList("Paths that others own once the object exists, such as spec.replicas."),
		"adopt":     enumOf("Never Retained Unowned").Describe("Which existing object may be taken over: Never (the default), one Retained by a predecessor of the same name, or any that is Unowned."),
		"replace":   flagField("Deletes and creates the object when an immutable field changes."),
		"manual":    flagField("Applies the resource only when a step names it."),
		"targets":   targetsFormat("Makes one copy in each matching remote cluster."),
	}
	for _, source := range sources {
		fields[string(source.name)] = source.body
	}
	return schema.ObjectOf(fields).Require("id")
}

func planFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"name":          textField("The plan's name. deploy, update and delete run by themselves."),
		"description":   textField("What the plan is for."),
		"steps":         boundedList(stepFormat(), maxSteps, "The steps, which run in order unless after says otherwise."),
		"onChange":      textList("Runs the plan when one of these changes: a path such as spec.image or USE.data, a resource's id, or revision."),
		"interruptible": flagField("If false, a newer input waits for the plan once it has had an effect. True by default."),
		"onFailure":     textList("Plans to run if this one fails. rollback converges on the last successful inputs."),
		"schedule":      textField("A cron schedule such as \"0 3 * * *\", or an expression that gives one. Empty means off."),
		"timeZone":      textField("The schedule's time zone, such as Europe/Paris; UTC by default."),
		fieldWindow:     windowFormat("When the plan's steps may start. Its fields may hold expressions, and an empty schedule means any time. A first deployment does not wait."),
		"args":          schema.AnyObject().Describe("The arguments of reckon run, written like defines.spec and read as run.args."),
	}).Require("name")
}

// stepFormat spells out the steps of a group, which a CRD cannot do by recursion.
func stepFormat() *schema.Schema {
	step, steps := flatStepFormat(), *stepsVerb.body
	steps.Items = flatStepFormat()
	step.Properties["steps"] = &steps
	return step
}

func flatStepFormat() *schema.Schema {
	fields := schema.Fields{
		"name":        textField("The step's name, unique in its plan or group."),
		"description": textField("What the step is for."),
		"after":       textList("The steps to wait for, in place of the one before. An empty list starts the step at once."),
		"when":        schema.AnyValue().Describe("An expression. If false, the step is skipped."),
		"forEach":     schema.AnyValue().Describe("An expression that gives a list. The step runs for each item."),
		"timeout":     textField("How long an attempt may take: 10m by default, and unlimited for approve, sleep and job. It may hold expressions."),
		"retries":     schema.AnyValue().Describe("How many more attempts follow a failure, as a number or an expression; 0 by default."),
		"once":        flagField("The step succeeds at most once for an instance, and later runs skip it."),
		"formerly":    textList("The step's former names, each STEP or PLAN/STEP. It keeps what they had done: a once step, its output and its calls."),
	}
	for _, verb := range verbs {
		fields[string(verb.name)] = verb.body
		maps.Copy(fields, verb.options)
	}
	return schema.ObjectOf(fields).Require("name")
}

func enumOf(words string) *schema.Schema {
	s := schema.String()
	for word := range strings.FieldsSeq(words) {
		s.Enum = append(s.Enum, word)
	}
	return s
}

// The limits are stated in docs/workflows.md.
const (
	maxDefinitionBytes = 1 << 20
	maxResources       = 500
	maxUses            = 100
	maxPlans           = 100
	maxSteps           = 500       // in one plan
	maxInstanceBytes   = 16 << 20  // of all that an instance renders
	maxStatusBytes     = 512 << 10 // of a workflow's own status fields, as JSON
)

// ObjectOverhead is what each object counts for beside its manifest, since the history keeps more of it than that.
const ObjectOverhead = 256

// CheckRenderedSize refuses a number of bytes that is over the limit on all that an instance renders.
func CheckRenderedSize(bytes int) error {
	if bytes > maxInstanceBytes {
		return fmt.Errorf("this takes the instance past the limit of %d MiB on all that it renders; make fewer or smaller objects, or share them among instances", maxInstanceBytes>>20)
	}
	return nil
}
