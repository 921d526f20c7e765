package scenario

import (
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

const (
	apiVersion   = "reckon.dev/v1alpha1"
	scenarioKind = "Scenario"
)

// Scenario is one that has been checked. It must not be changed.
type Scenario struct {
	Name string
	document.Location
	// Workflow names the workflow under test.
	Workflow string
	Instance map[string]any
	Steps    []Step
}

// Step has just one of the fields after its location. A workflow's step is named as PLAN/STEP.
type Step struct {
	document.Location

	Expect *Expectation
	// Fail holds the steps that fail from now on. Outputs holds those that succeed from now on, with their results.
	Fail    []string
	Outputs map[string]any
	// Patch is a JSON merge patch for the instance.
	Patch map[string]any
	// Request is made of the instance, or of a Workflow if it names one.
	Request *events.Request
	Apply   []Object
	Delete  *Deletion
}

// Expectation is what must hold. Any field may be empty, but not all.
type Expectation struct {
	// State is that of the instance's standing, such as Ready.
	State  string
	Reason events.Reason
	// Ran and NotRun hold plans and steps.
	Ran, NotRun []string
	That        []Condition
}

// Condition is an expression that must be true. Its ids are those of the revision.
type Condition struct {
	*expr.Template
	Revision *workflow.Revision
}

// Object is one to apply. Revision is nil unless it is a Workflow.
type Object struct {
	document.Document
	Revision *workflow.Revision
}

// Deletion names what to delete: the objects that an id stands for in a revision, or else one by its kind and name.
type Deletion struct {
	ID       string
	Revision *workflow.Revision

	Kind, Name string
}

func (d Deletion) String() string {
	if d.ID != "" {
		return d.ID
	}
	return d.Kind + "/" + d.Name
}

// Applied lists the objects of every apply step, in order.
func (s *Scenario) Applied() []Object {
	var objects []Object
	for _, step := range s.Steps {
		objects = append(objects, step.Apply...)
	}
	return objects
}

// Is reports whether a document is meant as a Scenario. That includes one whose apiVersion or kind is mistyped,
// which would otherwise never be played.
func Is(doc document.Document) bool {
	spec := doc.Root().Get("spec")
	isOurs := doc.APIVersion == "" || strings.HasPrefix(doc.APIVersion, "reckon.dev")
	isNamed := document.Nearest(doc.Kind, []string{scenarioKind}) != ""
	hasShape := spec.Get("steps").Present() && spec.Get("instance").Get("kind").Present()
	return isOurs && isNamed || hasShape && (isOurs || isNamed)
}
