package workflow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

type area int

const (
	inInputs area = iota // uses, schedules and windows, which are evaluated outside any run
	inRun                // resources and steps
	inStatus
)

// site is where a template stands, which decides what it may read and what it must give.
type site struct {
	area area
	// plan is nil outside steps.
	plan *Plan
	// group is nil outside the steps of one.
	group *Step
	// items is the forEach that the template is under.
	items *expr.Template
	// isForEach marks the expression that is the whole of a forEach.
	isForEach bool
	// mayBeEmpty marks text that is "" when its expression gives no value.
	mayBeEmpty bool
	// isLet marks a value under let.
	isLet bool
	// isWait marks the condition of a wait step.
	isWait bool
	// isRequest marks an HTTP request, and hasResponse the condition on its response.
	isRequest, hasResponse bool
	// each is the id of the object that each stands for.
	each      string
	hasTarget bool

	// The value must suit want, or every one of kinds, or the spec of a Job.
	want  *schema.Schema
	kinds []kube.Kind
	isJob bool
	// isOverlay marks a with, which need not be a whole object.
	isOverlay bool
	// isChart marks the whole of a chart.
	isChart bool
}

func (s site) wanting(want *schema.Schema) site {
	s.want = want
	return s
}

func (s site) making(kinds ...kube.Kind) site {
	s.kinds = kinds
	return s
}

func (s site) makesSecret() bool {
	return len(s.kinds) > 0 && !slices.ContainsFunc(s.kinds, func(k kube.Kind) bool { return !k.IsSecret() })
}

// objectOf gives "self" or the id of the object that a variable shows, or "" if it shows none.
func (s site) objectOf(variable string) string {
	_, isPods := expr.PodsOf(variable)
	switch {
	case variable == expr.VarSelf || variable == expr.VarPrevious:
		return expr.VarSelf
	case variable == expr.VarEach:
		return s.each
	case variable == expr.VarItem && s.items != nil:
		return s.items.ItemsFrom()
	case expr.IsReserved(variable), isPods, variable == VarResponse && s.hasResponse:
		return ""
	}
	return variable
}

func (c *compiler) variable(name string, at site) expr.Variable {
	object, isID := c.objects[name]
	_, isPods := expr.PodsOf(name)
	return expr.Variable{
		IsObject: at.objectOf(name) != "",
		IsList:   object.many || object.hasTarget && !at.hasTarget,
		IsLive:   name == expr.VarEach || isPods || isID && !object.isUse,
	}
}

// refuse says why something cannot be read here, or gives "".
func (c *compiler) refuse(read expr.Read, at site) string {
	if id, isPods := expr.PodsOf(read.Variable); isPods {
		return c.whyNoPods(id, at)
	}
	if read.Variable == expr.VarItem && read.Path.HasPrefix(document.Path{"metadata"}) && podsReadBy(at.items) != nil {
		return "what pods() gives are not whole Pods; each has " + strings.Join(document.SortedKeys(podsSchema.Items.Properties), ", ")
	}
	reason := cmp.Or(c.outOfScope(read.Variable, at), c.refuseFailure(read, at))
	if reason == "" && read.Variable == expr.VarOutputs {
		return c.misplacedOutput(read.Path, at)
	}
	if id := at.objectOf(read.Variable); reason == "" && id != "" {
		return c.forbidden(id, read.Path, at.area)
	}
	return reason
}

// outOfScope says why a variable cannot be read here, or gives "".
func (c *compiler) outOfScope(variable string, at site) string {
	if c.meansResponse(variable) && !at.hasResponse {
		return "response exists only in the until of an http step; a later step reads it as outputs.PLAN.STEP"
	}
	switch variable {
	case expr.VarSelf:
	case expr.VarItem, expr.VarIndex:
		if at.items == nil && at.group == nil {
			return variable + " exists only under forEach, and not in its when"
		}
	case expr.VarEach:
		if at.each == "" {
			return "each exists only in the readyWhen and failWhen of a resource, and the readyWhen of a use with no name"
		}
	case expr.VarTarget:
		if !at.hasTarget {
			return "target exists only in a resource that has targets, and in a with that is laid over such resources"
		}
	case expr.VarRun:
		if at.area == inInputs {
			return "run exists only in resources, steps and status"
		}
	default:
		if at.area == inInputs && !c.objects[variable].isUse {
			return variable + " cannot be read here: uses, schedules and windows see only self and uses"
		}
	}
	return ""
}

