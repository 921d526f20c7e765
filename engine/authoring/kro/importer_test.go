package kro_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/kro"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

func convert(files ...authoring.File) (workflows []byte, problems string) {
	workflows, found := kro.Import(files, kro.Options{Schemas: schemas.Builtin()})
	for _, problem := range found {
		problems += problem.Error() + "\n"
	}
	return workflows, problems
}

// render gives what the instances among the files would get from the workflows.
func render(t *testing.T, workflows []byte, files ...authoring.File) (manifests string, warnings int) {
	t.Helper()
	documents, problems := authoring.Parse(append(files, authoring.File{Name: "workflows", Data: workflows}))
	bundle := authoring.Lint(documents, schemas.Builtin())
	renderings, err := bundle.Render(authoring.RenderOptions{Plan: "deploy", Namespace: "default"})
	if problems != nil || bundle.Problems.Errors() != nil || err != nil {
		t.Fatal(problems, bundle.Problems, err)
	}
	for _, rendering := range renderings {
		text, err := rendering.Manifests()
		if err != nil {
			t.Fatal(err)
		}
		manifests += text
	}
	return manifests, len(bundle.Problems)
}

// Each archive holds definitions and instances, then the problems, the workflows, and what the instances would get.
func TestImport(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no archives", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			input := authoring.File(want.Files[0])
			workflows, problems := convert(input)
			got := &txtar.Archive{Comment: want.Comment, Files: []txtar.File{want.Files[0], {Name: "problems", Data: []byte(problems)}}}
			if workflows != nil {
				manifests, _ := render(t, workflows, input)
				got.Files = append(got.Files, txtar.File{Name: "workflows", Data: workflows}, txtar.File{Name: "manifests", Data: []byte(manifests)})
			}
			if *update {
				if err := os.WriteFile(path, txtar.Format(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(txtar.Format(want)), string(txtar.Format(got))); diff != "" {
				t.Error(diff)
			}
			saved := authoring.File{Name: input.Name, Data: []byte("\ufeff" + strings.ReplaceAll(string(input.Data), "\n", "\r\n"))}
			if again, _ := convert(saved); string(again) != string(workflows) {
				t.Errorf("as saved on Windows it gives:\n%s", again)
			}
		})
	}
}

func TestPublicDefinitionsImportAndRender(t *testing.T) {
	const corpus = "../../../../shared/corpus/kro"
	entries, err := os.ReadDir(corpus)
	if err != nil {
		t.Skipf("the public kro definitions are not beside the repository: %v", err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		t.Run(entry.Name(), func(t *testing.T) {
			files, err := authoring.ReadFiles([]string{filepath.Join(corpus, entry.Name())}, nil)
			if err != nil {
				t.Fatal(err)
			}
			workflows, problems := convert(files...)
			if problems != "" {
				t.Fatal(problems)
			}
			if manifests, warnings := render(t, workflows, files...); manifests == "" || warnings > 0 {
				t.Errorf("%d warnings, and the instances get %q", warnings, manifests)
			}
		})
	}
}

func FuzzImport(f *testing.F) {
	archive, err := txtar.ParseFile("testdata/language.txtar")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(archive.Files[0].Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if workflows, problems := convert(authoring.File{Name: "f", Data: data}); workflows == nil && problems == "" {
			t.Error("nothing was written and nothing was refused")
		}
	})
}
