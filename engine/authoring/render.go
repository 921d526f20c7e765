package authoring

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/admission"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/kube"
)

// RenderOptions chooses the run to render.
type RenderOptions struct {
	// Plan may be "" if there is a Previous, for the plans that the change would run.
	Plan string
	Args map[string]string
	// Namespace is for an instance that names none.
	Namespace string
	// Previous holds instances as they were when their last run succeeded.
	Previous []document.Document
}

// Rendering is what one run would do for one instance.
type Rendering struct {
	Workflow string           `json:"workflow"`
	Revision string           `json:"revision"`
	Instance RenderedInstance `json:"instance"`
	Plan     string           `json:"plan"`
	// Unchanged means that the instance is as it was, so that it would run the plan only for another cause.
	Unchanged bool `json:"unchanged,omitempty"`
	// Window describes the plan's, if it has one.
	Window    string                    `json:"window,omitempty"`
	Steps     []engine.RenderedStep     `json:"steps"`
	Resources []engine.RenderedResource `json:"resources"`
}

// RenderedInstance names an instance, with the fields that other commands' reports use.
type RenderedInstance struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Render makes a dry run for each instance in the bundle whose workflow has the plan. The other objects in it stand for what workflows use.
func (b *Bundle) Render(options RenderOptions) ([]Rendering, error) {
	lacksPlan := func(revision *workflow.Revision) bool {
		return options.Plan != "" && revision.Plan(options.Plan) == nil
	}
	revisions := slices.DeleteFunc(slices.Clone(b.Revisions), lacksPlan)
	if len(revisions) == 0 {
		return nil, b.noPlan(options.Plan)
	}
	var renderings []Rendering
	changed := false
	for _, revision := range revisions {
		for _, instance := range b.instancesOf(revision) {
			runs, err := b.render(revision, instance, options)
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", instance.Kind, instance.Name, err)
			}
			renderings = append(renderings, runs...)
			changed = changed || options.previousOf(instance) != nil
		}
	}
	if options.Previous != nil && renderings != nil && !changed {
		return nil, errors.New("no previous instance has the apiVersion, kind, namespace and name of one in the files")
	}
	return renderings, nil
}

func (b *Bundle) instancesOf(revision *workflow.Revision) []document.Document {
	return slices.DeleteFunc(slices.Clone(b.objects), func(object document.Document) bool {
		return !isKind(object, revision.Kind) || !revision.Selector.Matches(labelsOf(object.Object))
	})
}

// previousOf finds an instance's earlier self, or gives nil. A file that names no namespace matches any.
func (o RenderOptions) previousOf(instance document.Document) *document.Document {
	namespaceOf := func(doc document.Document) string { return doc.Root().Get("metadata").Get("namespace").Text() }
	for _, previous := range o.Previous {
		was, is := namespaceOf(previous), namespaceOf(instance)
		if isKind(previous, kindOf(instance)) && previous.Name == instance.Name && (was == is || was == "" || is == "") {
			return &previous
		}
	}
	return nil
}