func (c *compiler) kindOf(id string) kube.Kind {
	if id == expr.VarSelf {
		return c.revision.Kind
	}
	return c.objects[id].kind
}

// forbidden says why a part of an object must not be read, or gives "".
func (c *compiler) forbidden(id string, path document.Path, in area) string {
	if c.kindOf(id).IsSecret() && (path.Overlaps(document.Path{"data"}) || path.Overlaps(document.Path{"stringData"})) {
		return fmt.Sprintf("%s is a Secret, whose data no expression may read; use secretValue(name, key) in another Secret, or a secretKeyRef", id)
	}
	if id != expr.VarSelf || c.revision.Attached || in == inStatus {
		return ""
	}
	for _, own := range []document.Path{{"status"}, {"metadata", "resourceVersion"}, {"metadata", "managedFields"}} {
		if path.Overlaps(own) {
			return fmt.Sprintf("this reads self.%s, which changes as a run goes on and would start another; read only the fields that you need", own)
		}
	}
	return ""
}

// sitedTemplate is a template and where it stands.
type sitedTemplate struct {
	*expr.Template
	site site
}

// template gives nil for an absent field.
func (c *compiler) template(n document.Node, at site) *expr.Template {
	if !n.Present() {
		return nil
	}
	t := c.expressions.Compile(n, c.options(at))
	c.revision.templates = append(c.revision.templates, sitedTemplate{t, at})
	return t
}

func (c *compiler) options(at site) expr.Options {
	return expr.Options{
		Variable:   func(name string) expr.Variable { return c.variable(name, at) },
		Refuse:     func(read expr.Read) string { return c.refuse(read, at) },
		Floats:     c.floatsAt(at),
		IsForEach:  at.isForEach,
		IsSecret:   at.makesSecret(),
		IsChart:    at.isChart,
		MayBeEmpty: at.mayBeEmpty,
		IsRequest:  at.isRequest,
	}
}

func (c *compiler) floatsAt(at site) schema.Fields {
	if at.plan == nil || !at.plan.args.HasFloats() {
		return c.floats
	}
	floats := maps.Clone(c.floats)
	floats[expr.VarRun] = schema.ObjectOf(schema.Fields{"args": at.plan.args})
	return floats
}

// optionalText compiles a field whose Text is "" when its expression gives no value.
func (c *compiler) optionalText(n document.Node, at site) *expr.Template {
	at.mayBeEmpty = true
	return c.template(n, at.wanting(schema.String()))
}

func (c *compiler) condition(n document.Node, at site) *expr.Template {
	return c.singleValue(n, at.wanting(schema.OfType(document.TypeBoolean)), "${self.spec.replicas > 1}")
}

func (c *compiler) list(n document.Node, at site) *expr.Template {
	at.isForEach = document.TypeOf(n.Value) == document.TypeString
	return c.singleValue(n, at.wanting(schema.ListOf(nil)), "${self.spec.members}")
}

// singleValue compiles a field that is one expression, or a literal of the type wanted.
func (c *compiler) singleValue(n document.Node, at site, example string) *expr.Template {
	if text, ok := n.Value.(string); ok {
		n.Value = strings.TrimSpace(text) // a block scalar ends in a newline
	}
	before := c.ErrorCount()
	t := c.template(n, at)
	if t != nil && c.ErrorCount() == before && !t.IsExpression() && document.TypeOf(n.Value) != at.want.Type {
		c.Errorf(n, "must be one expression that gives %s, such as %s", at.want.Expected(), example)
		compiled := c.revision.templates
		compiled[len(compiled)-1].site.want = nil // or the checker would report it again
	}
	return t
}
