package engine

import (
	"strconv"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// AssumeRenders gives the state of a turn that is never recorded the renders that a [Preview] of some inputs needs.
// Render is also told the release's deployed render, or nil. Charts in targets are left out, since only their agents can render them.
func (t *Turn) AssumeRenders(revision *workflow.Revision, inputs *events.Inputs, earlier Revisions, render func(events.Command, *events.Rendered) events.Result) {
	for _, resource := range revision.Resources {
		if resource.Chart == nil || resource.Targets != nil {
			continue
		}
		r := newRenderer(t.State, revision, earlier, inputs, &Run{Number: t.LastRun + 1, Purpose: events.Converge}, nil)
		for _, wanted := range r.render(resource, events.Local).releases {
			if wanted.render.usable() {
				continue
			}
			if pending := t.pendingRender(wanted.id); pending != nil {
				t.emit(events.CommandDropped{Number: pending.Number})
			}
			command := r.renderCommand(wanted)
			command.Number = t.LastCommand + 1
			command.Chart.Render = "preview-" + strconv.FormatInt(command.Number, 10)
			t.emit(events.CommandIssued{Command: command})
			t.Learn(events.CommandTried{Number: command.Number, Result: render(command, t.Release(wanted.id).deployed())})
		}
	}
}

func (r *Release) deployed() *events.Rendered {
	if render := r.Render(r.Deployed); render != nil {
		return &render.Rendered
	}
	return nil
}
