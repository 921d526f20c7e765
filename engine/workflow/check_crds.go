package workflow

import (
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

var crdKind = kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// SchemasOfCRD gives the schema of each version in a CustomResourceDefinition.
func SchemasOfCRD(crd map[string]any) Schemas {
	spec, schemas := document.Node{Value: crd}.Get("spec"), Schemas{}
	for _, version := range spec.Get("versions").Items() {
		if found := schema.FromOpenAPI(version.Get("schema").Get("openAPIV3Schema").Value); found != nil {
			found.ClusterScoped = spec.Get("scope").Text() == "Cluster"
			schemas[kube.Kind{Group: spec.Get("group").Text(), Version: version.Get("name").Text(), Kind: spec.Get("names").Get("kind").Text()}] = found
		}
	}
	return schemas
}

// heldSchemas gives those of the CRDs among the workflow's resources. They outrank the cluster's, which they are about to replace.
func (c *compiler) heldSchemas() Schemas {
	held := Schemas{}
	for _, resource := range c.revision.Resources {
		if declared := c.objects[resource.ID]; declared.kind == crdKind {
			template, _ := declared.Get("template").Value.(map[string]any)
			for kind, found := range SchemasOfCRD(template) {
				if held[kind] != nil || found.Contains(dependsOnExpression) { // only a run can tell which fields it has
					found = &schema.Schema{Type: document.TypeObject, PreserveUnknownFields: true, ClusterScoped: found.ClusterScoped}
				}
				held[kind] = found
			}
		}
	}
	return held
}

func dependsOnExpression(s *schema.Schema) bool {
	text, _ := document.EncodeJSON([]any{s.Type, s.Enum, s.Required, document.SortedKeys(s.Properties)}) // it was read as JSON
	return strings.Contains(string(text), "${")
}
