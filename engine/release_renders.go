package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// A chart is rendered by a command, since the result depends on Secrets, chance and the cluster. The executor saves each
// render in its cluster. The history has all of it but the Secrets' values, and a checkpoint has only its id.

// maxReleases bounds a checkpoint, which lists them all.
const maxReleases = 1000

// attempt is the step on whose behalf something is done to a release. It is zero in a repair.
type attempt struct {
	by events.StepID
	// position is where the attempt began. What had failed by then is tried again.
	position int64
}

func (s stepRunner) attempt() attempt { return attempt{s.id, s.step.Position} }

func (a *applier) attempt() attempt {
	if a.step == nil {
		return attempt{}
	}
	return attempt{a.by, a.step.Position}
}

// requestRenders has a chart's releases rendered, and gives the progress of that. If they cannot be worked out, it says why.
func (t *Turn) requestRenders(r *renderer, rendering rendering, at attempt) progress {
	if rendering.releases == nil {
		return rendering.progress
	}
	var result progress
	for _, wanted := range rendering.releases {
		if !wanted.render.usable() {
			result = result.and(t.requestRender(r, wanted, at))
		}
	}
	return result
}

func (t *Turn) requestRender(r *renderer, wanted wantedRelease, at attempt) progress {
	release, pending := t.Release(wanted.id), t.pendingRender(wanted.id)
	switch {
	case pending != nil && (pending.Chart.Request == nil || pending.Chart.Request.Key() == wanted.key):
		return t.awaitOrAdopt(pending)
	case !t.Reachable(wanted.target), release != nil && release.unread() != "":
		return busy()
	case wanted.render != nil && wanted.render.Position > at.position:
		return progress{status: failing, problem: wanted.render.Failure}
	case release == nil && len(t.Releases) >= maxReleases:
		return fail(events.ReasonInvalid, "resources[%s]: an instance may have at most %d releases of charts", wanted.resource.ID, maxReleases)
	case pending != nil:
		t.emit(events.CommandDropped{Number: pending.Number})
	}
	command := r.renderCommand(wanted)
	command.Run, command.Step = at.by.Run, at.by.Step
	command.Chart.Render = events.Digest([]any{t.Record, t.LastCommand + 1})[:16]
	t.issue(events.CommandIssued{Command: command})
	return busy()
}

// renderCommand lacks the id of the new render.
func (r *renderer) renderCommand(wanted wantedRelease) events.Command {
	request := wanted.request
	chart := &events.ChartCommand{
		Target: wanted.target, Release: wanted.id, Title: request.Name + " " + request.Version, Request: &request, PullSecret: wanted.pullSecret,
		Revision: 1, AnyNamespace: r.revision.OtherNamespaces || r.state.Instance.Namespace == "",
	}
	if wanted.target == events.Local {
		chart.Uses = r.namedUses()
	}
	if release := r.state.Release(wanted.id); release != nil {
		chart.Revision, chart.Upgrade, chart.Previous = release.Revision+1, release.Installed, release.lastApplied()
		for _, render := range release.Renders {
			if render.Source == request.Source() {
				chart.Archive = render.Archive
			}
		}
	}
	if chart.Revision == 1 {
		chart.Resource = wanted.resource.ID
	}
	return events.Command{Verb: events.VerbRender, As: r.userFor(events.Ref{Target: wanted.target}), Chart: chart}
}

// namedUses lists the objects that the workflow uses by name.
func (r *renderer) namedUses() (refs []events.Ref) {
	scope := r.scope(events.Local)
	for _, use := range r.revision.Uses {
		if use.Name == nil {
			continue
		}
		name, err := use.Name.Text(scope)
		namespace := ""
		if err == nil && use.Namespace != nil {
			namespace, err = use.Namespace.Text(scope)
		}
		if err == nil {
			refs = append(refs, events.Ref{Group: use.Kind.Group, Kind: use.Kind.Kind, Namespace: cmp.Or(namespace, r.state.Instance.Namespace), Name: name})
		}
	}
	return refs
}

