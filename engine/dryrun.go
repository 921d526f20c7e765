package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// DryRun renders one run of an instance with no cluster and no history, as a real run would.
// What only a cluster could give becomes a placeholder.
type DryRun struct {
	Revision *workflow.Revision
	// Self is the instance, with its defaults and namespace. Previous is how it last succeeded, or nil.
	Self, Previous map[string]any
	// Schemas says which kinds are cluster-scoped, and which of their objects may gain defaults.
	Schemas workflow.Schemas
	// Find gives the value of a use, or nil if that is not known.
	Find func(*workflow.Use, expr.Scope) (any, error)
}

// RenderedResource is the objects of one resource.
type RenderedResource struct {
	ID string `json:"id"`
	// Notes say why it is left out, or what is decided only at run time.
	Notes   []string         `json:"notes,omitempty"`
	Objects []map[string]any `json:"objects"`
	// Charts is what a chart is asked for, once for each item. The engine cannot render that, so Objects is then empty.
	Charts []events.ChartRequest `json:"-"`
}

// RenderedStep is one step of a plan.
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

// anyTarget stands for every target of a dry run.
const anyTarget = "each-target"

type dryRunner struct {
	DryRun
	*renderer
}

// Plans gives the plans that the change from Previous would run, in order.
func (run DryRun) Plans() ([]string, error) {
	d, err := newDryRunner(run, nil)
	if err != nil {
		return nil, err
	}
	change := changeTo(d.state, d.revision, d.inputs, d.revisions)
	if run.Previous != nil {
		run.Self, run.Previous = run.Previous, nil
		before, err := newDryRunner(run, nil)
		if err != nil {
			return nil, err
		}
		change.renderers = map[*events.Inputs]*renderer{change.from: before.renderer, change.to: d.renderer}
	}
	plans, _ := change.plans()
	return plans, nil
}

// Render gives the resources and a plan's steps, or the first thing that would fail the run.
func (run DryRun) Render(plan string, given map[string]string) (resources []RenderedResource, steps []RenderedStep, err error) {
	args, err := run.Revision.Plan(plan).Args(given)
	if err != nil {
		return nil, nil, errors.New(err.Error()) // it is about the request, not about a document
	}
	d, err := newDryRunner(run, &Run{Plan: plan, Args: encode(args)})
	if err != nil {
		return nil, nil, err
	}
	resources = make([]RenderedResource, len(d.revision.Resources))
	for i, resource := range d.revision.Resources {
		resources[i], err = d.resource(resource)
		if err != nil {
			return nil, nil, err
		}
	}
	steps = make([]RenderedStep, len(d.revision.Plan(plan).Steps))
	for i, step := range d.revision.Plan(plan).Steps {
		steps[i], err = d.step(step)
		if err != nil {
			return nil, nil, err
		}
	}
	return resources, steps, nil
}

func newDryRunner(dry DryRun, run *Run) (*dryRunner, error) {
	revision, err := dry.Revision.ForDryRun()
	if err != nil {
		return nil, err
	}
	self := unstructured.Unstructured{Object: dry.Self}
	state := &State{}
	state.Instance.Ref = events.Ref{
		Target: events.Local, Group: revision.Kind.Group, Kind: revision.Kind.Kind, Namespace: self.GetNamespace(), Name: self.GetName(),
	}
	for _, kind := range slices.Concat(revision.Needs().Children, revision.Needs().RemoteChildren) {
		if known := dry.Schemas[kind]; known != nil && known.ClusterScoped {
			state.ClusterScoped = append(state.ClusterScoped, KindName(kind))
		}
	}
	if dry.Previous != nil {
		if state.Succeeded, err = dry.inputsOf(dry.Previous, revision); err != nil {
			return nil, fmt.Errorf("the previous instance: %w", err)
		}
	}
	inputs, err := dry.inputsOf(dry.Self, revision)
	if err != nil {
		return nil, err
	}
	d := &dryRunner{DryRun: dry, renderer: newRenderer(state, revision, func(string) *workflow.Revision { return revision }, inputs, run, nil)}
	d.dryRun = d
	return d, nil
}

func (run DryRun) inputsOf(instance map[string]any, revision *workflow.Revision) (*events.Inputs, error) {
	values := map[string]any{expr.VarSelf: withServerFields(instance)}
	scope := func(name string) (any, bool) {
		value, ok := values[name]
		return value, ok
	}
	inputs := &events.Inputs{Self: encode(values[expr.VarSelf]), Uses: map[string]json.RawMessage{}, Targets: []events.Target{{Name: anyTarget}}}
	for _, use := range revision.Uses {
		value, err := run.Find(use, scope)
		if err != nil {
			return nil, err
		}
		if value != nil {
			values[use.ID] = withServerFields(value)
			inputs.Uses[use.ID] = encode(values[use.ID])
		}
	}
	return new(inputs.Hashed()), nil
}

