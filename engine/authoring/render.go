package authoring

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// RenderOptions chooses the run to preview.
type RenderOptions struct {
	Plan string
	Args map[string]string
	// Namespace is for an instance that names none.
	Namespace string
}

// Rendering is what one run would do for one instance.
type Rendering struct {
	Workflow  string             `json:"workflow"`
	Revision  string             `json:"revision"`
	Instance  RenderedInstance   `json:"instance"`
	Plan      string             `json:"plan"`
	Steps     []RenderedStep     `json:"steps"`
	Resources []RenderedResource `json:"resources"`
}

// RenderedInstance names an instance, with the fields that other commands' reports use.
type RenderedInstance struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RenderedResource is the objects of one resource.
type RenderedResource struct {
	ID string `json:"id"`
	// Notes say why it is left out, or what is decided only at run time.
	Notes   []string         `json:"notes,omitempty"`
	Objects []map[string]any `json:"objects"`
}

// RenderedStep is one step of the plan.
type RenderedStep struct {
	Name      string        `json:"name"`
	Verb      workflow.Verb `json:"verb"`
	After     []string      `json:"after,omitempty"`
	Resources []string      `json:"resources,omitempty"`
	Handler   string        `json:"handler,omitempty"`
	Notes     []string      `json:"notes,omitempty"`
	// Values holds the overlay, Job, condition, duration, message or input, once for each item.
	Values []any `json:"values,omitempty"`
}

// Render previews a run for each instance in the bundle whose workflow has the plan. The other objects in it stand for what workflows use.
func (b *Bundle) Render(options RenderOptions) ([]Rendering, error) {
	revisions := slices.DeleteFunc(slices.Clone(b.Revisions), func(revision *workflow.Revision) bool { return revision.Plan(options.Plan) == nil })
	if len(revisions) == 0 {
		return nil, b.noPlan(options.Plan)
	}
	var renderings []Rendering
	for _, revision := range revisions {
		for _, object := range b.objects {
			if !isKind(object, revision.Kind) || !revision.Selector.Matches(labelsOf(object.Object)) {
				continue
			}
			rendering, err := b.render(revision, object, options)
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", object.Kind, object.Name, err)
			}
			renderings = append(renderings, rendering)
		}
	}
	return renderings, nil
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

func (b *Bundle) render(revision *workflow.Revision, instance document.Document, options RenderOptions) (Rendering, error) {
	r := Rendering{
		Workflow: revision.Name, Revision: revision.Hash, Plan: options.Plan,
		Instance: RenderedInstance{Group: revision.Kind.Group, Version: revision.Kind.Version, Kind: instance.Kind, Name: instance.Name},
		Steps:    []RenderedStep{}, Resources: []RenderedResource{},
	}
	plan := revision.Plan(options.Plan)
	args, err := plan.Args(options.Args)
	if err != nil {
		return r, err
	}
	self, problems := revision.Admit(instance)
	if problems != nil {
		return r, problems
	}
	p := &preview{Bundle: b, revision: revision, values: map[string]any{"self": self, "run": map[string]any{"plan": plan.Name, "args": args}}}
	if plan.Name == "deploy" {
		p.values["previous"] = nil
	}
	p.namespace = p.place(self, revision.Kind, options.Namespace)
	r.Instance.Namespace = p.namespace
	for _, use := range revision.Uses {
		if err := p.use(use); err != nil {
			return r, err
		}
	}
	for _, resource := range revision.Resources {
		rendered, err := p.resource(resource)
		if err != nil {
			return r, err
		}
		r.Resources = append(r.Resources, rendered)
	}
	for _, step := range plan.Steps {
		p.size = 0 // the resources have one limit, and each step another
		rendered, err := p.step(step)
		if err != nil {
			return r, err
		}
		r.Steps = append(r.Steps, rendered)
	}
	return r, nil
}

// place gives an object the namespace that it would land in, and returns it.
func (p *preview) place(object map[string]any, kind workflow.Kind, fallback string) string {
	if schema := p.schemas[kind]; schema != nil && schema.ClusterScoped {
		return ""
	}
	placed := unstructured.Unstructured{Object: object}
	placed.SetNamespace(cmp.Or(placed.GetNamespace(), fallback))
	return placed.GetNamespace()
}

