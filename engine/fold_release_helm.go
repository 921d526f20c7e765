package engine

import (
	"cmp"

	"github.com/reckon-dev/reckon/events"
)

// takeOverStarted goes on from Helm's revision, so that whatever is done to the release next is an upgrade.
func (r *Release) takeOverStarted(render *ChartRender) {
	if render != nil {
		r.Revision, r.Installed = render.HelmRevision, true
		r.FromHelm = &events.TakeOver{HelmRelease: events.HelmRelease{Namespace: render.Namespace, Name: render.Release, Revision: render.HelmRevision}}
	}
}

// editTakeOver replaces FromHelm with a copy that the caller may change. A release that was never Helm's gives a throwaway.
func (r *Release) editTakeOver() *events.TakeOver {
	if r.FromHelm == nil {
		return &events.TakeOver{}
	}
	r.FromHelm = new(*r.FromHelm)
	return r.FromHelm
}

func (f *folder) hiddenFromHelm(_ *Entry, command events.Command, result events.Result) {
	id := cmp.Or(command.Chart, &events.ChartCommand{}).Release
	switch {
	case result.Reason == events.ReasonRenderLost: // Helm has changed the release. No object has been touched, so it is read again.
		f.removeRelease(id)
	case result.Outcome == events.Failed:
		f.endStagePart(id, problem(result.Reason, "%s: %s", command.Subject(), result.Message))
	default:
		f.editRelease(id).editTakeOver().Hidden = true
	}
}
