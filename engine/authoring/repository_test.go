package authoring_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

const root = "../.."

var update = flag.Bool("update", false, "rewrite docs/workflow.schema.json")

func glob(t *testing.T, patterns ...string) []string {
	t.Helper()
	var paths []string
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			t.Fatal(err)
		}
		paths = append(paths, found...)
	}
	return paths
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// lint fails on errors, and gives the number of workflows.
func lint(t *testing.T, files []authoring.File) int {
	t.Helper()
	documents, problems := authoring.Parse(files)
	bundle := authoring.Lint(documents, schemas.Builtin())
	if problems = append(problems, bundle.Problems.Errors()...); problems != nil {
		t.Errorf("\n%v", problems)
	}
	return bundle.Workflows
}

func TestExamplesPassLint(t *testing.T) {
	for _, folder := range glob(t, "examples/*") {
		if len(glob(t, filepath.Join("examples", filepath.Base(folder), "*.yaml"))) == 0 {
			continue
		}
		files, err := authoring.ReadFiles([]string{folder}, nil)
		if err != nil {
			t.Fatal(err)
		}
		lint(t, files)
	}
}

var (
	yamlBlock     = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
	wholeWorkflow = regexp.MustCompile(`(?m)^ *kind: Workflow\b`)
)

func TestWorkflowsInTheDocsPassLint(t *testing.T) {
	workflows := 0
	for _, page := range glob(t, "README.md", "docs/*.md", "docs/*/*.md", "examples/*.md", "examples/*/*.md") {
		text := read(t, page)
		var blocks []authoring.File
		for _, match := range yamlBlock.FindAllSubmatchIndex(text, -1) {
			if block := text[match[2]:match[3]]; wholeWorkflow.Match(block) {
				// The blank lines make a problem's line that of the page.
				above := bytes.Repeat([]byte("\n"), bytes.Count(text[:match[2]], []byte("\n")))
				blocks = append(blocks, authoring.File{Name: page, Data: append(above, block...)})
			}
		}
		workflows += lint(t, blocks)
	}
	if workflows == 0 {
		t.Error("found no workflow in the docs")
	}
}

func TestEditorSchemaIsUpToDate(t *testing.T) {
	path := filepath.Join(root, "docs", "workflow.schema.json")
	want, err := authoring.EditorSchema()
	if err == nil && *update {
		err = os.WriteFile(path, want, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(read(t, path), want) {
		t.Error("docs/workflow.schema.json is out of date; run: go test ./engine/authoring -update")
	}
}

func TestReferenceNamesEveryField(t *testing.T) {
	reference := string(read(t, filepath.Join(root, "docs", "workflows.md")))
	var visit func(path string, schema any)
	visit = func(path string, schema any) {
		if items, ok := (document.Path{"items"}).Get(schema); ok {
			schema = items
		}
		properties, _ := document.Path{"properties"}.Get(schema)
		fields, _ := properties.(map[string]any)
		for name, field := range fields {
			if !regexp.MustCompile("`[^`\n]*\\b" + name + "\\b[^`\n]*`").MatchString(reference) {
				t.Errorf("docs/workflows.md does not mention %s.%s", path, name)
			}
			if !strings.EqualFold(name, "selector") {
				visit(path+"."+name, field)
			}
		}
	}
	spec, _ := document.Path{"properties", "spec"}.Get(workflow.JSONSchema())
	visit("spec", spec)
}
