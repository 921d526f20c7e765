package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// A release that Helm has installed stands in the way of its first render, and is adopted like any occupant. The render is then
// what Helm has stored. Helm's records of it are hidden before any object changes, and deleted when the release ends.

// isTakingOver is true until a change that took the release from Helm has succeeded. Giving up before then gives it back.
func (r *Release) isTakingOver() bool { return r != nil && r.FromHelm != nil && !r.FromHelm.Settled }

// isAsHelmLeftIt reports whether the objects that are being applied are those that Helm had stored.
func (r *Release) isAsHelmLeftIt() bool {
	return r != nil && r.Operation != nil && r.Operation.Action == events.ReleaseTakeOver
}

func (r *Release) isHandedBack() bool {
	return r.Operation != nil && r.Operation.Action == events.ReleaseHandBack
}

// comesWithRelease reports whether an apply may adopt its object because the release was: one of its objects, or a hook that Helm has left.
func (s *State) comesWithRelease(desired *events.Desired) bool {
	if desired == nil {
		return false
	}
	release := s.Release(desired.Release)
	return release.isAsHelmLeftIt() || release != nil && release.FromHelm != nil && desired.Hook != ""
}

// helmCommand completes one that is about Helm's records of a release.
func (t *Turn) helmCommand(command events.Command, release *Release, helm events.HelmRelease) events.Command {
	command.Chart = &events.ChartCommand{Target: release.Target, Release: release.ID, Helm: &helm}
	if inputs := t.current(); inputs != nil {
		command.As = t.rendererFor(inputs, nil).userFor(events.Ref{Target: release.Target})
	}
	return command
}

// hideFromHelm keeps Helm from upgrading or uninstalling a release that is being taken over.
func (o operator) hideFromHelm() progress {
	release := o.release()
	switch pending := o.pendingHide(o.id); {
	case release.Operation.Failure.Reason != "":
		return progress{status: failing, problem: release.Operation.Failure}
	case release.FromHelm.Hidden:
		return progress{}
	case pending != nil:
		return awaitCommand(pending)
	}
	o.issue(events.CommandIssued{Command: o.helmCommand(events.Command{Verb: events.VerbHide, Run: o.by.Run, Step: o.by.Step}, release, release.FromHelm.HelmRelease)})
	return busy()
}

// purgeHidden deletes Helm's records of a release that has ended. They hold its passwords, and keep Helm from installing another.
func (t *Turn) purgeHidden(release *Release) {
	if release.FromHelm != nil && !release.isHandedBack() && t.Reachable(release.Target) {
		t.issue(events.CommandIssued{Command: t.helmCommand(events.Command{Verb: events.VerbPurge}, release, release.FromHelm.HelmRelease)})
	}
}

// goesBackToHelm reports whether the teardown leaves a release whole, and so makes it Helm's.
func (t *Turn) goesBackToHelm(release *Release) bool {
	switch {
	case release.isTakingOver() || release.isHandedBack():
		return true
	case !release.Installed || release.Operation != nil && release.Operation.Action == events.ReleaseDelete:
		return false
	case release.FromHelm == nil && t.sharesName(release):
		return false
	}
	isDeleted := func(entry *Entry) bool { return entry.Release == release.ID && !entry.IsHook() && entry.Owned }
	return t.Deletion.Orphan || t.deletionPolicies().retainsResource(release.Resource) && !t.anyEntry(isDeleted)
}

// keptWithRelease says why a teardown keeps a hook that stays, if its release goes back to Helm. The release's pods may use
// the hook, which still has an owner reference if it was made before its resource was retained.
func (t *Turn) keptWithRelease(entry *Entry) events.Problem {
	if !entry.IsHook() || entry.hookRuns() {
		return events.Problem{}
	}
	if release := t.Release(entry.Release); release == nil || !t.goesBackToHelm(release) {
		return events.Problem{}
	}
	return events.Problem{Reason: events.ReasonRetained}
}

// sharesName is true if another chart's release has the same name. Helm would take one for an upgrade of the other.
func (s *State) sharesName(release *Release) bool {
	if len(release.Renders) == 0 {
		return false
	}
	own := release.Renders[0]
	return slices.ContainsFunc(s.Releases, func(other *Release) bool {
		return other.ID != release.ID && other.Target == release.Target && other.Installed && len(other.Renders) > 0 &&
			other.Renders[0].Release == own.Release && other.Renders[0].Namespace == own.Namespace
	})
}

// handBackAll is the part of a teardown that gives releases to Helm. It waits for trouble to pass only while someone can still abandon it.
func (s stepRunner) handBackAll() progress {
	var result progress
	for _, release := range s.releasesWhere(s.goesBackToHelm) {
		if s.Targets[release.Target].Deleted || slices.Contains(s.AbandonedTargets, release.Target) {
			continue
		}
		handed := s.handBack(s.renderer, release, s.attempt())
		mayBeAbandoned := !s.Abandoned && !s.Deletion.Gone && !s.Deletion.Cascading
		if handed.status == working || mayBeAbandoned || s.waitsOut(handed.problem.Reason, release.Target) {
			result = result.and(handed)
		}
	}
	return result
}

