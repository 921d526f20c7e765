package scenario

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/authoring/admission"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const maxSteps = 200

// Files is what else was read along with a Scenario.
type Files struct {
	Revisions []*workflow.Revision
	// HasBrokenWorkflow means that a Workflow is missing from Revisions because of its errors.
	HasBrokenWorkflow bool
	Objects           []document.Document
	Schemas           workflow.Schemas
	// LintWorkflow checks one that a step applies, as those of the files were checked.
	LintWorkflow func(document.Document) (*workflow.Revision, document.Problems)
}

// compiler goes on past a problem wherever it can, so that one pass finds them all.
type compiler struct {
	*document.Report
	files Files
	// others holds the problems of embedded Workflows and conditions, which have reports of their own.
	others document.Problems

	// revisions holds those of the files, and then those that steps apply. embedded has the latter by their field.
	revisions []*workflow.Revision
	embedded  map[string]*workflow.Revision
	// tested holds the revisions that the workflow under test has had up to the present step.
	tested     []*workflow.Revision
	conditions map[*workflow.Revision]*workflow.ConditionCompiler
	validators map[*workflow.Revision]admission.Validators
	instance   instance
	// failing has the workflow's steps that fail as of the present step.
	failing map[string]bool
}

// Compile reports all of a Scenario's problems at once. It gives no Scenario if any is an error, or if its Workflow has one.
func Compile(doc document.Document, files Files) (*Scenario, document.Problems) {
	c := &compiler{
		Report: &document.Report{}, files: files, revisions: slices.Clone(files.Revisions), embedded: map[string]*workflow.Revision{},
		conditions: map[*workflow.Revision]*workflow.ConditionCompiler{},
		validators: map[*workflow.Revision]admission.Validators{}, failing: map[string]bool{},
	}
	compiled := c.scenario(doc)
	problems := append(c.Problems(), c.others...)
	problems.Sort()
	if problems.Errors() != nil {
		return nil, problems
	}
	return compiled, problems
}

func scenarioFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"apiVersion": oneOf(apiVersion),
		"kind":       oneOf(scenarioKind),
		"metadata": schema.ObjectOf(schema.Fields{
			"name": schema.String(), "namespace": schema.String(),
			"labels": schema.MapOf(schema.String()), "annotations": schema.MapOf(schema.String()),
		}).Require("name"),
		"spec": schema.ObjectOf(schema.Fields{
			"workflow": schema.String(),
			"instance": objectFormat(),
			"steps":    {Type: document.TypeArray, MaxItems: new(int64(maxSteps))},
		}).Require("instance", "steps"),
	}).Require("apiVersion", "kind", "metadata", "spec")
}

func oneOf[T ~string](words ...T) *schema.Schema {
	s := schema.String()
	for _, word := range words {
		s.Enum = append(s.Enum, string(word))
	}
	return s
}

// fits reports the ways in which a value breaks a schema, and whether there are none.
func (c *compiler) fits(n document.Node, s *schema.Schema) bool {
	before := c.ErrorCount()
	s.Validate(c.Report, n)
	return c.ErrorCount() == before
}

func (c *compiler) scenario(doc document.Document) *Scenario {
	if !c.fits(doc.Root(), scenarioFormat()) {
		return nil
	}
	if doc.Name == "" {
		c.Errorf(doc.Root().Get("metadata").Get("name"), "is empty; name the scenario for what it shows")
	}
	spec := doc.Root().Get("spec")
	spec.Field = "" // a problem names its field from the spec down
	revision := c.workflowOf(spec)
	if revision == nil {
		return nil
	}
	c.tested = []*workflow.Revision{revision}
	steps := spec.Get("steps").Items()
	c.compileWorkflows(steps)
	compiled := &Scenario{Name: doc.Name, Location: doc.Root().Location(), Workflow: revision.Name, Instance: c.create(spec.Get("instance"))}
	for _, n := range steps {
		compiled.Steps = append(compiled.Steps, c.step(n))
	}
	switch {
	case c.ErrorCount() > 0:
	case len(steps) == 0:
		c.KeyErrorf(spec.Get("steps"), "there is no step, so nothing is checked; add one such as expect: {state: Ready}")
	case compiled.Steps[len(steps)-1].Expect == nil:
		c.Errorf(steps[len(steps)-1], "nothing checks what comes of this step; end the scenario with an expect")
	case !c.instance.wasSelected:
		c.KeyErrorf(spec.Get("instance"), "workflow %s never manages this object; give it labels that match %s", revision.Name, revision.Selector)
	}
	return compiled
}

