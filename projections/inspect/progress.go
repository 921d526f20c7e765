package inspect

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/story"
)

// Progress tells one run's steps as they change, a line each.
type Progress struct {
	Palette output.Palette
	told    map[string]string
}

// Lines gives what a report adds about a run.
func (p *Progress) Lines(report Report, number int) []string {
	var steps []Step
	if active := report.ActivePlan; report.Source == FromStatus && active != nil && active.Run == number && active.Step != "" {
		steps = []Step{{Name: active.Step, Phase: engine.Running, Problem: events.Problem{Message: active.Message}}}
	}
	for _, run := range report.Runs {
		if run.Number == number {
			steps = slices.DeleteFunc(slices.Clone(run.Steps), func(step Step) bool {
				return step.Phase == engine.Waiting || step.Verb == "" && step.Message == "" && p.told[step.Name] == ""
			})
		}
	}
	if p.told == nil {
		p.told = map[string]string{}
	}
	var lines []string
	for _, step := range steps {
		m, note := markOf(step.Phase), step.Message
		if step.Phase == engine.Succeeded {
			note = story.Duration(step.Ended.Sub(step.Started))
		}
		line := strings.TrimSpace(p.Palette.Paint(m.style, m.sign) + " " + output.Line(step.Name) + "  " + output.Line(note))
		if p.told[step.Name] != line {
			p.told[step.Name], lines = line, append(lines, line)
		}
	}
	return lines
}
