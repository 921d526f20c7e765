package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/story"
	"github.com/reckon-dev/reckon/workers/impact"
)

// turnOf says when an instance would take the revision, if there is a rollout.
func turnOf(instance impact.Instance) string {
	switch {
	case instance.Wave > 0 && instance.Risk != "":
		return fmt.Sprintf("in wave %d, since %s", instance.Wave, instance.Risk)
	case instance.Wave > 0:
		return fmt.Sprint("in wave ", instance.Wave)
	case instance.AtOnce != "" && len(instance.Plans) > 0:
		return "at once: " + instance.AtOnce
	}
	return ""
}

func printWaves(w io.Writer, workflow impact.Workflow) {
	var atOnce, pinned []string
	waves := make([][]string, len(workflow.Rollout.Waves))
	for _, instance := range workflow.Instances {
		name := story.Qualified(instance.Instance.Namespace, instance.Instance.Name)
		switch {
		case instance.Wave > 0:
			waves[instance.Wave-1] = append(waves[instance.Wave-1], name)
		case instance.AtOnce != "":
			atOnce = append(atOnce, name)
		case instance.Pin != "":
			pinned = append(pinned, name)
		}
	}
	palette := output.PaletteFor(w)
	line := func(title string, names []string) {
		const shown = 10
		text := strings.Join(names[:min(len(names), shown)], ", ")
		if len(names) > shown {
			text += fmt.Sprintf(" and %d more", len(names)-shown)
		} else if len(names) == 0 {
			text = "none"
		}
		fmt.Fprintln(w, "  "+output.Line(title+": "+text))
	}
	fmt.Fprintln(w, "\n"+palette.Paint(output.Strong, "Rollout"))
	if workflow.Suspended {
		fmt.Fprintln(w, "  "+palette.Paint(output.Pending, "note: it is suspended, so no wave starts until it is resumed"))
	}
	if window := workflow.Rollout.Window; window != nil {
		fmt.Fprintln(w, "  "+palette.Paint(output.Pending, fmt.Sprintf("note: batches start only within %s of %q", story.Duration(window.Duration.Duration), window.Schedule)))
	}
	if len(atOnce) > 0 {
		line("at once", atOnce)
	}
	for i, wave := range workflow.Rollout.Waves {
		line(fmt.Sprintf("wave %d (%s)", i+1, story.Wave(i+1, wave)), waves[i])
	}
	if len(pinned) > 0 {
		line("pinned, so left as they are", pinned)
	}
}
