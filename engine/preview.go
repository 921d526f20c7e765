package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Forecast is what new inputs would do to an instance, if every run succeeded.
type Forecast struct {
	// Plans is empty if no run would start.
	Plans []string
	Cause string
	// Effects has the objects that would be applied, in order, then those that would go.
	Effects []Effect
	// Unknown holds, by resource, why it cannot be rendered yet or at all.
	Unknown []Unknown
	// Losses are what the run would ask about before its first effect.
	Losses []Loss
	// Risk is that of a revision which starts no run: see [State.Risk].
	Risk string
}

// Effect is what would become of one object. Before is nil for one that would be
// created or whose last apply is not known, and After for one that would go.
type Effect struct {
	Object        events.Ref
	Before, After *events.Desired
	Exists        bool
	// Kept means that it would leave the inventory and stay in the cluster.
	Kept bool
	// KeptBecause says why, where its resource is not retained.
	KeptBecause string
	// DeletedBy names the step that would delete it, whatever follows.
	DeletedBy string
}

// Unknown is a resource whose objects cannot be forecast.
type Unknown struct {
	Resource string
	events.Problem
	// Fails means that the run would fail there, and not merely wait for a value.
	Fails bool
}

// Preview forecasts the change to new inputs, without changing the state.
// Expressions see live objects as they are now. Earlier finds the revisions that the state has in play.
func Preview(state *State, revision *workflow.Revision, inputs *events.Inputs, earlier Revisions) Forecast {
	var forecast Forecast
	forecast.Plans, forecast.Cause = choosePlans(state, revision, inputs, earlier)
	r := newRenderer(state, revision, earlier, inputs, &Run{Number: state.LastRun + len(forecast.Plans), Plan: forecast.Plans[len(forecast.Plans)-1], Purpose: events.Converge}, nil)
	applied, deletedBy := r.namedBy(forecast.Plans)
	declared, unknown := map[events.Ref]bool{}, map[valueKey]bool{}
	for _, resource := range revision.Resources {
		for _, target := range r.targetsOf(resource) {
			rendering, due := r.render(resource, target), !resource.Manual || applied[resource.ID]
			unknown[valueKey{resource.ID, target}] = !rendering.progress.done()
			if !rendering.progress.done() && due {
				forecast.Unknown = append(forecast.Unknown, Unknown{resource.ID, rendering.progress.problem, rendering.progress.failed()})
			}
			for _, item := range rendering.items {
				declared[item.ref] = due || deletedBy[resource.ID] == ""
				if due {
					effect := effectOn(item.ref, state.Objects.Get(item.ref), deletedBy)
					effect.After = item.desired
					forecast.Effects = append(forecast.Effects, effect)
				}
			}
		}
	}
	for _, entry := range state.Objects.where(func(entry *Entry) bool {
		undecided := unknown[valueKey{entry.Resource, entry.Object.Target}] && deletedBy[entry.Resource] == ""
		return !declared[entry.Object] && !entry.isStepJob() && entry.mayExist() && !undecided && !r.keepsHook(entry)
	}) {
		forecast.Effects = append(forecast.Effects, effectOn(entry.Object, entry, deletedBy))
	}
	policies := newDeletionPolicies(state, earlier, revision)
	forecast.Losses = r.lossesOfChange(policies, forecast.Plans)
	for i := range forecast.Effects {
		if effect := &forecast.Effects[i]; effect.After == nil && effect.DeletedBy == "" {
			why := policies.retained(state.Objects.Get(effect.Object))
			effect.Kept, effect.KeptBecause = why.Reason != "", why.Message
		}
	}
	revisions := func(hash string) *workflow.Revision {
		if hash == inputs.Revision {
			return revision
		}
		return earlier(hash)
	}
	if unaffected(state, revisions, inputs) {
		forecast = forecast.withNoRun("the revision changes neither its objects nor its plan")
		forecast.Risk = state.Risk(revisions, inputs)
		return forecast
	}
	if state.takesBack(revision, inputs) || state.withdraws(inputs) {
		return forecast.withNoRun("that takes back a change which has had no effect")
	}
	return forecast
}

// withNoRun keeps only the effects that a new policy has on objects which stay as they are.
func (f Forecast) withNoRun(cause string) Forecast {
	return Forecast{Cause: cause, Effects: slices.DeleteFunc(f.Effects, func(effect Effect) bool {
		return effect.Before == nil || effect.After == nil || effect.DeletedBy != "" || !sameJSON(effect.Before.Manifest, effect.After.Manifest)
	})}
}

// PreviewDetachment forecasts the end of an incarnation whose object leaves the workflow's selector.
func PreviewDetachment(state *State, revisions Revisions) Forecast {
	forecast, policies := Forecast{Plans: []string{planDelete}}, newDeletionPolicies(state, revisions)
	for _, entry := range state.Objects.where(func(entry *Entry) bool { return !entry.isStepJob() && entry.mayExist() }) {
		effect, why := effectOn(entry.Object, entry, nil), policies.keptByTeardown(entry, whyDetachedDataStays)
		effect.Kept, effect.KeptBecause = why.Reason != "", why.Message
		forecast.Effects = append(forecast.Effects, effect)
	}
	return forecast
}

func effectOn(ref events.Ref, entry *Entry, deletedBy map[string]string) Effect {
	if entry == nil || !entry.mayExist() && !entry.Job.Over() {
		return Effect{Object: ref}
	}
	return Effect{Object: ref, Before: entry.Applied, Exists: true, DeletedBy: deletedBy[entry.Resource]}
}

// namedBy gives the resources that the plans' steps leave applied, and those that
// they delete.
func (r *renderer) namedBy(plans []string) (applied map[string]bool, deletedBy map[string]string) {
	applied, deletedBy = map[string]bool{}, map[string]string{}
	for _, plan := range slices.DeleteFunc(slices.Clone(r.revision.Plans), func(plan *workflow.Plan) bool { return !slices.Contains(plans, plan.Name) }) {
		for _, step := range plan.Steps {
			if !r.mayRun(plan, step) {
				continue
			}
			for _, id := range step.Resources {
				applied[id] = step.Verb.Traits().Applies
				if !applied[id] {
					deletedBy[id] = step.Name
				}
			}
		}
	}
	return applied, deletedBy
}
