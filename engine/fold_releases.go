package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

func (f *folder) foldRelease(event events.Event) {
	switch e := event.(type) {
	case events.ReleaseStarted:
		f.releaseStarted(e)
	case events.ReleaseAdvanced:
		operation := f.editOperation(e.Release)
		if operation.Stage != e.Stage {
			operation.Done = 0
		}
		operation.Stage, operation.Since, operation.Failure, operation.FailedAt = e.Stage, f.Position, events.Problem{}, 0
	case events.HookFinished:
		f.endStagePart(e.Release, e.Failure)
	case events.ReleaseFinished:
		f.releaseFinished(e)
	case events.RendersDropped:
		f.dropRenders(e.Release, e.Renders...)
		if release := f.Release(e.Release); release != nil && f.isVoid(release) {
			f.removeRelease(release.ID)
		}
	case events.ChartSourcesRotated:
		f.editRenders(e.Release, func(render *ChartRender) {
			if render.ID == e.Render {
				render.Rotated = e.Sources
			}
		})
		f.endRerunsIfIdle(feedbackWindow)
	case events.RunStarted:
		if e.Purpose == events.Converge && !e.Continues {
			f.outdateRotated()
		}
		if len(f.Releases) > 0 { // a chart's changes need no new inputs, which otherwise end a streak
			f.endRerunsIfIdle(slowestFeedback)
		}
	case events.CorrectionsReset:
		f.allowReleaseRetries()
	}
}

// isVoid is true of a release that has never started, has no render, and awaits none.
func (s *State) isVoid(release *Release) bool {
	return release.Revision == 0 && len(release.Renders) == 0 && s.pendingRender(release.ID) == nil
}

// editRelease replaces a release with a copy that the caller may change. An unknown one gives a throwaway.
func (f *folder) editRelease(id string) *Release {
	i, found := f.findRelease(id)
	if !found {
		return &Release{}
	}
	if !f.ownsReleases {
		f.Releases, f.ownsReleases = slices.Clone(f.Releases), true
	}
	f.Releases[i] = new(*f.Releases[i])
	return f.Releases[i]
}

func (f *folder) editOperation(id string) *events.ReleaseOperation {
	release := f.editRelease(id)
	if release.Operation == nil {
		return &events.ReleaseOperation{}
	}
	release.Operation = new(*release.Operation)
	return release.Operation
}

// editRenders calls change with a copy of each of a release's renders.
func (f *folder) editRenders(id string, change func(*ChartRender)) {
	release := f.editRelease(id)
	release.Renders = slices.Clone(release.Renders)
	for i, render := range release.Renders {
		release.Renders[i] = new(*render)
		change(release.Renders[i])
	}
}

func (f *folder) addRelease(release events.Release) {
	if i, found := f.findRelease(release.ID); !found {
		f.Releases = slices.Concat(f.Releases[:i], []*Release{{Release: release}}, f.Releases[i:])
	}
}

func (f *folder) removeRelease(id string) {
	if i, found := f.findRelease(id); found {
		f.noteUnusedRenders(f.Releases[i].Target)
		f.Releases = slices.Concat(f.Releases[:i], f.Releases[i+1:])
	}
}

func (f *folder) noteUnusedRenders(target string) {
	if !slices.Contains(f.UnusedRenders, target) {
		f.UnusedRenders = append(slices.Clip(f.UnusedRenders), target)
	}
}

func (f *folder) dropRenders(id string, renders ...string) {
	release := f.editRelease(id)
	release.Renders = slices.DeleteFunc(slices.Clone(release.Renders), func(render *ChartRender) bool { return slices.Contains(renders, render.ID) })
	if release.Target != "" {
		f.noteUnusedRenders(release.Target)
	}
}

func (f *folder) releaseStarted(e events.ReleaseStarted) {
	release := f.editRelease(e.Release)
	release.Resource, release.After = e.Resource, e.After
	f.hooksFollowReleases()
	release.Operation = &events.ReleaseOperation{Action: e.Action, Render: e.Render, Run: e.Run, Stage: e.Stage, Since: f.Position}
	switch {
	case e.Action == events.ReleaseTakeOver:
		release.takeOverStarted(release.Render(e.Render))
	case e.Action == events.ReleaseHandBack:
		release.editTakeOver().Hidden = false
	case e.Action.Applies():
		release.Revision++
	}
}

