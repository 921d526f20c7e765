package scenario

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/engine/authoring/admission"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// objectFormat is what every object must have.
func objectFormat() *schema.Schema {
	metadata := schema.AnyObject().Require("name")
	metadata.Properties = schema.Fields{"name": {Type: document.TypeString, MinLength: new(int64(1))}}
	object := schema.AnyObject().Require("apiVersion", "kind", "metadata")
	object.Properties = schema.Fields{"apiVersion": schema.String(), "kind": schema.String(), "metadata": metadata}
	return object
}

func kindOf(object document.Node) kube.Kind {
	return kube.Kind(kubeschema.FromAPIVersionAndKind(object.Get("apiVersion").Text(), object.Get("kind").Text()))
}

// canonical gives a copy of a value as the API server would store it.
func (c *compiler) canonical(n document.Node) document.Node {
	value, err := document.Canonical(n.Value)
	if err != nil {
		c.Errorf(n, "%v", err)
	}
	return n.WithValue(value)
}

// compileWorkflows comes before the steps, which may name what a later one applies.
func (c *compiler) compileWorkflows(steps []document.Node) {
	for _, step := range steps {
		for _, n := range itemsOf(step.Get("apply")) {
			if !workflow.IsWorkflow(n.Document()) {
				continue
			}
			revision, problems := c.files.LintWorkflow(n.Document())
			c.others = append(c.others, problems...)
			if revision != nil {
				c.revisions = append(c.revisions, revision)
				c.embedded[n.Field] = revision
			}
		}
	}
}

func (c *compiler) apply(list document.Node) (objects []Object) {
	for _, n := range c.oneOrMore(list, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}") {
		if !c.fits(n, objectFormat()) {
			continue
		}
		object := Object{c.canonical(n).Document(), c.embedded[n.Field]}
		switch kind := kindOf(n); {
		case workflow.IsWorkflow(object.Document):
			c.applyWorkflow(n, object.Revision)
		case kind.Kind == "CustomResourceDefinition":
			c.Errorf(n.Get("kind"), "a scenario cannot apply a CRD; put it among the files")
		case !slices.Contains(c.kinds(), kind) && schemas.Builtin()[kind] == nil:
			c.Errorf(n.Get("kind"), "no workflow makes or uses %s%s", kind, document.Suggest(kind.String(), c.kindNames(kube.Kind.String)))
		case c.isInstance(n):
			c.reapply(n)
		default:
			c.checkObject(c.canonical(n), nil)
		}
		objects = append(objects, object)
	}
	return objects
}

func (c *compiler) applyWorkflow(n document.Node, revision *workflow.Revision) {
	switch tested := c.revision(); {
	case revision == nil:
	case revision.Name == tested.Name && (revision.Kind.Kind != tested.Kind.Kind || revision.Kind.Group != tested.Kind.Group):
		c.KeyErrorf(n.Get("spec"), "is for %s, and the instance is of %s; a workflow's kind cannot change", revision.Kind, tested.Kind)
	case revision.Name == tested.Name:
		c.tested = append(c.tested, revision)
		c.noteSelection()
	case revision.Kind == tested.Kind && !revision.Attached:
		c.Errorf(n.Get("metadata").Get("name"), "workflow %s defines this kind already; give this that name to edit it", tested.Name)
	}
}

// checkObject holds an object to its kind's schema, and to the rules for a change if old is not empty.
// One that is not of a defined kind may be only a part of an existing one.
func (c *compiler) checkObject(n document.Node, old map[string]any) {
	kind, definer := kindOf(n), c.revision()
	for _, revision := range c.revisions {
		if revision.Kind == kind && !revision.Attached && kind != c.revision().Kind {
			definer = revision
		}
	}
	format := definer.ObjectSchema(kind, c.files.Schemas)
	if definer.Kind == kind && !definer.Attached {
		filled := runtime.DeepCopyJSONValue(n.Value)
		format.FillDefaults(filled)
		if c.fits(n.WithValue(filled), format) {
			c.admit(n, old, definer)
		}
		return
	}
	var report document.Report
	format.Validate(&report, n)
	c.others = append(c.others, slices.DeleteFunc(report.Problems(), func(p document.Problem) bool { return p.Message == "is required" })...)
}

// admit makes the API server's own checks, which the simulated cluster does not.
func (c *compiler) admit(n document.Node, old map[string]any, definer *workflow.Revision) {
	if c.validators[definer] == nil {
		c.validators[definer] = admission.Validators{}
		c.validators[definer].Add(definer.CRD())
	}
	if len(old) == 0 {
		old = nil
	}
	check := admission.Checker{Report: c.Report, Custom: c.validators[definer]}
	check.Metadata(n, definer.Kind)
	check.Update(n, old, definer.Kind)
}

// kinds lists those that are in play.
func (c *compiler) kinds() []kube.Kind {
	kinds := []kube.Kind{kubenames.WorkflowKind, kubenames.TargetKind, {Version: "v1", Kind: "Namespace"}, {Version: "v1", Kind: "Secret"}}
	for _, revision := range c.revisions {
		needs := revision.Needs()
		kinds = slices.Concat(kinds, []kube.Kind{revision.Kind}, needs.Used, needs.Children, needs.RemoteChildren)
	}
	for _, object := range c.files.Objects {
		kinds = append(kinds, kindOf(object.Root()))
	}
	return kinds
}

func (c *compiler) kindNames(name func(kube.Kind) string) []string {
	var names []string
	for _, kind := range c.kinds() {
		names = append(names, name(kind))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *compiler) delete(n document.Node) *Deletion {
	if n.Text() == "" {
		c.KeyErrorf(n, "name what to delete: self for the instance, the id of a resource or use, or KIND/NAME")
		return nil
	}
	if kind, name, isPath := strings.Cut(n.Text(), "/"); isPath {
		return c.deleteByName(n, kind, name)
	}
	if n.Text() == expr.VarSelf {
		c.instance.live = nil
		return &Deletion{ID: expr.VarSelf, Revision: c.revision()}
	}
	ids := []string{expr.VarSelf}
	for _, resource := range c.revision().Resources {
		ids = append(ids, resource.ID)
	}
	for _, use := range c.revision().Uses {
		ids = append(ids, use.ID)
	}
	if !slices.Contains(ids, n.Text()) {
		c.Errorf(n, "workflow %s has no resource or use %q%s", c.revision().Name, n.Text(), document.Suggest(n.Text(), ids))
	}
	return &Deletion{ID: n.Text(), Revision: c.revision()}
}

func (c *compiler) deleteByName(n document.Node, kind, name string) *Deletion {
	known := c.kindNames(func(kind kube.Kind) string { return kind.Kind })
	i := slices.IndexFunc(known, func(other string) bool { return strings.EqualFold(other, kind) })
	if i < 0 {
		c.Errorf(n, "no workflow makes or uses the kind %q%s", kind, document.Suggest(kind, known))
		return nil
	}
	if known[i] == c.instance.first.Kind && name == c.instance.first.Name {
		c.instance.live = nil
	}
	return &Deletion{Kind: known[i], Name: name}
}