// renderableAhead lists the hub's charts that a change can render before its first step. A chart whose
// predecessors change too must wait for them, since they may bring a Secret, a CRD or a value that it reads.
func (r *renderer) renderableAhead() (resources []*workflow.Resource) {
	if r.state.Succeeded == nil || !r.revision.Needs().LocalCharts {
		return nil
	}
	change, before := changeTo(r.state, r.revision, r.inputs, r.revisions), r.revisions(r.state.Succeeded.Revision)
	changes := func(id string) bool { return change.partial || change.differences(id) != nil }
	for _, resource := range r.revision.Resources {
		isSettled := resource.Chart != nil && resource.Targets == nil && !resource.Manual && !readsItsRun(resource) &&
			!readsAny(resource, document.Paths{{expr.VarOutputs}}) && !slices.ContainsFunc(r.predecessors(resource), changes)
		if isSettled && before != nil && before.Resource(resource.ID) != nil {
			resources = append(resources, resource)
		}
	}
	return resources
}

// afterRendering puts the engine's own step that renders before all others, if there is anything to render.
func (r *renderer) afterRendering(steps []events.PlannedStep) []events.PlannedStep {
	if !slices.ContainsFunc(r.renderableAhead(), func(resource *workflow.Resource) bool { return !r.render(resource, events.Local).progress.done() }) {
		return steps
	}
	return withFirst(steps, events.PlannedStep{Name: stepRender})
}

// renderAhead finds a mistake in a chart's values, and asks about any data that they give up, before the plan has had an effect.
func (s stepRunner) renderAhead() progress {
	var result progress
	for _, resource := range s.renderer.renderableAhead() {
		rendered := s.requestRenders(s.renderer, s.renderer.render(resource, events.Local), s.attempt())
		// What one of the plan's steps may yet bring is left to the step that applies the chart.
		mayFollow := []events.Reason{events.ReasonMissingValue, events.ReasonMissingSecret, events.ReasonMissingKind}
		if rendered.status != waiting || !slices.Contains(mayFollow, rendered.problem.Reason) {
			result = result.and(rendered)
		}
	}
	if !result.done() {
		return result
	}
	// A render that waits is given up only as the step ends, or each turn until the approval would issue it again.
	result = s.confirm("")
	if result.done() {
		s.withdrawStep()
	}
	return result
}

// readLostRenders has the cluster's copy read of each render that only a checkpoint names.
func (t *Turn) readLostRenders() {
	for _, release := range t.Releases {
		render := release.unread()
		if render == "" || !t.Reachable(release.Target) || t.pendingRender(release.ID) != nil || t.Desired == nil {
			continue
		}
		t.issue(events.CommandIssued{Command: events.Command{
			Verb: events.VerbRender, As: t.rendererFor(t.Desired, nil).userFor(events.Ref{Target: release.Target}),
			Chart: &events.ChartCommand{Target: release.Target, Release: release.ID, Render: render},
		}})
	}
}

// readingLostRenders holds runs back for a moment, since it cannot yet be told whether a chart is part of a change.
func (s *State) readingLostRenders() bool {
	return slices.ContainsFunc(s.Releases, func(release *Release) bool {
		if release.unread() == "" || !s.Reachable(release.Target) {
			return false
		}
		pending := s.pendingRender(release.ID)
		return pending == nil || pending.Delay == nil
	})
}

func (r *Release) isRotated() bool {
	return slices.ContainsFunc(r.Renders, func(render *ChartRender) bool { return render.Rotated != nil })
}

// rotatedSources names the Secrets' values that have changed since a chart was given them. That counts as a change of its values.
func (s *State) rotatedSources() string {
	var sources []string
	for _, release := range s.Releases {
		for _, render := range release.Renders {
			sources = append(sources, render.Rotated...)
		}
	}
	slices.Sort(sources)
	return strings.Join(slices.Compact(sources), ", ")
}

// chartHasMoved is [renderer.hasMoved] in one target. With rotations it is also true if a Secret in the values has changed.
func (r *renderer) chartHasMoved(resource *workflow.Resource, target string, rotations bool) bool {
	rendering := r.render(resource, target)
	if rendering.releases == nil && !rendering.progress.done() {
		return false
	}
	for _, wanted := range rendering.releases {
		release := r.state.Release(wanted.id)
		if release != nil && release.unread() != "" {
			continue
		}
		if wanted.render == nil || wanted.render.ID != release.Succeeded || rotations && (wanted.render.Rotated != nil || wanted.render.Outdated) {
			return true
		}
	}
	return slices.ContainsFunc(r.state.Releases, func(release *Release) bool {
		isLeaving := release.Operation != nil && release.Operation.Action == events.ReleaseDelete
		return release.Resource == resource.ID && release.Target == target && release.Installed && !isLeaving &&
			!slices.ContainsFunc(rendering.releases, func(wanted wantedRelease) bool { return wanted.id == release.ID })
	})
}

