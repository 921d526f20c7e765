package workflow

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Revision is one version of a workflow, ready to run. It must not be changed.
type Revision struct {
	// Name is the workflow's name. In a cluster it is the original one, which a rename does not change.
	Name string
	// Hash is 16 hex digits that depend on the name and the spec, and not on how they were written.
	Hash string
	// Kind is the kind that the workflow defines or attaches to.
	Kind     kube.Kind
	Attached bool
	// Selector picks the instances among the kind's objects. It is never nil.
	Selector        labels.Selector
	OtherNamespaces bool
	// User is the one to impersonate, as "system:serviceaccount:NAMESPACE:NAME", or "".
	User string
	// Uses and Resources are in dependency order, and otherwise as declared.
	Uses      []*Use
	Resources []*Resource
	// Plans are as declared, followed by the implicit ones.
	Plans []*Plan

	data    []byte
	defines *definition
	needs   Needs
	status  *expr.Template
	// receivers are no part of the revision, and one that was loaded has none.
	receivers []*Receiver
	// templates holds every template, in the order of compiling.
	templates                    []sitedTemplate
	resourceSources, planSources map[string]map[string]any
	// waitReads and inputReads divide the reads of self and the uses.
	reads, waitReads, inputReads map[string]document.Paths
	annotationsRead              map[string][]string
}

// Bytes gives the canonical form that Load reads: the Workflow as JSON.
func (r *Revision) Bytes() []byte { return slices.Clone(r.data) }

// Resource finds a resource by its id, or gives nil.
func (r *Revision) Resource(id string) *Resource {
	return find(r.Resources, func(resource *Resource) bool { return resource.ID == id })
}

// Use finds a use by its id, or gives nil.
func (r *Revision) Use(id string) *Use {
	return find(r.Uses, func(use *Use) bool { return use.ID == id })
}

// Plan finds a plan by its name, or gives nil.
func (r *Revision) Plan(name string) *Plan {
	return find(r.Plans, func(plan *Plan) bool { return plan.Name == name })
}

// Step finds a step by its name in the plan or in a run, or gives nil. A nil Plan has none.
func (p *Plan) Step(name string) *Step {
	if p == nil {
		return nil
	}
	name = DeclaredName(name)
	return find(p.Steps, func(step *Step) bool { return step.Name == name })
}

func find[T any](list []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i]
	}
	return nil
}

// Use is an object, or a list of objects, that a workflow reads but does not own.
type Use struct {
	ID   string
	Kind kube.Kind
	// Exactly one of Name and Selector is set. Selector gives a LabelSelector tree, and makes the use a list.
	Name, Namespace, Selector *expr.Template
	// ReadyWhen is about each, for a list.
	ReadyWhen *expr.Template
	Hold      bool
	// Optional makes an absent object null in scope, and lets a list be empty.
	Optional bool
}

// Adoption says which existing objects a resource may take over.
type Adoption string

// The values of a resource's adopt field.
const (
	AdoptNever    Adoption = "Never"
	AdoptRetained Adoption = "Retained"
	AdoptUnowned  Adoption = "Unowned"
)

// Deletion says what becomes of a resource's objects when they are no longer wanted.
type Deletion string

// The values of a resource's deletion field.
const (
	DeletionConfirm Deletion = "Confirm"
	DeletionDelete  Deletion = "Delete"
	DeletionRetain  Deletion = "Retain"
)

// Resource is an object, or a list of objects, that should exist for each instance.
type Resource struct {
	ID     string
	Source Source
	// Kinds are those of its objects. It is nil if only rendering tells them.
	Kinds []kube.Kind
	// Chart is nil unless the source is a chart.
	Chart *Chart
	// Template is the value under the source's name.
	Template, When, ForEach, ReadyWhen, FailWhen *expr.Template
	// After holds the resources that this one directly depends on: those it names, and Refers.
	After []string
	// Refers holds the resources that Template, When or ForEach mention.
	Refers []string
	// Timeout is 0 unless it is literal. See [Resource.TimeoutIn].
	Timeout                      time.Duration
	ReportDrift, Replace, Manual bool
	// Deletion is empty if not set. It then depends on whether an object holds data.
	Deletion Deletion
	// Ignore holds the paths that others own, in which "*" is every element.
	Ignore document.Paths
	Adopt  Adoption
	// Targets is nil for a local resource. In scope, a resource with targets is that target's copy for another
	// resource with targets, and otherwise the list of all copies.
	Targets labels.Selector

	timeout *expr.Template
}

// Plan is a set of steps and what starts them.
type Plan struct {
	Name string
	// Implicit marks the deploy plan of a workflow that declares none. It applies each resource that is not manual,
	// in a step named by the resource's id. It also marks a [PlanTest] that has no steps.
	Implicit bool
	// Steps are in dependency order, and each group is followed by its own.
	Steps         []*Step
	Interruptible bool
	// OnFailure holds names of plans, or "rollback".
	OnFailure []string
	// OnChange paths start with an input: "self" or a use's id.
	OnChange   document.Paths
	OnRevision bool
	// OnResources holds the ids of the resources in onChange.
	OnResources []string
	// Schedule gives cron text; its Text is "" when the schedule is off.
	Schedule *expr.Template
	TimeZone string
	// Window is nil if the plan may start at any time.
	Window *PlanWindow

	args *schema.Schema
	node document.Node
}

// HasOnChange reports whether the plan says which changes start it.
func (p *Plan) HasOnChange() bool { return p.OnChange != nil || p.OnResources != nil || p.OnRevision }

// Step is one action in a plan. Its name never holds parentheses, and in a group is GROUP/STEP.
type Step struct {
	Name string
	Verb Verb
	// After holds the steps to wait for: those named, or else the one before.
	After         []string
	When, ForEach *expr.Template
	// Timeout and Retries are the literal values, or else the defaults. See [Revision.LimitsOf].
	Timeout time.Duration
	Retries int
	limits  limitExpressions
	Once    bool
	// Formerly holds its former names, each as plan/step.
	Formerly []string

	// Group is the one that the step is in, if any. Steps and Parallel are a group's.
	Group    *Step
	Steps    []*Step
	Parallel *expr.Template
	// ItemReads is all that must be kept of an item, for a group or a step whose items are pods. It is nil for any other.
	ItemReads document.Paths
	// OutputIsRead means that some expression reads the step's output. For a group, only those outside it count.
	OutputIsRead bool
	// Pods has the ID of each pods(ID) that the step reads, and PodsInAttempt those that it reads once it has started.
	Pods, PodsInAttempt []string

	node document.Node
	// reads is all that its own templates read.
	reads []expr.Read

	// Resources are those to apply or delete, in dependency order.
	Resources []string
	With      *expr.Template
	// Targets is nil for all of them.
	Targets labels.Selector
	Batch   *Batch

	// Body is what the verb is given: a Job's spec, a condition, a duration, a message or a call's input. It may be nil.
	Body *expr.Template
	// Refers holds the variables that the step cannot do without. It is skipped if one is a resource that is left out.
	Refers []string
	// Namespace is a Job's. If it is nil or its Text is "", the instance's is meant.
	Namespace *expr.Template
	// Until is the condition on the response that ends a poll.
	Until *expr.Template
	// Handler and Undo are the names of a call's handlers.
	Handler, Undo string
}

// Batch stages an apply over targets or, where there are none, over items.
type Batch struct {
	Size, MaxFailures int
	Pause             time.Duration
}
