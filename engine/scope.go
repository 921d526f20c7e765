package engine

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// renderer evaluates one revision's expressions against one set of inputs and
// the inventory. It remembers what it has worked out, so it lasts for one turn at most.
type renderer struct {
	state    *State
	revision *workflow.Revision
	inputs   *events.Inputs
	// revisions finds the others that the state has in play.
	revisions Revisions
	// run is nil outside a run.
	run *Run
	// dryRun is nil in a real run.
	dryRun *dryRunner

	// renders holds what may be kept beyond the turn. values and rendered depend on the run or on live objects, so they may not.
	renders  *renderCache
	values   map[valueKey]any
	rendered map[valueKey]rendering
	// releases is nil until [renderer.wantedReleases] is asked.
	releases map[string]wantedRelease
	// oversized is what measure found, once measured is true.
	measured  bool
	oversized progress
	// declared indexes the renderings of each kind in each target.
	declared map[events.Ref]map[events.Ref][]*workflow.Resource
}

type valueKey struct{ name, target string }

// newRenderer makes a renderer. With a nil cache it keeps nothing for others.
func newRenderer(state *State, revision *workflow.Revision, revisions Revisions, inputs *events.Inputs, run *Run, cache *Cache) *renderer {
	r := &renderer{state: state, revision: revision, revisions: revisions, inputs: inputs, run: run}
	r.renders = cache.renderCacheFor(r)
	return r
}

func (t *Turn) rendererFor(inputs *events.Inputs, run *Run) *renderer {
	for _, r := range t.renderers {
		if r.inputs == inputs && r.run == run {
			return r
		}
	}
	r := newRenderer(t.State, t.revision(inputs.Revision), t.revision, inputs, run, t.cache)
	t.renderers = append(t.renderers, r)
	return r
}

// scope is what an expression sees when it is evaluated for a target.
func (r *renderer) scope(target string) expr.Scope {
	return func(name string) (any, bool) { return r.value(name, target) }
}

func (r *renderer) value(name, target string) (any, bool) {
	if name == "self" {
		if r.renders.self == nil {
			r.renders.self = decode(r.inputs.Self)
		}
		return r.renders.self, true
	}
	key := valueKey{name: name}
	if name == "target" || r.isRemote(name) {
		key.target = target
	}
	if value, known := r.values[key]; known {
		return value, true
	}
	value, ok := r.lookUp(name, target)
	if ok {
		put(&r.values, key, value)
	}
	return value, ok
}

// target finds one of the inputs' targets.
func (r *renderer) target(name string) (events.Target, bool) {
	if r.renders.targets == nil {
		r.renders.targets = make(map[string]events.Target, len(r.inputs.Targets))
		for _, target := range r.inputs.Targets {
			r.renders.targets[target.Name] = target
		}
	}
	target, ok := r.renders.targets[name]
	return target, ok
}

func (r *renderer) isRemote(id string) bool {
	resource := r.revision.Resource(id)
	return resource != nil && resource.Targets != nil
}

func (r *renderer) lookUp(name, target string) (any, bool) {
	if r.dryRun != nil {
		if value, ok := r.dryRun.variable(name); ok {
			return value, true
		}
	}
	switch name {
	case "previous":
		if r.state.Succeeded == nil {
			return nil, true
		}
		previous := decode(r.state.Succeeded.Self)
		r.revision.RenameFieldsFrom(r.revisions(r.state.Succeeded.Revision), previous)
		return previous, true
	case "outputs":
		return outputTree(r.state.Outputs), true
	case "run":
		return runValue(r.run), true
	case "target":
		labels := map[string]any{}
		known, _ := r.target(target)
		for key, value := range known.Labels {
			labels[key] = value
		}
		return map[string]any{"name": target, "labels": labels}, true
	}
	if resource := r.revision.Resource(name); resource != nil {
		return r.liveValue(resource, target, liveValues)
	}
	value, ok := r.inputs.Uses[name]
	return decode(value), ok
}

