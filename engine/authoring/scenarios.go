package authoring

import (
	"fmt"

	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// Scenarios checks the bundle's Scenarios, and gives those that have no errors. Lint leaves them alone, so that a
// mistake in one stops no command that has no use for it.
func (b *Bundle) Scenarios() ([]*scenario.Scenario, document.Problems) {
	files := scenario.Files{Revisions: b.Revisions, HasBrokenWorkflow: b.Workflows > len(b.Revisions), Objects: b.objects, Schemas: b.schemas}
	files.LintWorkflow = func(doc document.Document) (*workflow.Revision, document.Problems) {
		revision, problems := workflow.Compile(doc, b.schemas)
		return revision, append(problems, b.admitWorkflow(doc, revision)...)
	}
	var scenarios []*scenario.Scenario
	var problems document.Problems
	named := map[string]document.Location{}
	for _, doc := range b.scenarios {
		compiled, found := scenario.Compile(doc, files)
		problems = append(problems, found...)
		if compiled == nil {
			continue
		}
		name := compiled.Workflow + "/" + compiled.Name
		if other, taken := named[name]; taken {
			message := fmt.Sprintf("the scenario at %s:%d has this name too; give each its own", other.File, other.Line)
			problems = append(problems, doc.Problem(document.Path{"metadata", "name"}, message))
			continue
		}
		named[name] = compiled.Location
		scenarios = append(scenarios, compiled)
	}
	return scenarios, problems
}

// ScenarioCount counts the Scenarios, with errors or without.
func (b *Bundle) ScenarioCount() int { return len(b.scenarios) }

// IsForSimulator reports whether a document is one that only reckon test reads, and a cluster would refuse:
// a Scenario, a step's outputs, or the status of a kind.
func IsForSimulator(doc document.Document) bool {
	isOutputs := doc.Kind == "Outputs" && kindOf(doc).Group == "reckon.dev"
	isStatus := doc.Object["metadata"] == nil && doc.Object["status"] != nil
	return scenario.Is(doc) || isOutputs || isStatus
}