func (d *dryRunner) resource(resource *workflow.Resource) (RenderedResource, error) {
	rendered := RenderedResource{ID: resource.ID, Objects: []map[string]any{}}
	rendering := d.render(resource, anyTarget)
	switch {
	case !rendering.progress.done():
		return rendered, errors.New(rendering.progress.problem.Message)
	case rendering.leftOut:
		rendered.Notes = d.whyLeftOut(resource.When, resource.Refers, anyTarget)
		return rendered, nil
	}
	for _, item := range rendering.items {
		if other := d.duplicateOf(item); other != nil {
			return rendered, errors.New(duplicate(item, other).Message)
		}
		manifest, _ := decode(item.desired.Manifest).(map[string]any)
		rendered.Objects = append(rendered.Objects, manifest)
	}
	for _, wanted := range rendering.releases {
		rendered.Charts = append(rendered.Charts, wanted.request)
	}
	rendered.Notes = d.undecided(resource)
	if resource.Targets != nil {
		rendered.Notes = append(rendered.Notes, "one copy in each matching target")
	}
	if resource.Manual {
		rendered.Notes = append(rendered.Notes, "only when a step applies it")
	}
	return rendered, nil
}

// undecided gives a note for each of a resource's when and forEach that is not known.
func (d *dryRunner) undecided(resource *workflow.Resource) []string {
	scope := d.scope(anyTarget)
	return append(noteIfUnknown("only if ", resource.When, scope), noteIfUnknown("one for each of ", resource.ForEach, scope)...)
}

func noteIfUnknown(prefix string, template *expr.Template, scope expr.Scope) []string {
	if !template.IsUnknown(scope) {
		return nil
	}
	return []string{prefix + template.Source()}
}

// whyLeftOut names a resource among those read that is left out, or else the condition.
func (d *dryRunner) whyLeftOut(when *expr.Template, reads []string, target string) []string {
	for _, id := range reads {
		if d.leavesOut([]string{id}, target) {
			return []string{"left out with " + id}
		}
	}
	return []string{"left out: " + when.Source() + " is false"}
}

// duplicateOf gives another resource that is sure to make the same object. Two manual ones may take turns.
func (d *dryRunner) duplicateOf(item item) *workflow.Resource {
	targets := func(resource *workflow.Resource) string { return fmt.Sprint(d.Revision.Resource(resource.ID).Targets) }
	for _, other := range d.declarers(item.ref) {
		if other == item.resource || other.Manual && item.resource.Manual || d.hasUnknownName(item.ref) {
			continue
		}
		if targets(other) == targets(item.resource) && d.undecided(other) == nil && d.undecided(item.resource) == nil {
			return other
		}
	}
	return nil
}

func (d *dryRunner) step(step *workflow.Step) (RenderedStep, error) {
	if step.Group != nil {
		return d.stepOfGroup(step)
	}
	return d.stepIn(step, d.scope(events.Local))
}

func (d *dryRunner) stepIn(step *workflow.Step, scope expr.Scope) (RenderedStep, error) {
	rendered := RenderedStep{Name: step.Name, Verb: step.Verb, After: step.After, Resources: step.Resources, Handler: step.Handler}
	included := func(id string) bool { return !d.leavesOut([]string{id}, anyTarget) }
	if len(step.Resources) > 0 && !slices.ContainsFunc(step.Resources, included) {
		rendered.Notes = []string{"left out"}
		return rendered, nil
	}
	if d.leavesOut(step.Refers, events.Local) {
		rendered.Notes = d.whyLeftOut(step.When, step.Refers, events.Local)
		return rendered, nil
	}
	wanted, items, result := d.evaluateGuards(step, scope)
	switch {
	case !result.done():
		return rendered, errors.New(result.problem.Message)
	case !wanted:
		rendered.Notes = d.whyLeftOut(step.When, nil, events.Local)
		return rendered, nil
	}
	scopes := itemScopes(step, scope, items)
	for _, ofItem := range scopes {
		if _, err := d.revision.LimitsOf(step, ofItem); err != nil {
			return rendered, err
		}
	}
	rendered.Notes = noteIfUnknown("only if ", step.When, scope)
	if step.Once {
		rendered.Notes = append(rendered.Notes, "once")
	}
	if step.Verb.Traits().IsGroup {
		notes, err := d.groupNotes(step, items)
		rendered.Notes = append(rendered.Notes, notes...)
		return rendered, err
	}
	if step.Until != nil {
		rendered.Notes = append(rendered.Notes, "until "+step.Until.Source())
	}
	body := cmp.Or(step.With, step.Body)
	if body == nil {
		return rendered, nil
	}
	rendered.Notes = append(rendered.Notes, noteIfUnknown("one for each of ", step.ForEach, scope)...)
	size := 0
	for _, ofItem := range scopes {
		value, err := body.Eval(ofItem)
		if rehearse := stepVerbs[step.Verb].rehearse; err == nil && rehearse != nil {
			err = rehearse(d, step, ofItem, value)
		}
		if err != nil {
			return rendered, err
		}
		size += len(encode(value))
		if err := workflow.CheckRenderedSize(size); err != nil {
			return rendered, fmt.Errorf("steps[%s]: %w", step.Name, err)
		}
		rendered.Values = append(rendered.Values, value)
	}
	return rendered, nil
}

// itemScopes gives one scope for a step that has no forEach.
func itemScopes(step *workflow.Step, scope expr.Scope, items []json.RawMessage) (scopes []expr.Scope) {
	if step.ForEach == nil {
		return []expr.Scope{scope}
	}
	for i, item := range items {
		scopes = append(scopes, with(scope, expr.ItemVariables(decode(item), i, len(items))))
	}
	return scopes
}
