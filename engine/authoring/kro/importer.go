package kro

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// Options shape the workflows.
type Options struct {
	// Adopt lets the workflow take over kro's CRD, and every resource an existing object that has no owner.
	Adopt bool
	// Schemas tell which kinds have no namespace, and are used to check the result.
	Schemas workflow.Schemas
}

// Import converts every ResourceGraphDefinition in the files, and passes over other documents. It gives the
// workflows as one YAML stream, or nothing if any problem is an error.
func Import(files []authoring.File, options Options) ([]byte, document.Problems) {
	files, problems := readable(files)
	conversions, unreadable := definitions(files, options)
	problems = append(problems, unreadable...)
	if problems.Errors() != nil {
		return nil, problems
	}
	if len(conversions) == 0 {
		return nil, append(problems, document.Problem{Message: "no ResourceGraphDefinition of kro.run/v1alpha1 was found"})
	}
	var converted []*conversion
	var stream [][]byte
	for _, c := range conversions {
		c.run()
		problems = append(problems, c.problems...)
		if c.problems.Errors() == nil {
			converted = append(converted, c)
			stream = append(stream, c.text)
		}
	}
	problems = append(problems, check(converted, options.Schemas)...)
	if problems.Errors() != nil {
		return nil, problems
	}
	return bytes.Join(stream, []byte("---\n")), problems
}

// readable leaves out the files that do not parse. That is an error only for one that may hold a definition, since
// a folder often has others, such as a chart's templates.
func readable(files []authoring.File) (kept []authoring.File, problems document.Problems) {
	for _, file := range files {
		_, unreadable := authoring.Parse([]authoring.File{file})
		if unreadable == nil {
			kept = append(kept, file)
			continue
		}
		problem := unreadable[0]
		if len(files) > 1 && !definitionKind.Match(file.Data) {
			problem.Warning = true
			problem.Message = "passed over, since it holds no ResourceGraphDefinition: " + problem.Message
		}
		problems = append(problems, problem)
	}
	return kept, problems
}

var definitionKind = regexp.MustCompile(`kind["']?\W*ResourceGraphDefinition`)

func definitions(files []authoring.File, options Options) (conversions []*conversion, problems document.Problems) {
	scopes := map[[2]string]bool{}
	for kind, schema := range options.Schemas {
		scopes[[2]string{kind.APIVersion(), kind.Kind}] = schema.ClusterScoped
	}
	for _, file := range files {
		objects, err := decode(document.JSONAsYAML(file.Data))
		if err != nil {
			problems = append(problems, document.Problem{File: file.Name, Message: err.Error()})
		}
		for _, object := range objects {
			if json.Valid(bytes.TrimPrefix(file.Data, []byte("\ufeff"))) {
				toBlockStyle(object)
			}
			if text(get(object, "kind")) != "ResourceGraphDefinition" {
				continue
			}
			c := &conversion{file: file.Name, definition: object, options: options, clusterScoped: scopes}
			if version := text(get(object, "apiVersion")); version != "kro.run/v1alpha1" {
				c.refuse(object, "apiVersion is %q, and only kro.run/v1alpha1 can be converted", version)
			}
			schema := get(object, "spec", "schema")
			scopes[[2]string{group(schema) + "/" + text(get(schema, "apiVersion")), text(get(schema, "kind"))}] = text(get(schema, "scope")) == "Cluster"
			conversions = append(conversions, c)
		}
	}
	return conversions, problems
}

func decode(data []byte) ([]*yaml.Node, error) {
	var objects []*yaml.Node
	// The library puts a blank line after each comment that ends in CRLF.
	for decoder := yaml.NewDecoder(bytes.NewReader(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		object := resolveAliases(doc.Content[0])
		if text(get(object, "kind")) == "List" {
			objects = append(objects, items(get(object, "items"))...)
			continue
		}
		if len(object.Content) > 0 {
			object.Content[0].HeadComment = strings.TrimSpace(doc.HeadComment + "\n" + object.Content[0].HeadComment)
		}
		objects = append(objects, object)
	}
}

func (c *conversion) run() {
	c.result = c.workflow()
	if c.result == nil {
		return
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(c.result), encoder.Close()); err != nil {
		c.refuse(c.definition, "%v", err)
	}
	c.text = out.Bytes()
}

// check gives the errors that keep the workflows from running, each at its place in the user's own file.
func check(converted []*conversion, schemas workflow.Schemas) document.Problems {
	files := make([]authoring.File, len(converted))
	for i, c := range converted {
		files[i] = authoring.File{Name: strconv.Itoa(i), Data: c.text}
	}
	documents, problems := authoring.Parse(files)
	problems = append(problems, authoring.Lint(documents, schemas).Problems.Errors()...)
	for i := range problems {
		problem := &problems[i]
		problem.Message = "cannot be converted: " + problem.Message
		if index, err := strconv.Atoi(problem.File); err == nil {
			c := converted[index]
			source := c.sourceAt(problem.Line, problem.Column)
			problem.File, problem.Line, problem.Column = c.file, source.Line, source.Column
		}
	}
	return problems
}

// sourceAt finds the node of the definition that a position in the converted text came from.
func (c *conversion) sourceAt(line, column int) *yaml.Node {
	source := c.definition
	var visit func(written, made *yaml.Node)
	visit = func(written, made *yaml.Node) {
		if made.Line > 0 && (written.Line < line || written.Line == line && written.Column <= column) {
			source = made
		}
		for i := range min(len(written.Content), len(made.Content)) {
			visit(written.Content[i], made.Content[i])
		}
	}
	var written yaml.Node
	if yaml.Unmarshal(c.text, &written) == nil {
		visit(written.Content[0], c.result)
	}
	return source
}