func (b *Bundle) noPlan(name string) error {
	lines := make([]string, len(b.Revisions))
	for i, revision := range b.Revisions {
		var names []string
		for _, plan := range revision.Plans {
			names = append(names, plan.Name)
		}
		lines[i] = fmt.Sprintf("workflow %s has no plan %q; it has %s", revision.Name, name, strings.Join(names, ", "))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func labelsOf(object map[string]any) labels.Set {
	return (&unstructured.Unstructured{Object: object}).GetLabels()
}

// invalidWindows is about an instance that could be deployed, but some of whose plans could never start.
type invalidWindows struct{ error }

// render gives a run of each plan. The error is a [document.Problems] if the API server would refuse something.
func (b *Bundle) render(revision *workflow.Revision, instance document.Document, options RenderOptions) ([]Rendering, error) {
	self, problems := revision.Admit(instance)
	if problems != nil {
		return nil, problems
	}
	namespace := b.defaultNamespace(self, revision.Kind, options.Namespace)
	run := engine.DryRun{
		Revision: revision, Self: self, Schemas: b.schemas,
		Find: func(use *workflow.Use, scope expr.Scope) (any, error) { return b.find(use, scope, namespace) },
	}
	if previous := options.previousOf(instance); previous != nil {
		run.Previous, _ = revision.Admit(*previous) // it may be from before the schema changed
		revision.Conform(run.Previous)
		b.defaultNamespace(run.Previous, revision.Kind, namespace)
		var report document.Report
		admission.Checker{Report: &report, Custom: b.defined[revision]}.Update(instance.Root(), run.Previous, revision.Kind)
		if report.ErrorCount() > 0 {
			return nil, report.Problems()
		}
	}
	windows, err := run.Windows()
	if err != nil {
		return nil, invalidWindows{err}
	}
	plans := []string{options.Plan}
	if options.Plan == "" {
		if plans, err = run.Plans(); err != nil {
			return nil, err
		}
	}
	var renderings []Rendering
	for _, plan := range plans {
		resources, steps, err := run.Render(plan, options.Args)
		if err != nil {
			return nil, err
		}
		rendering := Rendering{
			Workflow: revision.Name, Revision: revision.Hash, Plan: plan, Window: windows[plan], Steps: steps, Resources: resources,
			Unchanged: options.Plan == "" && reflect.DeepEqual(run.Self, run.Previous),
			Instance:  RenderedInstance{Group: revision.Kind.Group, Version: revision.Kind.Version, Kind: instance.Kind, Namespace: namespace, Name: instance.Name},
		}
		if problems := b.admitRendering(revision, rendering); problems != nil {
			return nil, problems
		}
		renderings = append(renderings, rendering)
	}
	return renderings, nil
}

// defaultNamespace fills in an object's namespace as kubectl would, and returns it.
func (b *Bundle) defaultNamespace(object map[string]any, kind kube.Kind, fallback string) string {
	if known := b.schemas[kind]; known != nil && known.ClusterScoped {
		return ""
	}
	placed := unstructured.Unstructured{Object: object}
	placed.SetNamespace(cmp.Or(placed.GetNamespace(), fallback))
	return placed.GetNamespace()
}

// find looks for a use's objects among the files. It gives nil if there are none, or it is not known which are meant.
func (b *Bundle) find(use *workflow.Use, scope expr.Scope, instanceNamespace string) (any, error) {
	var ref [3]any
	for i, template := range []*expr.Template{use.Name, use.Namespace, use.Selector} {
		if template == nil {
			continue
		}
		value, err := template.Eval(scope)
		if err != nil || expr.HasPlaceholder(value) {
			return nil, err
		}
		ref[i] = value
	}
	namespace, _ := ref[1].(string)
	namespace = cmp.Or(namespace, instanceNamespace)
	var terms metav1.LabelSelector
	tree, _ := ref[2].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(tree, &terms); err != nil {
		return nil, fmt.Errorf("uses[%s].ref.selector: %w", use.ID, err)
	}
	selector, err := metav1.LabelSelectorAsSelector(&terms)
	if err != nil {
		return nil, fmt.Errorf("uses[%s].ref.selector: %w", use.ID, err)
	}
	var found []any
	for _, doc := range slices.SortedFunc(slices.Values(b.objects), func(a, b document.Document) int { return cmp.Compare(a.Name, b.Name) }) {
		if !isKind(doc, use.Kind) || use.Name != nil && doc.Name != ref[0] || !selector.Matches(labelsOf(doc.Object)) {
			continue
		}
		object := b.withDefaults(doc)
		in := b.defaultNamespace(object, use.Kind, instanceNamespace)
		if in == "" || in == namespace || namespace == "*" {
			found = append(found, object)
		}
	}
	switch {
	case found == nil:
		return nil, nil
	case use.Name != nil:
		return found[0], nil
	}
	return found, nil
}

// withDefaults copies an object, and fills in its defaults if a workflow in the bundle defines its kind.
func (b *Bundle) withDefaults(doc document.Document) map[string]any {
	for _, revision := range b.Revisions {
		if isKind(doc, revision.Kind) {
			object, _ := revision.Admit(doc) // Lint has reported the problems
			return object
		}
	}
	return (&unstructured.Unstructured{Object: doc.Object}).DeepCopy().Object
}