// endStagePart counts a hook, or the CRDs, as done unless there is a failure.
func (f *folder) endStagePart(id string, failure events.Problem) {
	operation := f.editOperation(id)
	if failure.Reason == "" {
		operation.Done++
	} else {
		operation.Failure, operation.FailedAt = failure, f.Position
	}
}

func (f *folder) releaseFinished(e events.ReleaseFinished) {
	release := f.editRelease(e.Release)
	operation := cmp.Or(release.Operation, &events.ReleaseOperation{})
	release.Operation = nil
	switch run := f.Run(e.Run); {
	case e.Action == events.ReleaseDelete:
		f.removeRelease(e.Release)
	case e.Action == events.ReleaseTest:
		release.Tested = e.Run
	case run != nil && run.Converges():
		release.Installed, release.Deployed = true, operation.Render
	default: // any other run, and a repair, have the last successful inputs
		release.Installed, release.Deployed = true, operation.Render
		f.releaseSucceeded(release)
	}
}

// releaseSucceeded makes the deployed render the one to roll back to. Going back to earlier values is then an upgrade like any other.
func (f *folder) releaseSucceeded(release *Release) {
	if release.isTakingOver() && release.Deployed != "" && release.Operation == nil {
		f.editRelease(release.ID).editTakeOver().Settled = true
	}
	if release.Succeeded != release.Deployed {
		f.editRelease(release.ID).Succeeded = release.Deployed
		f.editRenders(release.ID, func(render *ChartRender) { render.Outdated = render.Outdated || render.ID != release.Deployed })
	}
}

func (f *folder) releasesSucceeded() {
	for _, release := range f.Releases {
		f.releaseSucceeded(release)
	}
}

func (f *folder) outdateRotated() {
	for _, release := range f.Releases {
		if release.isRotated() {
			f.editRenders(release.ID, func(render *ChartRender) {
				render.Outdated, render.Rotated = render.Outdated || render.Rotated != nil, nil
			})
		}
	}
}

// allowReleaseRetries dates each failure back to before any attempt, so that even a repair tries again.
func (f *folder) allowReleaseRetries() {
	for _, release := range f.Releases {
		f.editOperation(release.ID).FailedAt = 0
		f.editRenders(release.ID, func(render *ChartRender) { render.Position = 0 })
	}
}

func (f *folder) renderIssued(_ *Entry, e events.CommandIssued) {
	if e.Chart == nil || e.Chart.Request == nil {
		return
	}
	f.addRelease(events.Release{ID: e.Chart.Release, Target: e.Chart.Target})
	for _, render := range f.Release(e.Chart.Release).Renders {
		if render.failed() {
			f.dropRenders(e.Chart.Release, render.ID)
		}
	}
}

// chartCommandDropped allows for a render that was saved, or a discard that was not carried out.
func (f *folder) chartCommandDropped(pending *Pending) { f.noteUnusedRenders(pending.Target()) }

func (f *folder) renderFinished(_ *Entry, command events.Command, result events.Result) {
	chart := cmp.Or(command.Chart, &events.ChartCommand{})
	render := &ChartRender{Position: f.Position, Copied: result.Copied, As: command.As}
	switch request := chart.Request; {
	case result.Rendered != nil:
		render.Rendered = *result.Rendered
		f.noteChartKinds(chart.Target, result.Rendered)
	case request == nil:
		f.renderLost(chart.Release, chart.Render)
		return
	default:
		render.Rendered = events.Rendered{ID: chart.Render, Key: request.Key(), Release: request.Release, Namespace: request.Namespace}
		render.Failure = problem(cmp.Or(result.Reason, events.ReasonInvalid), "%s: %s", command.Subject(), result.Message)
	}
	// The executor gives back the previous render if its Secrets turn out to have the same values.
	release := f.editRelease(chart.Release)
	release.Renders = append(slices.DeleteFunc(slices.Clone(release.Renders), func(other *ChartRender) bool { return other.ID == render.ID }), render)
}

func (f *folder) noteChartKinds(target string, rendered *events.Rendered) {
	for _, object := range rendered.All() {
		f.noteChartKind(events.ChartKind{Group: object.Object.Group, Version: object.Version, Kind: object.Object.Kind, Remote: target != events.Local})
	}
}

