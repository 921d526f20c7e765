package workflow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// SourceChart is all the objects of a Helm chart.
const SourceChart Source = "chart"

// PlanTest runs the test hooks of a workflow's charts, after any steps of its own.
const PlanTest = "test"

var chartSource = &sourceSpec{
	name:    SourceChart,
	body:    chartFormat(),
	kind:    func(*compiler, document.Node) kube.Kind { return kube.Kind{} },
	many:    true,
	compile: compileChart,
}

func chartFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"repository": textField("Where the chart is: an oci:// address, or the https:// address of an index. It cannot hold expressions."),
		"name":       textField("The chart's name. It cannot hold expressions."),
		"version":    textField("The chart's exact version, such as 1.2.3."),
		"digest":     textField("The sha256: digest that the chart's archive, or its OCI manifest, must have."),
		"release":    textField("The release's name; the instance's by default."),
		"namespace":  textField("The release's namespace; the instance's by default."),
		"pullSecret": textField("A Secret in the instance's namespace with the login for the repository."),
		"values":     schema.AnyValue().Describe("The chart's values. They may hold expressions, and secretValue."),
	}).Require("repository", "name", "version").Describe("A Helm chart, in place of template. In expressions the id is the list of its objects.")
}

// Chart is what is known of a resource's chart without an instance.
type Chart struct {
	Repository, Name string
	// confinement is why an instance may choose only single values, or is empty if it may choose any.
	confinement string
}

func compileChart(c *compiler, body document.Node, r *Resource, at site) {
	r.Chart = &Chart{Repository: body.Get("repository").Text(), Name: body.Get("name").Text()}
	switch {
	case r.Targets != nil:
		r.Chart.confinement = "no service account confines a chart in a target, so pass its values one by one"
	case c.revision.User == "":
		r.Chart.confinement = "pass the values one by one, or set spec.serviceAccount to an account that may make only what the instance should"
	}
	for _, field := range chartFields {
		n := body.Get(field.name)
		text, isText := n.Value.(string)
		hasExpression := strings.Contains(text, "${")
		if hasExpression && field.isAddress {
			c.Errorf(n, "cannot hold expressions, since an instance must not choose what is run; declare a resource for each chart, with when")
		} else if err := field.check(text); isText && !hasExpression && err != nil {
			c.Errorf(n, "%v", err)
		}
	}
	values := body.Get("values")
	if values.Present() && !values.IsObject() && !strings.HasPrefix(values.Text(), "${") {
		c.Errorf(values, "must be an object, or one expression that gives one")
	}
	at.isChart = true
	r.Template = c.template(body, at)
}

// chartFields are a chart's fields of text. Each is checked when it is compiled or, if it has an expression, evaluated.
var chartFields = []struct {
	name      string
	isAddress bool
	check     func(string) error
}{
	{"repository", true, charts.CheckRepository},
	{"name", true, charts.CheckName},
	{"version", false, charts.CheckVersion},
	{"digest", false, charts.CheckDigest},
	{"release", false, charts.CheckRelease},
	{"namespace", false, optionalName("namespace", validation.IsDNS1123Label)},
	{"pullSecret", false, optionalName("Secret", validation.IsDNS1123Subdomain)},
}

func optionalName(of string, test func(string) []string) func(string) error {
	return func(name string) error {
		if name != "" && len(test(name)) > 0 {
			return fmt.Errorf("%.80q cannot be the name of a %s", name, of)
		}
		return nil
	}
}

// ChartRequest evaluates a resource's chart for an instance. In a dry run any field may be a placeholder.
func (r *Resource) ChartRequest(scope expr.Scope, instance events.Ref) (request events.ChartRequest, pullSecret string, err error) {
	fields, secrets, err := r.Template.Chart(scope, r.Chart.confinement)
	if err != nil {
		return request, "", err
	}
	texts := map[string]string{"release": instance.Name, "namespace": instance.Namespace}
	for _, field := range chartFields {
		text, isScalar := document.ScalarText(fields[field.name])
		texts[field.name] = cmp.Or(text, texts[field.name])
		if fields[field.name] != nil && !isScalar {
			err = errors.New("must give text")
		} else if !expr.HasPlaceholder(text) {
			err = field.check(texts[field.name])
		}
		if err != nil {
			return request, "", fmt.Errorf("resources[%s].chart.%s: %w", r.ID, field.name, err)
		}
	}
	request = events.ChartRequest{
		Repository: r.Chart.Repository, Name: r.Chart.Name, Version: texts["version"], Digest: texts["digest"],
		Release: texts["release"], Namespace: texts["namespace"], Secrets: secrets,
	}
	values, isObject := fields["values"].(map[string]any)
	switch given := fields["values"]; {
	case request.Namespace == "":
		err = fmt.Errorf("resources[%s].chart.namespace: is needed, because the instance has no namespace to lend", r.ID)
	case len(values) > 0 || !isObject && expr.HasPlaceholder(given):
		request.Values, err = document.EncodeJSON(given)
	case given != nil && !isObject:
		err = fmt.Errorf("resources[%s].chart.values: must give an object, not %s", r.ID, document.DescribeType(document.TypeOf(given)))
	}
	return request, texts["pullSecret"], err
}

func (r *Resource) isChart() bool { return r.Chart != nil }

// implicitTest gives the plan that only runs test hooks, or nil if the revision needs none.
func implicitTest(r *Revision) *Plan {
	if r.Plan(PlanTest) != nil || !slices.ContainsFunc(r.Resources, (*Resource).isChart) {
		return nil
	}
	return &Plan{Name: PlanTest, Implicit: true, Interruptible: true}
}

// checkChart reports what would fail for every instance, or have no effect.
func (k *checker) checkChart(n document.Node, resource *Resource) {
	if resource.Template == nil {
		return
	}
	k.expressions.CheckChart(resource.Template, resource.Chart.confinement)
	release, namespace := n.Get("release"), n.Get("namespace")
	if resource.ForEach != nil && !resource.Template.VariesByItem(release) && !resource.Template.VariesByItem(namespace) {
		k.Errorf(release, "is the same for every item; put item or index in it")
	}
	instance := k.schemaOf(k.revision.Kind)
	switch {
	case instance == nil:
	case instance.ClusterScoped && !namespace.Present():
		k.Errorf(namespace, "is needed, because the instance has no namespace to lend")
	case !instance.ClusterScoped && !k.revision.OtherNamespaces && namespace.Text() != "" && !isOwnNamespace(namespace):
		k.Warnf(namespace, "an instance for which this is not its own namespace will stall; to allow that, set otherNamespaces: true")
	}
}

// compileChartOverlay checks a with that is laid over charts. Its kind, and its name if it has one, pick the objects.
func (c *compiler) compileChartOverlay(with document.Node, resources []*Resource) {
	switch {
	case !with.Present():
	case slices.ContainsFunc(resources, func(resource *Resource) bool { return !resource.isChart() }):
		c.KeyErrorf(with, "cannot be laid over both charts and templates; make two steps")
	case with.Get("kind").Text() == "":
		c.Errorf(with.Get("kind"), "is required: it picks the chart's objects to change, such as StatefulSet, and metadata.name may narrow that")
	}
}
