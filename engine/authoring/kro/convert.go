package kro

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	"go.yaml.in/yaml/v3"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// conversion is the work on one definition.
type conversion struct {
	file       string
	definition *yaml.Node
	options    Options
	// clusterScoped holds the scope of each kind that is known, by apiVersion and kind.
	clusterScoped map[[2]string]bool
	problems      document.Problems

	// result is the Workflow, and text its YAML. The nodes that came from the definition keep their positions.
	result *yaml.Node
	text   []byte

	renamed         map[string]string
	otherNamespaces bool
}

func (c *conversion) refuse(n *yaml.Node, format string, args ...any) {
	c.problems = append(c.problems, document.Problem{File: c.file, Line: n.Line, Column: n.Column, Message: fmt.Sprintf(format, args...)})
}

func (c *conversion) warn(n *yaml.Node, format string, args ...any) {
	c.refuse(n, format, args...)
	c.problems[len(c.problems)-1].Warning = true
}

// refuseUnknownFields refuses the fields of an object that nothing here converts.
func (c *conversion) refuseUnknownFields(object *yaml.Node, where string, known ...string) {
	if object == nil {
		return
	}
	if object.Kind != yaml.MappingNode {
		c.refuse(object, "%s must be an object", where)
		return
	}
	for pair := range slices.Chunk(object.Content, 2) {
		if !slices.Contains(known, pair[0].Value) {
			c.refuse(pair[0], "%s.%s is not a field that can be converted", where, pair[0].Value)
		}
	}
}

func (c *conversion) renamer() *renamer {
	return &renamer{conversion: c, names: maps.Clone(c.renamed), seen: map[string]bool{}}
}

func (c *conversion) workflow() *yaml.Node {
	from := get(c.definition, "spec")
	c.refuseUnknownFields(c.definition, "ResourceGraphDefinition", "apiVersion", "kind", "metadata", "spec", "status")
	c.refuseUnknownFields(from, "spec", "schema", "resources")
	if get(from, "schema") == nil {
		c.refuse(c.definition, "spec.schema is required")
		return nil
	}
	c.rename(items(get(from, "resources")))
	spec := newObject()
	set(spec, "defines", c.defines(get(from, "schema")))
	uses, resources := c.resources(get(from, "resources"))
	if c.otherNamespaces && text(get(from, "schema", "scope")) != "Cluster" {
		set(spec, "otherNamespaces", newTrue())
	}
	set(spec, "uses", uses)
	set(spec, "resources", resources)

	out := newObject()
	out.HeadComment = c.definition.Content[0].HeadComment
	set(out, "apiVersion", newText("reckon.dev/v1alpha1"))
	set(out, "kind", newText("Workflow"))
	set(out, "metadata", c.metadata(get(c.definition, "metadata")))
	set(out, "spec", spec)
	return out
}

// metadata leaves behind what the cluster or kubectl wrote about the old object.
func (c *conversion) metadata(from *yaml.Node) *yaml.Node {
	out, annotations := newObject(), cmp.Or(get(from, "annotations"), newObject())
	copyField(out, "name", from, "name")
	copyField(out, "labels", from, "labels")
	if i := keyIndex(annotations, "kubectl.kubernetes.io/last-applied-configuration"); i >= 0 {
		annotations.Content = slices.Delete(annotations.Content, i, i+2)
	}
	if c.options.Adopt && annotations.Kind == yaml.MappingNode {
		set(annotations, "reckon.dev/adopt-crd", newText("true"))
	}
	if len(annotations.Content) > 0 {
		set(out, "annotations", annotations)
	}
	return out
}

// rename finds other names for the ids that mean something in a Workflow.
func (c *conversion) rename(resources []*yaml.Node) {
	c.renamed = map[string]string{"schema": "self"}
	isTaken := func(id string) bool {
		return slices.ContainsFunc(resources, func(r *yaml.Node) bool { return text(get(r, "id")) == id })
	}
	for _, resource := range resources {
		if id := get(resource, "id"); expr.IsReserved(text(id)) {
			name := id.Value + "Resource"
			for isTaken(name) {
				name += "X"
			}
			c.warn(id, "the id %s is reserved, and becomes %s", id.Value, name)
			c.renamed[id.Value] = name
		}
	}
}

func group(schema *yaml.Node) string { return cmp.Or(text(get(schema, "group")), "kro.run") }

func (c *conversion) defines(schema *yaml.Node) *yaml.Node {
	c.refuseUnknownFields(schema, "spec.schema", "group", "apiVersion", "kind", "scope", "shortNames", "categories", "metadata", "types", "spec", "status", "additionalPrinterColumns")
	out := newObject()
	set(out, "group", positioned(newText(group(schema)), get(schema, "group")))
	copyField(out, "version", schema, "apiVersion")
	copyField(out, "kind", schema, "kind")
	// The plural names the CRD, so it must be the very one that kro made, with the same library.
	set(out, "plural", newText(flect.Pluralize(strings.ToLower(text(get(schema, "kind"))))))
	for _, key := range []string{"scope", "shortNames", "categories", "metadata", "types", "spec", "status"} {
		copyField(out, key, schema, key)
	}
	if conditions := get(schema, "status", "conditions"); conditions != nil {
		c.refuse(conditions, "status.conditions cannot be converted, because Reckon writes the conditions; use readyWhen, or give the field another name")
	} else {
		c.renamer().tree(get(schema, "status"))
	}
	copyField(out, "printerColumns", schema, "additionalPrinterColumns")
	for _, column := range items(get(out, "printerColumns")) {
		if path := get(column, "jsonPath"); text(path) == ".status.state" && get(schema, "status", "state") == nil {
			c.warn(path, "Reckon does not write status.state, so this column will be empty; the Ready and Plan columns take its place")
		}
	}
	return out
}
