package story

import (
	"strings"

	"github.com/reckon-dev/reckon/events"
)

var (
	actionStarted = map[events.ReleaseAction]string{
		events.ReleaseInstall: "installing", events.ReleaseUpgrade: "upgrading", events.ReleaseRollback: "rolling back",
		events.ReleaseDelete: "uninstalling", events.ReleaseTest: "testing",
		events.ReleaseTakeOver: "taking over Helm's", events.ReleaseHandBack: "giving Helm the",
	}
	actionFinished = map[events.ReleaseAction]string{
		events.ReleaseInstall: "is installed", events.ReleaseUpgrade: "is upgraded", events.ReleaseRollback: "is rolled back",
		events.ReleaseDelete: "has ended", events.ReleaseTest: "has passed its tests", events.ReleaseTakeOver: "is taken over",
	}
)

func (s scene) release(event events.Event) Line {
	switch e := event.(type) {
	case events.ReleaseStarted:
		return say(Plain, "%s %s", actionStarted[e.Action], releaseName(e.ReleaseID)).in(e.Run, e.Step)
	case events.ReleaseAdvanced:
		return detail("%s went on to stage %s", releaseName(e.ReleaseID), e.Stage)
	case events.HookFinished:
		if e.Failure.Reason != "" {
			return say(Bad, "%s", e.Failure.Message).in(e.Run, e.Step)
		}
		return say(Good, "%s hook %s succeeded", e.Event, e.Object).detailIf(!e.Object.Runs()).in(e.Run, e.Step)
	case events.ReleaseFinished:
		return say(Good, "%s %s", releaseName(e.ReleaseID), actionFinished[e.Action]).in(e.Run, e.Step)
	case events.RendersDropped:
		return detail("dropped the unused renders of a release").with(": ", strings.Join(e.Renders, ", "))
	case events.ChartSourcesRotated:
		return say(Plain, "the secret value %s, which a chart was given, has changed", strings.Join(e.Sources, ", "))
	}
	return Line{}
}

func releaseName(id events.ReleaseID) string {
	if id.Name == "" {
		return "a release"
	}
	return "release " + id.Name
}

func chartCommandDone(command events.Command, result events.Result) Line {
	switch rendered := result.Rendered; {
	case rendered == nil:
		return detail("%s is done", describe(command))
	case command.Chart == nil || command.Chart.Request == nil:
		return say(Plain, "the saved render of chart %s was read from the cluster", rendered.Title())
	case rendered.HelmRevision > 0:
		return say(Plain, "revision %d of Helm's release %s was read; objects: %d", rendered.HelmRevision, rendered.Release, len(rendered.Objects))
	default:
		return say(Plain, "%s (%.19s) rendered; objects: %d, hooks: %d", subject(command), rendered.Archive, len(rendered.Objects), len(rendered.Hooks))
	}
}
