package authoring

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// Graph draws the workflows as one Mermaid flowchart: what each resource waits for, and the steps of each plan.
// Every name in it has been checked to be letters, digits and a few plain signs, so none needs escaping.
func Graph(revisions []*workflow.Revision) string {
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for i, revision := range revisions {
		g := graph{&out, fmt.Sprintf("w%d", i)}
		g.objects(revision)
		for j, plan := range revision.Plans {
			if !plan.Implicit {
				graph{&out, fmt.Sprintf("w%dp%d", i, j)}.plan(revision, plan)
			}
		}
	}
	return out.String()
}

type graph struct {
	out *strings.Builder
	id  string
}

func (g graph) line(format string, args ...any) { fmt.Fprintf(g.out, "  "+format+"\n", args...) }

func (g graph) objects(revision *workflow.Revision) {
	g.line(`subgraph %s["%s: resources"]`, g.id, revision.Name)
	readsUses := func(id string, templates ...*expr.Template) {
		for _, use := range revision.Uses {
			if slices.ContainsFunc(templates, func(t *expr.Template) bool { return slices.Contains(t.Mentions(), use.ID) }) {
				g.line("  %s_%s -.-> %[1]s_%[3]s", g.id, use.ID, id)
			}
		}
	}
	for _, use := range revision.Uses {
		g.line(`  %s_%s(["%[2]s<br>uses %s"])`, g.id, use.ID, use.Kind.Kind)
		readsUses(use.ID, use.Name, use.Namespace, use.Selector)
	}
	for _, resource := range revision.Resources {
		makes := string(resource.Source)
		if len(resource.Kinds) == 1 {
			makes = resource.Kinds[0].Kind
		}
		g.line(`  %s_%s["%[2]s<br>%s%s"]`, g.id, resource.ID, makes, qualifiers(resource.When, resource.ForEach))
		readsUses(resource.ID, resource.Template, resource.When, resource.ForEach)
		for _, earlier := range resource.After {
			g.line("  %s_%s --> %[1]s_%[3]s", g.id, earlier, resource.ID)
		}
	}
	g.line("end")
}

func (g graph) plan(revision *workflow.Revision, plan *workflow.Plan) {
	g.line(`subgraph %s["%s: plan %s"]`, g.id, revision.Name, plan.Name)
	// Steps go by number, because Mermaid reads -- in a name as a link.
	for i, step := range plan.Steps {
		does := strings.TrimSpace(string(step.Verb) + " " + cmp.Or(step.Handler, strings.Join(step.Resources, ", ")))
		g.line(`  %ss%d["%s<br>%s%s"]`, g.id, i, step.Name, does, qualifiers(step.When, step.ForEach))
		for j, earlier := range plan.Steps {
			switch {
			case slices.Contains(step.After, earlier.Name):
				g.line("  %ss%d --> %[1]ss%[3]d", g.id, j, i)
			case step.Group == earlier && len(step.After) == 0:
				g.line("  %ss%d -. each item .-> %[1]ss%[3]d", g.id, j, i)
			}
		}
	}
	g.line("end")
}

func qualifiers(when, forEach *expr.Template) string {
	var words []string
	if when != nil {
		words = append(words, "when")
	}
	if forEach != nil {
		words = append(words, "forEach")
	}
	return bracketed(words)
}
