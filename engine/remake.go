package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// A step may need an object that someone has deleted. Drift correction makes that again from its last apply. If that
// was lost with the history, the step has it rendered afresh, since a repair waits for the run to end.

// awaitDeleted makes a step wait while a needed object of a resource is made again. It is done if none is missing, or none can be made.
func (s stepRunner) awaitDeleted(id string, isNeeded func(events.Ref) bool) progress {
	if s.run.Purpose == events.Teardown {
		return progress{}
	}
	for entry := range s.Objects.in(events.Local) {
		if entry.Resource == id && entry.Gone && entry.Applied != nil && isNeeded(entry.Object) && s.willBeCorrected(entry) {
			return s.awaitRemaking(entry.Object)
		}
	}
	return s.remakeLost(id, isNeeded)
}

func (s stepRunner) willBeCorrected(entry *Entry) bool {
	isLeft := entry.Deleting || entry.Drift.Reason == events.ReasonDriftFight || entry.Applied.ReportDrift && !s.run.Converges() && entry.Run != s.run.Number
	return !isLeft && s.mayRemake(entry)
}

// mayRemake is false of an object that has been refused, or whose data a person has yet to give up.
func (s stepRunner) mayRemake(entry *Entry) bool {
	if s.deletionPolicies().lost(entry) {
		return entry.Confirmed && !s.cannotKeep(s.run, entry)
	}
	return entry.Refused.Reason == ""
}

func (s stepRunner) awaitRemaking(ref events.Ref) progress {
	if entry := s.Objects.Get(ref); entry != nil {
		if pending := s.Pending[entry.Pending]; pending != nil && pending.Delay != nil {
			return awaitCommand(pending)
		}
	}
	return wait(events.ReasonMissingObject, "%s is missing, and is being made again", ref).about(ref)
}

// changeAwaits reports whether a converging run waits for a deleted object. It would make that
// in the end anyway, so `drift: Report` does not keep it from being put back now.
func changeAwaits(run *Run, entry *Entry) bool {
	return entry.Gone && run != nil && run.Converges() &&
		run.anyStep(func(step *Step) bool { return !step.Done() && step.Problem.Object == entry.Object }) != nil
}

// remakeSourceOf deals with a wait for a live value, if its object is missing and its last apply is lost.
func (s stepRunner) remakeSourceOf(result progress) progress {
	awaitsValue := result.status == waiting && result.problem.Reason == events.ReasonMissingValue && result.problem.Object.Target == events.Local
	if !s.HistoryLost || s.definition == nil || !awaitsValue {
		return result
	}
	for _, resource := range s.renderer.declarers(result.problem.Object) {
		remaking := s.remakeLost(resource.ID, anyObject)
		if !remaking.done() {
			return remaking
		}
	}
	return result
}

func anyObject(events.Ref) bool { return true }

// remakeLost applies a resource's missing objects if one of them is needed, and with them those of the resources that it comes after.
func (s stepRunner) remakeLost(id string, isNeeded func(events.Ref) bool) (result progress) {
	if !s.HistoryLost || s.run.Purpose == events.Teardown {
		return progress{}
	}
	own := s.originOf(id)
	if own == nil {
		return progress{}
	}
	// One that cannot be rendered may read an object that is missing too.
	missing, isRendered := s.missingFrom(own)
	if isRendered && !slices.ContainsFunc(missing, func(item item) bool { return isNeeded(item.ref) }) {
		return progress{}
	}
	origins := []*origin{own}
	for _, earlier := range own.predecessors(own.resource) {
		if other := s.originOf(earlier); other != nil {
			origins = append(origins, other)
		}
	}
	for _, from := range origins {
		result = result.and(s.remakeFrom(from))
		if result.failed() {
			break
		}
	}
	return result
}

func (s stepRunner) remakeFrom(from *origin) (result progress) {
	missing, _ := s.missingFrom(from)
	for _, item := range missing {
		if from.isGuess && !s.run.MayRemake {
			return fail(events.ReasonHistoryLost, "%s is missing, and the history of how it was last applied is lost; "+
				"retry makes it again from the last inputs that succeeded, and skip goes on without this step", item.ref).about(item.ref)
		}
		if entry := s.Objects.Get(item.ref); entry == nil || entry.Pending == 0 {
			result = result.and(from.apply(item, entry))
		}
		result = result.and(s.awaitRemaking(item.ref))
	}
	return result
}

