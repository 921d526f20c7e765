package authoring

import (
	"os"
	"path/filepath"

	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// isChartFolder tells a folder whose YAML files are templates and values, and no manifests.
func isChartFolder(path string) bool {
	_, err := os.Stat(filepath.Join(path, "Chart.yaml"))
	return err == nil
}

// LocalCharts gives the chart of each resource whose repository is a folder, in a Workflow or in those that
// a Scenario applies. Changing one changes the document.
func LocalCharts(doc document.Document) []map[string]any {
	var workflows []any
	switch {
	case workflow.IsWorkflow(doc):
		workflows = []any{doc.Object}
	case scenario.Is(doc):
		for _, step := range kube.ListAt(doc.Object, "spec", "steps") {
			workflows = append(append(workflows, kube.ValueAt(step, "apply")), kube.ListAt(step, "apply")...)
		}
	}
	var local []map[string]any
	for _, each := range workflows {
		for _, resource := range kube.ListAt(each, "spec", "resources") {
			if charts.IsLocal(kube.TextAt(resource, "chart", "repository")) {
				local = append(local, kube.MapAt(resource, "chart"))
			}
		}
	}
	return local
}

// locateCharts makes each folder of charts, which a file gives from its own place, good from the working directory.
func locateCharts(file string, documents []document.Document) {
	for _, doc := range documents {
		for _, chart := range LocalCharts(doc) {
			folder := kube.TextAt(chart, "repository")
			if !filepath.IsAbs(folder) {
				chart["repository"] = asRepository(filepath.Join(filepath.Dir(file), folder))
			}
		}
	}
}

// asRepository writes a folder so that it cannot be taken for an address.
func asRepository(folder string) string {
	if charts.IsLocal(folder) {
		return folder
	}
	return "./" + folder
}
