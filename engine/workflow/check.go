package workflow

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Schemas holds the schema of each kind that is known. It is used only for checking. A kind that it lacks gets a
// warning, unless Schemas is nil.
type Schemas map[kube.Kind]*schema.Schema

// checker compares a compiled workflow with schemas. Nothing that it learns changes how the revision runs.
type checker struct {
	*compiler
	// schemas are those given, and held those of the CRDs that the workflow makes.
	schemas, held Schemas
	// results holds what each forEach gives, as far as that is known.
	results map[*expr.Template]*schema.Schema
	outputs *schema.Schema
	// groupOutputs holds what outputs is within each group.
	groupOutputs map[*Step]*schema.Schema
}

// Kinds gives the kinds whose schemas Compile could use for this Workflow.
func Kinds(doc document.Document) []kube.Kind {
	revision := compile(doc).revision
	needs := revision.Needs()
	kinds := slices.Concat([]kube.Kind{revision.Kind}, needs.Used, needs.Children, needs.RemoteChildren)
	slices.SortFunc(kinds, func(a, b kube.Kind) int { return strings.Compare(a.String(), b.String()) })
	return slices.DeleteFunc(slices.Compact(kinds), func(k kube.Kind) bool { return k == kube.Kind{} || k == revision.Kind && !revision.Attached })
}

func (c *compiler) check(schemas Schemas) {
	k := checker{compiler: c, schemas: schemas, held: c.heldSchemas(), results: map[*expr.Template]*schema.Schema{}, outputs: outputsSchema(c.revision.Plans)}
	k.checkLets()
	k.groupOutputs = map[*Step]*schema.Schema{}
	for _, t := range c.revision.templates {
		variable := func(name string) *schema.Schema { return k.variableSchema(name, t.site) }
		for _, want := range k.wanted(t.site) {
			k.results[t.Template] = c.expressions.Check(t.Template, expr.Types{Variable: variable, Result: want, IsPartial: t.site.isOverlay})
		}
	}
	k.checkOnChange()
	k.checkEffects()
	k.checkDuplicates()
	k.checkSchedules()
	k.checkNotify()
	k.warn()
}

// schemaOf gives nil for a kind that is not known.
func (k *checker) schemaOf(kind kube.Kind) *schema.Schema {
	s := cmp.Or(k.held[kind], k.schemas[kind])
	if d := k.revision.defines; d != nil && d.kind == kind {
		own := *d.schema
		own.ClusterScoped, s = d.clusterScoped, &own
	}
	if s == nil || s.Properties == nil {
		return s
	}
	// A CRD need not describe the fields that every object has.
	whole := *s
	whole.Properties = maps.Clone(s.Properties)
	whole.Properties["apiVersion"], whole.Properties["kind"] = schema.String(), schema.String()
	if metadata := whole.Properties["metadata"]; metadata == nil || metadata.Properties["labels"] == nil {
		whole.Properties["metadata"] = metadataSchema
	}
	return &whole
}

var metadataSchema = schema.ObjectOf(schema.Fields{
	"name": schema.String(), "generateName": schema.String(), "namespace": schema.String(), "uid": schema.String(),
	"resourceVersion": schema.String(), "generation": schema.Integer(), "creationTimestamp": schema.String(),
	"deletionTimestamp": schema.String(), "deletionGracePeriodSeconds": schema.Integer(),
	"labels": schema.MapOf(schema.String()), "annotations": schema.MapOf(schema.String()), "finalizers": schema.ListOf(schema.String()),
	"ownerReferences": schema.ListOf(schema.AnyObject()), "managedFields": schema.ListOf(schema.AnyObject()),
})

// unknownObject is all that can be said of an object of an unknown kind.
var unknownObject = &schema.Schema{Type: document.TypeObject, PreserveUnknownFields: true, Properties: schema.Fields{"metadata": metadataSchema}}

func (k *checker) objectSchema(kind kube.Kind) *schema.Schema {
	if s := k.schemaOf(kind); s != nil {
		return s
	}
	return unknownObject
}

func (k *checker) wanted(at site) []*schema.Schema {
	if at.isJob {
		spec, _ := k.schemaOf(jobKind).Field("spec")
		return []*schema.Schema{spec}
	}
	if len(at.kinds) == 0 {
		return []*schema.Schema{at.want}
	}
	wanted := make([]*schema.Schema, len(at.kinds))
	for i, kind := range at.kinds {
		wanted[i] = k.objectSchema(kind)
	}
	return wanted
}

func outputsSchema(plans []*Plan) *schema.Schema {
	outputs := schema.ObjectOf(schema.Fields{})
	for _, plan := range plans {
		steps := schema.ObjectOf(schema.Fields{})
		for _, step := range plan.Steps {
			switch traits := step.Verb.Traits(); {
			case step.Group != nil:
			case traits.IsGroup:
				steps.Properties[step.Name] = schema.ListOf(itemOutputsSchema(step))
			case traits.HasOutput || step.Verb == "":
				steps.Properties[step.Name] = step.outputSchema()
			}
		}
		outputs.Properties[plan.Name] = steps
	}
	return outputs
}

// variableSchema gives the schema of a variable at a site, or nil.
func (k *checker) variableSchema(name string, at site) *schema.Schema {
	switch name {
	case expr.VarSelf, expr.VarPrevious:
		return k.objectSchema(k.revision.Kind)
	case expr.VarEach:
		return k.objectSchema(k.objects[at.each].kind)
	case expr.VarOutputs:
		return k.outputsAt(at)
	case expr.VarItem:
		return k.results[at.items].Element()
	case expr.VarIndex:
		return schema.Integer()
	case expr.VarTarget:
		return schema.ObjectOf(schema.Fields{"name": schema.String(), "labels": schema.MapOf(schema.String())})
	case expr.VarRun:
		args := schema.AnyObject()
		if at.plan != nil {
			args = at.plan.args
		}
		return schema.ObjectOf(schema.Fields{"number": schema.Integer(), "plan": schema.String(), "args": args, "failure": failureSchema})
	}
	if k.meansResponse(name) {
		return responseSchema
	}
	if _, isPods := expr.PodsOf(name); isPods {
		return podsSchema
	}
	object, ok := k.objects[name]
	if !ok {
		return nil
	}
	if k.variable(name, at).IsList {
		return schema.ListOf(k.objectSchema(object.kind))
	}
	return k.objectSchema(object.kind)
}

func (k *checker) checkOnChange() {
	for _, watched := range k.watched {
		k.checkPath(watched.Node, k.objectSchema(k.kindOf(watched.path[0])), watched.path[1:])
	}
	for _, id := range k.resourceIDs() {
		for _, item := range k.objects[id].Get("ignore").Items() {
			if path, err := document.ParsePath(item.Text()); err == nil {
				k.checkPath(item, k.objectSchema(k.objects[id].kind), path)
			}
		}
	}
}

func (k *checker) checkPath(n document.Node, s *schema.Schema, path document.Path) {
	for i, key := range path {
		if s != nil && s.Type == document.TypeArray || key == "*" {
			if !document.IsIndex(key) {
				k.Errorf(n, "%s is a list; put [*] after it for every item", path[:i])
				return
			}
			s = s.Element()
			continue
		}
		next, ok := s.Field(key)
		if !ok {
			k.Errorf(n, "%s: %s", path[:i+1], s.UnknownField(key))
			return
		}
		s = next
	}
}