func liveValues(entry *Entry) (any, bool) {
	if entry.Live == nil || entry.Live.Values == nil {
		return nil, false
	}
	return decode(entry.Live.Values), true
}

// liveValue is what a resource's id means in an expression. That is null if the resource is left out, a list
// if it is a chart, has forEach or stands for all its remote copies, and otherwise one object.
func (r *renderer) liveValue(resource *workflow.Resource, target string, read func(*Entry) (any, bool)) (any, bool) {
	targets, many := []string{target}, resource.IsList()
	if resource.Targets == nil || target == events.Local {
		targets, many = r.targetsOf(resource), many || resource.Targets != nil
	}
	list := []any{}
	for _, where := range targets {
		rendering := r.render(resource, where)
		if !rendering.progress.done() {
			return nil, false
		}
		for _, item := range rendering.items {
			var value any
			entry, ok := r.state.Objects.Get(item.ref), false
			if entry != nil {
				value, ok = read(entry)
			}
			switch {
			case ok:
				list = append(list, value)
			case where == target || r.state.Reachable(where):
				return nil, false
			}
		}
	}
	switch {
	case many:
		return list, true
	case len(list) == 0:
		return nil, true
	}
	return list[0], true
}

func runValue(run *Run) map[string]any {
	value := map[string]any{"number": int64(0), "plan": "", "args": map[string]any{}}
	if run != nil {
		value["number"], value["plan"] = int64(run.Number), run.Plan
		if run.Args != nil {
			value["args"] = decode(run.Args)
		}
		if run.Handles != nil {
			value["failure"] = decode(encode(run.Handles))
		}
	}
	return value
}

func outputTree(outputs map[string]json.RawMessage) map[string]any {
	tree := map[string]any{}
	for key, output := range outputs {
		plan, step, _ := strings.Cut(key, "/")
		steps, _ := tree[plan].(map[string]any)
		if steps == nil {
			steps = map[string]any{}
		}
		steps[step], tree[plan] = decode(output), steps
	}
	return tree
}

// with adds variables to a scope.
func with(scope expr.Scope, variables map[string]any) expr.Scope {
	if len(variables) == 0 {
		return scope
	}
	return func(name string) (any, bool) {
		if value, ok := variables[name]; ok {
			return value, true
		}
		return scope(name)
	}
}

// decode gives nil for what is not JSON, which only a damaged history can hold.
func decode(data json.RawMessage) any {
	value, _ := document.DecodeJSON(data)
	return value
}

// StatusFields evaluates the workflow's own status fields. They are not
// decisions, so they read whole live objects: self, each use, and children by
// the given function. The message says why a field that should have a value is left out.
func StatusFields(state *State, revisions Revisions, live map[string]any, child func(events.Ref) (map[string]any, bool)) (fields map[string]any, message string) {
	inputs := state.current()
	if inputs == nil || revisions(inputs.Revision) == nil {
		return nil, ""
	}
	r := newRenderer(state, revisions(inputs.Revision), revisions, inputs, nil, nil)
	base := r.scope(events.Local)
	fields, err := r.revision.Status(with(func(name string) (any, bool) {
		if resource := r.revision.Resource(name); resource != nil {
			return r.liveValue(resource, events.Local, func(entry *Entry) (any, bool) { return child(entry.Object) })
		}
		return base(name)
	}, live))
	if err != nil {
		message = clipped(err.Error())
	}
	return fields, message
}

// current returns the inputs that best describe what is in the cluster.
func (s *State) current() *events.Inputs {
	if run := s.Active(); run != nil && run.Converges() && run.HasIssued {
		return run.Inputs
	}
	if s.Succeeded != nil && s.Converged {
		return s.Succeeded
	}
	return cmp.Or(s.Attempted, s.Succeeded, s.Desired)
}