// asksToRemake is true of the failure that a retry answers by setting [Run.MayRemake].
func asksToRemake(failure events.Problem) bool {
	return failure.Reason == events.ReasonHistoryLost && failure.Object != events.Ref{}
}

// origin is how a resource was last applied, as far as the runs tell.
type origin struct {
	*applier
	resource *workflow.Resource
	// isGuess means that a change may have applied it since, so that making it again could take a server back to an older version.
	isGuess bool
}

// originOf gives the run's last step that applied a resource, or else the last successful
// inputs. It is nil if the resource is not meant to exist now, or if nothing tells how.
func (s stepRunner) originOf(id string) *origin {
	var last *Step
	for _, definition := range s.plan(s.run).Steps {
		step := s.run.Step(definition.Name)
		if definition.Group != nil {
			step = s.run.Step(definition.Group.Name)
		}
		if step != nil && step.Attempt > 0 && slices.Contains(definition.Resources, id) {
			last = step
		}
	}
	if last != nil {
		return s.newStepRunner(s.run, last).asOriginOf(id)
	}
	if s.Succeeded == nil || s.SucceededPartial {
		return nil
	}
	r := s.rendererFor(s.Succeeded, nil)
	resource := r.revision.Resource(id)
	if resource == nil || resource.Manual || readsItsRun(resource) || s.Excluded.covers(resource, events.Local) {
		return nil
	}
	isGuess := !s.Converged || s.keepsOverlay(resource)
	if isGuess && s.run.Purpose != events.Converge { // it is for the change or the half-done plan to put right
		return nil
	}
	return &origin{applier: &applier{Turn: s.Turn, renderer: r}, resource: resource, isGuess: isGuess}
}

// asOriginOf is nil unless the step has applied the resource in the hub, with a `with` that can be worked out again.
func (s stepRunner) asOriginOf(id string) *origin {
	definition := s.definition
	isRepeatable := definition.With == nil || definition.ForEach == nil && definition.Pods == nil
	if s.step.Phase != Succeeded || !s.step.Traits().Applies || !s.selectsTarget(events.Local) || !isRepeatable {
		return nil
	}
	return &origin{applier: s.newApplier(nil, nil), resource: s.renderer.revision.Resource(id)}
}

// missingFrom lists the objects that do not exist, have no known last apply, and may be made. Making a Job would run it again.
func (s stepRunner) missingFrom(from *origin) (missing []item, isRendered bool) {
	if !from.goesTo(from.resource, events.Local) {
		return nil, true
	}
	items, result := from.items()
	return slices.DeleteFunc(items, func(item item) bool {
		entry := s.Objects.Get(item.ref)
		if entry == nil {
			return isJob(item.ref) || slices.ContainsFunc(s.Removed, func(removal Removal) bool { return removal.Object == item.ref })
		}
		return isJob(item.ref) || entry.Applied != nil || entry.UID != "" && !entry.Gone || entry.Deleting || s.isRefused(entry)
	}), result.done()
}

// isRefused leaves out data that has yet to be reported lost. The executor refuses its apply, and that is what reports it.
func (s stepRunner) isRefused(entry *Entry) bool {
	return entry.Refused.Reason != "" || entry.ReportedLost() && !s.mayRemake(entry)
}

// items gives a copy of the resource's objects in the hub, with the step's `with` laid over them.
func (o *origin) items() (items []item, result progress) {
	rendering := o.render(o.resource, events.Local)
	switch {
	case !rendering.progress.done():
		return nil, rendering.progress
	case o.fields == nil:
		return slices.Clone(rendering.items), progress{}
	}
	for _, wanted := range rendering.releases {
		ofRelease, overlaid := o.overlayChart(wanted)
		items, result = append(items, ofRelease...), result.and(overlaid)
	}
	if o.resource.Chart == nil {
		for _, base := range rendering.items {
			item, overlaid := o.overlay(base, o.fields, o.variables)
			items, result = append(items, item), result.and(overlaid)
		}
	}
	if !result.done() {
		return nil, result
	}
	return items, progress{}
}
