package kro

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"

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
	if _, problems := authoring.Parse(files); problems != nil {
		return nil, problems
	}
	conversions, problems := definitions(files, options)
	if len(conversions) == 0 && problems == nil {
		return nil, document.Problems{{Message: "no ResourceGraphDefinition of kro.run/v1alpha1 was found"}}
	}
	var converted []authoring.File
	var stream [][]byte
	for _, c := range conversions {
		data := c.run()
		problems = append(problems, c.problems...)
		if c.problems.Errors() == nil {
			converted = append(converted, authoring.File{Name: c.file, Data: data})
			stream = append(stream, data)
		}
	}
	problems = append(problems, check(converted, options.Schemas)...)
	if problems.Errors() != nil {
		return nil, problems
	}
	return bytes.Join(stream, []byte("---\n")), problems
}

func definitions(files []authoring.File, options Options) (conversions []*conversion, problems document.Problems) {
	scopes := map[[2]string]bool{}
	for kind, schema := range options.Schemas {
		scopes[[2]string{kind.APIVersion(), kind.Kind}] = schema.ClusterScoped
	}
	for _, file := range files {
		data, wasJSON := asYAML(file.Data)
		objects, err := decode(data)
		if err != nil {
			problems = append(problems, document.Problem{File: file.Name, Message: err.Error()})
		}
		for _, object := range objects {
			if text(get(object, "kind")) != "ResourceGraphDefinition" {
				continue
			}
			c := &conversion{file: file.Name, definition: object, options: options, clusterScoped: scopes, rewritten: wasJSON}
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

// asYAML rewrites JSON, which has no comments to keep and would give a workflow on one line.
func asYAML(data []byte) (rewritten []byte, wasJSON bool) {
	var tree any
	if kjson.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &tree) != nil {
		return data, false
	}
	rewritten, err := kubeyaml.Marshal(tree)
	if err != nil {
		return data, false
	}
	return rewritten, true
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

func (c *conversion) run() []byte {
	converted := c.workflow()
	if converted == nil {
		return nil
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(converted), encoder.Close()); err != nil {
		c.refuse(c.definition, "%v", err)
	}
	return out.Bytes()
}

// check gives the errors that keep the workflows from running. Their positions would be in text that the user has
// not seen, so they go by the field's name alone.
func check(converted []authoring.File, schemas workflow.Schemas) document.Problems {
	documents, problems := authoring.Parse(converted)
	problems = append(problems, authoring.Lint(documents, schemas).Problems.Errors()...)
	for i := range problems {
		problems[i].Line, problems[i].Column = 0, 0
		problems[i].Message = "cannot be converted: " + problems[i].Message
	}
	return problems
}
