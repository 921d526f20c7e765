package authoring

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/engine/workflow"
)

//go:embed starter
var starter embed.FS

// scenariosFolder keeps scenarios from kubectl apply -f, which would refuse them but does not look into folders.
const scenariosFolder = "scenarios"

var kindPattern = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,56}$`)

// EditorSchema gives the JSON Schema of a Workflow as a file.
func EditorSchema() ([]byte, error) {
	data, err := json.MarshalIndent(workflow.JSONSchema(), "", "  ")
	return append(data, '\n'), err
}

// WriteStarter puts a workflow for a new kind, an instance of it, scenarios and the editor schema in a folder, and
// gives their paths. It writes nothing if any of them exists.
func WriteStarter(folder, kind, group string) ([]string, error) {
	files, err := starterFiles("", kind, group, map[string]any{})
	if err != nil {
		return nil, err
	}
	return writeNew(folder, files)
}

func writeNew(folder string, files []File) ([]string, error) {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = filepath.Join(folder, file.Name)
		if _, err := os.Lstat(paths[i]); err == nil {
			return nil, fmt.Errorf("%s already exists; name another folder", paths[i])
		}
	}
	for i, file := range files {
		if err := os.MkdirAll(filepath.Dir(paths[i]), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(paths[i], file.Data, 0o644); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// starterFiles fills in the templates whose names have a prefix.
func starterFiles(prefix, kind, group string, data map[string]any) ([]File, error) {
	switch {
	case !kindPattern.MatchString(kind):
		return nil, fmt.Errorf("%q is not a kind: use letters and digits, starting with a capital, as in WebApp", kind)
	case len(validation.IsDNS1123Subdomain(group)) > 0:
		return nil, fmt.Errorf("%q is not an API group: use a domain of yours, such as apps.example.com", group)
	}
	data["Name"], data["Kind"], data["Group"] = strings.ToLower(kind), kind, group
	templates := template.Must(template.New("").Funcs(template.FuncMap{"yaml": yamlText}).ParseFS(starter, "starter/*"))
	var files []File
	for _, name := range []string{"workflow.yaml", "instance.yaml", filepath.Join(scenariosFolder, "upgrade.yaml")} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, prefix+filepath.Base(name)+".tmpl", data); err != nil {
			return nil, err
		}
		files = append(files, File{Name: name, Data: text.Bytes()})
	}
	documents, _ := Parse(files)
	if problems := Lint(documents, nil).Problems.Errors(); problems != nil {
		return nil, errors.New(problems[0].Message)
	}
	schema, err := EditorSchema()
	// With the ending .json, kubectl would take it for a manifest.
	return append(files, File{Name: "workflow.jsonschema", Data: schema}), err
}

// yamlText quotes a text only if YAML would read it as something else.
func yamlText(text string) (string, error) {
	written, err := yaml.Marshal(text)
	return strings.TrimSpace(string(written)), err
}
