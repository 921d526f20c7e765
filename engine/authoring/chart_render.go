package authoring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Helm is what fetches and renders charts for an author. It should remember its answers.
type Helm interface {
	charts.Helm
	Contents(ctx context.Context, archive []byte) (charts.Contents, error)
}

// Charts renders the charts of a bundle with no cluster. A lookup finds nothing.
type Charts struct {
	*Bundle
	Helm Helm
	// Capabilities that are zero are those of a cluster with the kinds that the bundle knows.
	Capabilities charts.Capabilities
}

// chartResult is what came of a call.
type chartResult struct {
	charts.Rendering
	archive  []byte
	unknowns unknowns
	lookups  []kube.Kind
	// usedDefaults means that the chart's own values stood for those that are not known.
	usedDefaults bool

	err error
	// doubtful means that the error may be down to a value which is not known.
	doubtful bool
}

var errVersionUnknown = errors.New("its version is known only at run time; add an instance that gives one")

func (c Charts) render(ctx context.Context, call chartCall, upgrade bool) (result chartResult) {
	if expr.HasPlaceholder(call.request.Version) {
		return chartResult{err: errVersionUnknown, doubtful: true}
	}
	source := charts.Source{Repository: call.request.Repository, Name: call.request.Name, Version: call.request.Version}
	if !expr.HasPlaceholder(call.request.Digest) {
		source.Digest = call.request.Digest
	}
	archive, err := c.Helm.Fetch(ctx, source, c.login(call))
	if err != nil {
		return chartResult{err: err}
	}
	result.archive = archive.Data
	values := call.values()
	request := charts.Request{
		Archive: archive.Data, Upgrade: upgrade, Capabilities: c.capabilities(), StandIns: true,
		Release: result.unknowns.text(call.request.Release), Namespace: result.unknowns.text(call.request.Namespace),
		Lookup: func(_ context.Context, name kube.Name) ([]byte, error) {
			result.lookups = append(result.lookups, name.Kind)
			return nil, nil
		},
	}
	// A value that is not known is first taken for text. Then the chart's default stands for those that its schema refuses, and then for all.
	var refused []string
	result.usedDefaults = expr.HasPlaceholder(kube.TextAt(values))
	for _, leaveOut := range []func(string) bool{
		func(string) bool { return false },
		func(placeholder string) bool { return slices.Contains(refused, placeholder) },
		func(string) bool { return true },
	} {
		request.Values = kube.MapAt(result.unknowns.values(values, leaveOut))
		result.Rendering, result.err = c.Helm.Render(ctx, request)
		if result.err == nil || !expr.HasPlaceholder(values) {
			break
		}
		var certain error
		refused, certain = sortOut(result.err, values)
		// A schema may miss a value that was left out.
		if certain != nil && (!result.usedDefaults || charts.ReasonOf(certain) != charts.InvalidValues) {
			result.err, result.doubtful = certain, false
			break
		}
		result.usedDefaults, result.doubtful = true, true
	}
	return result
}

func (call chartCall) values() any {
	values, _ := kube.Decode(call.request.Values) // They may be absent.
	return values
}

// sortOut gives the placeholders that a schema refused, and what is left of an error without all that they may have caused.
func sortOut(err error, values any) (refused []string, certain error) {
	failure, ok := errors.AsType[*charts.Error](err)
	if !ok || (failure.Reason != charts.RenderFailed && failure.Violations == nil) {
		return nil, err
	}
	var violations []charts.Violation
	for _, violation := range failure.Violations {
		value, _ := document.Path(violation.Path).Get(values)
		if expr.HasPlaceholder(kube.TextAt(value)) {
			refused = append(refused, kube.TextAt(value))
		} else {
			violations = append(violations, violation)
		}
	}
	if violations == nil {
		return refused, nil
	}
	return refused, &charts.Error{Reason: failure.Reason, Message: failure.Message, Violations: violations}
}

// login gives the data of the chart's pull Secret, if the files have it.
func (c Charts) login(call chartCall) map[string][]byte {
	for _, doc := range c.objects {
		if kindOf(doc).IsSecret() && doc.Name != "" && doc.Name == call.node.Get("pullSecret").Text() {
			data := map[string][]byte{}
			maps.Copy(data, kube.SecretData(kube.Object{Raw: kube.Encode(doc.Object)}))
			for key, value := range kube.MapAt(doc.Object, "stringData") {
				data[key] = []byte(kube.TextAt(value))
			}
			return data
		}
	}
	return nil
}

func (c Charts) capabilities() charts.Capabilities {
	if c.Capabilities.APIVersions != nil {
		return c.Capabilities
	}
	return capabilitiesOf(c.schemas)
}

