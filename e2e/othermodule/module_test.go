package othermodule

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

const repository = "../../"

// program is the files of the other module, by their paths in the repository. Those in
// testdata are out of reach of a tool that renames, so a promised name cannot change unnoticed.
var program = map[string]string{
	"handlers.go":           "e2e/othermodule/testdata/handlers.go",
	"histories.go":          "e2e/othermodule/testdata/histories.go",
	"handlertest_test.go":   "workers/handler/handlertest/example_test.go",
	"history_test.go":       "projections/history/example_test.go",
	"testdata/report.jsonl": "projections/history/testdata/report.jsonl",
	"go.mod":                "go.mod",
	"go.sum":                "go.sum",
}

var (
	goBlock       = regexp.MustCompile("(?s)```go\n(.*?)```")
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(repository + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheProgramHasAllTheGoThatTheUserDocsShow(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var source strings.Builder
	for _, path := range program {
		source.WriteString(words(read(t, path)))
	}
	pages, _ := fs.Glob(os.DirFS(repository), "docs/*.md")
	blocks := 0
	for _, page := range append(pages, "README.md") {
		if page == "docs/contributing.md" || page == "docs/architecture.md" {
			continue
		}
		for _, block := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
			blocks++
			if !strings.Contains(source.String(), words(block[1])) {
				t.Errorf("%s shows code that no file of the program has:\n%s", page, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("no Go was found in the docs")
	}
}

func TestTheProgramRunsInAnotherModule(t *testing.T) {
	files := fstest.MapFS{}
	for name, path := range program {
		files[name] = &fstest.MapFile{Data: []byte(packageClause.ReplaceAllString(read(t, path), "package user"))}
	}
	dir := t.TempDir()
	root, err := filepath.Abs(repository)
	if err := errors.Join(err, os.CopyFS(dir, files)); err != nil {
		t.Fatal(err)
	}
	goCommand := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, output)
		}
		return string(output)
	}
	const reckon = "github.com/reckon-dev/reckon"
	goCommand("mod", "edit", "-module", "example.com/user", "-require", reckon+"@v0.0.0", "-replace", reckon+"="+root)
	output := goCommand("test", "-vet=off", "-v")
	for _, example := range []string{"ExampleDo", "ExampleReader"} {
		if !strings.Contains(output, "--- PASS: "+example) {
			t.Errorf("%s did not run:\n%s", example, output)
		}
	}
}
