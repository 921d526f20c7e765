package authoring

import (
	"cmp"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/internal/output"
)

// Manifests gives a rendering as a YAML stream of its objects, with the plan and the notes in comments.
func (r Rendering) Manifests() (string, error) {
	var out strings.Builder
	comment := func(format string, args ...any) {
		out.WriteString("# " + output.Line(fmt.Sprintf(format, args...)) + "\n")
	}
	comment("%s/%s, by workflow %s (revision %s)", r.Instance.Kind, r.Instance.Name, r.Workflow, r.Revision)
	if r.Unchanged {
		comment("It is as it was, so this plan runs only if the Workflow or what it uses has changed.")
	}
	if r.Window == "" {
		comment("Plan %s:", r.Plan)
	} else {
		comment("Plan %s, in its window of %s:", r.Plan, r.Window)
	}
	for _, step := range r.Steps {
		notes := step.Notes
		if len(step.After) > 0 {
			notes = append([]string{"after " + strings.Join(step.After, ", ")}, notes...)
		}
		subject := cmp.Or(step.Handler, strings.Join(step.Resources, ", "))
		comment("  %s: %s%s", step.Name, strings.TrimSpace(string(step.Verb)+" "+subject), bracketed(notes))
		for _, value := range step.Values {
			text, err := yaml.Marshal(value)
			if err != nil {
				return "", err
			}
			for line := range strings.Lines(string(text)) {
				comment("      %s", strings.TrimSuffix(line, "\n"))
			}
		}
	}
	for _, resource := range r.Resources {
		if len(resource.Objects) == 0 {
			comment("%s: nothing%s", resource.ID, bracketed(resource.Notes))
		}
	}
	for _, resource := range r.Resources {
		for _, object := range resource.Objects {
			out.WriteString("---\n")
			comment("%s%s", resource.ID, bracketed(resource.Notes))
			if err := output.NewEncoder(&out, output.YAML).Encode(object); err != nil {
				return "", err
			}
		}
	}
	return out.String(), nil
}

func bracketed(notes []string) string {
	if len(notes) == 0 {
		return ""
	}
	return " (" + strings.Join(notes, "; ") + ")"
}