// apiService is in every cluster, though its schema is not among the built-in ones.
var apiService = kube.Kind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}

func capabilitiesOf(known workflow.Schemas) charts.Capabilities {
	served := []string{apiService.APIVersion(), apiService.APIVersion() + "/" + apiService.Kind}
	for kind := range known {
		served = append(served, kind.APIVersion(), kind.APIVersion()+"/"+kind.Kind)
	}
	slices.Sort(served)
	return charts.Capabilities{APIVersions: slices.Compact(served)}
}

// placed gives a chart's objects with the namespaces that they would have. A kind that is not known is taken to have one.
func placed(rendering charts.Rendering, namespace string, known workflow.Schemas) []charts.Object {
	objects := rendering.All()
	clusterScoped := map[[2]string]bool{{apiService.Group, apiService.Kind}: true}
	for _, crd := range crdsIn(objects) {
		clusterScoped[[2]string{kube.TextAt(crd, "spec", "group"), kube.TextAt(crd, "spec", "names", "kind")}] = kube.TextAt(crd, "spec", "scope") == "Cluster"
	}
	for i, object := range objects {
		objects[i].Namespace = cmp.Or(object.Namespace, namespace)
		if schema := known[object.Kind]; clusterScoped[[2]string{object.Group, object.Kind.Kind}] || (schema != nil && schema.ClusterScoped) {
			objects[i].Namespace = ""
		}
	}
	return objects
}

func crdsIn(objects []charts.Object) []map[string]any {
	var crds []map[string]any
	for _, object := range objects {
		if object.Kind.Kind == "CustomResourceDefinition" {
			crd, _ := kube.Object{Raw: object.Manifest}.Fields()
			crds = append(crds, crd)
		}
	}
	return crds
}

// manifests gives a result's objects as they would be applied, and reports those that would be refused.
func (c Charts) manifests(report *document.Report, call chartCall, result chartResult) []map[string]any {
	var manifests []map[string]any
	confined := call.namespace != "" && !call.revision.OtherNamespaces
	for _, object := range placed(result.Rendering, result.unknowns.text(call.request.Namespace), c.schemas) {
		manifest := result.unknowns.restore(object)
		namespace := result.unknowns.restoreText(object.Namespace)
		delete(kube.MapAt(manifest, "metadata"), "namespace")
		if namespace != "" {
			kube.MapAt(manifest, "metadata")["namespace"] = namespace
		}
		name := object.Kind.Kind + "/" + kube.TextAt(manifest, "metadata", "name")
		if confined && namespace != call.namespace && !expr.HasPlaceholder(namespace) {
			report.KeyErrorf(call.node, "%s makes %s, which is outside the namespace of %s; to allow that, set otherNamespaces: true", object.Template, name, call.instance)
			confined = false // One will do.
		}
		if object.Kind.Kind != "CustomResourceDefinition" {
			c.admitChartObject(report, call, name, manifest)
		}
		manifests = append(manifests, manifest)
	}
	return manifests
}

// AddObjects puts the objects of their charts in some renderings. The error is a [document.Problems].
func (c Charts) AddObjects(ctx context.Context, renderings []Rendering) error {
	for _, rendering := range renderings {
		revision := c.Revisions[slices.IndexFunc(c.Revisions, func(revision *workflow.Revision) bool {
			return revision.Name == rendering.Workflow && revision.Hash == rendering.Revision
		})]
		var report document.Report
		for i := range rendering.Resources {
			for _, call := range c.callsOf(revision, rendering.Resources[i:i+1], rendering.Instance.Kind+"/"+rendering.Instance.Name, rendering.Instance.Namespace) {
				c.addObjects(ctx, &report, call, &rendering.Resources[i])
			}
		}
		if report.Problems() != nil {
			return report.Problems()
		}
	}
	return nil
}

func (c Charts) addObjects(ctx context.Context, report *document.Report, call chartCall, resource *engine.RenderedResource) {
	note := func(text string) {
		if !slices.Contains(resource.Notes, text) {
			resource.Notes = append(resource.Notes, text)
		}
	}
	result := c.render(ctx, call, false)
	switch {
	case result.err != nil && result.doubtful:
		note("it cannot be rendered before run time: " + result.unknowns.restoreText(result.err.Error()))
		return
	case result.err != nil:
		c.reportFailure(report, call, result)
		return
	}
	resource.Objects = append(resource.Objects, c.manifests(report, call, result)...)
	note(fmt.Sprintf("chart %s %s", result.Chart.Name, result.Chart.Version))
	if len(result.Draws)+len(result.Keys) > 0 {
		note("random values are stand-ins")
	}
	if result.usedDefaults {
		note("values from run time are the chart's defaults")
	}
}
