package authoring

import (
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// madeUpName is that of an instance that no file has.
	madeUpName = "example"
	// maxVariants bounds the settings of an instance that are tried to see what else a chart can make.
	maxVariants = 32
)

// chartCall is what one instance asks of one chart.
type chartCall struct {
	revision *workflow.Revision
	resource *workflow.Resource
	// node is the resource's chart in the Workflow's file.
	node    document.Node
	request events.ChartRequest
	// instance is like "Shop/a", or says that it was made up. Its namespace is empty if its kind has none.
	instance, namespace string
}

// callsOf gives the calls of an instance's rendered resources.
func (b *Bundle) callsOf(revision *workflow.Revision, resources []engine.RenderedResource, instance, namespace string) []chartCall {
	spec := b.Sources[slices.Index(b.Revisions, revision)].Root().Get("spec")
	spec.Field = "" // as in the compiler's problems
	var calls []chartCall
	for _, rendered := range resources {
		for _, n := range spec.Get("resources").Items() {
			if n.Get("id").Text() != rendered.ID {
				continue
			}
			for _, request := range rendered.Charts {
				calls = append(calls, chartCall{revision, revision.Resource(rendered.ID), n.Get("chart"), request, instance, namespace})
			}
		}
	}
	return calls
}

// callsFor makes a dry run. One that fails has no calls, and is for LintDeployments to report.
func (b *Bundle) callsFor(revision *workflow.Revision, self map[string]any, instance string) []chartCall {
	namespace := b.defaultNamespace(self, revision.Kind, "default")
	run := engine.DryRun{
		Revision: revision, Self: self, Schemas: b.schemas,
		Find: func(use *workflow.Use, scope expr.Scope) (any, error) { return b.find(use, scope, namespace) },
	}
	resources, _, _ := run.Render("deploy", nil)
	return b.callsOf(revision, resources, instance, namespace)
}

// chartCalls gives those of the instances in the files. For a chart that none of them reaches,
// it makes up one with the defaults of the kind, and failing that one of which nothing is known.
func (b *Bundle) chartCalls(revision *workflow.Revision) []chartCall {
	if !revision.Needs().Charts() {
		return nil
	}
	var calls []chartCall
	for _, instance := range b.instancesOf(revision) {
		self, problems := revision.Admit(instance)
		if problems == nil && instance.Name != "" {
			calls = append(calls, b.callsFor(revision, self, instance.Kind+"/"+instance.Name)...)
		}
	}
	unknown := madeUp(revision, nil)
	unknown["spec"] = map[string]any{expr.Unknown: expr.Unknown}
	for _, self := range []map[string]any{madeUp(revision, nil), unknown} {
		more := slices.DeleteFunc(b.callsFor(revision, self, "an instance with the defaults"), func(call chartCall) bool {
			return slices.ContainsFunc(calls, func(earlier chartCall) bool { return earlier.resource == call.resource })
		})
		calls = append(calls, more...)
	}
	return calls
}

// madeUp is an instance with a spec and the kind's defaults. Every other field is unknown.
func madeUp(revision *workflow.Revision, spec map[string]any) map[string]any {
	given := map[string]any{}
	maps.Copy(given, spec)
	self, _ := revision.Admit(document.Document{Object: map[string]any{
		"apiVersion": revision.Kind.APIVersion(), "kind": revision.Kind.Kind, "metadata": map[string]any{"name": madeUpName}, "spec": given,
	}}) // It may lack required fields.
	leaveOpen(kube.MapAt(self, "spec"))
	self[expr.Unknown] = expr.Unknown
	kube.MapAt(self, "metadata")["labels"] = map[string]any{expr.Unknown: expr.Unknown}
	kube.MapAt(self, "metadata")["annotations"] = map[string]any{expr.Unknown: expr.Unknown}
	return self
}

func leaveOpen(object map[string]any) {
	if object == nil {
		return
	}
	for _, field := range object {
		leaveOpen(kube.MapAt(field))
	}
	object[expr.Unknown] = expr.Unknown
}

// variantCalls gives those of a made-up instance with the defaults, and of one for each value of each boolean and enum in its spec.
func (b *Bundle) variantCalls(revision *workflow.Revision) []chartCall {
	specs := []map[string]any{nil}
	for _, version := range kube.ListAt(revision.CRD(), "spec", "versions") {
		if kube.TextAt(version, "name") == revision.Kind.Version {
			specs = append(specs, variantsOf(kube.MapAt(version, "schema", "openAPIV3Schema", "properties", "spec"))...)
		}
	}
	var calls []chartCall
	for _, spec := range specs[:min(len(specs), maxVariants)] {
		calls = append(calls, b.callsFor(revision, madeUp(revision, spec), "a made-up instance")...)
	}
	return calls
}

func variantsOf(schema map[string]any) []map[string]any {
	var variants []map[string]any
	properties := kube.MapAt(schema, "properties")
	for _, name := range document.SortedKeys(properties) {
		property := kube.MapAt(properties, name)
		values := kube.ListAt(property, "enum")
		if kube.TextAt(property, "type") == document.TypeBoolean {
			values = []any{true, false}
		}
		for _, nested := range variantsOf(property) {
			values = append(values, nested)
		}
		for _, value := range values {
			if kube.MapAt(value) != nil || value != property["default"] {
				variants = append(variants, map[string]any{name: value})
			}
		}
	}
	return variants
}