// workflowOf finds the workflow under test, or gives nil.
func (c *compiler) workflowOf(spec document.Node) *workflow.Revision {
	object, named := spec.Get("instance"), spec.Get("workflow")
	kind := kindOf(object)
	var names, kinds []string
	var found *workflow.Revision
	for _, revision := range c.files.Revisions {
		kinds = append(kinds, revision.Kind.String())
		if revision.Kind != kind || slices.Contains(names, revision.Name) {
			continue
		}
		names = append(names, revision.Name)
		if !named.Present() || named.Text() == revision.Name {
			found = revision
		}
	}
	switch {
	case found == nil && c.files.HasBrokenWorkflow: // its own errors have been reported
	case len(kinds) == 0:
		c.Errorf(object.Get("kind"), "the files hold no Workflow for %s; give its file too", kind)
	case len(names) == 0:
		c.Errorf(object.Get("kind"), "no Workflow in the files is for %s%s", kind, document.Suggest(kind.String(), kinds))
	case found == nil:
		c.Errorf(named, "no Workflow for %s has this name%s", kind, document.Suggest(named.Text(), names))
	case len(names) > 1 && !named.Present():
		c.KeyErrorf(object, "several workflows are for %s; set spec.workflow to %s", kind, document.OrList(names))
	default:
		return found
	}
	return nil
}

// revision is the one that the workflow under test has as of the present step.
func (c *compiler) revision() *workflow.Revision { return c.tested[len(c.tested)-1] }

// stepVerbs is in the order in which messages list them.
var stepVerbs = []string{"expect", "fail", "output", "patch", "request", "apply", "delete"}

func (c *compiler) step(n document.Node) Step {
	step := Step{Location: n.Location()}
	keys := n.Keys()
	if len(keys) == 0 {
		c.Errorf(n, "a step is one of %s, with a value, as in expect: {state: Ready}", document.OrList(stepVerbs))
		return step
	}
	for _, key := range keys {
		if !slices.Contains(stepVerbs, key) {
			c.KeyErrorf(n.Get(key), "no such step%s", document.Suggest(key, stepVerbs))
			return step
		}
	}
	if len(keys) > 1 {
		c.Errorf(n, "a step does one thing, and this has %s and %s; start each with a dash of its own", keys[0], keys[1])
		return step
	}
	switch body := n.Get(keys[0]); keys[0] {
	case "expect":
		step.Expect = c.expect(body)
	case "fail":
		step.Fail = c.fail(body)
	case "output":
		step.Outputs = c.output(body)
	case "patch":
		step.Patch = c.patch(body)
	case "request":
		step.Request = c.request(body)
	case "apply":
		step.Apply = c.apply(body)
	case "delete":
		step.Delete = c.delete(body)
	}
	return step
}

// oneOrMore takes a lone value for a list of one, and refuses an empty list or a missing value.
func (c *compiler) oneOrMore(n document.Node, example string) []document.Node {
	items := itemsOf(n)
	if len(items) == 0 {
		c.KeyErrorf(n, "is empty; give it a value such as %s", example)
	}
	return items
}

func itemsOf(n document.Node) []document.Node {
	if n.Present() && document.TypeOf(n.Value) != document.TypeArray {
		return []document.Node{n}
	}
	return n.Items()
}
