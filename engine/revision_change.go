package engine

import (
	"reflect"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// isRenderedField is true of a resource's fields that decide which objects it makes.
func isRenderedField(field string) bool {
	return sourceOf(workflow.Source(field)) != nil || slices.Contains([]string{"when", "forEach", "targets", "ignore", "manual"}, field)
}

// affectsRuns is true of a resource's fields that decide how a run applies or judges its objects.
func affectsRuns(field string) bool {
	return !isRenderedField(field) && field != "deletion" && field != "drift"
}

// revisionChange compares some inputs with the same inputs under another revision.
type revisionChange struct {
	state         *State
	before, after *renderer
	// schemaChanges holds the paths of the spec that the new schema fills in or drops.
	schemaChanges document.Paths
}

func newRevisionChange(state *State, revisions Revisions, from, to *events.Inputs) revisionChange {
	change := revisionChange{
		state:  state,
		before: newRenderer(state, revisions(from.Revision), revisions, from, nil, nil),
		after:  newRenderer(state, revisions(to.Revision), revisions, to, nil, nil),
	}
	spec, self := document.Path{"spec"}, decode(from.Self)
	change.after.revision.RenameFieldsFrom(change.before.revision, self)
	was, _ := spec.Get(self)
	is, _ := spec.Get(decode(to.Self))
	for _, root := range []string{"self", "previous"} {
		change.schemaChanges = append(change.schemaChanges, document.Differences(document.Path{root, "spec"}, was, is)...)
	}
	return change
}

// underNewRevision gives what some inputs would have been under the revision of the newest.
func underNewRevision(revisions Revisions, from, newest *events.Inputs) *events.Inputs {
	earlier, later := revisions(from.Revision), revisions(newest.Revision)
	inputs := events.Inputs{
		Revision: newest.Revision, Targets: from.Targets, Holds: from.Holds,
		Self: encode(later.Carry(earlier, "self", decode(from.Self), decode(newest.Self))),
	}
	for _, use := range later.Uses {
		if !later.OnlyWaitsOn(use.ID) {
			put(&inputs.Uses, use.ID, encode(later.Carry(earlier, use.ID, decode(from.Uses[use.ID]), decode(newest.Uses[use.ID]))))
		}
	}
	return new(inputs.Hashed())
}

// unaffected reports whether inputs differ from the last attempted only by a revision that changes neither
// the instance's objects nor the plans that it would run. The instance then moves to them with no run.
func unaffected(state *State, revisions Revisions, inputs *events.Inputs) bool {
	attempted := state.Attempted
	if attempted == nil || attempted.Revision == inputs.Revision || revisions(attempted.Revision) == nil ||
		state.SucceededPartial && state.Succeeded != nil && attempted.Hash == state.Succeeded.Hash {
		return false
	}
	earlier, later := revisions(attempted.Revision), revisions(inputs.Revision)
	if slices.ContainsFunc(later.Plans, func(plan *workflow.Plan) bool { return plan.OnRevision }) ||
		underNewRevision(revisions, attempted, inputs).Hash != underNewRevision(revisions, inputs, inputs).Hash {
		return false
	}
	// A value that only the new revision reads has not changed, so it matches no onChange.
	moved := *state
	if state.Succeeded != nil && revisions(state.Succeeded.Revision) != nil {
		moved.Succeeded = underNewRevision(revisions, state.Succeeded, inputs)
	}
	were, _ := choosePlans(state, earlier, attempted, revisions)
	plans, _ := choosePlans(&moved, later, inputs, revisions)
	change := newRevisionChange(state, revisions, attempted, inputs)
	return slices.Equal(were, plans) && !slices.ContainsFunc(plans, change.altersPlan) &&
		!change.mayFixRun() && !change.altersObjects(plans)
}

func (c revisionChange) altersPlan(name string) bool {
	later := c.after.revision
	return !later.SamePlan(c.before.revision, name) || later.ReadsAny(later.Plan(name), c.schemaChanges)
}

// mayFixRun is true if the revision may fix an unfinished or failed change, by applying or judging its objects in another way.
func (c revisionChange) mayFixRun() bool {
	if c.state.Change() == nil {
		return false
	}
	earlier, later := c.before.revision, c.after.revision
	return earlier.User != later.User || slices.ContainsFunc(later.Resources, func(resource *workflow.Resource) bool {
		return earlier.Resource(resource.ID) != nil &&
			(slices.ContainsFunc(later.ResourceEdits(earlier, resource.ID), affectsRuns) || resource.ReadyWhen.ReadsAny(c.schemaChanges) || resource.FailWhen.ReadsAny(c.schemaChanges))
	})
}

// altersObjects reports whether the revision changes any object. An edited
// resource that cannot be rendered yet counts as changed.
func (c revisionChange) altersObjects(plans []string) bool {
	for _, resource := range slices.Concat(c.after.revision.Resources, c.before.revision.Resources) {
		if !c.edited(resource) {
			continue
		}
		were, known := c.before.objectsOf(resource.ID, plans)
		are, alsoKnown := c.after.objectsOf(resource.ID, plans)
		if !known || !alsoKnown || !slices.EqualFunc(were, are, sameObject) {
			return true
		}
	}
	return false
}

func (c revisionChange) edited(resource *workflow.Resource) bool {
	earlier, later := c.before.revision, c.after.revision
	return earlier.OtherNamespaces != later.OtherNamespaces ||
		slices.ContainsFunc(later.ResourceEdits(earlier, resource.ID), isRenderedField) || readsAny(resource, c.schemaChanges)
}

// objectsOf gives the objects of a resource that converging by some plans would leave, if they can be known.
func (r *renderer) objectsOf(id string, plans []string) (items []item, known bool) {
	resource := r.revision.Resource(id)
	if resource == nil || resource.Manual && !r.names(plans, id) && !r.state.hasObject(id, func(*Entry) bool { return true }) {
		return nil, true
	}
	return r.allObjectsOf(id)
}

// allObjectsOf gives the objects that a resource asks for in all its targets, if they can be known.
func (r *renderer) allObjectsOf(id string) (items []item, known bool) {
	resource := r.revision.Resource(id)
	if resource == nil {
		return nil, true
	}
	for _, target := range r.targetsOf(resource) {
		rendering := r.render(resource, target)
		if !rendering.progress.done() {
			return nil, false
		}
		items = append(items, rendering.items...)
	}
	return items, len(items) == 0 || !readsItsRun(resource)
}

func (r *renderer) names(plans []string, id string) bool {
	return slices.ContainsFunc(plans, func(name string) bool {
		return slices.ContainsFunc(r.revision.Plan(name).Steps, func(step *workflow.Step) bool { return slices.Contains(step.Resources, id) })
	})
}

func sameObject(a, b item) bool {
	x, y := a.desired, b.desired
	return a.ref == b.ref && a.render == b.render && sameJSON(x.Manifest, y.Manifest) && reflect.DeepEqual(x.Secrets, y.Secrets) && reflect.DeepEqual(x.Ignore, y.Ignore)
}

// Advances reports whether the next decision moves the instance to the revision of its newest inputs with no run.
func (s *State) Advances(revisions Revisions) bool {
	return s.Outdated() && s.Awaited.Reason == "" && s.Deletion == nil && !s.Suspended && s.FoundCheckpoint == nil && unaffected(s, revisions, s.Desired)
}

// advanceRevision moves an instance that is unaffected by a revision to its newest inputs.
func (t *Turn) advanceRevision() {
	if !t.Advances(t.revision) {
		return
	}
	change := newRevisionChange(t.State, t.revision, t.Attempted, t.Desired)
	changes := map[string]revisionChange{t.Attempted.Hash: change}
	var advanced events.RevisionAdvanced
	// After a rollback the objects follow other inputs, and the revision must change nothing for those either.
	if last := t.Succeeded; last != nil && !t.SucceededPartial && last.Hash != t.Attempted.Hash && last.Revision == t.Attempted.Revision {
		next := underNewRevision(t.revision, last, t.Desired)
		if other := newRevisionChange(t.State, t.revision, last, next); !other.altersObjects(nil) {
			advanced.Succeeded, changes[last.Hash] = next, other
		}
	}
	for _, run := range t.Runs {
		if run.Inputs == nil {
			continue
		}
		if own, moves := changes[run.Inputs.Hash]; moves && (t.plan(run) == nil || !own.altersPlan(run.Plan)) {
			advanced.Runs = append(advanced.Runs, run.Number)
		}
	}
	t.emit(advanced)
	t.renderers = nil // `previous` may have changed
	t.applyPolicies(change)
	t.checkpointDue = true
}

// applyPolicies sends an object's last apply again if the revision changes how the object is treated, as by
// retaining it. Unlike a repair, this keeps a plan's overlay, and works after a failed run too.
func (t *Turn) applyPolicies(c revisionChange) {
	for _, resource := range c.after.revision.Resources {
		earlier := c.before.revision.Resource(resource.ID)
		if earlier == nil {
			continue
		}
		for _, target := range c.after.targetsOf(resource) {
			were, are := c.before.render(earlier, target).items, c.after.render(resource, target).items
			for i := range min(len(were), len(are)) {
				t.applyPolicy(were[i], are[i], c.after.userFor(are[i].ref))
			}
		}
	}
}

func (t *Turn) applyPolicy(was, is item, user string) {
	entry := t.Objects.Get(is.ref)
	if entry == nil || entry.Resource != is.resource.ID || !t.Reachable(is.ref.Target) {
		return
	}
	// An apply that the last revision's user is forbidden to make would wait for ever.
	if pending := t.Pending[entry.Pending]; pending != nil && pending.Run == 0 && pending.Traits().Applies && pending.As != user {
		command := pending.Command
		command.As = user
		t.issue(events.CommandIssued{Command: command})
		return
	}
	if entry.Applied == nil || entry.Pending != 0 || entry.Gone || entry.Deleting || was.desired.Base == is.desired.Base && entry.As == user {
		return
	}
	desired, applied := *is.desired, entry.Applied
	desired.Manifest, desired.Secrets, desired.Ignore, desired.Unignored = applied.Manifest, applied.Secrets, applied.Ignore, applied.Unignored
	if applied.Base != was.desired.Base { // it already differed from its template, so a run must still apply that
		desired.Base = applied.Base
	}
	command := commandOn(events.VerbApply, entry, events.StepID{})
	command.As, command.Desired = user, &desired
	t.issue(events.CommandIssued{Command: command})
}

func (f *folder) revisionAdvanced(e events.RevisionAdvanced) {
	if f.Attempted == nil {
		return
	}
	next := map[string]*events.Inputs{f.Attempted.Hash: f.Desired}
	if f.Succeeded != nil && e.Succeeded != nil {
		next[f.Succeeded.Hash] = e.Succeeded
	}
	move := func(inputs **events.Inputs) {
		if *inputs != nil && next[(*inputs).Hash] != nil {
			*inputs = next[(*inputs).Hash]
		}
	}
	move(&f.Attempted)
	move(&f.Succeeded)
	for _, number := range e.Runs {
		if run := f.Run(number); run != nil {
			move(&run.Inputs)
		}
	}
}