// giveUpTakeOvers gives back, in place of pruning them, the releases that were being taken over and are no longer wanted.
func (t *Turn) giveUpTakeOvers(r *renderer, leaving []*Release, isExtra func(*Entry) bool, by events.StepID) progress {
	at := attempt{by: by}
	if run := t.Run(by.Run); run != nil {
		at.position = run.Step(by.Step).Position
	}
	var result progress
	for _, release := range leaving {
		if !release.isTakingOver() {
			continue
		}
		entries := t.Objects.where(func(entry *Entry) bool { return entry.Release == release.ID && isExtra(entry) })
		_, handed := t.forgetKept(entries, by, func(*Entry) events.Problem { return keptForHelm })
		if handed.done() {
			handed = t.handBack(r, release, at)
		}
		result = result.and(handed)
	}
	return result
}

// givesUpTakingOver reports whether converging on the renderer's inputs would give a release back to Helm.
func (r *renderer) givesUpTakingOver(id string) bool {
	if !r.state.Release(id).isTakingOver() {
		return false
	}
	_, isWanted := r.wantedReleases()[id]
	return !isWanted
}

var keptForHelm = events.Problem{Reason: events.ReasonRetained, Message: "it goes back to Helm, since taking its release over never succeeded"}

// handBack writes no checkpoint, so that after a loss of records it is decided and done again. The renderer may be nil.
func (t *Turn) handBack(r *renderer, release *Release, at attempt) progress {
	id, renderID := release.ID, release.lastApplied()
	switch {
	case renderID == "": // it is lost
		return progress{}
	case !t.Reachable(release.Target):
		return wait(events.ReasonUnreachable, "release %s: %s", release.id().Name, t.Targets[release.Target].WhyUnreachable()).about(events.Ref{Target: release.Target})
	case release.unread() != "":
		return t.awaitLostRender(release)
	case !release.isHandedBack():
		t.withdrawAll(func(pending *Pending) bool { return pending.Chart != nil && pending.Chart.Release == id })
		t.emit(events.ReleaseStarted{
			ReleaseID: release.id(), StepID: at.by, Action: events.ReleaseHandBack, Render: renderID, Stage: events.StageHelm, Resource: release.Resource, After: release.After,
		})
	case release.Operation.Failure.Reason != "" && release.Operation.FailedAt <= at.position:
		t.emit(events.ReleaseAdvanced{ReleaseID: release.id(), Stage: events.StageHelm})
	}
	release = t.Release(id)
	switch pending := t.pendingHandBack(id); {
	case release.Operation.Failure.Reason != "":
		return progress{status: failing, problem: release.Operation.Failure}
	case release.Operation.Done > 0:
		return progress{}
	case pending != nil:
		return awaitCommand(pending)
	}
	t.issue(events.CommandIssued{Command: t.handBackCommand(r, release, release.Render(renderID), at.by)})
	return busy()
}

func (t *Turn) handBackCommand(r *renderer, release *Release, render *ChartRender, by events.StepID) events.Command {
	helm := events.HelmRelease{Namespace: render.Namespace, Name: render.Release, Revision: release.Revision}
	command := t.helmCommand(events.Command{Verb: events.VerbHandBack, Run: by.Run, Step: by.Step}, release, helm)
	command.Chart.Render = render.ID
	if render.HelmRevision > 0 { // Helm's own record of it is still true
		return command
	}
	command.Chart.Archive = render.Archive
	if r != nil {
		command.Chart.Request, command.Chart.PullSecret = r.sourceOfArchive(release, render)
	}
	return command
}

// sourceOfArchive says where to fetch a render's archive if the store has lost it, or gives nil. The inputs may no longer ask for
// the release, or for that version. The address still comes from the Workflow, since whoever saved the render could choose any.
func (r *renderer) sourceOfArchive(release *Release, render *ChartRender) (_ *events.ChartRequest, pullSecret string) {
	if wanted, isWanted := r.wantedReleases()[release.ID]; isWanted && wanted.request.Source() == render.Source {
		return &wanted.request, wanted.pullSecret
	}
	hasChart := func(resource *workflow.Resource) bool {
		return resource != nil && resource.Chart != nil && resource.Chart.Name == render.Chart
	}
	resource := r.revision.Resource(release.Resource)
	if !hasChart(resource) {
		i := slices.IndexFunc(r.revision.Resources, hasChart)
		if i < 0 {
			return nil, ""
		}
		resource = r.revision.Resources[i]
	}
	_, pullSecret, _ = resource.ChartRequest(r.scope(release.Target), r.state.Instance.Ref) // If that fails, the repository may need no login.
	return &events.ChartRequest{
		Repository: resource.Chart.Repository, Name: resource.Chart.Name, Version: render.Version, Release: render.Release, Namespace: render.Namespace,
	}, pullSecret
}