// cleanUpRenders leaves an instance that is being deleted to its teardown.
func (t *Turn) cleanUpRenders() {
	if t.Deletion == nil && t.FoundCheckpoint == nil && len(t.ChartKinds)+len(t.Releases)+len(t.UnusedRenders) > 0 {
		// Each is issued again if its target returns, and is still needed then.
		t.withdrawAll(func(pending *Pending) bool { return pending.Traits().ForRelease && !t.Reachable(pending.Target()) })
		t.dropUnusedRenders()
		t.discardUnusedRenders()
	}
}

// dropUnusedRenders gives up the renders that nothing in the cluster came from, and that no inputs in play ask for.
func (t *Turn) dropUnusedRenders() {
	var inUse map[string]bool
	for _, release := range slices.Clone(t.Releases) {
		var unused []string
		for _, render := range release.Renders {
			if slices.Contains(release.named(), render.ID) {
				continue
			}
			if inUse == nil {
				inUse = t.rendersInUse()
			}
			if !inUse[render.ID] {
				unused = append(unused, render.ID)
			}
		}
		if unused != nil || t.isVoid(release) {
			t.emit(events.RendersDropped{Release: release.ID, Renders: unused})
		}
	}
}

// rendersInUse holds those that a Secret takes its values from, and those that a run or a repair would apply.
func (t *Turn) rendersInUse() map[string]bool {
	inUse := t.rendersOfSecrets()
	add := func(inputs *events.Inputs, run *Run) {
		if inputs == nil {
			return
		}
		for _, wanted := range t.rendererFor(inputs, run).wantedReleases() {
			if wanted.render != nil {
				inUse[wanted.render.ID] = true
			}
		}
	}
	add(t.Succeeded, nil)
	for _, run := range t.Runs {
		if run.Phase != Succeeded && run.Phase != Superseded {
			add(run.Inputs, run)
		}
	}
	return inUse
}

func (s *State) rendersOfSecrets() map[string]bool {
	renders := map[string]bool{}
	for entry := range s.Objects.All() {
		renders[renderOf(entry.Applied)] = true
	}
	for _, pending := range s.Pending {
		renders[renderOf(pending.Desired)] = true
	}
	delete(renders, "")
	return renders
}

// endRelease forgets a release whose objects have gone or been kept.
func (t *Turn) endRelease(release *Release, by events.StepID) {
	t.withdrawAll(func(pending *Pending) bool { return pending.Chart != nil && pending.Chart.Release == release.ID })
	t.emit(events.ReleaseFinished{ReleaseID: release.id(), StepID: by, Action: events.ReleaseDelete})
	t.purgeHidden(release)
	t.checkpointDue = t.checkpointDue || t.Deletion == nil
}

// discardUnusedRenders has each cluster's saved renders deleted, but for those that the state still has.
func (t *Turn) discardUnusedRenders() {
	if t.paused() {
		return
	}
	for _, target := range t.UnusedRenders {
		if t.Reachable(target) && t.pendingDiscard(target) == nil {
			t.issue(events.CommandIssued{Command: events.Command{Verb: events.VerbDiscard, Chart: t.discardIn(target)}})
		}
	}
}

func (t *Turn) discardIn(target string) *events.ChartCommand {
	keep := map[string]bool{}
	for _, release := range t.Releases {
		if release.Target != target {
			continue
		}
		for _, render := range release.Renders {
			keep[render.ID] = true
		}
		for _, id := range release.named() {
			keep[id] = true
		}
		if pending := t.pendingRender(release.ID); pending != nil {
			keep[pending.Chart.Render] = true
		}
	}
	return &events.ChartCommand{Target: target, Keep: sortedKeys(keep), Last: len(keep) == 0 && t.Teardown() != nil}
}