func (f *folder) noteChartKind(kind events.ChartKind) {
	if !slices.Contains(f.ChartKinds, kind) {
		f.ChartKinds = append(slices.Clip(f.ChartKinds), kind)
	}
}

// renderLost forgets a render that the cluster no longer has. A change then renders the chart again.
func (f *folder) renderLost(id, render string) {
	f.dropRenders(id, render)
	release := f.editRelease(id)
	if release.Deployed == render {
		release.Deployed = ""
	}
	if release.Succeeded == render {
		release.Succeeded = ""
	}
	if release.Operation != nil && release.Operation.Render == render {
		release.Operation = nil
	}
}

// secretLost deals with the apply of a Secret whose values were in a render that is lost.
func (f *folder) secretLost(entry *Entry, desired *events.Desired) {
	render := renderOf(desired)
	if renderOf(entry.Applied) == render {
		entry.Applied = nil
	}
	f.renderLost(desired.Release, render)
}

// renderOf gives the render that holds a Secret's values, or nothing.
func renderOf(desired *events.Desired) string {
	if desired == nil || len(desired.Secrets) == 0 {
		return ""
	}
	return desired.Secrets[0].Rendered().Render
}

// stageCommandFinished is for a command that is the whole of a stage.
func (f *folder) stageCommandFinished(_ *Entry, command events.Command, result events.Result) {
	chart := cmp.Or(command.Chart, &events.ChartCommand{})
	switch {
	case result.Reason == events.ReasonRenderLost:
		f.renderLost(chart.Release, chart.Render)
	case result.Outcome == events.Failed:
		f.endStagePart(chart.Release, problem(result.Reason, "%s: %s", command.Subject(), result.Message))
	default:
		f.endStagePart(chart.Release, events.Problem{})
	}
}

func (f *folder) discardIssued(_ *Entry, e events.CommandIssued) {
	f.UnusedRenders = slices.DeleteFunc(slices.Clone(f.UnusedRenders), func(target string) bool { return target == e.Target() })
}

// followResource keeps a release with its resource when that is given another id.
func (f *folder) followResource(desired *events.Desired) {
	if release := f.Release(desired.Release); release != nil && desired.Hook == "" && (release.Resource != desired.Resource || !slices.Equal(release.After, desired.After)) {
		release = f.editRelease(release.ID)
		release.Resource, release.After = desired.Resource, desired.After
		f.hooksFollowReleases()
	}
}

func (f *folder) hooksFollowReleases() {
	for _, entry := range f.Objects.where(f.lagsRelease) {
		f.followRelease(f.Objects.edit(entry.Object))
	}
}

// lagsRelease is true of a hook that has another resource or other predecessors than its release.
func (f *folder) lagsRelease(entry *Entry) bool {
	if !entry.IsHook() {
		return false
	}
	release := f.Release(entry.Release)
	if release == nil || release.Resource == "" {
		return false
	}
	isMisapplied := entry.Applied != nil && entry.Applied.Resource != release.Resource
	return entry.Resource != release.Resource || isMisapplied || !slices.Equal(entry.After, release.After)
}

// followRelease keeps a hook under its release's resource, whose `deletion` and delete steps must cover it.
// A hook is not applied again when that gets another id, so its stamp keeps the old one.
func (f *folder) followRelease(entry *Entry) {
	if !f.lagsRelease(entry) {
		return
	}
	release := f.Release(entry.Release)
	entry.Resource, entry.After = release.Resource, release.After
	if entry.Applied != nil {
		entry.Applied = new(*entry.Applied)
		entry.Applied.Resource, entry.Applied.After = release.Resource, release.After
	}
}

func (s *State) releasesToSave() (saved []events.Release) {
	for _, release := range s.Releases {
		if release.Revision > 0 {
			saved = append(saved, release.Release)
		}
	}
	return saved
}

// releasesFound takes a checkpoint's releases. Their renders are read from the cluster again.
func (f *folder) releasesFound(found events.Checkpoint) {
	f.Releases = nil
	for _, release := range found.Releases {
		f.addRelease(release)
		f.noteUnusedRenders(release.Target)
	}
	f.hooksFollowReleases()
	for _, kind := range found.ChartKinds {
		f.noteChartKind(kind)
	}
}