func (p *preview) resource(resource *workflow.Resource) (RenderedResource, error) {
	rendered := RenderedResource{ID: resource.ID, Objects: []map[string]any{}}
	var included bool
	var err error
	if included, rendered.Notes, err = p.include(resource.When, resource.Refers); err != nil || !included {
		p.values[resource.ID], p.leftOut = nil, append(p.leftOut, resource.ID)
		return rendered, err
	}
	values, note, err := p.each(resource.ForEach, resource.Template)
	if tooLarge := workflow.CheckRenderedSize(p.size); tooLarge != nil {
		return rendered, fmt.Errorf("resources[%s]: %w", resource.ID, tooLarge)
	}
	if err != nil {
		return rendered, err
	}
	names := map[string]bool{}
	for _, value := range values {
		object, _ := value.(map[string]any)
		namespace := p.place(object, resource.Kind, p.namespace)
		name, _, _ := unstructured.NestedString(object, "metadata", "name")
		if names[namespace+"/"+name] && !hasMark(name+namespace) {
			return rendered, fmt.Errorf("resources[%s]: two items are named %q", resource.ID, name)
		}
		if len(rendered.Notes)+len(note) == 0 && !hasMark(name+namespace) {
			if err := p.noteMaker(resource, namespace, name); err != nil {
				return rendered, err
			}
		}
		names[namespace+"/"+name], rendered.Objects = true, append(rendered.Objects, object)
	}
	rendered.Notes = append(rendered.Notes, note...)
	if resource.Targets != nil {
		rendered.Notes = append(rendered.Notes, "one copy in each matching target")
	}
	switch certain := len(rendered.Notes) == 0; {
	case certain && resource.ForEach != nil:
		p.values[resource.ID] = values
	case certain:
		p.values[resource.ID] = values[0]
	}
	if resource.Manual {
		rendered.Notes = append(rendered.Notes, "only when a step applies it")
	}
	return rendered, nil
}

// noteMaker refuses an object that another resource makes too. Two manual ones may take turns.
func (p *preview) noteMaker(resource *workflow.Resource, namespace, name string) error {
	key := fmt.Sprintf("%s %s %q %q %v", resource.Kind.Group, resource.Kind.Kind, namespace, name, resource.Targets)
	if other := p.makers[key]; other != nil && (!other.Manual || !resource.Manual) {
		return fmt.Errorf("resources[%s] and resources[%s] are both %s/%s; give each its own name", other.ID, resource.ID, resource.Kind.Kind, name)
	}
	if p.makers == nil {
		p.makers = map[string]*workflow.Resource{}
	}
	p.makers[key] = resource
	return nil
}

func (p *preview) step(step *workflow.Step) (RenderedStep, error) {
	rendered := RenderedStep{Name: step.Name, Verb: step.Verb, After: step.After, Resources: step.Resources, Handler: step.Handler}
	body := cmp.Or(step.With, step.Job, step.Wait, step.Sleep, step.Message, step.Input)
	if len(step.Resources) > 0 && !slices.ContainsFunc(step.Resources, func(id string) bool { return !slices.Contains(p.leftOut, id) }) {
		rendered.Notes = []string{"left out"}
		return rendered, nil
	}
	var included bool
	var err error
	if included, rendered.Notes, err = p.include(step.When, body.Mentions()); err != nil || !included {
		return rendered, err
	}
	if step.Once {
		rendered.Notes = append(rendered.Notes, "once")
	}
	if body == nil {
		return rendered, nil
	}
	values, note, err := p.each(step.ForEach, body)
	rendered.Values, rendered.Notes = values, append(rendered.Notes, note...)
	return rendered, err
}

// include decides a when, as far as it can be decided offline.
func (p *preview) include(when *expr.Template, needs []string) (included bool, notes []string, err error) {
	for _, id := range needs {
		if slices.Contains(p.leftOut, id) {
			return false, []string{"left out with " + id}, nil
		}
	}
	if when == nil {
		return true, nil, nil
	}
	value, err := p.eval(when)
	if err == nil && hasMark(value) {
		return true, []string{"only if " + when.Source()}, nil
	}
	if included, err = when.Bool(p.scope); err == nil && !included {
		notes = []string{"left out: " + when.Source() + " is false"}
	}
	return included, notes, err
}

// each evaluates a template once, or once for each item. If the items are not known, one stands for them all.
func (p *preview) each(forEach, template *expr.Template) (values []any, notes []string, err error) {
	var items any
	if forEach != nil {
		if items, err = p.eval(forEach); err != nil {
			return nil, nil, err
		}
	}
	list, isList := items.([]any)
	if forEach != nil && !hasMark(items) {
		if list, err = forEach.List(p.scope); err != nil {
			return nil, nil, err
		}
	} else if !isList {
		if forEach != nil {
			notes = []string{"one for each of " + forEach.Source()}
		}
		value, err := p.evalWithinLimit(template)
		return []any{value}, notes, err
	}
	outer := p.values
	defer func() { p.values = outer }()
	p.values = maps.Clone(outer)
	values = make([]any, len(list))
	for i, item := range list {
		maps.Copy(p.values, expr.ItemVariables(item, i, len(list)))
		if values[i], err = p.evalWithinLimit(template); err != nil {
			return nil, nil, fmt.Errorf("item %d: %w", i, err)
		}
	}
	return values, nil, nil
}
